"""What NumPy cannot vouch for: special values, copies, errors, gradients and inspection."""

from math import inf, nan

import numpy as np
import pytest

import lucid
from lucid import array_api as xp

SPECIAL_VALUES = [
    (
        lambda: xp.floor_divide(xp.asarray([inf, -inf, inf]), xp.asarray([2, 2, inf])),
        [inf, -inf, nan],
    ),
    (lambda: xp.floor_divide(xp.asarray([-1.0, 1.0]), inf), [-0.0, 0.0]),
    (lambda: xp.floor_divide(1, xp.asarray([-inf, 0.1, -0.0])), [-0.0, 9.0, -inf]),
    (lambda: xp.remainder(xp.asarray([-0.0, -4.0, -1.0]), 2), [0.0, 0.0, 1.0]),
    (lambda: xp.remainder(xp.asarray([0.0, 4.0, 1.0]), xp.asarray(-2.0)), [-0.0, -0.0, -1.0]),
    (lambda: xp.sign(xp.asarray([complex(-0.0, -0.0)])), [0j]),
    (lambda: xp.var(xp.asarray([[1.0, 2.0]]), axis=1, correction=2), [nan]),
    (lambda: xp.std(xp.asarray([[1.0, 2.0]]), axis=1, correction=3), [nan]),
    (lambda: xp.unique_values(xp.asarray([nan, 2, nan, 1, 2])), [1.0, 2.0, nan, nan]),
    (lambda: xp.argsort(xp.asarray([1, 2, 1, 2]), descending=True), [1, 3, 0, 2]),
    (lambda: xp.sort(xp.asarray([1, 3, 2]), descending=True), [3, 2, 1]),
    (lambda: xp.clip(xp.asarray([1, 5], dtype=xp.int8), xp.asarray(-300), 3), [1, 3]),
]


@pytest.mark.parametrize(("call", "want"), SPECIAL_VALUES)
def test_special_values(call, want, device):
    assert repr(call().tolist()) == repr(want)  # tells NaN, -0.0 and 1.0 from 1


COPIES = [
    lambda x: xp.asarray(x, copy=True),
    lambda x: xp.astype(x, x.dtype),
    lambda x: xp.reshape(x, (-1,), copy=True),
    lambda x: xp.meshgrid(x, x)[0],
    lambda x: xp.sum(x, axis=()),
    lambda x: xp.roll(x, 1, axis=()),
    lambda x: xp.diff(x, n=0),
    lambda x: xp.concat([x]),
    xp.clip,
    xp.conj,
    xp.from_dlpack,
    xp.positive,
    xp.round,
]
VIEWS = [
    xp.asarray,
    lambda x: xp.asarray(x, copy=False),
    lambda x: xp.astype(x, x.dtype, copy=False),
    lambda x: xp.reshape(x, (1, -1), copy=False),
    lambda x: xp.squeeze(xp.expand_dims(x, axis=0), 0),
]


@pytest.mark.parametrize("function", COPIES + VIEWS)
@pytest.mark.parametrize("dtype", [xp.int64, xp.float32], ids=repr)
def test_only_views_write_through(function, dtype, device):
    x = xp.ones(3, dtype=dtype)
    function(x)[...] = 0
    assert x.tolist() == [function not in VIEWS] * 3


