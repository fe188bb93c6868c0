"""What each rank checks. As a script, it writes each scenario's outcome into a folder."""

import functools
import json
import math
import os
import sys
import time
import traceback
from pathlib import Path
from unittest import mock

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid import distributed as dist
from lucid._core.base.dtypes import BY_NAME
from lucid.distributed import ReduceOp
from tests.files.samples import summary, tensors_of
from tests.support.deferred import Watched

ORACLES = {
    ReduceOp.SUM: np.add,
    ReduceOp.PRODUCT: np.multiply,
    ReduceOp.MIN: np.minimum,
    ReduceOp.MAX: np.maximum,
    ReduceOp.BAND: np.bitwise_and,
    ReduceOp.BOR: np.bitwise_or,
    ReduceOp.BXOR: np.bitwise_xor,
}


def every_reduction_of_every_dtype(rank, size, device):
    for name in arithmetic_dtypes(device):
        numpy_name = name.replace("bfloat16", "float32")
        arrays = [
            np.array([[r, 3], [2 - r, 0], [5, r + 4]]).astype(numpy_name) for r in range(size)
        ]
        for op, oracle in ORACLES.items():
            tensor = lucid.tensor(arrays[rank], name).T
            bitwise, ordered = op.name.startswith("B"), op in (ReduceOp.MIN, ReduceOp.MAX)
            if (bitwise and "float" in name) or (name == "complex64" and (bitwise or ordered)):
                with pytest.raises(lucid.InvalidType):
                    dist.all_reduce(tensor, op)
                continue
            dist.all_reduce(tensor, op)
            assert tensor.tolist() == functools.reduce(oracle, arrays).T.tolist(), (name, op)


def arithmetic_dtypes(device):
    return [name for name in BY_NAME if name != "int4" and (name != "float64" or device == "cpu")]


def reductions_keep_precision_and_nan(rank, size, device):
    half, big = lucid.tensor(60000.0, "float16"), lucid.tensor([2**60 + rank])
    double = lucid.tensor(1 + 2.0**-40, "float64", "cpu")
    dist.all_reduce(half, ReduceOp.AVG)
    dist.all_reduce(big)
    dist.all_reduce(double)
    assert (half.item(), big.item()) == (60000, 2**60 * size + size - 1)
    assert double.item() == size * (1 + 2.0**-40)
    for op in (ReduceOp.MIN, ReduceOp.MAX):
        tensor = lucid.ones(size).index_fill(0, lucid.tensor([rank]), math.nan)
        dist.all_reduce(tensor, op)
        assert tensor.isnan().all()


def gather_and_broadcast_copy_exactly(rank, size, device):
    last = size - 1
    samples = tensors_of(BY_NAME, device)
    for sample in [s for name, s in samples.items() if name.endswith(".1") or "complex" in name]:
        blank = lucid.zeros(sample.shape, dtype=sample.dtype)
        mine = sample if rank == last else blank
        gathered = [lucid.ones(sample.shape, dtype=sample.dtype) for _ in range(size)]
        dist.all_gather(gathered, mine)
        assert list(map(summary, gathered)) == [summary(blank)] * last + [summary(sample)]
        received = mine.clone()
        assert dist.broadcast(received, last, async_op=True).wait()
        assert summary(received) == summary(sample) and received.device == device


def results_are_written_through_views_and_outside_autograd(rank, size, device):
    base = lucid.ones(2, 2, requires_grad=True)
    dist.all_reduce(base[1])
    assert base.tolist() == [[1, 1], [size, size]] and base.is_leaf


def many_tensors_travel_in_few_transfers(rank, size, device):
    names = ["float32", "int4", "bfloat16"] * 20
    state = {str(i): lucid.full((i % 4, 2), rank + i % 5, dtype=n) for i, n in enumerate(names)}
    for limit, most in [(2**25, 3), (32, 60)]:
        with (
            mock.patch.object(dist, "_BUCKET_BYTES", limit),
            mock.patch.object(mx.distributed, "all_sum", wraps=mx.distributed.all_sum) as transfer,
        ):
            copies = {name: each.clone() for name, each in state.items()}
            dist.broadcast_parameters(copies)
        assert transfer.call_count <= most
        assert [each.tolist() for each in copies.values()] == [
            [[i % 5] * 2] * (i % 4) for i in range(60)
        ]


def a_missing_gradient_counts_as_zero(rank, size, device):
    both, one, none = parameters = [lucid.ones(2, requires_grad=True) for _ in range(3)]
    both.grad = lucid.full((2,), 2.0 * rank)
    if rank == 0:
        one.grad = lucid.full((2,), 4.0)
    dist.average_gradients([*parameters, both])
    assert (both.grad.tolist(), one.grad.tolist()) == ([size - 1] * 2, [4 / size] * 2)
    assert none.grad is None and one.grad.device == device


