import lucid
from tests.support.table import Case, Fails, T, table_test


def rebuilt(xp, matrix, mean):
    left, values, right = xp.svd_lowrank(matrix, q=2, niter=1, M=mean)
    return values, left * values @ right.mH


CASES = [
    Case("svd_lowrank", T(2, 3), T(3)).using(
        call=rebuilt, dtypes=("float32",), variants=(), grad=1, tolerance=10
    ),
    Fails("svd_lowrank", T(3), match="matrices"),
]

test_against_pytorch = table_test(CASES)


def test_the_largest_values_of_a_tall_batch_are_found(device):
    lucid.manual_seed(0)
    matrices = lucid.randn(2, 30, 3) @ lucid.randn(2, 3, 12) + 1e-3 * lucid.randn(2, 30, 12)
    left, values, right = lucid.svd_lowrank(matrices, q=4)
    assert (left.shape, right.shape) == ((2, 30, 4), (2, 12, 4))
    assert lucid.allclose(values[:, :3], lucid.linalg.svdvals(matrices)[:, :3], rtol=1e-4)
