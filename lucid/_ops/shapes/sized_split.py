"""Splitting by a list of sizes only."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._core import Tensor
from lucid._core.api.arguments import as_ints
from lucid._core.api.decorators import op
from lucid._ops.shapes.split import split


@op
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """Split into views of the listed sizes, as `split` does when it is given a list.

    Args:
        input: The tensor to split, with at least one dimension.
        split_sizes: One size for each piece. They may be 0, and must add up to the size of `dim`.
        dim: The dimension to cut along.

    Returns:
        A list of views. Writes to a piece reach `input`, and so do gradients.

    Raises:
        InvalidArgument: If a size is negative, or the sizes do not add up.

    Example:
        >>> [piece.tolist() for piece in lucid.split_with_sizes(lucid.arange(5), [2, 3])]
        [[0, 1], [2, 3, 4]]
    """
    return split(input, list(as_ints(split_sizes, "split_sizes")), dim)
