"""Building and taking apart complex numbers."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.entry import op
from lucid._core.tensor import Tensor
from lucid._ops.elementwise import (
    ANY,
    elementwise,
)


@op
def conj(input: Tensor) -> Tensor:
    """Return the complex conjugate."""
    return elementwise(ANY, mx.conj, input) if input.dtype.is_complex else input
