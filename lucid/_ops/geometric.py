"""Ranges whose steps are equal ratios."""

from __future__ import annotations

from typing import Unpack

import mlx.core as mx

from lucid._core import dtypes
from lucid._core.args import as_real
from lucid._core.casting import cast_and_move, constant
from lucid._core.checks import require_range
from lucid._core.devices import CPU, as_device
from lucid._core.dispatch import apply
from lucid._core.dtypes import as_dtype
from lucid._core.entry import op
from lucid._core.errors import InvalidArgument
from lucid._core.tensor import Tensor
from lucid._ops.autograd import requires_grad_
from lucid._ops.creation import Options, check_options, linspace


@op
def logspace(
    start: float | Tensor,
    end: float | Tensor,
    steps: int,
    base: float = 10.0,
    **options: Unpack[Options],
) -> Tensor:
    """Return `base` to the power of `linspace(start, end, steps)`, rounded once from float64."""
    check_options(options)
    dtype = as_dtype(options.get("dtype"))
    first, last = as_real(start, "start"), as_real(end, "end")
    exponents = linspace(first, last, steps, dtype=dtypes.float64, device=CPU)
    powers = apply(mx.power, constant(as_real(base, "base"), dtypes.float64), exponents)
    if dtype._limits is not None:
        powers = require_range(
            powers, *dtype._limits, lambda found: InvalidArgument(f"{found} does not fit {dtype}")
        )
    result = cast_and_move(powers, dtype, as_device(options.get("device")))
    return requires_grad_(result, options.get("requires_grad", False))
