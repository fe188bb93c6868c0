"""Reducing a large array piece by piece, so that no temporary is as large as the array.

That is quicker on the CPU too: MLX reuses small temporaries, while fresh memory for a large one
takes several times as long as the arithmetic.
"""

import math
from collections.abc import Callable, Sequence

import mlx.core as mx

from lucid._core.kernels.metal_math import builds_on_gpu

_PIECE, _GPU_PIECE = 2**19, 2**23  # elements
_MAX_PIECES = 2**10
_LEAST_RUN = 16  # a piece must shrink this many times, or the partial results would be large


def in_pieces(
    reduce: Callable[..., mx.array],
    combine: Callable[[mx.array], mx.array],
    axes: Sequence[int],
    array: mx.array,
    *operands: mx.array,
) -> mx.array:
    """Return `reduce(array, *operands)`, which has size 1 on `axes`, as the operands have.

    `combine` reduces the results of several pieces in the same way.
    """
    if array.size < 2 * _PIECE:
        return reduce(array, *operands)
    wanted = min(array.size // (_GPU_PIECE if builds_on_gpu() else _PIECE), _MAX_PIECES)
    runs = math.prod([array.shape[axis] for axis in axes]) // _LEAST_RUN
    counts = [min(n, wanted, runs if i in axes else n) for i, n in enumerate(array.shape)]
    count = max(counts)
    if count < 2:
        return reduce(array, *operands)
    axis = counts.index(count)  # the outermost of the best, whose pieces are least scattered
    cuts = [array.shape[axis] * index // count for index in range(1, count)]
    shares = [[each] * count if axis in axes else mx.split(each, cuts, axis) for each in operands]
    pieces = zip(mx.split(array, cuts, axis), *shares, strict=True)
    joined = mx.concatenate([reduce(*piece) for piece in pieces], axis)
    return combine(joined) if axis in axes else joined
