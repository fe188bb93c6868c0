"""Rotary position embedding."""

from __future__ import annotations

import math
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from lucid._core import (
    LANEWISE,
    POINTWISE,
    Kernel,
    Op,
    Tensor,
    apply,
    apply_remembered,
    as_index,
    cast,
    constant,
    constant_table,
    needs_grad,
    require_range,
)
from lucid._core.api.arguments import as_int, as_real, describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.situations import MAY_COMPACT, ON_GPU, Situation
from lucid._core.kernels.fusing import widen
from lucid.nn.functional._arguments import check_shape_of, on_gpu, working_dtype

_LAST_OFFSET = 2**24  # beyond it, float32 cannot tell a position from the next


@op
def rope(
    input: Tensor,
    offset: int | Tensor = 0,
    *,
    base: float = 10000.0,
    frequencies: Tensor | None = None,
    scale: float = 1.0,
    dims: int | None = None,
    interleaved: bool = False,
) -> Tensor:
    """Turn each pair of features by an angle in proportion to its position (rotary embedding).

    Pair `i` at position `p` turns by `p * scale * frequencies[i]` radians.

    Args:
        input: Queries or keys, of shape `(..., positions, features)`.
        offset: The position of the first, up to 2**24. An integer tensor, which needs no new trace
            under `compile`, has one element, or one for each entry of dimension 0.
        base: Gives the default frequencies, `base ** (-2 * i / dims)`.
        frequencies: Of shape `(dims // 2,)`. They are `inv_freq` in Hugging Face's models, and the
            reciprocals of `freqs` in `mlx.core.fast.rope`.
        scale: Multiplies the positions.
        dims: Turn only the first `dims` features, and not all.
        interleaved: Pair neighbours, and not feature `i` with `i + dims // 2` as Llama does.

    Example:
        >>> lucid.nn.functional.rope(lucid.tensor([[1.0, 0.0], [1.0, 0.0]]))
        tensor([[1.0000, 0.0000],
                [0.5403, 0.8415]])
    """
    working = working_dtype(input)
    if input.ndim < 2:
        raise InvalidArgument(f"expected shape (..., positions, features), got {input.shape}")
    features = input.shape[-1]
    dims = features if dims is None else as_int(dims, "dims")
    if dims % 2 or not 0 <= dims <= features:
        raise InvalidArgument(f"dims must be even and at most the {features} features, got {dims}")
    base, scale = as_real(base, "base"), as_real(scale, "scale")
    if not 0 < base < math.inf:
        raise InvalidArgument(f"base must be positive and finite, got {base}")
    start = _first_positions(offset, input)
    check_shape_of("frequencies", frequencies, (dims // 2,))
    if frequencies is not None and not frequencies.dtype.is_floating_point:
        raise InvalidType(f"frequencies must be floating, got {frequencies.dtype}")

    rotation = _Rotation(dims, bool(interleaved), scale, base)
    fuses = working is dtypes.float32 and dims and 0 not in input.shape
    fuses = fuses and (frequencies is None or not needs_grad(frequencies))
    axes = (*range(start.ndim), input.ndim - 2, input.ndim - 1)  # offsets tie dimension 0
    if not fuses:
        if frequencies is None:
            table = base ** (-np.arange(0, dims, 2) / (dims or 1))
            frequencies = constant_table(table, working, input.device)
        operands = input, start, cast(frequencies, working)
        return apply(Op(LANEWISE, rotation.written_out, axes=axes), *operands)
    # The frequencies are the same in every layer, and so are their reciprocals.
    divisors = [] if frequencies is None else [apply_remembered(_inverting, (), frequencies)]
    routes: dict[Situation, Kernel] = {MAY_COMPACT: rotation.widened}
    if on_gpu(input):
        routes = {ON_GPU | MAY_COMPACT: rotation.fused}
    turning = Op(LANEWISE, rotation.portable, linear=not divisors, axes=axes, routes=routes)
    return apply(turning, input, start, *divisors)


class _Rotation(NamedTuple):
    """The kernels. `start` is 0-d, or has an element for each entry of the first axis."""

    dims: int
    interleaved: bool
    scale: float
    base: float

    def fused(self, x: mx.array, start: mx.array, divisors: mx.array | None = None) -> mx.array:
        """Turn by MLX's own op, which is one kernel on Metal."""
        if x.ndim == 2:
            return self.fused(x[None], start, divisors)[0]
        return mx.fast.rope(
            x,
            self.dims,
            traditional=self.interleaved,
            base=self.base if divisors is None else None,
            scale=self.scale,
            offset=start,
            freqs=divisors,
        )

    def widened(self, x: mx.array, *others: mx.array) -> mx.array:
        """Do `fused` on the CPU, where MLX would round each product to half precision."""
        if x.dtype == mx.float32:
            return self.fused(x, *others)
        return self.fused(widen(x), *others).astype(x.dtype)

    def portable(self, x: mx.array, start: mx.array, divisors: mx.array | None = None) -> mx.array:
        """Do `fused` with ops that MLX can batch and export."""
        if divisors is None:
            exponents = mx.arange(self.dims // 2) * (-2 * math.log(self.base) / self.dims)
            return self.written_out(x, start, mx.exp(exponents))
        return self.written_out(x, start, mx.reciprocal(divisors))

    def written_out(self, x: mx.array, start: mx.array, frequencies: mx.array) -> mx.array:
        """Turn in the dtype of the frequencies."""
        if not (x.size and self.dims):
            return x
        dtype, half = frequencies.dtype, self.dims // 2
        start = start.reshape(-1, *[1] * (x.ndim - 2)) if start.ndim else start
        positions = (start.astype(dtype) + mx.arange(x.shape[-2], dtype=dtype))[..., None]
        angles = positions * mx.array(self.scale, dtype) * frequencies
        cos, sin = mx.cos(angles), mx.sin(angles)
        side = -1 if self.interleaved else -2
        pairs = mx.unflatten(x[..., : self.dims], -1, (half, 2) if self.interleaved else (2, half))
        first, second = (each.squeeze(side) for each in mx.split(pairs, 2, side))
        turned = mx.stack([first * cos - second * sin, first * sin + second * cos], side)
        turned = turned.flatten(-2).astype(x.dtype)
        rest = x[..., self.dims :]
        return mx.concatenate([turned, rest], -1) if rest.size else turned


def _first_positions(offset: int | Tensor, input: Tensor) -> Tensor:
    """Return an offset as int32: 0-d, or with one element for each of several sequences."""

    def out_of_range(found: float) -> InvalidArgument:  # Metal would wrap a negative one around
        return InvalidArgument(f"offset must be from 0 to 2**24, got {found}")

    if not isinstance(offset, Tensor):
        if not 0 <= (offset := as_int(offset, "offset")) <= _LAST_OFFSET:
            raise out_of_range(offset)
        return constant(offset, dtypes.int32)
    if offset.shape not in ((), (1,)) and (input.ndim < 3 or offset.shape != input.shape[:1]):
        raise InvalidArgument(
            f"offset must have one element, or one for each sequence of shape {input.shape}; "
            f"got {describe(offset)}"
        )
    # Metal would read past the end of a vector of one.
    offset = offset.reshape(()) if offset.shape == (1,) else offset
    offset = as_index(offset, input.device if offset.ndim else offset.device)
    return cast(require_range(offset, 0, _LAST_OFFSET, out_of_range), dtypes.int32)


def _inverting() -> Op:
    return Op(POINTWISE, lambda array: mx.reciprocal(array.astype(mx.float32)))
