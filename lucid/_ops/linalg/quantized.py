"""Matrices of a few bits per element, packed as MLX packs them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import mlx.core as mx

from lucid._core import (
    LANEWISE,
    PRODUCT,
    Kernel,
    Op,
    Tensor,
    apply,
    apply_many,
    attach,
    cast,
    check_result,
    needs_grad,
    require,
)
from lucid._core.api.arguments import as_int, describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.situations import EAGER, MAY_COMPACT, ON_CPU, ON_GPU, UNBATCHED, Situation
from lucid._core.base.type_info import finfo
from lucid._core.kernels.batches import Batchwise
from lucid._core.kernels.fusing import widen
from lucid._core.kernels.quantization import WORD_BITS, Scheme
from lucid._ops.basics.creation import ones_like
from lucid._ops.linalg.matmul import matmul


class _Mode(NamedTuple):
    widths: tuple[int, ...]  # the default comes first
    group_sizes: tuple[int, ...]
    largest: float  # magnitude that it can hold


_MODES = {
    "affine": _Mode((4, 1, 2, 3, 5, 6, 8), (64, 32, 128), 2.0**126),
    "mxfp4": _Mode((4,), (32,), 2.0**126),
    "mxfp8": _Mode((8,), (32,), 2.0**126),
    "nvfp4": _Mode((4,), (16,), 6 * 448),  # its largest element times its largest scale
}
_FLOATS = (dtypes.float32, dtypes.bfloat16, dtypes.float16)
_MANY_ROWS = 8  # from here on the CPU is quicker to unpack each element once, and use BLAS


@op
def quantize(
    input: Tensor, bits: int | None = None, group_size: int | None = None, mode: str = "affine"
) -> tuple[Tensor, ...]:
    """Round a tensor to a few bits per element, and return `(weight, scales, biases)`.

    `weight` has the elements packed into uint32 words. Each group of elements along the last
    dimension shares one of the `scales` and `biases`. Only the "affine" mode gives `biases`. The
    results have no gradient. The input is evaluated, to refuse NaN and infinity.

    Args:
        input: Of dtype float32, bfloat16 or float16.
        bits: Per element: 1, 2, 3, 4 (the default), 5, 6 or 8.
        group_size: 32, 64 (the default) or 128. It must divide the last dimension.
        mode: "affine" spaces a group's levels evenly. "mxfp4", "mxfp8" and "nvfp4" store small
            floats, and each has one width and one group size, which are then the defaults.

    Example:
        >>> weight, scales, biases = lucid.quantize(lucid.randn(8, 128), bits=4)
        >>> weight.shape, scales.shape
        ((8, 16), (8, 2))
    """
    scheme = scheme_for(bits, group_size, mode)
    check_packable(input, scheme)
    largest = _MODES[mode].largest
    if scheme.bits == 1:  # its one step spans a whole group, and must fit the dtype
        largest = min(largest, finfo(input.dtype).max / 2)
    if 0 not in input.shape:
        require(
            lambda array: [~(widen(mx.maximum(array.max(), -array.min())) <= largest)],
            input,
            error=lambda: InvalidArgument(
                f"mode {mode!r} holds only finite numbers up to {largest:.4g}, and the input has "
                "a larger one or a NaN"
            ),
        )
    routes = {ON_CPU | UNBATCHED: scheme.pack_in_blocks}
    packing = Op(LANEWISE, Batchwise(scheme.pack), axes=(input.ndim - 1,), routes=routes)
    with GradMode(False):
        return apply_many(packing, input)


@op
def dequantize(
    weight: Tensor,
    scales: Tensor,
    biases: Tensor | None = None,
    *,
    bits: int | None = None,
    group_size: int | None = None,
    mode: str = "affine",
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return the tensor that the results of `quantize` stand for.

    Args:
        weight: The packed elements.
        scales: One for each group.
        biases: One for each group, in the "affine" mode only.
        bits: As given to `quantize`.
        group_size: As given to `quantize`.
        mode: As given to `quantize`.
        dtype: By default that of the scales, or bfloat16 in the modes whose scales are bytes.

    Example:
        >>> parts = lucid.quantize(lucid.arange(32.0) % 4, bits=2, group_size=32)
        >>> lucid.dequantize(*parts, bits=2, group_size=32)[:6]
        tensor([0., 1., 2., 3., 0., 1.])
    """
    scheme = scheme_for(bits, group_size, mode)
    parts = _checked_parts(scheme, weight, scales, biases)
    default = scales.dtype if scheme.has_biases else dtypes.bfloat16
    result = _checked_float(default if dtype is None else as_dtype(dtype), "dtype")
    check_result((*weight.shape[:-1], scheme.columns(weight.shape[-1])), result.itemsize, weight)
    if biases is not None and needs_grad(scales, biases):
        ones = ones_like(scales, dtype=dtypes.float32)
        levels = dequantize(weight, ones, ones - 1, **scheme._asdict())
        levels = levels.reshape(*scales.shape, scheme.group_size)
        return cast((levels * scales.unsqueeze(-1) + biases.unsqueeze(-1)).flatten(-2), result)
    kernel = Batchwise(scheme.unpack, result._mlx)
    routes = {
        ON_CPU | UNBATCHED: partial(scheme.unpack_in_blocks, result._mlx),
        ON_GPU | EAGER: partial(scheme.unpack, result._mlx, fuses=True),
    }
    return apply(Op(LANEWISE, kernel, axes=(weight.ndim - 1,), routes=routes), *parts)


