"""Factorisations of MLX arrays, built so that evaluating them can never fail or hang.

LAPACK sees only finite, non-empty matrices, and inverts only triangles that have no zero on the
diagonal. Any other matrix of a batch is swapped for the identity and gets NaN as its result.
Everything here must be called on the CPU stream, which `factorise` in `checks.py` enters.
"""

from __future__ import annotations

import mlx.core as mx

from lucid._core.base.limits import check_allocation
from lucid._core.kernels.conversion import make_complex
from lucid._core.kernels.matmul import matrix_product

# MLX's SVD always builds both square factors, so beyond these sizes a long matrix is reduced first.
_LONG_SIDE = 128
_SQUARE_ELEMENTS = 2**18  # in a whole batch


def adjoint(a: mx.array) -> mx.array:
    """Return the conjugate transpose."""
    return mx.conj(a.swapaxes(-1, -2))


def diagonal(a: mx.array) -> mx.array:
    """Return each matrix's diagonal."""
    if not a.size:
        return mx.zeros((*a.shape[:-2], min(a.shape[-2:])), a.dtype)
    return mx.diagonal(a, 0, -2, -1)


def on_diagonal(rows: int, columns: int) -> mx.array:
    """Return the identity matrix as a mask."""
    return mx.arange(rows)[:, None] == mx.arange(columns)


def is_finite(a: mx.array) -> mx.array:
    """Tell for each matrix whether all its elements are finite."""
    finite = mx.isfinite(a.real) & mx.isfinite(a.imag) if _is_complex(a) else mx.isfinite(a)
    return finite.all((-2, -1))


def precise(a: mx.array) -> mx.array:
    """Return a real array in float64. There is no wider complex dtype."""
    return a if _is_complex(a) else a.astype(mx.float64)


def divide(a: mx.array, b: mx.array) -> mx.array:
    """Return `a / b`. MLX's complex quotient squares `b`, which overflows in float32."""
    if not _is_complex(a):
        return a / b
    ar, ai, br, bi = (part.astype(mx.float64) for part in (a.real, a.imag, b.real, b.imag))
    scale = br * br + bi * bi
    return _complex((ar * br + ai * bi) / scale, (ai * br - ar * bi) / scale)


def hermitian(a: mx.array, upper: bool) -> mx.array:
    """Return the Hermitian matrix that one triangle describes."""
    below = mx.tril(adjoint(a) if upper else a, -1)
    return mx.where(on_diagonal(*a.shape[-2:]), a.real, below + adjoint(below))


def triangle(a: mx.array, upper: bool, unit: bool = False) -> mx.array:
    """Return one triangle, with ones on the diagonal if `unit`."""
    a = mx.triu(a) if upper else mx.tril(a)
    return mx.where(on_diagonal(*a.shape[-2:]), 1, a) if unit else a


def solve_triangular(a: mx.array, b: mx.array, upper: bool) -> mx.array:
    """Solve `a @ x = b`, where `a` is zero outside its triangle."""
    if not a.size or not b.size:
        return matrix_product(a, b)
    usable = is_finite(a) & (diagonal(a) != 0).all(-1)
    a = _or_identity(a, usable)
    if _is_complex(a):
        # A real diagonal keeps the real form of the matrix triangular.
        pivots = diagonal(a)[..., None]
        phases = mx.conj(divide(pivots, mx.abs(pivots)))
        real_form = triangle(_real_form(a * phases), upper)
        solution = _from_row_pairs(solve_triangular(real_form, _row_pairs(b * phases), upper))
    else:
        # MLX can only multiply by the inverse, which is less stable than substitution. Spare
        # digits make up for that in float32, and a step of refinement in float64.
        inverse = mx.linalg.tri_inv(precise(a), upper)
        solution = inverse @ precise(b)
        if b.dtype == mx.float64:
            correction = inverse @ (b - a @ solution)
            solution = mx.where(mx.isfinite(correction), solution + correction, solution)
    return mx.where(usable[..., None, None], solution.astype(b.dtype), mx.nan)


def lu(a: mx.array) -> tuple[mx.array, mx.array, mx.array]:
    """Return `(order, lower, upper)`: the rows of a square `a`, in that order, are the product."""
    # MLX has no complex LU, and that of a single element overruns its buffer.
    if not a.size or _is_complex(a) or a.shape[-1] == 1:
        return portable_lu(a)
    finite = is_finite(a)
    positions, lower, upper = mx.linalg.lu(_or_identity(a, finite))
    return mx.argsort(positions, axis=-1), lower, _or_nan(upper, finite)


