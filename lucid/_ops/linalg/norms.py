"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from lucid._core import REDUCTION, Fold, Op, Tensor, apply, cast, merging_by
from lucid._core.api.arguments import Dims, as_ints, as_real, resolve_dims
from lucid._core.api.decorators import op
from lucid._core.api.promotion import promote_types
from lucid._core.base.dtypes import DTypeLike, as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.kernels.pieces import in_pieces
from lucid._core.kernels.summation import accurate_sum, sum_of, widen
from lucid._ops.linalg.checks import check_matrices
from lucid._ops.linalg.orthogonal import svdvals
from lucid._ops.reductions.axes import plan_reduction
from lucid._ops.shapes.join import stack

_SAFE_TO_SQUARE = 2.0**30


@op
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return `sum(abs(x) ** ord) ** (1 / ord)` over `dim`, or over all elements.

    The orders `inf` and `-inf` give the largest and smallest magnitude, and 0 counts non-zero
    elements. The powers neither overflow nor underflow, and the gradient at zero is zero.

    Args:
        x: A floating or complex tensor. The result is real.
        ord: The order of the norm.
        dim: The dimension or dimensions that make up one vector. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        dtype: The dtype to cast the input to first.

    Example:
        >>> x = lucid.tensor([3.0, -4.0])
        >>> lucid.linalg.vector_norm(x), lucid.linalg.vector_norm(x, 1)
        (tensor(5.), tensor(7.))
    """
    x, order = _as_floating(x, dtype), as_real(ord, "ord")
    axes, result_dtype = plan_reduction(x, dim).axes, x.real.dtype
    if (order < 0 or order == math.inf) and any(x.shape[axis] == 0 for axis in axes):
        raise InvalidArgument(
            f"the norm of order {order} is not defined over an empty dimension of shape {x.shape}"
        )
    dropped, rank = () if keepdim else axes, x.ndim
    if x.dtype.is_complex and order == 2:  # unlike abs, smooth where an element is zero
        x, axes = stack([x.real, x.imag], -1), (*axes, x.ndim)
    elif x.dtype.is_complex:
        x = x.abs()
    kept = tuple([1 if axis in axes else size for axis, size in enumerate(x.shape)])

    def vjp(grad: mx.array, result: mx.array, array: mx.array) -> mx.array:
        return grad.reshape(kept) * norm_slope(order, axes, widen(array), result.reshape(kept))

    def kernel(array: mx.array) -> mx.array:
        return norm_kernel(order, axes, array).squeeze((*dropped, *range(rank, array.ndim)))

    def combined(*both: mx.array) -> mx.array:
        return norm_kernel(order or 1, (0,), mx.stack([*both])).squeeze(0)

    norm = Op(REDUCTION, kernel, vjp=vjp, axes=axes, across=Fold(merging_by(combined)))
    return cast(apply(norm, x), result_dtype)


@op
def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Dims = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return a norm of the matrices in two dimensions.

    `"fro"` is the 2-norm of the elements and `"nuc"` the sum of the singular values. The orders
    1, 2 and `inf` give the largest column sum, singular value and row sum of magnitudes; their
    negatives give the smallest.

    Args:
        A: A floating or complex matrix, or a batch of them. The result is real.
        ord: Which norm.
        dim: The dimensions of the rows and of the columns.
        keepdim: Keep the reduced dimensions, with size 1.
        dtype: The dtype to cast the input to first.

    Example:
        >>> lucid.linalg.matrix_norm(lucid.tensor([[1.0, -2.0], [3.0, 4.0]]), 1)
        tensor(6.)
    """
    check_matrices(A)
    A, dims = _as_floating(A, dtype), resolve_dims(dim, A.ndim)
    if len(dims) != 2:
        raise InvalidArgument(f"a matrix norm needs two dimensions, got dim={dim}")
    if ord == "fro":
        return vector_norm(A, 2, dims, keepdim)
    if ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise InvalidArgument(
            f"ord must be 'fro', 'nuc', or plus or minus 1, 2 or inf, got {ord!r}"
        )
    matrices = A.movedim(dims, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = svdvals(matrices)
    else:
        sizes = vector_norm(matrices, 1, -2 if ord in (1, -1) else -1)
    if isinstance(ord, str) or (ord > 0 and not sizes.shape[-1]):
        result = sizes.sum(-1)
    else:
        result = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    kept = [1 if axis in dims else size for axis, size in enumerate(A.shape)]
    return result.reshape(kept) if keepdim else result


@op
def norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return `vector_norm` over one dimension or `matrix_norm` over two.

    Without `ord` this is the 2-norm of the elements, and then `A` may have any shape.

    Args:
        A: A floating or complex tensor. The result is real.
        ord: An order that `vector_norm` or `matrix_norm` takes.
        dim: One dimension or two. If None, all of them.
        keepdim: Keep the reduced dimensions, with size 1.
        dtype: The dtype to cast the input to first.

    Example:
        >>> lucid.linalg.norm(lucid.tensor([[3.0, 4.0], [0.0, 1.0]]), dim=1)
        tensor([5., 1.])
    """
    dims = tuple(range(A.ndim)) if dim is None else as_ints(dim, "dim")
    if len(dims) not in (1, 2) and (dim is not None or ord is not None):
        raise InvalidArgument(
            f"expected one or two dimensions to reduce, got {dims} of shape {A.shape}; "
            "vector_norm takes any number"
        )
    if ord is not None and (isinstance(ord, str) or len(dims) == 2):
        return matrix_norm(A, ord, dims, keepdim, dtype=dtype)
    return vector_norm(A, 2 if ord is None else ord, dims, keepdim, dtype=dtype)


def norm_kernel(order: float, axes: tuple[int, ...], array: mx.array) -> mx.array:
    """Return the norm of a real array, keeping the reduced axes. Half precision is widened."""

    def magnitudes(piece: mx.array) -> mx.array:
        return mx.abs(widen(piece))

    if order == 0:
        return sum_of(lambda piece: widen((piece != 0).astype(piece.dtype)), axes, array)
    if order == 1 or not array.size or not axes:
        return sum_of(magnitudes, axes, array)
    extreme = partial(mx.max if order > 0 else mx.min, axis=axes, keepdims=True)
    peak = in_pieces(lambda piece: extreme(magnitudes(piece)), extreme, axes, array)
    if math.isinf(order):
        return peak
    rescale = mx.isfinite(peak) & (peak > 0)
    if order == 2:  # ordinary values are left alone, so that the norm of (5, 12) is exactly 13
        rescale = rescale & ((peak > _SAFE_TO_SQUARE) | (peak < 1 / _SAFE_TO_SQUARE))
        scale = mx.where(rescale, peak, 1)
        return mx.sqrt(sum_of(lambda piece, by: mx.square(piece / by), axes, array, scale)) * scale
    scale = mx.where(rescale, peak, 1) if abs(order) > 1 else mx.ones_like(peak)
    powers = sum_of(lambda piece, by: _power(magnitudes(piece) / by, order), axes, array, scale)
    return _power(powers, 1 / order) * scale


def norm_slope(order: float, axes: tuple[int, ...], array: mx.array, result: mx.array) -> mx.array:
    """Return the derivative of `norm_kernel`'s result by each element, or 0 where it has none."""
    if order == 0:
        return mx.zeros_like(array)
    if order == 2:
        return array / mx.where(result == 0, mx.inf, result)
    signs = mx.stop_gradient(mx.sign(array))
    if order == 1:
        return signs
    if math.isinf(order):
        ties = mx.stop_gradient(((mx.abs(array) == result) | mx.isnan(array)).astype(array.dtype))
        return signs * ties / accurate_sum(ties, axes, keepdims=True)
    flat = (array == 0) | (result == 0)
    ratios = mx.where(flat, 1, mx.abs(array)) / mx.where(flat, 1, result)
    return mx.where(flat, 0, signs * _power(ratios, order - 1))


def _power(array: mx.array, exponent: float) -> mx.array:
    return mx.power(array, mx.array(exponent, array.dtype))


def _as_floating(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    if not x.dtype._differentiable:
        raise InvalidType(f"expected a floating or complex dtype, got {x.dtype}; use .float()")
    wanted = as_dtype(dtype, x.dtype)
    if wanted._kind is not x.dtype._kind or promote_types(x.dtype, wanted) is not wanted:
        raise InvalidType(f"dtype must be {x.dtype} or a wider one of its kind, got {wanted}")
    return cast(x, wanted)