@op
def quantized_matmul(
    input: Tensor,
    weight: Tensor,
    scales: Tensor,
    biases: Tensor | None = None,
    *,
    transpose: bool = True,
    bits: int | None = None,
    group_size: int | None = None,
    mode: str = "affine",
) -> Tensor:
    """Return `input @ matrix.T` for a quantised matrix, without unpacking all of it.

    The result has the dtype of `input`, and gradients reach `input`. They reach `scales` and
    `biases` too if those require it, and then the matrix is unpacked.

    Args:
        input: Of shape `(..., in_features)`.
        weight: The packed elements that `quantize` gave for a matrix of shape `(out_features,
            in_features)`.
        scales: The scales that came with them.
        biases: The biases that came with them, in the "affine" mode only.
        transpose: False gives `input @ matrix`.
        bits: As given to `quantize`.
        group_size: As given to `quantize`.
        mode: As given to `quantize`.

    Example:
        >>> parts = lucid.quantize(lucid.ones(3, 64))
        >>> lucid.quantized_matmul(lucid.ones(64), *parts)
        tensor([64., 64., 64.])
    """
    scheme, transpose = scheme_for(bits, group_size, mode), bool(transpose)
    parts = _checked_parts(scheme, weight, scales, biases)
    _checked_float(input.dtype, "input")
    matrix = (*weight.shape[:-1], scheme.columns(weight.shape[-1]))
    if weight.ndim != 2 or input.shape[-1:] != (matrix[transpose],):
        raise InvalidArgument(
            f"an input of shape {input.shape} does not fit "
            f"{'the transpose of ' if transpose else ''}a quantised matrix of shape {matrix}"
        )
    check_result((*input.shape[:-1], matrix[not transpose]), input.dtype.itemsize, input)
    options = scheme._asdict()
    if needs_grad(*parts):
        dense = dequantize(*parts, dtype=input.dtype, **options)
        return matmul(input, dense.t() if transpose else dense)

    routes: dict[Situation, Kernel] = {}
    if math.prod(input.shape[:-1]) >= _MANY_ROWS and 0 not in matrix:
        routes[ON_CPU | MAY_COMPACT] = partial(scheme.product_in_blocks, transpose)
    if input.dtype is not dtypes.float32:
        routes[ON_CPU] = Batchwise(scheme.product_in_float32, transpose)
    kernel = Batchwise(scheme.product, transpose)
    product = Op(PRODUCT, kernel, axes=(input.ndim - 1,), routes=routes)
    if not needs_grad(input):
        return apply(product, input, *parts)

    def backward(grads: Sequence[Tensor], *parts: Tensor) -> list[Tensor]:
        return [quantized_matmul(grads[0], *parts, transpose=not transpose, **options)]

    with GradMode(False):  # the derivative needs neither the input nor the result, so saves neither
        result = apply(product, input, *parts)
    return attach([result], [input], backward, parts)[0]


def scheme_for(bits: int | None, group_size: int | None, mode: str) -> Scheme:
    """Check the settings, and fill in the defaults of the mode."""
    if not isinstance(mode, str) or mode not in _MODES:
        raise InvalidArgument(f"mode must be one of {', '.join(map(repr, _MODES))}; got {mode!r}")

    def chosen(name: str, given: int | None, choices: tuple[int, ...]) -> int:
        value = choices[0] if given is None else as_int(given, name)
        if value not in choices:
            listed = " or ".join(map(str, sorted(choices)))
            raise InvalidArgument(f"in mode {mode!r}, {name} must be {listed}; got {value}")
        return value

    widths, group_sizes, _ = _MODES[mode]
    return Scheme(chosen("bits", bits, widths), chosen("group_size", group_size, group_sizes), mode)


def check_packable(input: Tensor, scheme: Scheme, name: str = "input") -> None:
    """Raise unless a tensor has a shape and dtype that can be quantised."""
    _checked_float(input.dtype, name)
    if not input.ndim or input.shape[-1] % scheme.group_size:
        raise InvalidArgument(
            f"group_size {scheme.group_size} must divide the last dimension of {name}, which has "
            f"shape {input.shape}"
        )


def _checked_float(dtype: dtypes.dtype, name: str) -> dtypes.dtype:
    if dtype not in _FLOATS:
        raise InvalidType(f"{name} must be float32, bfloat16 or float16, got {dtype}")
    return dtype


def _checked_parts(
    scheme: Scheme, weight: Tensor, scales: Tensor, biases: Tensor | None
) -> list[Tensor]:
    """Return the parts that a mode has, once MLX's kernels are sure to stay inside them."""
    if weight.dtype is not dtypes.uint32 or not weight.ndim:
        raise InvalidType(f"weight must be the uint32 result of quantize, got {describe(weight)}")
    if (biases is not None) != scheme.has_biases:
        need = "needs" if scheme.has_biases else "takes no"
        raise InvalidArgument(f"mode {scheme.mode!r} {need} biases")
    groups, rest = divmod(weight.shape[-1] * WORD_BITS, scheme.bits * scheme.group_size)
    if rest or scales.shape != (*weight.shape[:-1], groups):
        raise InvalidArgument(
            f"a weight of shape {weight.shape} and scales of shape {scales.shape} do not fit "
            f"bits={scheme.bits} and group_size={scheme.group_size}; pass what quantize was given"
        )
    if biases is None:
        if scales.dtype is not dtypes.uint8:
            raise InvalidType(f"in mode {scheme.mode!r}, scales must be uint8, got {scales.dtype}")
        return [weight, scales]
    _checked_float(scales.dtype, "scales")
    if (biases.shape, biases.dtype) != (scales.shape, scales.dtype):
        raise InvalidArgument(
            f"biases must be like scales, a {describe(scales)}; got a {describe(biases)}"
        )
    return [weight, scales, biases]