ERRORS = [
    ("asarray", lambda x: xp.asarray(np.ones(2, np.float32), copy=False), "without a copy"),
    ("asarray", lambda x: xp.asarray(x, dtype=xp.int8, copy=False), "without a copy"),
    ("reshape", lambda x: xp.reshape(x.T, (6,), copy=False), "without a copy"),
    ("clip", lambda x: xp.clip(x.long(), 0.5), "float32 limits do not fit"),
    ("clip", lambda x: xp.clip(x.char(), xp.asarray(200)), "limit 200 does not fit"),
    ("squeeze", lambda x: xp.squeeze(x, 0), "size 1"),
    ("expand_dims", lambda x: xp.expand_dims(x, axis=(0, -4)), "twice"),
    ("take", lambda x: xp.take(x, xp.asarray([0])), "needs an axis"),
    ("cumulative_sum", xp.cumulative_sum, "needs an axis"),
    ("nonzero", lambda x: xp.nonzero(x[0, 0]), "0-d"),
    ("vecdot", lambda x: xp.vecdot(x, x[:, :1]), "must agree along axis -1"),
    ("linspace", lambda x: xp.linspace(0, 1, -1, endpoint=False), "-1"),
    ("arange", lambda x: xp.arange(0, 1, 0), "step other than 0"),
    ("isdtype", lambda x: xp.isdtype(x.dtype, "floating"), "'real floating'"),
    ("result_type", lambda x: xp.result_type(1, 2.0), "at least one tensor or dtype"),
    ("finfo", lambda x: xp.finfo(xp.int8), "^finfo: expected a floating"),
    ("bitwise_invert", xp.bitwise_invert, "not defined for lucid.float32"),
    ("sum", lambda x: xp.sum([1, 2]), "x must be a Tensor"),
    ("sin", lambda x: xp.sin(1.0), "x must be a Tensor"),
]


@pytest.mark.parametrize(("name", "call", "message"), ERRORS)
def test_errors_name_the_function(name, call, message, device):
    with pytest.raises(lucid.InvalidArgument, match=message) as caught:
        call(xp.ones((2, 3)))
    assert str(caught.value).startswith(f"{name}: ")


@pytest.mark.parametrize(
    ("function", "slopes"),
    [
        (lambda x: xp.remainder(x, -2), [1, 1]),
        (lambda x: xp.remainder(8, x), [-2, 3]),
        (xp.sign, [0, 0]),
        (lambda x: xp.asarray(x, copy=True), [1, 1]),
        (lambda x: xp.cumulative_sum(x, include_initial=True), [2, 1]),
    ],
)
def test_gradients(function, slopes, device):
    x = lucid.tensor([4.0, -3.0], requires_grad=True)
    xp.sum(function(x)).backward()
    assert x.grad.tolist() == slopes


def test_a_tensor_leads_to_the_namespace(device):
    x = xp.ones(2)
    assert x.__array_namespace__() is xp
    assert x.__array_namespace__(api_version="2023.12") is xp
    assert x.__array_namespace__(api_version=xp.__array_api_version__) is xp
    with pytest.raises(ValueError, match=r"2025\.12, got '2020\.10'"):
        x.__array_namespace__(api_version="2020.10")
    assert x.to_device("cpu").device == "cpu"


def test_inspection(device):
    info = xp.__array_namespace_info__()
    assert info.default_device() is device
    assert device in info.devices()
    assert ("float64" in info.dtypes()) == (device == "cpu")
    assert info.dtypes(device="cpu", kind="real floating") == {
        "float32": xp.float32,
        "float64": xp.float64,
    }
    for name, dtype in info.dtypes().items():
        assert xp.ones(1, dtype=dtype).eval().dtype is getattr(xp, name)
    assert info.default_dtypes() == {
        "real floating": xp.asarray(1.0).dtype,
        "complex floating": xp.asarray(1j).dtype,
        "integral": xp.asarray(1).dtype,
        "indexing": xp.argmax(xp.ones(2)).dtype,
    }
    rank = info.capabilities()["max dimensions"]
    assert xp.ones((1,) * rank).numpy().ndim == rank


def test_limits_are_read_from_tensors_and_name_a_dtype():
    assert xp.finfo(xp.asarray(1j)).dtype is xp.float32
    assert xp.iinfo(xp.asarray(1)).dtype is xp.int64


def test_complex128_is_explained():
    assert not hasattr(xp, "complex128")
    with pytest.raises(AttributeError, match="MLX has none"):
        _ = xp.complex128
