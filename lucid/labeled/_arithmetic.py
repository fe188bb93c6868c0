"""Arithmetic on maps. Stored gradients follow the chain rule."""

from __future__ import annotations

from lucid.labeled._arguments import operation
from lucid.labeled._calculus import Scalar
from lucid.labeled._map import TensorMap


@operation
def add(A: TensorMap, B: TensorMap | Scalar) -> TensorMap:
    """Return `A + B`, for a number, a 0-d tensor or a map with the metadata of `A`.

    Stored gradients follow the rules of calculus, here and in the other arithmetic.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.add(tensor, tensor)[0].values.tolist()
        [[2.0, 4.0], [6.0, 12.0]]
    """
    return A + B


@operation
def subtract(A: TensorMap, B: TensorMap | Scalar) -> TensorMap:
    """Return `A - B`, for any `B` that `add` takes."""
    return A - B


@operation
def multiply(A: TensorMap, B: TensorMap | Scalar) -> TensorMap:
    """Return `A * B` element by element, for any `B` that `add` takes."""
    return A * B


@operation
def divide(A: TensorMap, B: TensorMap | Scalar) -> TensorMap:
    """Return `A / B` element by element, for any `B` that `add` takes."""
    return A / B


@operation
def pow(A: TensorMap, B: Scalar) -> TensorMap:
    """Return `A ** B`, for a number or a 0-d tensor."""
    return A**B


@operation
def abs(A: TensorMap) -> TensorMap:
    """Return the absolute values. Where a value is 0, so is its stored gradient."""
    return A.__abs__()


@operation
def dot(tensor_1: TensorMap, tensor_2: TensorMap) -> TensorMap:
    """Return `block_1.values @ block_2.values.T` for each key.

    The maps have the same properties, and the samples of `tensor_2` label the last axis.
    `tensor_2` has neither components nor gradients.

    Example:
        >>> from lucid import labeled
        >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
        >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
        >>> labeled.dot(tensor, tensor)[0].values.tolist()
        [[5.0, 15.0], [15.0, 45.0]]
    """
    return tensor_1 @ tensor_2
