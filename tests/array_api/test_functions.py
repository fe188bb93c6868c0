"""Every function of the namespace against NumPy's, which implements the same standard."""

import functools
import inspect

import numpy as np
import pytest

import lucid
from lucid import array_api as xp

_rng = np.random.default_rng(0)

X = _rng.normal(size=(2, 3, 4)).astype(np.float32)
ROW = _rng.normal(size=4).astype(np.float32)
UNIT = _rng.uniform(0.1, 0.9, (3, 4)).astype(np.float32)
Z = (X + 1j * X[::-1]).astype(np.complex64)
SQUARES = _rng.normal(size=(3, 3, 3)).astype(np.float32)
DEFINITE = SQUARES @ SQUARES.mT + np.eye(3, dtype=np.float32)
INTS = _rng.integers(1, 6, (3, 4)).astype(np.int8)
BYTES = _rng.integers(100, 256, (3, 4)).astype(np.uint8)
WIDE_0D = np.array(3, np.int32)  # PyTorch would not let this widen an int8 operand
MASK = INTS > 2
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0, -2.5, 1.5], np.float32)
REPEATS = np.array([[3, np.nan, 1], [3, 1, 3]], np.float32)


class Call:
    """A call whose NumPy arrays and dtypes become Lucid's, and whose results must agree."""

    def __init__(self, name, /, *args, view=lambda result: result, **kwargs):
        self.name, self.args, self.kwargs, self.view = name, args, kwargs, view

    def __repr__(self):
        return self.name

    def run(self, namespace, convert):
        function = functools.reduce(getattr, self.name.split("."), namespace)
        keywords = {name: convert(value) for name, value in self.kwargs.items()}
        return self.view(function(*map(convert, self.args), **keywords))


def each(names, *args, **kwargs):
    return [Call(name, *args, **kwargs) for name in names.split()]


def shape_of(result):
    return result.shape


def magnitudes(factors):
    """Factorisations are unique only up to signs."""
    return tuple(abs(factor) for factor in factors)