def portable_lu(a: mx.array) -> tuple[mx.array, mx.array, mx.array]:
    """Like `lu`, without MLX's LU, which cannot be exported. The graph grows with each column."""
    if not a.size:
        return mx.zeros(a.shape[:-1], mx.uint32), a, a
    finite = is_finite(a)
    order, packed = _eliminate(_or_identity(a, finite))
    return order, triangle(packed, upper=False, unit=True), _or_nan(mx.triu(packed), finite)


def cholesky(a: mx.array) -> mx.array:
    """Return the lower factor of a Hermitian matrix. A failure leaves a pivot that is not > 0."""
    if not a.size:
        return a
    if _is_complex(a):
        factor = _from_row_pairs(cholesky(_real_form(a))[..., ::2])
        return mx.where(on_diagonal(*a.shape[-2:]), factor.real, factor)
    finite = is_finite(a)
    return _or_nan(mx.linalg.cholesky(_or_identity(a, finite)), finite)


def qr(a: mx.array, complete: bool = False) -> tuple[mx.array, mx.array]:
    """Return the QR factors. Only a `complete` Q is square for a tall matrix."""
    *batch, rows, columns = a.shape
    width = rows if complete else min(rows, columns)
    check_allocation((*batch, rows, max(width, columns)), mx.float64.size)
    if not a.size:
        return _identity(batch, rows, width, a.dtype), mx.zeros((*batch, width, columns), a.dtype)
    finite = is_finite(a)
    safe = precise(_or_identity(a, finite))
    if _is_complex(a):
        q, r = _householder(safe, width)
    else:
        padding = mx.zeros((*batch, rows, max(width - columns, 0)), safe.dtype)
        q, r = mx.linalg.qr(mx.concatenate([safe, padding], -1))
    r = mx.triu(_or_nan(r[..., :columns].astype(a.dtype), finite))
    return _or_nan(q.astype(a.dtype), finite), r


def svd(a: mx.array, full: bool = False) -> tuple[mx.array, mx.array, mx.array]:
    """Return `(u, s, vh)`, with square `u` and `vh` if `full`."""
    *batch, rows, columns = a.shape
    if rows < columns:
        u, s, vh = svd(adjoint(a), full)
        return adjoint(vh), s, adjoint(u)
    width, real = rows if full else columns, a.real.dtype
    check_allocation((*batch, rows, width), mx.float64.size)
    if not a.size:
        u, vh = _identity(batch, rows, width, a.dtype), _identity(batch, columns, columns, a.dtype)
        return u, mx.zeros((*batch, columns), real), vh
    is_large = rows > _LONG_SIDE or a.size // columns * rows > _SQUARE_ELEMENTS
    if not full and is_large and rows > 2 * columns:
        q, r = qr(precise(a))
        u, s, vh = svd(r)
        return (q @ u).astype(a.dtype), s.astype(real), vh.astype(a.dtype)
    finite = is_finite(a)
    u, s, vh = mx.linalg.svd(precise(_or_identity(a, finite)))
    u, vh = u[..., :width].astype(a.dtype), vh.astype(a.dtype)
    return _or_nan(u, finite), _or_nan(s.astype(real), finite), _or_nan(vh, finite)


def singular_values(a: mx.array) -> mx.array:
    """Return the singular values alone."""
    if not a.size:
        return diagonal(a).real
    finite = is_finite(a)
    values = mx.linalg.svd(precise(_or_identity(a, finite)), compute_uv=False)
    return _or_nan(mx.array(values).astype(a.real.dtype), finite)


def eigen(a: mx.array, is_hermitian: bool, vectors: bool) -> list[mx.array]:
    """Return the eigenvalues, followed by the eigenvectors if `vectors`."""
    if not a.size:
        a = a if is_hermitian else a.astype(mx.complex64)
        return [diagonal(a).real if is_hermitian else diagonal(a), a][: 1 + vectors]
    finite = is_finite(a)
    safe = _or_identity(a, finite)
    if vectors:
        results = list(mx.linalg.eigh(safe) if is_hermitian else mx.linalg.eig(safe))
        if _is_complex(a) and not is_hermitian:
            results[1] = _right_eigenvectors(safe, *results)
    else:
        results = [mx.linalg.eigvalsh(safe) if is_hermitian else mx.linalg.eigvals(safe)]
    return [_or_nan(result, finite) for result in results]


