import numpy as np
import pytest

import lucid


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "int64", "uint8", "bool"])
@pytest.mark.parametrize("dim", [0, 1])
def test_many_slices_are_added_in_order(dtype, dim):
    rng = np.random.default_rng(dim)
    start, source = ((rng.random((n, 3, 5)) * 9 // 0.7 / 3).astype(dtype) for n in (200, 400))
    index, expected = rng.integers(200, size=400), start.copy()
    np.add.at(expected, index, source)
    start, source = (lucid.tensor(each).movedim(0, dim) for each in (start, source))

    def add(target):
        return target.index_add(dim, lucid.tensor(index), source).movedim(dim, 0)

    for result in (add(start), lucid.vmap(add)(start[None])[0]):
        np.testing.assert_array_equal(result.numpy(), expected, strict=True)
