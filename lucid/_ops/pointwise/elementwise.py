"""What all elementwise ops share: operands, promotion, broadcasting and half precision.

An op declares its `Promotion` and gives a kernel. The kernel and its `vjp` then see arrays of one
dtype, with Python numbers among them as arrays too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import mlx.core as mx
import numpy as np

from lucid._core import (
    POINTWISE,
    ArrayKernel,
    BoundsRule,
    Op,
    Rule,
    Tensor,
    apply,
    cast,
    constant,
    constant_beside,
)
from lucid._core.api.arguments import describe
from lucid._core.api.promotion import common_dtype, floating, widened
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.dtypes import Kind, Number
from lucid._core.base.errors import InvalidType, storage_only_error
from lucid._core.base.type_info import finfo
from lucid._ops.basics.from_data import tensor
from lucid._ops.pointwise.bounds import unless_wrapped

Operand = Tensor | Number

_INTEGER = Kind.INTEGER
FULL_FLOATS = (dtypes.float32, dtypes.float64)


@dataclass(frozen=True)
class Promotion:
    """A category of elementwise op: the dtypes that it takes and computes in."""

    lowest: Kind = Kind.BOOL
    highest: Kind = Kind.COMPLEX
    to_float: bool = False  # bool and integer operands give the default floating dtype
    widen: bool = False  # several roundings, so half precision is computed in float32
    compares: bool = False  # numbers are rounded to half precision, so that half(0.1) == 0.1


ANY = Promotion()
NUMERIC = Promotion(lowest=Kind.INTEGER)
EQUALITY = Promotion(compares=True)
ORDERED = Promotion(highest=Kind.FLOAT, compares=True)
REAL = Promotion(lowest=Kind.INTEGER, highest=Kind.FLOAT)
FLOATING = Promotion(lowest=Kind.FLOAT, highest=Kind.FLOAT, compares=True)
BITWISE = Promotion(highest=Kind.INTEGER)
INTEGRAL = Promotion(lowest=Kind.INTEGER, highest=Kind.INTEGER)
QUOTIENT = Promotion(to_float=True)
COMPOUND = Promotion(widen=True)
REAL_COMPOUND = Promotion(lowest=Kind.INTEGER, highest=Kind.FLOAT, widen=True)
INEXACT_COMPOUND = Promotion(lowest=Kind.FLOAT, widen=True)
ANALYTIC = Promotion(to_float=True, widen=True)
REAL_ANALYTIC = Promotion(highest=Kind.FLOAT, to_float=True, widen=True)


def elementwise(
    promotion: Promotion,
    kernel: ArrayKernel,
    *operands: Operand,
    vjp: Rule | None = None,
    linear: bool = False,
    bounds: BoundsRule | None = None,
) -> Tensor:
    """Promote and broadcast the operands, and apply a kernel. `vjp` and `linear` are the `Op`'s.

    A kernel may change the kind of dtype, as a comparison does. `bounds` gives the range of an
    integer result from the ranges of the operands.
    """
    if vjp is None and len(operands) > 1 and not linear:
        vjp = partial(_broadcast_first, kernel)
    given, working, dtype = _promoted(promotion, operands)
    tensors = as_pointwise_inputs(given, working)
    known = unless_wrapped(bounds, working) if bounds and working._kind is _INTEGER else None
    result = apply(Op(POINTWISE, kernel, vjp, linear, known), *tensors)
    return cast(result, dtype) if working is not dtype and result.dtype is working else result


def analytic(kernel: ArrayKernel, input: Tensor, rule: Rule) -> Tensor:
    """Apply a function of a real or complex variable, given its `vjp` for real numbers."""
    return elementwise(ANALYTIC, kernel, input, vjp=holomorphic(rule))


def stepwise(
    promotion: Promotion, kernel: ArrayKernel, *operands: Operand, bounds: BoundsRule | None = None
) -> Tensor:
    """Apply a function that is constant between its jumps, so that its gradient is zero."""
    zeros = (None,) * len(operands)
    return elementwise(
        promotion, kernel, *operands, vjp=lambda _: zeros, linear=True, bounds=bounds
    )


def holomorphic(rule: Rule) -> Rule:
    """Extend a `vjp` to complex numbers, where it takes the derivative at the conjugate."""

    def extended(grad: mx.array, *arrays: mx.array) -> mx.array | Sequence[mx.array | None]:
        return rule(grad, *(map(mx.conj, arrays) if grad.dtype == mx.complex64 else arrays))

    return extended


def promote(promotion: Promotion, *operands: Operand) -> tuple[list[Tensor], dtypes.dtype]:
    """Return the operands as tensors of the dtype to compute in, and the result's dtype."""
    given, working, dtype = _promoted(promotion, operands)
    return [x if isinstance(x, Tensor) else constant(x, working) for x in given], dtype