def _right_eigenvectors(a: mx.array, values: mx.array, vectors: mx.array) -> mx.array:
    """Undo the conjugation that MLX 0.32 leaves on a complex matrix's vectors, if it is there."""
    conjugates = mx.conj(vectors)
    plain, conjugated = (
        mx.abs(a @ each - each * values[..., None, :]).max((-2, -1), keepdims=True)
        for each in (vectors, conjugates)
    )
    return mx.where(plain < conjugated, vectors, conjugates)


def _eliminate(a: mx.array) -> tuple[mx.array, mx.array]:
    """Gaussian elimination with row pivoting. Return the order, and both factors in one matrix."""
    size = a.shape[-1]
    # Each row carries its number in front, so that one swap moves both.
    numbers = mx.broadcast_to(mx.arange(size).astype(a.dtype)[:, None], (*a.shape[:-1], 1))
    rest, rows = mx.concatenate([numbers, a], -1), []
    for column in range(1, size):
        best = mx.argmax(mx.abs(rest[..., column : column + 1]), -2, keepdims=True)
        rows.append(mx.take_along_axis(rest, best, -2))  # a slice would keep all of `rest` alive
        rest = mx.put_along_axis(rest, best, rest[..., :1, :], -2)[..., 1:, :]
        _, pivot, row = mx.split(rows[-1], [column, column + 1], -1)
        done, below, right = mx.split(rest, [column, column + 1], -1)
        factors = divide(below, mx.where(pivot == 0, 1, pivot))
        rest = mx.concatenate([done, factors, right - factors * row], -1)
    packed = mx.concatenate([*rows, rest], -2)
    return packed[..., 0].real.astype(mx.uint32), packed[..., 1:]


def _householder(a: mx.array, width: int) -> tuple[mx.array, mx.array]:
    """QR by reflections, since MLX has no complex QR. As in LAPACK, R's diagonal is real."""
    *batch, rows, columns = a.shape
    index, reflections = mx.arange(rows)[:, None], []
    for step in range(min(rows, columns)):
        column = mx.where(index >= step, a[..., step : step + 1], 0)
        head = column[..., step : step + 1, :]
        length = mx.sqrt(mx.square(precise(mx.abs(column))).sum(-2, keepdims=True))
        target = mx.where(head.real < 0, length, -length).astype(mx.float32)
        done = (head.imag == 0) & ((column == 0) | (index == step)).all(-2, keepdims=True)
        normal = mx.where(index == step, 1, divide(column, mx.where(done, 1, head - target)))
        weight = mx.where(done, 0, divide(target - head, target))
        a = a - mx.conj(weight) * normal * matrix_product(adjoint(normal), a)
        reflections.append((weight, normal))
    q = _identity(batch, rows, width, a.dtype)
    for weight, normal in reversed(reflections):
        q = q - weight * normal * matrix_product(adjoint(normal), q)
    return q, mx.where(on_diagonal(rows, columns), a.real, a)[..., :width, :]


def _real_form(a: mx.array) -> mx.array:
    """Replace each element `x + iy` with the block `[[x, -y], [y, x]]`, which multiplies alike."""
    return mx.stack([_row_pairs(a), _row_pairs(a * 1j)], -1).flatten(-2, -1)


def _row_pairs(a: mx.array) -> mx.array:
    return mx.stack([a.real, a.imag], -2).flatten(-3, -2)


def _from_row_pairs(a: mx.array) -> mx.array:
    return _complex(a[..., ::2, :], a[..., 1::2, :])


def _complex(real: mx.array, imag: mx.array) -> mx.array:
    return make_complex(real.astype(mx.float32), imag.astype(mx.float32))


def _is_complex(a: mx.array) -> bool:
    return a.dtype == mx.complex64


def _identity(batch: list[int], rows: int, columns: int, dtype: mx.Dtype) -> mx.array:
    return mx.broadcast_to(on_diagonal(rows, columns).astype(dtype), (*batch, rows, columns))


def _or_identity(a: mx.array, usable: mx.array) -> mx.array:
    return mx.where(usable[..., None, None], a, on_diagonal(*a.shape[-2:]))


def _or_nan(result: mx.array, usable: mx.array) -> mx.array:
    """Blank the results of unusable matrices. `result` has their batch shape exactly."""
    return mx.where(
        usable.reshape(usable.shape + (1,) * (result.ndim - usable.ndim)), result, mx.nan
    )