def ranks_reach_the_weights_of_one_process_with_the_whole_batch(rank, size, device):
    def train(seed, share, together):
        lucid.manual_seed(seed)
        nn = lucid.nn
        model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
        optimizer = lucid.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        if together:
            dist.broadcast_parameters(model.state_dict())
        for batch in batches:
            optimizer.zero_grad()
            (model(batch[share]) - batch[share, :1].sin()).square().mean().backward()
            if together:
                dist.average_gradients(model.parameters())
            optimizer.step()
        return lucid.cat([each.detach().flatten() for each in model.parameters()])

    batches = lucid.randn(10, 16, 4, generator=lucid.Generator().manual_seed(7))
    weights = train(rank, slice(rank, None, size), together=True)
    np.testing.assert_allclose(weights, train(0, slice(None), together=False), atol=1e-6)
    everyones = [lucid.zeros_like(weights) for _ in range(size)]
    dist.all_gather(everyones, weights)
    assert all(lucid.equal(each, weights) for each in everyones)


def a_traced_collective_raises(rank, size, device):
    for collective in (dist.all_reduce, lambda _: dist.barrier()):
        with pytest.raises(lucid.TraceError, match="cannot record a collective"):
            lucid.compile(collective)(lucid.ones(2))


def disagreement_raises_on_every_rank_and_the_ring_goes_on(rank, size, device):
    tensor = lucid.ones(2)
    weights = [lucid.ones(1, requires_grad=True) for _ in range(100)]
    for message, call in [
        (r"float32 \(2,\), but rank 1 .* \(3,\)", lambda: dist.all_reduce(lucid.ones(2 + rank))),
        ("int32", lambda: dist.all_reduce(tensor.int() if rank else tensor)),
        ("MAX", lambda: dist.all_reduce(tensor, ReduceOp.MAX if rank else ReduceOp.SUM)),
        ("from rank 1", lambda: dist.broadcast(tensor, rank)),
        ("barrier", lambda: dist.barrier() if rank else dist.all_reduce(tensor)),
        ("must be a rank", lambda: dist.broadcast(tensor, 5 * rank)),
        ("101 tensors", lambda: dist.average_gradients([*weights, lucid.ones(1 + rank)])),
    ]:
        with pytest.raises(lucid.InvalidArgument, match=message):
            call()
    dist.all_reduce(tensor)
    assert tensor.tolist() == [2, 2]


def a_barrier_waits(rank, size, device):
    mark = Path(sys.argv[1], f"arrived-{device}")
    if rank:
        time.sleep(0.2)
        mark.touch()
    dist.barrier()
    assert mark.exists()


def each_rank_reads_only_its_share_of_a_source(rank, size, device):
    source = Watched(np.arange(24, dtype=np.int32))
    dataset = lucid.utils.data.TensorDataset(source.tensor() * 2)
    sampler = lucid.utils.data.DistributedSampler(dataset)
    loader = lucid.utils.data.DataLoader(dataset, 5, sampler=sampler)
    total = sum(batch.sum() for (batch,) in loader)
    rows = source.rows_read()
    assert rows == sorted(sampler) and len(rows) == 24 // size
    reads = lucid.tensor(np.bincount(rows, minlength=24))
    dist.all_reduce(reads)
    dist.all_reduce(total)
    assert reads.tolist() == [1] * 24 and total.item() == 2 * sum(range(24))

    total = source.tensor().tensor_split(size)[rank].sum()
    dist.all_reduce(total)
    assert total.item() == sum(range(24)) and len(source.rows_read()) == 24 // size


ANY_SIZE = [
    every_reduction_of_every_dtype,
    reductions_keep_precision_and_nan,
    gather_and_broadcast_copy_exactly,
    results_are_written_through_views_and_outside_autograd,
    many_tensors_travel_in_few_transfers,
    a_missing_gradient_counts_as_zero,
    ranks_reach_the_weights_of_one_process_with_the_whole_batch,
    a_traced_collective_raises,
    each_rank_reads_only_its_share_of_a_source,
]
TWO_RANKS = [*ANY_SIZE, disagreement_raises_on_every_rank_and_the_ring_goes_on, a_barrier_waits]


def main():
    dist.init_process_group("ring", world_size=2)
    rank, outcomes = dist.get_rank(), {}
    report = Path(sys.argv[1], f"{rank}.json")
    for name in ("cpu", "metal"):
        for scenario in TWO_RANKS:
            try:
                with lucid.device(name) as device:
                    scenario(rank, 2, device)
            except BaseException:
                traceback.print_exc()
                sys.exit(1)  # the ranks may be out of step
            outcomes[f"{scenario.__name__} on {name}"] = "passed"
            report.write_text(json.dumps(outcomes))
    if rank == 1:
        os._exit(0)  # without a word, and with a status that does not make the launcher step in
    tensor, outcomes["after the peer died"] = lucid.ones(2), []
    for _ in range(2):
        with pytest.raises(lucid.LucidError) as caught:
            dist.all_reduce(tensor)
        outcomes["after the peer died"].append([str(caught.value), (tensor + 1).tolist()])
    report.write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main()
