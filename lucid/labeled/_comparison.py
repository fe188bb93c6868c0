"""Comparing maps and blocks. The order of keys does not count; the order of all else does."""

from __future__ import annotations

from functools import partial

from lucid._core import Tensor
from lucid._core.api.arguments import as_real
from lucid._core.api.promotion import promote_types
from lucid.labeled._arguments import BLOCK_AXES, Names, as_choices, operation
from lucid.labeled._block import TensorBlock
from lucid.labeled._differences import (
    SameValues,
    identical,
    passes,
    require_same_blocks,
    require_same_metadata,
)
from lucid.labeled._map import TensorMap


@operation
def equal(tensor_1: TensorMap, tensor_2: TensorMap) -> bool:
    """Tell whether two maps have the same metadata, values and gradients."""
    return tensor_1 == tensor_2


@operation
def equal_raise(tensor_1: TensorMap, tensor_2: TensorMap) -> None:
    """Like `equal`, but raise `NotEqualError` with the first difference."""
    tensor_1._require_same(tensor_2, identical)


@operation
def equal_block(block_1: TensorBlock, block_2: TensorBlock) -> bool:
    """Like `equal`, for blocks."""
    return block_1 == block_2


@operation
def equal_block_raise(block_1: TensorBlock, block_2: TensorBlock) -> None:
    """Like `equal_raise`, for blocks."""
    require_same_blocks(block_1, block_2, identical)


@operation
def allclose(
    tensor_1: TensorMap,
    tensor_2: TensorMap,
    rtol: float = 1e-13,
    atol: float = 1e-12,
    equal_nan: bool = False,
) -> bool:
    """Like `equal`, within `atol + rtol * abs(second)`. The default tolerances suit float64.

    Args:
        tensor_1: The map to check.
        tensor_2: The reference. Its blocks are matched by key, in any order.
        rtol: The difference that is allowed as a fraction of the second value's magnitude.
        atol: The difference that is allowed on top of that.
        equal_nan: Whether NaN is close to NaN.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.allclose(tensor + 0.001, tensor, atol=0.01)
        True
    """
    return passes(allclose_raise, tensor_1, tensor_2, rtol, atol, equal_nan)


@operation
def allclose_raise(
    tensor_1: TensorMap,
    tensor_2: TensorMap,
    rtol: float = 1e-13,
    atol: float = 1e-12,
    equal_nan: bool = False,
) -> None:
    """Like `allclose`, but raise `NotEqualError` with the first difference.

    Args:
        tensor_1: The map to check.
        tensor_2: The reference. Its blocks are matched by key, in any order.
        rtol: The difference that is allowed as a fraction of the second value's magnitude.
        atol: The difference that is allowed on top of that.
        equal_nan: Whether NaN is close to NaN.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.allclose_raise(tensor + 0.001, tensor, atol=0.01)
    """
    tensor_1._require_same(tensor_2, _closeness(rtol, atol, equal_nan))


@operation
def allclose_block(
    block_1: TensorBlock,
    block_2: TensorBlock,
    rtol: float = 1e-13,
    atol: float = 1e-12,
    equal_nan: bool = False,
) -> bool:
    """Like `allclose`, for blocks.

    Args:
        block_1: The block to check.
        block_2: The reference.
        rtol: The difference that is allowed as a fraction of the second value's magnitude.
        atol: The difference that is allowed on top of that.
        equal_nan: Whether NaN is close to NaN.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> labeled.allclose_block(block, block.copy())
        True
    """
    return passes(allclose_block_raise, block_1, block_2, rtol, atol, equal_nan)


@operation
def allclose_block_raise(
    block_1: TensorBlock,
    block_2: TensorBlock,
    rtol: float = 1e-13,
    atol: float = 1e-12,
    equal_nan: bool = False,
) -> None:
    """Like `allclose_raise`, for blocks.

    Args:
        block_1: The block to check.
        block_2: The reference.
        rtol: The difference that is allowed as a fraction of the second value's magnitude.
        atol: The difference that is allowed on top of that.
        equal_nan: Whether NaN is close to NaN.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> labeled.allclose_block_raise(block, block.copy())
    """
    require_same_blocks(block_1, block_2, _closeness(rtol, atol, equal_nan))


@operation
def equal_metadata(
    tensor_1: TensorMap, tensor_2: TensorMap, check: Names = "all", check_gradients: bool = True
) -> bool:
    """Tell whether two maps have the same keys, and the same labels on the axes in `check`.

    Args:
        tensor_1: One map.
        tensor_2: The other. Its blocks are matched by key, in any order.
        check: `"samples"`, `"components"`, `"properties"`, a list of those, or `"all"`.
        check_gradients: Whether the stored gradients must agree in the same way.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.equal_metadata(tensor, tensor * 2)
        True
    """
    return passes(equal_metadata_raise, tensor_1, tensor_2, check, check_gradients)


@operation
def equal_metadata_raise(
    tensor_1: TensorMap, tensor_2: TensorMap, check: Names = "all", check_gradients: bool = True
) -> None:
    """Like `equal_metadata`, but raise `NotEqualError` with the first difference.

    Args:
        tensor_1: One map.
        tensor_2: The other. Its blocks are matched by key, in any order.
        check: `"samples"`, `"components"`, `"properties"`, a list of those, or `"all"`.
        check_gradients: Whether the stored gradients must agree in the same way.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.equal_metadata_raise(tensor, tensor * 2)
    """
    axes = as_choices(check, BLOCK_AXES, "check")
    tensor_1._pairwise(
        tensor_2, partial(require_same_metadata, axes=axes, gradients=check_gradients)
    )


@operation
def equal_metadata_block(
    block_1: TensorBlock, block_2: TensorBlock, check: Names = "all", check_gradients: bool = True
) -> bool:
    """Like `equal_metadata`, for blocks.

    Args:
        block_1: One block.
        block_2: The other.
        check: `"samples"`, `"components"`, `"properties"`, a list of those, or `"all"`.
        check_gradients: Whether the stored gradients must agree in the same way.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> first = labeled.slice_block(block, "samples", [0])
        >>> labeled.equal_metadata_block(block, first, check="properties")
        True
    """
    return passes(equal_metadata_block_raise, block_1, block_2, check, check_gradients)


@operation
def equal_metadata_block_raise(
    block_1: TensorBlock, block_2: TensorBlock, check: Names = "all", check_gradients: bool = True
) -> None:
    """Like `equal_metadata_raise`, for blocks.

    Args:
        block_1: One block.
        block_2: The other.
        check: `"samples"`, `"components"`, `"properties"`, a list of those, or `"all"`.
        check_gradients: Whether the stored gradients must agree in the same way.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> first = labeled.slice_block(block, "samples", [0])
        >>> labeled.equal_metadata_block_raise(block, first, check="properties")
    """
    require_same_metadata(block_1, block_2, as_choices(check, BLOCK_AXES, "check"), check_gradients)


def _closeness(rtol: float, atol: float, equal_nan: bool) -> SameValues:
    rtol, atol = as_real(rtol, "rtol"), as_real(atol, "atol")

    def close(first: Tensor, second: Tensor) -> bool:
        dtype = promote_types(first.dtype, second.dtype)
        return first.to(dtype).allclose(second.to(dtype), rtol, atol, equal_nan)

    return close
