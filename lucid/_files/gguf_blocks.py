"""GGUF's quantised types. A block of bytes holds 32 or 256 values, each `scale * level + bias`.

Where 32 values share a scale, that is MLX's affine packing with its bits in another order. MLX
has no groups of 16, so those types become float32, which is what GGUF defines them to give.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument

Array = npt.NDArray[Any]

GROUP_SIZE = 32

_BLOCKS_AT_A_TIME = 2**12  # so that temporaries stay in the processor's cache


class Part(NamedTuple):
    """One of the tensors that blocks become. `decode` gives `length` elements for each block."""

    suffix: str
    dtype: dtypes.dtype
    length: int
    decode: Callable[[Array], Array]

    def of(self, blocks: Array) -> Array:
        """Return this part of blocks, which are the rows of a matrix."""
        result = np.empty((len(blocks), self.length), dtypes.numpy_dtype(self.dtype))
        with np.errstate(all="ignore"):  # a scale may be NaN, as any float in a file may
            for start in range(0, len(blocks), _BLOCKS_AT_A_TIME):
                some = slice(start, start + _BLOCKS_AT_A_TIME)
                result[some] = self.decode(blocks[some]).reshape(-1, self.length)
        return result


class BlockType(NamedTuple):
    """How many values and bytes a block has, and the tensors that it becomes."""

    length: int
    nbytes: int
    parts: tuple[Part, ...]


def _half(blocks: Array, start: int) -> Array:
    return blocks[:, start : start + 2].view("<f2").astype(np.float32)


def _fields(data: Array, bits: int, run: int) -> Array:
    """Split bytes into fields. Each run of bytes gives all its lowest fields, then the next."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields: Array = (data.reshape(len(data), -1, 1, run) >> shifts) & (2**bits - 1)
    return fields.reshape(len(data), -1)


def _packed(levels: Array, bits: int) -> Array:
    """Return levels end to end, lowest bit first, in words."""
    if bits == 4:
        levels = levels[:, ::2] | levels[:, 1::2] << 4
    elif bits == 5:
        eights = np.ascontiguousarray(levels).view("<u8")
        joined = sum(((eights >> 8 * n) & 31) << 5 * n for n in range(8))
        levels = np.asarray(joined, "<u8").reshape(-1, 1).view(np.uint8)[:, :5]
    return np.ascontiguousarray(levels).reshape(-1).view("<u4")


def _affine(
    length: int,
    nbytes: int,
    bits: int,
    levels: Callable[[Array], Array],
    scales: Callable[[Array], Array],
    biases: Callable[[Array], Array],
) -> BlockType:
    groups = length // GROUP_SIZE
    # The scales of a long block are products, which float16 would round.
    dtype = dtypes.float16 if groups == 1 else dtypes.float32
    parts = (
        Part("", dtypes.uint32, groups * bits, lambda blocks: _packed(levels(blocks), bits)),
        Part(".scales", dtype, groups, scales),
        Part(".biases", dtype, groups, biases),
    )
    return BlockType(length, nbytes, parts)


def _short(nbytes: int, bits: int, levels: Callable[[Array], Array], *, centred: bool) -> BlockType:
    """A block of 32 starts with its scale, and then its bias, unless its middle level is zero."""

    def biases(blocks: Array) -> Array:
        if not centred:
            return _half(blocks, 2)
        exact: Array = _half(blocks, 0) * -(2 ** (bits - 1))
        if np.any(np.isfinite(exact) & (abs(exact) > np.finfo(np.float16).max)):
            raise InvalidArgument("a block's scale is too large for MLX's float16 biases")
        return exact

    return _affine(32, nbytes, bits, levels, lambda blocks: _half(blocks, 0), biases)


def _five_bit_levels(blocks: Array) -> Array:
    levels: Array = _fields(blocks[:, -16:], 4, 16) | _fields(blocks[:, -20:-16], 1, 1) << 4
    return levels


def _long(nbytes: int, bits: int, levels: Callable[[Array], Array]) -> BlockType:
    """A block of 256 starts with two floats, and eight 6-bit multiples of each."""

    def multiples(blocks: Array, which: int) -> Array:
        first = blocks[:, 4 + 4 * which : 8 + 4 * which]
        rest = (blocks[:, 12:16] >> 4 * which) & 15 | first >> 6 << 4
        return np.concatenate([first & 63, rest], axis=1)

    return _affine(
        256,
        nbytes,
        bits,
        levels,
        lambda blocks: _half(blocks, 0) * multiples(blocks, 0),
        lambda blocks: -_half(blocks, 2) * multiples(blocks, 1),
    )


def _in_sixteens(levels: Array, scales: Array) -> Array:
    values: Array = levels.reshape(-1, 16, 16) * scales[..., None]
    return values


def _q2_k(blocks: Array) -> Array:
    scales, minima = _half(blocks, 80) * (blocks[:, :16] & 15), _half(blocks, 82)
    values = _in_sixteens(_fields(blocks[:, 16:80], 2, 32), scales)
    values -= (minima * (blocks[:, :16] >> 4))[..., None]
    return values


def _q3_k(blocks: Array) -> Array:
    levels = _fields(blocks[:, 32:96], 2, 32) | _fields(blocks[:, :32], 1, 32) << 2
    multiples = _fields(blocks[:, 96:104], 4, 8) | _fields(blocks[:, 104:108], 2, 4) << 4
    scales = _half(blocks, 108) * (multiples.view(np.int8) - 32)
    return _in_sixteens(levels.view(np.int8) - 4, scales)


def _q6_k(blocks: Array) -> Array:
    levels = _fields(blocks[:, :128], 4, 64) | _fields(blocks[:, 128:192], 2, 32) << 4
    scales = _half(blocks, 208) * blocks[:, 192:208].view(np.int8)
    return _in_sixteens(levels.view(np.int8) - 32, scales)


def _dense(nbytes: int, values: Callable[[Array], Array]) -> BlockType:
    return BlockType(256, nbytes, (Part("", dtypes.float32, 256, values),))


BLOCK_TYPES = {
    "Q4_0": _short(18, 4, lambda blocks: _fields(blocks[:, 2:], 4, 16), centred=True),
    "Q4_1": _short(20, 4, lambda blocks: _fields(blocks[:, 4:], 4, 16), centred=False),
    "Q5_0": _short(22, 5, _five_bit_levels, centred=True),
    "Q5_1": _short(24, 5, _five_bit_levels, centred=False),
    "Q8_0": _short(34, 8, lambda blocks: blocks[:, 2:] ^ 128, centred=True),
    "Q4_K": _long(144, 4, lambda blocks: _fields(blocks[:, 16:], 4, 32)),
    "Q5_K": _long(176, 5, lambda b: _fields(b[:, 48:], 4, 32) | _fields(b[:, 16:48], 1, 32) << 4),
    "Q2_K": _dense(84, _q2_k),
    "Q3_K": _dense(110, _q3_k),
    "Q6_K": _dense(210, _q6_k),
}
