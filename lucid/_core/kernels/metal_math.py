"""Stand-ins for the functions that Metal computes badly. Off Metal they are MLX's own.

A fused kernel is compiled at run time, where `pow`, `fmod`, and the `log`, `exp`, `sin` and `cos`
inside other functions, are Metal's fast approximations. Only MLX's prebuilt kernels have the
precise ones, so these functions keep out of fusion.

Metal's formulas for complex roots, logarithms and inverse functions subtract nearly equal numbers,
or are missing, so these functions take complex numbers to the CPU.
"""

from __future__ import annotations

from collections.abc import Callable

import mlx.core as mx

from lucid._core.base.streams import on_cpu, streams

Function = Callable[..., mx.array]


def builds_on_metal() -> bool:
    """Tell whether the running kernel adds to Metal's stream, real or emulated."""
    return "metal" in streams and mx.default_stream(mx.default_device()) == streams["metal"]


def builds_on_gpu() -> bool:
    """Tell whether the running kernel adds to the stream of a real GPU."""
    return "metal" in streams and mx.default_device().type == mx.gpu


def complex_on_cpu(function: Function) -> Function:
    """Return a function that computes on the CPU if its first argument is complex."""

    def routed(x: mx.array, *others: mx.array) -> mx.array:
        if x.dtype != mx.complex64:
            return function(x, *others)
        with on_cpu():
            return function(x, *others)

    return routed


def unfused(function: Function) -> Function:
    """Return a function of arrays of one dtype that `mx.compile` fuses with nothing on Metal.

    Two operands must both have the batch of an `mx.vmap`, or neither: see `batched_alike`.
    """

    def alone(*arrays: mx.array) -> mx.array:
        if not builds_on_metal() or not mx.issubdtype(arrays[0].dtype, mx.inexact):
            return function(*arrays)
        # A change of shape ends a fused kernel and costs no copy. Unlike `mx.contiguous`, it can
        # be batched and exported.
        return function(*[mx.expand_dims(x, 0) for x in mx.broadcast_arrays(*arrays)]).squeeze(0)

    return alone


def batched_alike(a: mx.array, b: mx.array) -> tuple[mx.array, mx.array]:
    """Return the operands, each made to depend on the other, for an `unfused` function.

    `mx.vmap` would broadcast one that lacks the batch, and that fuses with the function. The kernel
    of a pointwise op has no need of this, since it gets the whole batch at once.
    """
    if not builds_on_metal():
        return a, b
    return mx.where(True, a, b), mx.where(True, b, a)


sqrt = complex_on_cpu(mx.sqrt)
rsqrt = complex_on_cpu(mx.rsqrt)
log = complex_on_cpu(mx.log)
log1p = complex_on_cpu(unfused(mx.log1p))
remainder = unfused(mx.remainder)
power = complex_on_cpu(unfused(mx.power))  # MLX's derivative of it holds a power that fuses
