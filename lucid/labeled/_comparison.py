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
    """Like `equal`, within `atol + rtol * abs(second)`. The default tolerances suit float64."""
    return passes(allclose_raise, tensor_1, tensor_2, rtol, atol, equal_nan)


@operation
def allclose_raise(
    tensor_1: TensorMap,
    tensor_2: TensorMap,
    rtol: float = 1e-13,
    atol: float = 1e-12,
    equal_nan: bool = False,
) -> None:
    """Like `allclose`, but raise `NotEqualError` with the first difference."""
    tensor_1._require_same(tensor_2, _closeness(rtol, atol, equal_nan))


@operation
def allclose_block(
    block_1: TensorBlock,
    block_2: TensorBlock,
    rtol: float = 1e-13,
    atol: float = 1e-12,
    equal_nan: bool = False,
) -> bool:
    """Like `allclose`, for blocks."""
    return passes(allclose_block_raise, block_1, block_2, rtol, atol, equal_nan)


@operation
def allclose_block_raise(
    block_1: TensorBlock,
    block_2: TensorBlock,
    rtol: float = 1e-13,
    atol: float = 1e-12,
    equal_nan: bool = False,
) -> None:
    """Like `allclose_raise`, for blocks."""
    require_same_blocks(block_1, block_2, _closeness(rtol, atol, equal_nan))


@operation
def equal_metadata(
    tensor_1: TensorMap, tensor_2: TensorMap, check: Names = "all", check_gradients: bool = True
) -> bool:
    """Tell whether two maps have the same keys, and the same labels on the axes in `check`."""
    return passes(equal_metadata_raise, tensor_1, tensor_2, check, check_gradients)


@operation
def equal_metadata_raise(
    tensor_1: TensorMap, tensor_2: TensorMap, check: Names = "all", check_gradients: bool = True
) -> None:
    """Like `equal_metadata`, but raise `NotEqualError` with the first difference."""
    axes = as_choices(check, BLOCK_AXES, "check")
    tensor_1._pairwise(
        tensor_2, partial(require_same_metadata, axes=axes, gradients=check_gradients)
    )


@operation
def equal_metadata_block(
    block_1: TensorBlock, block_2: TensorBlock, check: Names = "all", check_gradients: bool = True
) -> bool:
    """Like `equal_metadata`, for blocks."""
    return passes(equal_metadata_block_raise, block_1, block_2, check, check_gradients)


@operation
def equal_metadata_block_raise(
    block_1: TensorBlock, block_2: TensorBlock, check: Names = "all", check_gradients: bool = True
) -> None:
    """Like `equal_metadata_raise`, for blocks."""
    require_same_metadata(block_1, block_2, as_choices(check, BLOCK_AXES, "check"), check_gradients)


def _closeness(rtol: float, atol: float, equal_nan: bool) -> SameValues:
    rtol, atol = as_real(rtol, "rtol"), as_real(atol, "atol")

    def close(first: Tensor, second: Tensor) -> bool:
        dtype = promote_types(first.dtype, second.dtype)
        return first.to(dtype).allclose(second.to(dtype), rtol, atol, equal_nan)

    return close
