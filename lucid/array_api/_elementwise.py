"""The standard's element-wise functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from lucid._core import Tensor, cast, require_range
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.context import Function
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.conversion import clone
from lucid._ops.pointwise import (
    arithmetic,
    clamping,
    comparison,
    complex_numbers,
    division,
    exponential,
    logic,
    powers,
    rounding,
    signs,
    trigonometry,
)
from lucid._ops.pointwise.elementwise import Operand, as_operand
from lucid._ops.selection.fill_where import where
from lucid._ops.shapes import views
from lucid.array_api._adapting import promoted
from lucid.array_api._data_types import result_type


def _named(name: str, function: Function, source: Callable[..., Tensor]) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Apply `lucid.{source.__name__}` under the standard's name and rules."
    return op(function)


def _unary(name: str, source: Callable[..., Tensor]) -> Callable[[Tensor], Tensor]:
    def function(x: Tensor, /) -> Tensor:
        result = source(x)
        return clone(x) if result is x else result  # clients write into results

    return _named(name, function, source)


def _binary(name: str, source: Callable[..., Tensor]) -> Callable[[Operand, Operand], Tensor]:
    def function(x1: Operand, x2: Operand, /) -> Tensor:
        return source(*promoted(x1, x2))

    return _named(name, function, source)


abs = _unary("abs", signs.abs)
acos = _unary("acos", trigonometry.acos)
acosh = _unary("acosh", trigonometry.acosh)
asin = _unary("asin", trigonometry.asin)
asinh = _unary("asinh", trigonometry.asinh)
atan = _unary("atan", trigonometry.atan)
atanh = _unary("atanh", trigonometry.atanh)
bitwise_invert = _unary("bitwise_invert", logic.bitwise_not)
ceil = _unary("ceil", rounding.ceil)
conj = _unary("conj", complex_numbers.conj)
cos = _unary("cos", trigonometry.cos)
cosh = _unary("cosh", trigonometry.cosh)
exp = _unary("exp", exponential.exp)
expm1 = _unary("expm1", exponential.expm1)
floor = _unary("floor", rounding.floor)
isfinite = _unary("isfinite", comparison.isfinite)
isinf = _unary("isinf", comparison.isinf)
isnan = _unary("isnan", comparison.isnan)
log = _unary("log", exponential.log)
log10 = _unary("log10", exponential.log10)
log1p = _unary("log1p", exponential.log1p)
log2 = _unary("log2", exponential.log2)
logical_not = _unary("logical_not", logic.logical_not)
negative = _unary("negative", arithmetic.negative)
positive = _unary("positive", arithmetic.positive)
reciprocal = _unary("reciprocal", powers.reciprocal)
signbit = _unary("signbit", signs.signbit)
sin = _unary("sin", trigonometry.sin)
sinh = _unary("sinh", trigonometry.sinh)
sqrt = _unary("sqrt", powers.sqrt)
square = _unary("square", powers.square)
tan = _unary("tan", trigonometry.tan)
tanh = _unary("tanh", trigonometry.tanh)
trunc = _unary("trunc", rounding.trunc)

add = _binary("add", arithmetic.add)
atan2 = _binary("atan2", trigonometry.atan2)
bitwise_and = _binary("bitwise_and", logic.bitwise_and)
bitwise_left_shift = _binary("bitwise_left_shift", logic.bitwise_left_shift)
bitwise_or = _binary("bitwise_or", logic.bitwise_or)
bitwise_right_shift = _binary("bitwise_right_shift", logic.bitwise_right_shift)
bitwise_xor = _binary("bitwise_xor", logic.bitwise_xor)
copysign = _binary("copysign", signs.copysign)
divide = _binary("divide", arithmetic.true_divide)
equal = _binary("equal", comparison.eq)
greater = _binary("greater", comparison.greater)
greater_equal = _binary("greater_equal", comparison.greater_equal)
hypot = _binary("hypot", powers.hypot)
less = _binary("less", comparison.less)
less_equal = _binary("less_equal", comparison.less_equal)
logaddexp = _binary("logaddexp", exponential.logaddexp)
logical_and = _binary("logical_and", logic.logical_and)
logical_or = _binary("logical_or", logic.logical_or)
logical_xor = _binary("logical_xor", logic.logical_xor)
maximum = _binary("maximum", clamping.maximum)
minimum = _binary("minimum", clamping.minimum)
multiply = _binary("multiply", arithmetic.multiply)
nextafter = _binary("nextafter", signs.nextafter)
not_equal = _binary("not_equal", comparison.not_equal)
pow = _binary("pow", powers.pow)
subtract = _binary("subtract", arithmetic.subtract)


@op
def clip(x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limit each element to the range from `min` to `max`. The result has the dtype of `x`.

    Args:
        x: A real tensor.
        min: The lower limit: a number, a tensor that broadcasts, or None for no limit.
        max: The upper limit, likewise.

    Example:
        >>> import lucid.array_api as xp
        >>> xp.clip(xp.arange(5), 1, 3)
        tensor([1, 1, 2, 3, 3])
    """
    limits = [as_operand(each, (x,)) for each in (min, max) if each is not None]
    if not limits:
        return clone(x)
    dtype = result_type(x, *limits)
    if dtype._kind > x.dtype._kind:
        raise InvalidType(f"{dtype} limits do not fit {x.dtype}; cast the tensor or the limits")
    result = clamping.clamp(cast(x, dtype), min, max)
    if dtype is not x.dtype and x.dtype._limits:  # a wider limit must not wrap around
        result = require_range(result, *x.dtype._limits, partial(_limit_error, x.dtype))
    return cast(result, x.dtype)


