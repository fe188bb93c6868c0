"""Products of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Callable

import mlx.core as mx

from lucid._core import (
    ADDING,
    LANEWISE,
    POINTWISE,
    PRODUCT,
    Fold,
    Kernel,
    Op,
    Rule,
    State,
    Tensor,
    apply,
    cast,
    check_broadcast,
)
from lucid._core.api.arguments import as_number, broadcast_shapes
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base.dtypes import Kind, Number
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import Shape
from lucid._core.base.situations import ON_GPU
from lucid._core.kernels.matmul import is_plain_on_gpu, matrix_product, product_for
from lucid._core.kernels.summation import widen


def check_same_dtype(first: Tensor, *others: Tensor) -> None:
    """Raise unless the tensors share a dtype: as in PyTorch, contractions do not promote."""
    for other in others:
        if other.dtype is not first.dtype:
            raise InvalidType(
                f"expected tensors of one dtype, got {first.dtype} and {other.dtype}; "
                "cast one with .to(dtype)"
            )


@op
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """Multiply matrices, vectors or broadcast batches of matrices.

    Integer products are exact until they wrap around. For bool, the sum is a logical or.

    Args:
        input: Of shape `(..., n, k)`, or a vector of `k`, for which the result has no `n`.
        other: Of the same dtype, and of shape `(..., k, m)`, or a vector of `k`, likewise.

    Returns:
        The products, of shape `(..., n, m)`. `input @ other` is the same.

    Example:
        >>> lucid.tensor([[1, 2], [3, 4]]).matmul(lucid.tensor([1, 10]))
        tensor([21, 43])
        >>> lucid.matmul(lucid.ones(5, 2, 3), lucid.ones(3, 4)).shape
        (5, 2, 4)
    """
    left, right, dtype = input.shape, other.shape, input.dtype
    if dtype is not other.dtype:
        check_same_dtype(input, other)
    if not left or not right:
        raise InvalidArgument(
            f"expected at least one dimension each, got shapes {left} and {right}; "
            "use * to multiply by a scalar"
        )
    length, matching = left[-1], right[-2:][0]
    if length != matching:
        raise InvalidArgument(
            f"shapes {left} and {right} cannot be multiplied: "
            f"the contracted sizes, {length} and {matching}, must be equal"
        )
    if len(left) > 2 and len(right) > 2 and left[:-2] != right[:-2]:
        broadcast_shapes(left[:-2], right[:-2])
    product = product_op(product_for(left, right, dtype._mlx), left, right)
    if is_plain_on_gpu(left, right, dtype._mlx):
        product.routes = {ON_GPU: mx.matmul}
    cuts = len(left) - 1, max(len(right) - 2, 0)
    product.across = Fold(ADDING, _wide_product, lambda total: total.astype(dtype._mlx), cuts)
    return apply(product, input, other)


def _wide_product(_: int, left: mx.array, right: mx.array) -> State:
    return [matrix_product(widen(left), widen(right))]


def product_op(kernel: Kernel, left: Shape, right: Shape, vjp: Rule | None = None) -> Op:
    """Return the op of a kernel that combines each row of matrices with a whole other matrix."""
    last = len(left) - 1
    if len(right) <= 2:
        return Op(PRODUCT, kernel, vjp, axes=(last,))
    if left[:-2] == right[:-2]:  # each pair of matrices is on its own
        return Op(LANEWISE, kernel, vjp, axes=(last - 1, last))
    return Op(PRODUCT, kernel, vjp)


@op
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """Multiply two matrices, without broadcasting."""
    _check_ranks(input, mat2, (2, 2))
    return matmul(input, mat2)


@op
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """Multiply two equally long batches of matrices."""
    _check_ranks(input, mat2, (3, 3))
    if input.shape[0] != mat2.shape[0]:
        raise InvalidArgument(
            f"the batches of shapes {input.shape} and {mat2.shape} differ; matmul broadcasts them"
        )
    return matmul(input, mat2)


@op
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """Multiply a matrix by a vector."""
    _check_ranks(input, vec, (2, 1))
    return matmul(input, vec)


@op
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """Return the sum of the products of two vectors' elements."""
    _check_ranks(input, tensor, (1, 1))
    return matmul(input, tensor)


@op
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """Like `dot`, with the first vector conjugated."""
    return dot(input.conj(), other)


