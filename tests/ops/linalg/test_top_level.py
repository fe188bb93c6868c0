import math

from tests.ops.linalg.samples import Definite, Regular, adjoint, case
from tests.support.table import Case, Fails, T, table_test


def svd_invariants(xp, A):
    result = A.svd()
    return result.S, result.U @ adjoint(result.V)


def solve_with_factor(xp, B, A, upper):
    return xp.cholesky_solve(B, xp.linalg.cholesky(A, upper=upper), upper)


CASES = [
    case("det", Regular(2, 3, 3)),
    case("slogdet", Regular(2, 3, 3)),
    case("logdet", Definite(2, 3, 3)),
    case("logdet", Regular(6, 2, 2)),
    case("inverse", Regular(3, 3)),
    case("pinverse", Regular(4, 3)),
    case("cholesky", Definite(3, 3), True).using(variants=["strided"]),
    case("cholesky_solve", T(2, 3, 2), Definite(3, 3)).using(grad=0),
    *[
        case("cholesky_solve", T(3, 2), Definite(2, 3, 3), upper).using(call=solve_with_factor)
        for upper in (False, True)
    ],
    case("matrix_power", Regular(3, 3), 3),
    case("cross", T(2, 3, 3), T(2, 3, 3)),
    case("cross", T(3, 3), T(3, 3), dim=1),
    case("qr", Regular(4, 3)),
    case("qr", Regular(4, 3), some=False).using(grad=0),
    case("svd", Regular(2, 4, 3)).using(call=svd_invariants),
    case("svd", Regular(4, 3), compute_uv=False).using(grad=0),
    Case("norm", T(2, 3)),
    case("norm", T(2, 3, 2), 1, (0, 1), True),
    case("norm", T(2, 3), p=math.inf, dim=-1),
    case("norm", Regular(2, 3), "nuc"),
    case("dist", T(2, 3), T(3)),
    case("dist", T(2, 3), T(2, 1), 3),
    Fails("norm", T(2), "max", match="'fro'"),
    Fails("cross", T(2), T(2), match="size 3"),
]

test_table = table_test(CASES)
