import itertools

import numpy as np
import pytest

import lucid
from lucid._core.kernels import take
from lucid._ops.selection import gather
from tests.core.kernels.test_take import LAYOUTS, ROUTES

pytestmark = pytest.mark.filterwarnings("ignore::lucid.GatherWarning")

# The shape, the dimension and the number of picks: one for each route, at its real size.
LARGE = [
    ((70_000,), 0, 70_001),
    ((5_000_000,), 0, 70_001),
    ((40_000, 3), 0, 40_001),
    ((300_000, 2, 8), 0, 160_001),
    ((70_000, 64), 0, 70_001),
    ((30_000, 4), 1, 3),
    ((30_011, 4), 1, 3),
    ((50, 60, 64), 2, 32),
    ((20, 500, 8), 1, 501),
    ((32, 128, 64), 1, 64),
    ((8, 3, 64, 64), 1, 3),
]


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "complex64"])
@pytest.mark.parametrize("two_streams", [False, True])
def test_every_route_is_numpy_take(monkeypatch, dtype, two_streams, fresh_plans):
    monkeypatch.setattr(take, "BULK", 2)
    monkeypatch.setattr(gather, "BULK", 2)
    if two_streams:
        monkeypatch.setattr(take, "_SHARED_SOURCE_BYTES", 0)
    random = np.random.default_rng(0)
    for (before, after, signed), layout in itertools.product(ROUTES, LAYOUTS):
        data = random.integers(2 if dtype == "bool" else 99, size=(*before, 4, *after))
        data, dim = data.astype(dtype), len(before)
        for index in (signed, np.array(signed % 4), np.array(signed % 4, "int32")):
            result = lucid.gather(layout(lucid.tensor(data)), dim, lucid.tensor(index))
            np.testing.assert_array_equal(result.numpy(), data.take(index, dim), strict=True)


@pytest.mark.parametrize(("shape", "dim", "count"), LARGE)
@pytest.mark.parametrize("negative", [False, True])
def test_large_gathers_are_numpy_take(shape, dim, count, negative):
    random = np.random.default_rng(0)
    data = random.random(shape, "float32")
    index = random.integers(-shape[dim] if negative else 0, shape[dim], size=2 * count)
    result = lucid.gather(lucid.tensor(data), dim, lucid.tensor(index)[::2])
    np.testing.assert_array_equal(result.numpy(), data.take(index[::2], dim), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "uint32", "uint64"])
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_any_integer_dtype_indexes_a_large_gather(dtype, requires_grad, dim):
    data = np.random.default_rng(0).random((300, 100, 70), "float32")
    index = np.arange(60, 0, -1, dtype=dtype)
    result = lucid.gather(lucid.tensor(data, requires_grad=requires_grad), dim, lucid.tensor(index))
    np.testing.assert_array_equal(result.detach().numpy(), data.take(index, dim), strict=True)


def test_a_large_gather_stays_lazy(evaluations):
    data = lucid.ones(5_000_000)
    data[lucid.randperm(5_000_000)]
    assert not evaluations