CALLS = [
    # creation
    *each("asarray from_dlpack", INTS),
    Call("asarray", [[1, 2]], dtype=np.uint16),
    Call("arange", 5),
    Call("arange", 5, 1),
    Call("arange", 1, 5, -1, dtype=np.uint8),
    Call("arange", 2, stop=-1.0, step=-0.5, dtype=np.float32),
    *[
        Call("linspace", 1, 2, num, dtype=np.float32, endpoint=end)
        for num in (0, 1, 4)
        for end in (True, False)
    ],
    *[Call("eye", 3, 4, k=k, dtype=np.int64) for k in (-5, -1, 0, 2)],
    *each("zeros ones", (2, 0, 3), dtype=np.bool),
    *each("zeros_like ones_like", BYTES),
    Call("empty", 3, view=shape_of),
    Call("empty_like", X, view=shape_of),
    Call("full", (2,), 7),
    Call("full_like", INTS, 2, dtype=np.complex64),
    Call("meshgrid", ROW, ROW[:2], ROW[:3]),
    Call("meshgrid", ROW, ROW[:2], indexing="ij"),
    *each("tril triu", X, k=1),
    # data types
    Call("astype", X, np.int16),
    Call("can_cast", np.uint8, np.int16),
    Call("can_cast", np.int64, np.int32),
    Call("can_cast", np.uint64, np.int64),
    Call("can_cast", np.float64, np.complex64),
    Call("can_cast", np.float32, np.complex64),
    Call("can_cast", np.int64, np.float32),
    Call("finfo", np.complex64, view=lambda i: (i.bits, i.eps, i.max, i.min, i.smallest_normal)),
    Call("iinfo", np.uint64, view=lambda i: (i.bits, i.max, i.min)),
    *[
        Call("isdtype", dtype, kind)
        for dtype in (np.bool, np.uint8, np.float16, np.complex64)
        for kind in ("numeric", "integral", "real floating", ("signed integer", np.bool))
    ],
    Call("result_type", INTS, WIDE_0D, np.uint8, 1, view=lambda dtype: dtype.name),
    Call("result_type", np.float32, 1j, view=lambda dtype: dtype.name),
    # element-wise
    *each("acos asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2", UNIT),
    *each("reciprocal sin sinh sqrt square tan tanh", UNIT),
    Call("acosh", UNIT + 1),
    *each(
        "abs ceil floor isfinite isinf isnan negative positive round sign signbit trunc", SPECIAL
    ),
    *each("abs conj imag real round sign", Z * 3),
    *each("bitwise_invert ceil round sign", INTS),
    *each("add subtract multiply floor_divide remainder pow maximum minimum", INTS, WIDE_0D),
    *each(
        "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", INTS, WIDE_0D
    ),
    *each("equal not_equal greater greater_equal less less_equal", INTS, 3),
    *each("atan2 copysign divide floor_divide hypot logaddexp nextafter remainder", X, ROW),
    *each("floor_divide pow remainder subtract", 2, UNIT),
    *each("logical_and logical_or logical_xor", MASK, MASK[0]),
    Call("logical_not", MASK),
    Call("clip", X),
    Call("clip", X, min=-0.5, max=abs(ROW)),
    # indexing
    Call("take", X, np.array([-1, 0, 0]), axis=1),
    Call("take", ROW, np.array([3], np.uint64)),
    Call("take", UNIT, INTS[:2] % 3, axis=0),
    Call("take_along_axis", X, np.argsort(X)),
    # manipulation
    Call("broadcast_arrays", X, ROW),
    Call("broadcast_shapes", (2, 1), (3,)),
    Call("broadcast_to", ROW, (2, 4)),
    *each("concat stack", [INTS, BYTES], axis=-1),
    Call("concat", [INTS, WIDE_0D], axis=None),
    Call("expand_dims", X, axis=(-1, 0, 2)),
    *[Call("flip", X, axis=axis) for axis in (None, (), 1, (0, -1))],
    Call("moveaxis", X, (0, 1), (-1, 0)),
    Call("permute_dims", X, (2, 0, 1)),
    Call("repeat", INTS, 2),
    Call("repeat", INTS, np.array([2, 0, 1]), axis=0),
    *[Call("reshape", X, (4, -1), copy=copy) for copy in (None, True, False)],
    *[Call("roll", X, 1, axis=axis) for axis in (None, (), 1, (1, 2))],
    Call("roll", X, (1, -2), axis=(1, 2)),
    Call("squeeze", X[:1, :1, :1], axis=(0, -1)),
    *[Call("tile", INTS, counts) for counts in ((), (2,), (2, 1, 2))],
    Call("unstack", X, axis=1),
    # searching, sets and sorting
    *each("argmax argmin", X),
    *each("argmax argmin count_nonzero", INTS - 1, axis=1, keepdims=True),
    *each("nonzero where", MASK),
    Call("bincount", INTS[0], minlength=8),
    Call("searchsorted", ROW, X, side="right", sorter=np.argsort(ROW)),
    Call("where", MASK, INTS, WIDE_0D),
    Call("where", MASK, UNIT, 0),
    Call("isin", INTS, np.array([2, 3 + 256]), invert=True),
    *each("unique_all unique_counts unique_inverse", REPEATS),
    *each("unique_all", np.array([[1j, 1], [1j, -1 + 2j]], np.complex64)),
    *each("unique_all", INTS[:0]),
    Call("unique_values", np.array([7, 7])),
    *each("sort argsort", INTS, axis=0, stable=True),
    # statistics and utilities
    *[
        call
        for axis in (None, (), 1, (0, -1))
        for call in each(
            "all any count_nonzero max mean min prod std sum var", X, axis=axis, keepdims=axis == 1
        )
    ],
    *each("all any sum prod", BYTES, axis=0),
    *each("sum prod", INTS, dtype=np.float32),
    *each("std var", X, axis=1, correction=1.5),
    *each("cumulative_sum cumulative_prod", BYTES, axis=-1, include_initial=True),
    *each("cumulative_sum cumulative_prod", ROW),
    Call("diff", X, axis=1, n=2, prepend=X[:, :1], append=X),
    # linear algebra
    *each("matmul linalg.matmul", INTS, BYTES.T),
    *each("matrix_transpose linalg.matrix_transpose", X),
    *each("tensordot linalg.tensordot", X, UNIT),
    Call("tensordot", INTS, BYTES, axes=([0], [0])),
    *each("vecdot linalg.vecdot", Z, UNIT, axis=-2),
    Call("vecdot", INTS, INTS),
    Call("linalg.cross", X, UNIT, axis=-2),
    Call("linalg.outer", INTS[0], BYTES[1]),
    Call("linalg.cholesky", DEFINITE, upper=True),
    *each("linalg.det linalg.eigvalsh linalg.inv linalg.slogdet", DEFINITE),
    *each("linalg.diagonal linalg.trace", BYTES, offset=1),
    *each("linalg.eigh linalg.qr linalg.svd", DEFINITE, view=magnitudes),
    Call("linalg.eig", DEFINITE, view=lambda result: abs(result.eigenvalues).sum(-1)),
    Call("linalg.eigvals", DEFINITE, view=lambda values: abs(values).sum(-1)),
    Call("linalg.qr", X.mT, mode="complete", view=lambda result: abs(result.R)),
    Call("linalg.svd", X, full_matrices=False, view=magnitudes),
    *each("linalg.matrix_norm linalg.matrix_rank linalg.pinv linalg.svdvals linalg.vector_norm", X),
    *each("linalg.matrix_rank linalg.pinv", X, rtol=np.array([0.01, 0.6], np.float32)),
    Call("linalg.matrix_norm", X, keepdims=True, ord="nuc"),
    Call("linalg.matrix_power", DEFINITE, -2),
    Call("linalg.solve", DEFINITE, ROW[:3]),
    Call("linalg.solve", DEFINITE, SQUARES[0]),  # one matrix, where PyTorch sees three vectors
    *[Call("linalg.vector_norm", X, axis=axis, ord=1) for axis in ((), (0, 2))],
    # Fourier transforms
    *each("fft.fft fft.ifft fft.irfft fft.hfft", Z, n=5, axis=1, norm="ortho"),
    *each("fft.rfft fft.ihfft", X, n=5, axis=1, norm="forward"),
    *each("fft.fftn fft.ifftn fft.irfftn", Z, s=(-1, 5), axes=(0, 1)),
    Call("fft.rfftn", X),
    *each("fft.fftfreq fft.rfftfreq", 5, d=0.5, view=lambda result: result.tolist()),
    *each("fft.fftshift fft.ifftshift", X, axes=1),
]


