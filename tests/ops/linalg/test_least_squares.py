import numpy as np

import lucid
from tests.ops.linalg.samples import Definite, Regular, case
from tests.support.table import Data, Fails, T, table_test

SHAPES = [(2, 3, 3), (5, 3), (2, 4)]
NONEMPTY = ["strided"]

CASES = [
    *[case("linalg.pinv", Regular(*shape)) for shape in SHAPES],
    case("linalg.pinv", Regular(5, 4, rank=2), rtol=1e-3),
    case("linalg.pinv", Regular(4, 5, rank=2), 1e-3),
    case("linalg.pinv", Definite(2, 3, 3), atol=1.5, hermitian=True).using(
        grad=0, variants=NONEMPTY
    ),
    case("linalg.pinv", Definite(3, 3), hermitian=True).using(variants=NONEMPTY),
    case("linalg.pinv", Data(np.zeros((2, 3)))),
    case("linalg.matrix_rank", Regular(2, 5, 4, rank=2)),
    case("linalg.matrix_rank", Regular(4, 3), 1.5),
    case("linalg.matrix_rank", Regular(2, 3, 3), atol=Data([0.5, 2.5], "float32")).using(
        variants=NONEMPTY
    ),
    case("linalg.matrix_rank", Definite(3, 3), rtol=0.5, hermitian=True).using(variants=NONEMPTY),
    *[case("linalg.lstsq", Regular(*s), T(*s[:-1], 2)).using(variants=NONEMPTY) for s in SHAPES],
    case("linalg.lstsq", Regular(2, 5, 3), T(2, 5)).using(variants=NONEMPTY),
    case("linalg.lstsq", Regular(5, 3, rank=2), T(5), 1e-3, driver="gelsd").using(
        variants=NONEMPTY, grad=0
    ),
    *[
        case("linalg.lstsq", Regular(5, 3), T(5, 2), driver=driver).using(variants=NONEMPTY, grad=0)
        for driver in ("gels", "gelsd", "gelss")
    ],
    Fails("linalg.lstsq", T(3, 2), T(4, 1), match="3 rows"),
    Fails("linalg.lstsq", T(3, 2), T(3), driver="qr"),
    Fails("linalg.pinv", T(3, 2), 0.1, rtol=0.1, match="only one"),
]

test_table = table_test(CASES)


def test_a_fit_to_many_rows(device):
    A, truth = lucid.rand(200_000, 3), lucid.tensor([1.0, -2.0, 3.0])
    np.testing.assert_allclose(lucid.linalg.lstsq(A, A @ truth).solution, truth, rtol=1e-5)


def test_a_fit_to_no_rows_is_zero(device):
    assert lucid.linalg.lstsq(lucid.ones(0, 2), lucid.ones(0, 1)).solution.tolist() == [[0], [0]]
