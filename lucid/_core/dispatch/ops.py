"""The record of an op: its kernel, its faster routes, its derivative and its kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.situations import MAY_COMPACT, Situation
from lucid._core.dispatch.across import Across
from lucid._core.lazy.values import Bounds

Kernel = Callable[..., Any]  # from MLX arrays to one, or to a sequence of them
ArrayKernel = Callable[..., mx.array]
Rule = Callable[..., mx.array | Sequence[mx.array | None]]
BoundsRule = Callable[..., Bounds | None]
Routes = Mapping[Situation, Kernel]


class OpKind(Enum):
    """How the elements of a result depend on those of the inputs."""

    POINTWISE = auto()  # each on the elements at its own position, after broadcasting
    SELECTION = auto()  # each is an element of a source: picked, moved, joined or overwritten
    REDUCTION = auto()  # each on a whole run along `axes`
    LANEWISE = auto()  # each run along `axes` on that run: scans, sorts, softmax, norms, FFTs
    PRODUCT = auto()  # each is a sum of products: matrix products, convolutions, attention
    CREATION = auto()  # on no input, or on a random key
    GENERAL = auto()  # any may depend on any


POINTWISE, SELECTION, REDUCTION, LANEWISE, PRODUCT, CREATION, GENERAL = OpKind


@dataclass(slots=True, eq=False)
class Op:
    """All that the dispatcher knows of an op. None of its functions may hold a tensor.

    Attributes:
        kind: How results depend on inputs.
        kernel: A pure function with one MLX array per input. It must not evaluate or assign into
            an input, and must work on both devices, under `mx.vjp` and in an export.
        vjp: `vjp(grad, result, *arrays)` gives each input's gradient, or None for a zero one, in
            place of MLX's rule. It may leave them broadcast and in a wider dtype. With several
            results, it gets a gradient for each floating one, and all the results.
        linear: The derivative reads no floating input and not the result, so none is saved.
            `vjp` is then called as `vjp(grad, *integer_and_bool_arrays)`.
        bounds: A closed range that holds every element of an integer result, or a function that
            gives one, or None, from the range of each input.
        axes: The dimensions of the first input that the op works along, if it treats the
            positions on all others independently and alike. A deferred tensor stays so only if the
            kernel then takes any size for those others.
        routes: Kernels that give what `kernel` gives but are better in some situations. The first
            whose conditions all hold is taken.
        sources: For a selection, how many of the first inputs its elements come from. The rest
            are indices or masks.
        dtype: The result's dtype, for an op that may take or give int4, which MLX holds as int8.
        across: How it works along its `axes`, if a deferred tensor need not be loaded for that.
    """

    kind: OpKind
    kernel: Kernel
    vjp: Rule | None = None
    linear: bool = False
    bounds: Bounds | BoundsRule | None = None
    axes: tuple[int, ...] | None = None
    routes: Routes | None = None
    sources: int = 0
    dtype: dtypes.dtype | None = None
    across: Across | None = None

    def route(self, situation: Situation) -> Kernel:
        """Return the best kernel for a situation."""
        if self.routes:
            for conditions, kernel in self.routes.items():
                if conditions <= situation:
                    return kernel
        return self.kernel


def selection(
    kernel: ArrayKernel,
    sources: int = 1,
    *,
    vjp: Rule | None = None,
    axes: tuple[int, ...] | None = None,
    routes: Routes | None = None,
    across: Across | None = None,
) -> Op:
    """Return the op of a kernel that only moves the elements of sources that share a dtype.

    It is linear, works on int4, and passes on what is known of the range of an index.
    """
    return Op(SELECTION, kernel, vjp, True, None, axes, routes, sources, None, across)


def identity(array: mx.array) -> mx.array:
    """The kernel, or the `vjp`, that changes nothing."""
    return array


def same_bounds(known: Bounds | None) -> Bounds | None:
    """The `bounds` of an op whose results lie in the range of its one input."""
    return known


MOVE = selection(identity, vjp=identity, axes=())  # the same array, on any device that is named
# A copy that shares no memory with a larger array, and has no negative strides.
COMPACT = selection(identity, vjp=identity, axes=(), routes={MAY_COMPACT: mx.contiguous})
