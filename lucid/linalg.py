"""Linear algebra on matrices and batches of them, with the names of `torch.linalg`.

Factorisations take float32, float64 or complex64, and run on the CPU whatever the device. Those
that can fail evaluate their input, so that `LinAlgError` is raised at the call.
"""

from lucid._core.base.errors import LinAlgError
from lucid._ops.linalg.determinants import det, slogdet
from lucid._ops.linalg.eigen import eig, eigh, eigvals, eigvalsh
from lucid._ops.linalg.least_squares import lstsq, matrix_rank, pinv
from lucid._ops.linalg.matmul import matmul
from lucid._ops.linalg.norms import matrix_norm, norm, vector_norm
from lucid._ops.linalg.orthogonal import qr, svd, svdvals
from lucid._ops.linalg.special_products import cross, diagonal, matrix_power, multi_dot, vecdot
from lucid._ops.linalg.systems import cholesky, inv, solve, solve_triangular

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "vecdot",
    "vector_norm",
]
