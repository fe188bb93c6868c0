"""Runs a client library's call on NumPy arrays and on tensors, and compares the two results."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import lucid

TOLERANCE = {"float32": 2e-3, "float64": 1e-6}


class Data:
    """Seeded inputs, as NumPy arrays or as tensors. Each read gives a new copy."""

    def __init__(self, convert, dtype):
        self._convert, self._dtype = convert, dtype

    def __call__(self, values):
        array = np.array(values)
        return self._convert(array.astype(self._dtype) if array.dtype.kind == "f" else array)

    def __getattr__(self, name):
        return self(_SAMPLES[name])


def _samples():
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 3
    X = rng.normal(size=(60, 4)) * [1, 2, 3, 0.5] + rng.normal(size=(3, 4))[labels]
    y = X @ [1, -2, 0.5, 3] + rng.normal(size=60)
    return {
        "X": X,
        "y": y,
        "estimate": y + rng.normal(size=60),
        "labels": labels,
        "guesses": np.where(rng.random(60) < 0.7, labels, rng.integers(3, size=60)),
        "binary": (labels == 0).astype(np.int64),
        "chance": rng.uniform(0.05, 0.95, 60),
        "chances": rng.dirichlet([2, 2, 2], 60),
        "weights": rng.uniform(0.5, 2, 60),
        "counts": rng.poisson(np.exp(0.2 * X[:, 0]) + 1).astype(float),
        "images": rng.normal(size=(2, 4, 6, 3)),
    }


_SAMPLES = _samples()


def client_test(calls, dtypes=("float32", "float64"), makes_default_arrays=False):
    """Return the test of a table of calls, each of which takes a `Data`.

    The default device stays `"cpu"`, so that results must follow the data, unless the client
    `makes_default_arrays` without naming a device. Calls for float64 alone must raise on Metal.
    """

    @pytest.mark.parametrize("name", calls)
    def test(name, device):
        usable = [dtype for dtype in dtypes if dtype != "float64" or device == "cpu"]
        if not usable:
            with pytest.raises(lucid.InvalidType, match="Metal has no float64"):
                calls[name](Data(lucid.tensor, "float32"))
        for dtype in usable:
            want = calls[name](Data(np.asarray, dtype))
            with _defaults(dtype, device if makes_default_arrays else "cpu"):
                got = calls[name](Data(partial(lucid.tensor, device=device), dtype))
            assert_same(got, want, device, TOLERANCE[dtype])

    return test


@contextmanager
def _defaults(dtype, device):
    """Clients keep some intermediates in the default dtype, which limits their precision."""
    before = lucid.get_default_dtype()
    lucid.set_default_dtype(dtype)
    try:
        with lucid.device(device):
            yield
    finally:
        lucid.set_default_dtype(before)


def assert_same(got, want, device, tolerance):
    """Compare nested results. Where NumPy's is an array, Lucid's must be a tensor on `device`."""
    if isinstance(want, list | tuple):
        for mine, theirs in zip(got, want, strict=True):
            assert_same(mine, theirs, device, tolerance)
        return
    if isinstance(want, np.ndarray) and want.ndim:
        assert isinstance(got, lucid.Tensor)
        assert got.device == device
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(np.asarray(got), want, rtol=tolerance, atol=tolerance / 10)
