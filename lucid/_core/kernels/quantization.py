"""Packing, unpacking and multiplying by quantised matrices, on MLX arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import mlx.core as mx

from lucid._core.kernels.fusing import fused_in_float32, in_float32, widen

_BLOCK = 2**18  # elements of a matrix that the CPU unpacks at a time
_MOST_BLOCKS = 1024
WORD_BITS = 32


class Scheme(NamedTuple):
    """How a matrix is packed. Its `parts` are the packed words, the scales and any biases."""

    bits: int
    group_size: int
    mode: str

    @property
    def has_biases(self) -> bool:
        """Whether a group has an offset too, and its scale is a float and not a coded byte."""
        return self.mode == "affine"

    def columns(self, words: int) -> int:
        """Return how many elements a row of so many words holds."""
        return words * WORD_BITS // self.bits

    def pack(self, array: mx.array) -> list[mx.array]:
        """Return the parts of an array, whose groups lie along its last axis."""
        *batch, columns = array.shape
        if not array.size:
            scales = mx.zeros((*batch, columns // self.group_size), array.dtype)
            words = mx.zeros((*batch, columns * self.bits // WORD_BITS), mx.uint32)
            return [words, scales, scales] if self.has_biases else [words, scales.astype(mx.uint8)]
        parts = mx.quantize(array.reshape(-1, columns), **self._asdict())
        return [each.reshape(*batch, -1) for each in parts]

    def unpack(self, dtype: mx.Dtype, *parts: mx.array, fuses: bool = False) -> mx.array:
        """Return the array that the parts stand for. `fuses` is for an eager route on the GPU."""
        weight, scales, *biases = _with_one_batch(parts, 1)
        shape = (*weight.shape[:-1], self.columns(weight.shape[-1]))
        if not weight.size:
            return mx.zeros(shape, dtype)
        if dtype != scales.dtype:
            scales, *biases = map(widen, (scales, *biases))
        if not biases or WORD_BITS % self.bits:
            matrices = [mx.atleast_2d(each) for each in (weight, scales, *biases)]
            options: dict[str, Any] = {**self._asdict(), "dtype": dtype}
            return mx.dequantize(*matrices, **options).reshape(shape)  # type: ignore[arg-type]
        # Levels that lie within a word need only a shift, which on the CPU beats MLX's way.
        words = weight.reshape(*scales.shape, -1, 1)
        shifts = mx.arange(0, WORD_BITS, self.bits, dtype=mx.uint32)
        mask = mx.array(2**self.bits - 1, mx.uint32)
        operands = scales[..., None, None], biases[0][..., None, None], words, shifts, mask
        result = (fused_in_float32 if fuses else in_float32)(_from_levels, *operands)
        return result.reshape(shape).astype(dtype)

    def pack_in_blocks(self, array: mx.array) -> Sequence[mx.array]:
        """Do `pack` on the CPU, where MLX's temporaries are many times the array."""
        return _by_rows(self.pack, array.size, array)

    def unpack_in_blocks(self, dtype: mx.Dtype, *parts: mx.array) -> mx.array:
        """Do `unpack` likewise. MLX would round half precision twice there."""

        def unpack(*block: mx.array) -> list[mx.array]:
            return [self.unpack(mx.float32, *block).astype(dtype)]

        return _by_rows(unpack, self.columns(parts[0].size), *parts)[0]

    def product(self, transpose: bool, x: mx.array, *parts: mx.array) -> mx.array:
        """Multiply `x` by the matrix or its transpose, and keep the dtype of `x`."""
        rows, words = parts[0].shape[-2:]
        if not (x.size and parts[0].size):
            return mx.zeros((*x.shape[:-1], rows if transpose else self.columns(words)), x.dtype)
        if x.ndim == 1:
            return self.product(transpose, x[None], *parts).squeeze(-2)
        if max(parts[0].ndim, parts[1].ndim, parts[-1].ndim) > 2:
            x, *matrices = _with_one_batch((x, *parts), 2)
            parts = tuple(matrices)
        bits, group_size, mode = self
        biases = parts[2] if self.has_biases else None
        result = mx.quantized_matmul(
            x, parts[0], parts[1], biases, transpose, group_size, bits, mode
        )
        return result.astype(x.dtype)

    def product_in_float32(self, transpose: bool, x: mx.array, *parts: mx.array) -> mx.array:
        """Do `product` on the CPU, where half precision is several times slower."""
        return self.product(transpose, widen(x), *parts).astype(x.dtype)

    def product_in_blocks(self, transpose: bool, x: mx.array, *parts: mx.array) -> mx.array:
        """Do `product` for many rows on the CPU, where MLX would unpack the matrix for each."""
        wide, start = widen(x), 0
        products: list[mx.array] = []
        for block in _blocks(self.columns(parts[0].size), parts):
            # Or MLX would unpack all at once, and `mx.compile` keep them for the backward pass.
            matrix = self.unpack(mx.float32, *mx.depends(list(block), products[-1:] or [wide]))
            if transpose:
                products.append(wide @ matrix.T)
            else:
                term = wide[..., start : (start := start + matrix.shape[0])] @ matrix
                products = [sum(products, term)]
        return mx.concatenate(products, -1).astype(x.dtype)


def _from_levels(
    scales: mx.array, biases: mx.array, words: mx.array, shifts: mx.array, mask: mx.array
) -> mx.array:
    return ((words >> shifts) & mask).astype(mx.float32) * scales + biases


def _with_one_batch(arrays: tuple[mx.array, ...], rank: int) -> tuple[mx.array, ...]:
    """Broadcast the axes before the last `rank`, which under `vmap` only some arrays have."""
    batch = mx.broadcast_shapes(*[each.shape[:-rank] for each in arrays])
    return tuple([mx.broadcast_to(each, batch + each.shape[-rank:]) for each in arrays])


def _blocks(size: int, arrays: Sequence[mx.array]) -> Iterator[Sequence[mx.array]]:
    """Cut arrays that stand for `size` elements into runs of the same rows."""
    rows = arrays[0].shape[0]
    count = min(size // _BLOCK, rows, _MOST_BLOCKS) if arrays[0].ndim > 1 else 1
    if count < 2:
        return iter([arrays])
    cuts = [rows * index // count for index in range(1, count)]
    return zip(*[mx.split(each, cuts) for each in arrays], strict=True)


def _by_rows(
    function: Callable[..., list[mx.array]], size: int, *arrays: mx.array
) -> list[mx.array]:
    results = [function(*block) for block in _blocks(size, arrays)]
    return [mx.concatenate(list(each)) for each in zip(*results, strict=True)]
