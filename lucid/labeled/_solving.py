"""Solving a linear system for each key."""

from __future__ import annotations

import math
from collections.abc import Callable

from lucid._core import Tensor
from lucid._core.base.errors import InvalidArgument
from lucid._ops.linalg import least_squares, systems
from lucid._ops.shapes.join import cat
from lucid.labeled._arguments import operation
from lucid.labeled._block import TensorBlock, require_same_storage
from lucid.labeled._differences import require_same_metadata, side_by_side
from lucid.labeled._map import TensorMap


@operation
def solve(X: TensorMap, Y: TensorMap) -> TensorMap:
    """Return the `w` with `dot(X, w) == Y`, where every block of `X` is a square matrix.

    The samples of `w` are the properties of `Y`, and its properties are those of `X`.

    Example:
        >>> from lucid.labeled import Labels, TensorMap, block_from_array, solve
        >>> X = TensorMap(Labels.single(), [block_from_array([[2.0, 0.0], [0.0, 4.0]])])
        >>> Y = TensorMap(Labels.single(), [block_from_array([[1.0], [1.0]])])
        >>> solve(X, Y)[0].values
        tensor([[0.5000, 0.2500]])
    """

    def weights(x: TensorBlock, y: TensorBlock) -> TensorBlock:
        if x.shape != (len(x), len(x)):
            raise InvalidArgument(f"X must be square, got shape {x.shape}; lstsq takes any shape")
        if x.gradients_list():
            raise InvalidArgument(
                f"the gradients {x.gradients_list()} would add equations to a square system; "
                "use lstsq, or remove_gradients"
            )
        return _weights(x, y, systems.solve)

    return X._replace(X._pairwise(Y, weights))


@operation
def lstsq(X: TensorMap, Y: TensorMap, rcond: float | None, driver: str | None = None) -> TensorMap:
    """Like `solve`, in the least-squares sense. Each component and gradient row is an equation.

    Args:
        X: The inputs, with one property for each weight.
        Y: The targets, with the keys, samples, components and gradients of `X`.
        rcond: Singular values up to this fraction of the largest count as zero. None picks it by
            the dtype.
        driver: As in `lucid.linalg.lstsq`.

    Example:
        >>> from lucid.labeled import Labels, TensorMap, block_from_array, lstsq
        >>> X = TensorMap(Labels.single(), [block_from_array([[1.0], [2.0]])])
        >>> lstsq(X, X * 2.5, rcond=None)[0].values
        tensor([[2.5000]])
    """

    def fit(A: Tensor, B: Tensor) -> Tensor:
        return least_squares.lstsq(A, B, rcond, driver=driver).solution

    return X._replace(X._pairwise(Y, lambda x, y: _weights(x, y, fit)))


def _weights(
    x: TensorBlock, y: TensorBlock, solver: Callable[[Tensor, Tensor], Tensor]
) -> TensorBlock:
    require_same_storage(x, y, "X and Y")
    require_same_metadata(x, y, ["samples", "components"])
    pairs = list(side_by_side(x, y))
    A, B = cat([_as_matrix(a) for a, _, _ in pairs]), cat([_as_matrix(b) for _, b, _ in pairs])
    return TensorBlock(solver(A, B).T.clone(), y.properties, [], x.properties)


def _as_matrix(block: TensorBlock) -> Tensor:
    return block.values.reshape(math.prod(block.shape[:-1]), block.shape[-1])
