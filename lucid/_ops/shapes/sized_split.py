"""Splitting by a list of sizes only."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._core import Tensor
from lucid._core.api.arguments import as_ints
from lucid._core.api.decorators import op
from lucid._ops.shapes.split import split


@op
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """Return `split` into views of the listed sizes, which add up to the size of `dim`."""
    return split(input, list(as_ints(split_sizes, "split_sizes")), dim)
