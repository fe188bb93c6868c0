"""Overwriting a tensor, and choosing between two by a mask."""

from __future__ import annotations

from typing import overload

from lucid._core import Tensor, cast, cast_and_move, constant, write
from lucid._core.api.arguments import as_number, describe
from lucid._core.api.decorators import op
from lucid._core.api.promotion import common_dtype
from lucid._core.base.errors import InvalidArgument
from lucid._ops.pointwise.elementwise import Operand, as_operand, as_pointwise_inputs
from lucid._ops.selection.indexing import choose, mask_positions
from lucid._ops.shapes.views import diagonal


@op
def copy_(input: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
    """Set this tensor to `src`, which is broadcast, cast and moved as needed.

    Args:
        input: The tensor to write into. It keeps its shape, dtype and device.
        src: The new values. Gradients flow back to them.
        non_blocking: Has no effect.

    Example:
        >>> lucid.zeros(2, 2).copy_(lucid.tensor([1, 2])).tolist()
        [[1.0, 2.0], [1.0, 2.0]]
    """
    return write(input, src)


@op
def fill_(input: Tensor, value: Operand) -> Tensor:
    """Set every element to a number or a 0-d tensor."""
    return write(input, fill_value(value, input))


@op
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    return fill_(input, 0)


@op
def fill_diagonal_(input: Tensor, fill_value: Operand) -> Tensor:
    """Set the main diagonal of a matrix to a number."""
    if input.ndim != 2:
        raise InvalidArgument(f"expected a matrix, got shape {input.shape}")
    fill_(diagonal(input), fill_value)
    return input


@op
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """Return `input` with a number or a 0-d tensor wherever the broadcast `mask` is true.

    Args:
        input: The tensor to start from.
        mask: A bool tensor, which broadcasts with `input`.
        value: What to put there. It takes the dtype of `input`.

    Example:
        >>> x = lucid.tensor([1, -2, 3])
        >>> x.masked_fill(x < 0, 0)
        tensor([1, 0, 3])
    """
    return choose(mask, fill_value(value, input), input)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor: ...
@op
def where(
    condition: Tensor, input: Operand | None = None, other: Operand | None = None
) -> Tensor | tuple[Tensor, ...]:
    """Take elements from `input` where `condition` is true, and from `other` elsewhere.

    With only a condition, evaluate it and return its true positions, one tensor per dimension.

    Args:
        condition: A bool tensor. It broadcasts with the other two.
        input: A tensor or a number.
        other: A tensor or a number. The result has the dtype that it and `input` promote to.

    Example:
        >>> x = lucid.tensor([1, -2, 3])
        >>> lucid.where(x > 0, x, 0), lucid.where(x > 0)
        (tensor([1, 0, 3]), (tensor([0, 2]),))
    """
    if input is None and other is None:
        return tuple(mask_positions(condition if condition.shape else condition.reshape(1)))
    operands = [as_operand(each, (condition,)) for each in (input, other)]
    dtype = common_dtype(*operands)
    operands = [cast(each, dtype) if isinstance(each, Tensor) else each for each in operands]
    return choose(*as_pointwise_inputs([condition, *operands], dtype))


def fill_value(value: Operand, input: Tensor) -> Tensor:
    """Return a number or 0-d tensor as a 0-d tensor that can be put into `input`."""
    if not isinstance(value, Tensor):
        return constant(as_number(value, "value"), input.dtype)
    if value.shape:
        raise InvalidArgument(f"value must be a number or a 0-d tensor, got {describe(value)}")
    return cast_and_move(value, input.dtype, input.device)
