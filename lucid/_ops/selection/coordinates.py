"""From positions in a flattened tensor to coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lucid._core import Tensor
from lucid._core.api.arguments import as_ints
from lucid._core.api.decorators import op
from lucid._core.base.dtypes import Kind
from lucid._core.base.errors import InvalidArgument, InvalidType


@op
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Return the coordinates of positions that count the elements of a shape in row-major order.

    Args:
        indices: Integer positions. One outside the shape wraps around, so -1 is the last.
        shape: The shape that they count in.

    Returns:
        For each dimension of `shape`, an int64 tensor shaped like `indices`.

    Example:
        >>> lucid.unravel_index(lucid.tensor([1, 5]), (2, 3))
        (tensor([0, 1]), tensor([1, 2]))
    """
    sizes = as_ints(shape, "shape")
    if indices.dtype._kind is not Kind.INTEGER:
        raise InvalidType(f"indices must be integers, got {indices.dtype}")
    if min(sizes, default=1) < 1:
        raise InvalidArgument(f"every size must be positive, got {sizes}")
    positions = indices.long()
    return tuple([positions // math.prod(sizes[dim + 1 :]) % n for dim, n in enumerate(sizes)])