@op
def floor_divide(x1: Operand, x2: Operand, /) -> Tensor:
    """Divide and round down. With an infinite operand, the result is the plain quotient."""
    x1, x2 = promoted(x1, x2)
    floored = division.floor_divide(x1, x2)
    if not floored.dtype.is_floating_point:
        return floored
    # `//` follows Python, which has inf // 1 = nan and -1 // inf = -1.
    quotient = rounding.floor(arithmetic.true_divide(x1, x2))
    return where(comparison.isinf(quotient) | _is_infinite(x2), quotient, floored)


@op
def remainder(x1: Operand, x2: Operand, /) -> Tensor:
    """Return what `floor_divide` leaves over. It has the sign of `x2`, even where it is zero."""
    x1, x2 = promoted(x1, x2)
    rest = division.remainder(x1, x2)
    if not rest.dtype.is_floating_point:
        return rest
    unit = signs.copysign(rest.new_ones(()), x2).detach()
    return (rest * unit + 0.0) * unit  # -0.0 + 0.0 is 0.0, and the gradient is untouched


@op
def real(x: Tensor, /) -> Tensor:
    """Return a view of the real part."""
    return views.real(x)


@op
def imag(x: Tensor, /) -> Tensor:
    """Return a view of the imaginary part of a complex tensor."""
    return views.imag(x)


@op
def round(x: Tensor, /) -> Tensor:
    """Round to whole numbers, with ties going to even. A complex number has each part rounded."""
    if x.dtype.is_complex:
        return complex_numbers.complex(rounding.round(x.real), rounding.round(x.imag))
    return rounding.round(x)


@op
def sign(x: Tensor, /) -> Tensor:
    """Return `x / abs(x)`, which is zero at zero and, unlike `lucid.sign`, NaN at NaN."""
    if x.dtype.is_floating_point:
        return where(comparison.isnan(x), x.detach(), signs.sign(x))
    return where(x == 0, 0, signs.sgn(x)) if x.dtype.is_complex else signs.sign(x)


def _is_infinite(x: Operand) -> Tensor | bool:
    return (x == math.inf) | (x == -math.inf)


def _limit_error(dtype: dtypes.dtype, found: float) -> InvalidArgument:
    return InvalidArgument(f"the limit {found} does not fit {dtype}; cast the tensor first")