def _promoted(
    promotion: Promotion, operands: tuple[Operand, ...]
) -> tuple[list[Operand], dtypes.dtype, dtypes.dtype]:
    """Return the operands with tensors cast, the dtype to compute in, and that of the result."""
    first, last = operands[0], operands[-1]
    if len(operands) < 3 and isinstance(first, Tensor) and promotion.highest is not _INTEGER:
        dtype = first.dtype  # most calls have nothing to promote
        is_alike = last.dtype is dtype if isinstance(last, Tensor) else type(last) in (int, float)
        if is_alike and dtype in FULL_FLOATS:
            return [*operands], dtype, dtype
    if len(operands) == 1 and not isinstance(operands[0], Tensor):
        raise InvalidType(f"expected a tensor, got {describe(operands[0])}")
    given = [each if isinstance(each, Tensor) else as_operand(each, operands) for each in operands]
    dtype = common_dtype(*given)
    for each in given:
        if isinstance(each, Tensor) and each.dtype is dtypes.int4:
            raise storage_only_error()
    if not promotion.lowest <= dtype._kind <= promotion.highest:
        kinds = [
            kind.name.lower() for kind in Kind if promotion.lowest <= kind <= promotion.highest
        ]
        raise InvalidType(f"not defined for {dtype}; expected a dtype of kind {', '.join(kinds)}")
    if promotion.to_float:
        dtype = floating(dtype)
    working = dtype
    if dtype.itemsize < 8 and dtype is not dtypes.float32:
        working = _working_dtype(promotion, dtype, given)
    return [cast(x, working) if isinstance(x, Tensor) else x for x in given], working, dtype


def as_pointwise_inputs(operands: Sequence[Operand], dtype: dtypes.dtype) -> list[Tensor]:
    """Return the operands with each number as a constant, shaped like the first tensor."""
    inputs = []
    for each in operands:
        if not isinstance(each, Tensor):
            each = constant_beside(each, dtype, operands)
        inputs.append(each)
    return inputs


def as_operand(value: Any, beside: tuple[Any, ...] = ()) -> Operand:
    """Return a tensor or a Python number. A NumPy array goes to the device of those `beside` it."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Tensor | Number):
        return value
    if isinstance(value, np.ndarray):
        devices = [each.device for each in beside if isinstance(each, Tensor)]
        return tensor(value, device=next((each for each in devices if each is not CPU), CPU))
    raise InvalidType(f"expected a tensor or a number, got {describe(value)}")


def operand_dtype(*operands: Operand) -> dtypes.dtype:
    """Return the dtype that the operands promote to."""
    return common_dtype(*[as_operand(each, operands) for each in operands])


def _working_dtype(promotion: Promotion, dtype: dtypes.dtype, given: list[Operand]) -> dtypes.dtype:
    """Widen a narrow dtype where it would spoil an operand before the op has used it."""
    if dtype._kind is Kind.INTEGER:
        return dtype if all(_fits(each, dtype) for each in given) else dtypes.int64
    if dtype not in dtypes.HALVES or promotion.compares:
        return dtype
    return widened(dtype) if promotion.widen or not all(_fits(x, dtype) for x in given) else dtype


def _fits(operand: Operand, dtype: dtypes.dtype) -> bool:
    if isinstance(operand, Tensor):
        return operand.dtype in (dtype, dtypes.bool_) or bool(operand.shape)
    if dtype._limits is not None:
        return dtype._limits[0] <= operand.real <= dtype._limits[1]
    return _is_exact(operand.real, dtype)


def _is_exact(number: float, half: dtypes.dtype) -> bool:
    if not math.isfinite(number):
        return math.isinf(number)
    info = finfo(half)
    spacing = info.eps * max(math.ldexp(0.5, math.frexp(number)[1]), info.tiny)
    return abs(number) <= info.max and number % spacing == 0


def _broadcast_first(
    kernel: ArrayKernel, grad: mx.array, result: mx.array, *arrays: mx.array
) -> list[mx.array]:
    """Use MLX's rule, but leave the undoing of broadcasts to Lucid's accurate sum."""
    return list(mx.vjp(kernel, list(mx.broadcast_arrays(*arrays)), [grad])[1])