@op
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Return the matrix of the products of every element of one vector with each of another.

    Example:
        >>> lucid.outer(lucid.tensor([1, 2]), lucid.tensor([1, 10])).tolist()
        [[1, 10], [2, 20]]
    """
    _check_ranks(input, vec2, (1, 1))
    return input.unsqueeze(1) * vec2


@op
def kron(input: Tensor, other: Tensor) -> Tensor:
    """Return the Kronecker product: one block `x * other` for each element `x` of `input`.

    Example:
        >>> lucid.kron(lucid.tensor([1, 10]), lucid.tensor([1, 2, 3]))
        tensor([ 1,  2,  3, 10, 20, 30])
    """
    ndim = max(input.ndim, other.ndim)
    blocks, within = ((1,) * (ndim - each.ndim) + each.shape for each in (input, other))
    left = input.reshape([size for count in blocks for size in (count, 1)])
    right = other.reshape([size for count in within for size in (1, count)])
    return (left * right).reshape([a * b for a, b in zip(blocks, within, strict=True)])


@op
def trace(input: Tensor) -> Tensor:
    """Return the sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise InvalidArgument(
            f"expected a matrix, got shape {input.shape}; "
            "for a batch use x.diagonal(0, -2, -1).sum(-1)"
        )
    return input.diagonal().sum()


@op
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """Return `beta * input + alpha * mm(mat1, mat2)`. A factor of 0 drops its term, NaN and all.

    Args:
        input: What to add. It broadcasts to `(n, m)`.
        mat1: Of shape `(n, k)`.
        mat2: Of shape `(k, m)`.
        beta: A factor for `input`.
        alpha: A factor for the product.

    Example:
        >>> lucid.addmm(lucid.ones(2), lucid.eye(2), lucid.eye(2), alpha=10).tolist()
        [[11.0, 1.0], [1.0, 11.0]]
    """
    return _add_product(mm, input, mat1, mat2, beta, alpha)


@op
def addmv(
    input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """Like `addmm`, for the product of a matrix and a vector.

    Args:
        input: What to add. It broadcasts to `(n,)`.
        mat: Of shape `(n, k)`.
        vec: Of shape `(k,)`.
        beta: A factor for `input`.
        alpha: A factor for the product.

    Example:
        >>> lucid.addmv(lucid.ones(2), lucid.eye(2), lucid.tensor([3.0, 4.0]))
        tensor([4., 5.])
    """
    return _add_product(mv, input, mat, vec, beta, alpha)


@op
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """Like `addmm`, for the product of two batches of matrices.

    Args:
        input: What to add. It broadcasts to `(b, n, m)`.
        batch1: Of shape `(b, n, k)`.
        batch2: Of shape `(b, k, m)`.
        beta: A factor for `input`.
        alpha: A factor for the product.

    Example:
        >>> lucid.baddbmm(lucid.ones(4), lucid.ones(5, 2, 3), lucid.ones(5, 3, 4)).shape
        (5, 2, 4)
    """
    return _add_product(bmm, input, batch1, batch2, beta, alpha)


def _add_product(
    multiply: Callable[[Tensor, Tensor], Tensor],
    input: Tensor,
    left: Tensor,
    right: Tensor,
    beta: Number,
    alpha: Number,
) -> Tensor:
    check_same_dtype(input, left, right)
    working = widened(input.dtype)
    product = multiply(cast(left, working), cast(right, working))
    check_broadcast(input.shape, product.shape)
    total = _scaled(cast(input, working), beta, "beta") + _scaled(product, alpha, "alpha")
    return cast(total, input.dtype)


def _scaled(term: Tensor, factor: Number, name: str) -> Tensor:
    factor = as_number(factor, name)
    if isinstance(factor, complex) and not term.dtype.is_complex:
        raise InvalidType(f"{name} must be real for tensors of dtype {term.dtype}, got {factor}")
    if term.dtype._kind < Kind.FLOAT:
        if not math.isfinite(factor.real):
            raise InvalidArgument(f"{name} must be finite for dtype {term.dtype}, got {factor}")
        factor = int(factor.real)
    if factor == 0:
        return apply(Op(POINTWISE, mx.zeros_like, vjp=mx.zeros_like, linear=True), term)
    return term if factor == 1 else term * factor


def _check_ranks(first: Tensor, second: Tensor, ranks: tuple[int, int]) -> None:
    if (first.ndim, second.ndim) != ranks:
        raise InvalidArgument(
            f"expected a {ranks[0]}-d and a {ranks[1]}-d tensor, "
            f"got shapes {first.shape} and {second.shape}"
        )
