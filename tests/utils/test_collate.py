"""Batches of mixed numbers, and data sets that fetch a batch at a time."""

import itertools

import numpy as np
import pytest

import lucid
from lucid.utils import data
from tests.support.peers import peer

SCALARS = [True, 3, 0.1, np.bool_(True), np.uint8(200), np.int8(-3), np.int64(5)]
SCALARS += [np.float16(1.5), np.float32(0.1), np.float64(0.1)]
ARRAYS = [
    np.array([1, 0], name)
    for name in ["bool", "uint8", "int32", "int64", "f2", "f4", "f8", "complex64"]
]


def summary(batch):
    return str(batch.dtype).partition(".")[2], batch.tolist()


@pytest.mark.parametrize("samples", [SCALARS, ARRAYS], ids=["scalars", "arrays"])
def test_mixed_samples_promote_as_in_pytorch(device, samples):
    collate = peer("torch").utils.data.default_collate
    for batch in itertools.product(samples, repeat=2):
        try:
            expected = summary(collate(list(batch)))
        except TypeError:  # PyTorch cannot make an integer of NumPy's bool
            continue
        if expected[0] == "complex128":
            with pytest.raises(lucid.InvalidType, match="complex128"):
                data.default_collate(batch)
        else:
            assert summary(data.default_collate(batch)) == expected, batch


@pytest.mark.parametrize(
    ("batch", "dtype"),
    [
        ([2**63 - 1, -(2**63)], "int64"),
        ([2**63 + 1, 2**60 + 1], "uint64"),
        ([np.uint64(2**60 + 1), -1], "int64"),
        ([np.int64(2**60 + 1), np.uint64(2**64 - 1)], "uint64"),
        ([np.array([2**63 + 1], "uint64"), np.array([1])], "uint64"),
        ([2**40, 0.5], "float32"),
        ([0.5, 2**53 - 1], "float64"),
    ],
)
def test_large_integers_stay_exact(device, batch, dtype):
    assert summary(data.default_collate(batch)) == (dtype, [np.array(x).tolist() for x in batch])


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([2**63, -1], "no integer dtype"),
        ([2**64, 2**64], "no integer dtype"),
        ([np.array([2**63], "uint64"), np.array([-1])], "no integer dtype"),
        ([2**24 + 1, 0.5], "float32 would round 16777217"),
        ([0.5, 2**53 + 1], "float64 would round"),
        ([0.5, 10**400], "would round|too large"),
        ([np.zeros(1, "float16"), np.array([70000])], "float16 would round"),
        ([np.zeros(1, "complex64"), np.array([2**24 + 1])], "would round"),
    ],
)
def test_an_integer_that_would_change_raises(batch, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        data.default_collate(batch)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_is_fetched_at_once_as_in_pytorch(device, workers):
    def batches(xp, **options):
        kinds = xp.utils.data

        class Negated(kinds.TensorDataset):
            def __getitems__(self, rows):
                return [(-self.tensors[0][row] * len(rows),) for row in rows]

        class Reversed(kinds.Subset):
            def __getitems__(self, rows):
                return super().__getitems__(rows)[::-1]

        negated, plain = Negated(xp.arange(5)), kinds.TensorDataset(xp.arange(5))
        nested = kinds.Subset(kinds.Subset(negated, [4, 3, 1]), [2, 0, 1])
        return [
            [batch.tolist() for (batch,) in kinds.DataLoader(dataset, size, **options)]
            for dataset in (negated, nested, Reversed(plain, [0, 2, 3]), Reversed(negated, [1, 2]))
            for size in (2, None)
        ]

    assert batches(lucid, num_workers=workers) == batches(peer("torch"))


def test_a_subset_with_its_own_lookup_is_not_bypassed():
    class Batched(list):
        def __getitems__(self, rows):
            return [0] * len(rows)

    class Doubled(data.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    assert next(iter(data.DataLoader(Doubled(Batched([1, 2, 3]), [2, 0]), 2))).tolist() == [6, 2]