def to_lucid(value):
    if isinstance(value, list | tuple):
        return type(value)(map(to_lucid, value))
    if isinstance(value, type):
        return getattr(lucid, np.dtype(value).name)
    return lucid.tensor(value) if isinstance(value, np.ndarray) else value


def assert_agree(got, want, device):
    if isinstance(want, tuple):
        assert isinstance(got, tuple)
        assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
        for mine, theirs in zip(got, want, strict=True):
            assert_agree(mine, theirs, device)
    elif isinstance(got, lucid.Tensor):
        assert (got.shape, got.dtype.name, got.device) == (want.shape, want.dtype.name, device)
        tolerance = 1e-4 if want.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got.numpy(), want, rtol=tolerance, atol=tolerance / 10)
    else:
        assert got == (pytest.approx(want) if isinstance(want, list) else want)


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_call(call, device):
    assert_agree(call.run(xp, to_lucid), call.run(np, lambda value: value), device)


def test_every_function_is_called():
    modules = {"": xp, "linalg.": xp.linalg, "fft.": xp.fft}
    public = {
        prefix + name
        for prefix, module in modules.items()
        for name in module.__all__
        if inspect.isfunction(getattr(module, name)) and not name.startswith("__")
    }
    assert public == {call.name for call in CALLS}
