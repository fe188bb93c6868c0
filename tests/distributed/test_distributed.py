import json
import re
from datetime import timedelta

import pytest

import lucid
from lucid import distributed as dist
from lucid.distributed import _ring
from tests.distributed import scenarios
from tests.distributed.launching import launch
from tests.support.peers import peer
from tests.support.processes import ROOT, run


def name_of(scenario):
    return scenario.__name__


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Each rank's outcomes, and what the job printed."""
    folder = tmp_path_factory.mktemp("ranks")
    output = launch("-m", scenarios.__name__, folder)
    reports = [folder / f"{rank}.json" for rank in range(2)]
    return [json.loads(each.read_text()) if each.exists() else {} for each in reports], output


@pytest.mark.parametrize("where", ["cpu", "metal"])
@pytest.mark.parametrize("scenario", scenarios.TWO_RANKS, ids=name_of)
def test_two_ranks(job, scenario, where):
    outcomes, output = job
    assert [each.get(f"{scenario.__name__} on {where}") for each in outcomes] == ["passed"] * 2, (
        output
    )


def test_a_dead_peer_is_an_error_that_changes_nothing(job):
    outcomes, output = job
    assert "after the peer died" in outcomes[0], output
    for message, values in outcomes[0]["after the peer died"]:
        assert message.startswith("all_reduce: rank 0 has lost the ring") and values == [2, 2]


@pytest.mark.parametrize("scenario", scenarios.ANY_SIZE, ids=name_of)
def test_a_world_of_one(device, scenario):
    assert (dist.get_rank(), dist.get_world_size()) == (0, 1)
    scenario(0, 1, device)


def test_extra_state_is_left_out_of_a_broadcast():
    weight = lucid.ones(2)
    dist.broadcast_parameters({"weight": weight, "0._extra_state": {"steps": 3}})
    assert weight.tolist() == [1, 1]
    with pytest.raises(lucid.InvalidType, match="expected tensors"):
        dist.broadcast_parameters({"weight": weight, "steps": 3})


def test_a_launcher_may_start_one_process():
    program = "from lucid import distributed as d; d.barrier(); print('size', d.get_world_size())"
    assert "size 1" in launch("-c", program, ranks=1)


def test_the_example_learns_the_same_alone_and_launched():
    peer("tqdm")
    arguments = (ROOT / "examples/train_distributed.py", "--device", "cpu", "--epochs", 1)
    alone, launched = (
        float(re.search(r"final loss (\S+)", output)[1])
        for output in (run(*arguments), launch(*arguments))
    )
    assert alone == pytest.approx(launched, abs=1e-3) and alone < 0.6


def test_initialising_and_destroying():
    assert dist.is_available() and not dist.is_initialized()
    dist.init_process_group("gloo", timeout=timedelta(seconds=1), world_size=1, rank=0)
    assert dist.is_initialized()
    with pytest.raises(ValueError, match="already"):
        dist.init_process_group()
    dist.destroy_process_group()
    assert not dist.is_initialized()


@pytest.mark.parametrize("variable", ["MLX_RANK", "OMPI_COMM_WORLD_SIZE"])
def test_another_launcher_is_not_mistaken_for_a_world_of_one(monkeypatch, variable):
    monkeypatch.setattr(_ring, "_ring", None)
    monkeypatch.setenv(variable, "2")
    with pytest.raises(lucid.LucidError, match="--backend ring"):
        dist.get_world_size()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: dist.init_process_group("nccl"), "only back end"),
        (lambda x: dist.init_process_group(init_method="file:///shared"), "mlx.launch"),
        (lambda x: dist.init_process_group(world_size=2), "rank 0 of 1"),
        (lambda x: dist.init_process_group(timeout=timedelta(0)), "positive"),
        (lambda x: dist.init_process_group(timeout=float("nan")), "positive"),
        (lambda x: dist.init_process_group(timeout="1"), "timeout"),
        (lambda x: dist.get_rank(group=1), "subgroups"),
        (lambda x: dist.all_reduce([1.0]), "must be a Tensor"),
        (lambda x: dist.all_reduce(x, "sum"), "ReduceOp"),
        (lambda x: dist.all_reduce(x.long(), dist.ReduceOp.AVG), "average"),
        (lambda x: dist.all_reduce(x.to("int4")), "int4"),
        (lambda x: dist.all_gather([], x), "list of 1 tensors"),
        (lambda x: dist.all_gather([x.long()], x), "each entry"),
        (lambda x: dist.broadcast(x, 1), "from 0 to 0"),
        (lambda x: dist.broadcast_parameters(iter([])), "only once"),
        (lambda x: dist.average_gradients(lucid.nn.Linear(1, 1)), "model.parameters"),
        (lambda x: dist.average_gradients([x]), "requires grad"),
    ],
)
def test_wrong_arguments_are_explained(call, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        call(lucid.ones(2))
