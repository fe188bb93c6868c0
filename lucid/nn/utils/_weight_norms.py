"""The arithmetic of weight norm and spectral norm, which each have two forms."""

from __future__ import annotations

import math

from lucid._core.api.arguments import as_int
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidDimension
from lucid._ops.linalg.norms import vector_norm
from lucid._ops.random import randn
from lucid._tensor import Tensor
from lucid.nn._convolution import _ConvTranspose
from lucid.nn._module import Module
from lucid.nn.functional import normalize


def norm_except_dim(weight: Tensor, dim: int) -> Tensor:
    """Return the length of each slice along `dim`. As in PyTorch, -1 takes the tensor whole."""
    if dim == -1:
        return vector_norm(weight)
    shape = [1] * weight.ndim
    shape[dim] = len(matrix := as_matrix(weight, dim))
    return vector_norm(matrix, dim=1).reshape(shape)


def with_length(direction: Tensor, length: Tensor, dim: int) -> Tensor:
    """Return `direction` with each slice along `dim` scaled to its `length`."""
    return direction * (length / norm_except_dim(direction, dim))


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """Return a matrix with one row for each slice along `dim`."""
    moved = weight.movedim(dim, 0)
    return moved.reshape(len(moved), math.prod(moved.shape[1:]))


def output_dim(module: Module, weight: Tensor, dim: int | None) -> int:
    """Return `dim`, or by default the dimension of a weight that counts its layer's outputs."""
    if dim is None:
        dim = 1 if isinstance(module, _ConvTranspose) else 0
    if not -weight.ndim <= as_int(dim, "dim") < weight.ndim:
        raise InvalidDimension(f"dim {dim} is out of range for a weight of shape {weight.shape}")
    return dim % weight.ndim


def checked_iterations(count: int) -> int:
    """Return a number of power iterations, which must be positive."""
    if as_int(count, "n_power_iterations") < 1:
        raise InvalidArgument(f"n_power_iterations must be at least 1, got {count}")
    return count


def random_directions(matrix: Tensor, eps: float) -> list[Tensor]:
    """Return the left and right vectors that a power iteration starts from."""
    draws = [randn(size, dtype=matrix.dtype, device=matrix.device) for size in matrix.shape]
    return [normalize(each, dim=0, eps=eps) for each in draws]


@GradMode(False)
def iterate(matrix: Tensor, left: Tensor, right: Tensor, count: int, eps: float) -> None:
    """Move `left` and then `right` towards the first singular vectors, in place."""
    for _ in range(count):
        left.copy_(normalize(matrix.mv(right), dim=0, eps=eps))
        right.copy_(normalize(matrix.mH.mv(left), dim=0, eps=eps))
