"""Every elementwise op on zeros, infinities, NaN and the extremes of each floating dtype."""

import itertools
import math

import numpy as np
import pytest

import lucid
from tests.support.metal_rules import HAS_GPU
from tests.support.peers import peer

UNARY = """abs neg sign signbit ceil floor round trunc frac reciprocal square sqrt rsqrt exp exp2
    expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid
    logit erf erfc erfinv lgamma deg2rad rad2deg nan_to_num logical_not angle relu"""
BINARY = """add sub mul div floor_divide pow atan2 hypot copysign logaddexp xlogy maximum minimum
    fmax fmin logical_xor eq lt isclose nextafter heaviside"""
# PyTorch's vector code gives NaN for these once the quotient overflows, so NumPy is the oracle.
BY_NUMPY = ("remainder", "fmod")
EITHER_ZERO = ("maximum", "minimum", "fmax", "fmin", "remainder")
TOLERANCE = {"float16": 2e-3, "float32": 5e-6, "float64": 1e-13}


def special_values(dtype, subnormal):
    info = np.finfo(dtype)
    sizes = [0.0, info.tiny, info.eps, 0.1, 0.5, 1, 1.5, 2, 3, 12.5, 88, 1e4, info.max, math.inf]
    sizes += [info.smallest_subnormal] * subnormal
    return np.array([*sizes, *[-size for size in sizes], math.nan], dtype)


@pytest.mark.parametrize("name", [*UNARY.split(), *BINARY.split(), *BY_NUMPY])
def test_special_values(name, device):
    torch, flushes = peer("torch"), HAS_GPU and device == "metal"
    for dtype in list(TOLERANCE)[: 3 if device == "cpu" else 2]:
        values = special_values(dtype, subnormal=not flushes)
        repeat = 1 if name in UNARY.split() else 2
        operands = np.array(list(itertools.product(values, repeat=repeat))).T
        got = getattr(lucid, name)(*map(lucid.tensor, operands)).numpy()
        if name in BY_NUMPY:
            with np.errstate(all="ignore"):
                want = getattr(np, name)(*operands)
        else:
            want = getattr(torch, name)(*map(torch.tensor, operands)).numpy()
        info = np.finfo(dtype)
        floor = info.tiny if flushes else 8 * info.smallest_subnormal
        rtol, atol = (0, 0) if name == "nextafter" and not flushes else (TOLERANCE[dtype], floor)
        np.testing.assert_allclose(got, want, rtol, atol, err_msg=dtype, strict=True)
        if name not in EITHER_ZERO:
            zeros = (got == 0) & (want == 0)
            np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(want[zeros]), dtype)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("float16", "float32", "float16"), ("int8", "int64", "int8"), ("int8", "float16", "float16")],
)
def test_a_zero_dimensional_tensor_only_raises_the_kind(first, second, expected, device):
    assert (lucid.ones(2, dtype=first) * lucid.ones((), dtype=second)).dtype.name == expected


def test_integers_without_a_common_dtype_raise(device):
    with pytest.raises(TypeError, match="no integer dtype"):
        lucid.ones(1, dtype=lucid.uint64) + lucid.ones(1, dtype=lucid.int64)
