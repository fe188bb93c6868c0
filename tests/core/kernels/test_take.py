import itertools

import numpy as np
import pytest

import lucid

BEFORE = [(), (1,), (3,), (2, 3)]
AFTER = [(), (2,), (3,), (2, 2), (8,), (16,), (4, 8), (33,)]
INDICES = [-1, [3, -4, 3], [[0, 2], [-1, 2]]]
ROUTES = list(itertools.product(BEFORE, AFTER, map(np.array, INDICES)))
LAYOUTS = [
    lambda x: x,
    lambda x: lucid.cat([x.flatten()[:1], x.flatten()])[1:].view(x.shape),  # off a word's boundary
    lambda x: lucid.stack([x, x], -1)[..., 1],
    lambda x: lucid.cat([x, x], -1)[..., : x.shape[-1]],
    lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
]

pytestmark = pytest.mark.filterwarnings("ignore::lucid.GatherWarning")


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "complex64"])
def test_every_route_is_numpy_take(dtype):
    random = np.random.default_rng(0)
    for (before, after, index), layout in itertools.product(ROUTES, LAYOUTS):
        data = random.integers(2 if dtype == "bool" else 99, size=(*before, 4, *after)).astype(
            dtype
        )
        result = lucid.gather(layout(lucid.tensor(data)), len(before), lucid.tensor(index))
        np.testing.assert_array_equal(result.numpy(), data.take(index, len(before)), strict=True)


def test_every_route_has_a_gradient():
    for before, after, index in ROUTES:
        x = lucid.zeros(*before, 4, *after, requires_grad=True)
        result = lucid.gather(x, len(before), lucid.tensor(index))
        weights = np.arange(result.numel(), dtype="float32").reshape(result.shape)
        result.backward(lucid.tensor(weights))
        expected = np.zeros(x.shape, "float32")
        np.add.at(expected, (*[slice(None)] * len(before), index), weights)
        np.testing.assert_array_equal(x.grad.numpy(), expected)


@pytest.mark.parametrize("in_dims", [(0, 0), (0, None), (None, 0)])
def test_every_route_can_be_batched(in_dims):
    random = np.random.default_rng(0)
    for before, after, index in ROUTES:
        dim = len(before)
        pairs = random.random((2, *before, 4, *after), "float32"), np.stack([index, -1 - index])
        data, indices = (p if d == 0 else p[[0, 0]] for p, d in zip(pairs, in_dims, strict=True))
        inputs = [lucid.tensor(p if d == 0 else p[0]) for p, d in zip(pairs, in_dims, strict=True)]
        result = lucid.func.vmap(lambda x, i, dim=dim: lucid.gather(x, dim, i), in_dims)(*inputs)
        expected = [x.take(i, dim) for x, i in zip(data, indices, strict=True)]
        np.testing.assert_array_equal(result.numpy(), expected)
