"""Matrix products."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.dispatch import apply
from lucid._core.entry import op
from lucid._core.tensor import Tensor


@op
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """Multiply matrices, vectors or broadcast batches of matrices."""
    return apply(mx.matmul, input, other)
