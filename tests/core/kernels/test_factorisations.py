"""No input may hang or end the process, even where the check's raise comes only afterwards."""

import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.base.streams import on_cpu
from lucid._core.kernels import factorisations
from lucid._ops.linalg import checks
from tests.support.peers import peer
from tests.support.processes import run_python

RAISING = ["inv", "cholesky", "svd", "svdvals", "eigh", "eigvalsh", "eig", "eigvals", "pinv"]
RAISING += ["matrix_rank", "solve", "lstsq"]
LAZY = ["det", "slogdet", "qr"]
DTYPES = ["float32", "float64", "complex64"]


def results(name, A):
    A = A.real if name in ("eig", "eigvals") else A
    result = getattr(lucid.linalg, name)(*[A] * (2 if name in ("solve", "lstsq") else 1))
    return list(result) if isinstance(result, tuple) else [result]


def check_bad_matrices():
    cases = [
        lucid.tensor(
            [[[bad, 1, 1], [1, 2, 1], [1, 1, 3]], [[2, 0, 0], [0, 3, 0], [0, 0, 4]]], dtype=name
        )
        for bad in (float("inf"), float("nan"))
        for name in ("float32", "complex64")
    ]
    for A in cases:
        for name in RAISING:
            with pytest.raises(lucid.linalg.LinAlgError, match=r"matrix \[0\].*infinite or NaN"):
                results(name, A)
    checks.require = lambda *args, **kwargs: None  # what follows a deferred check still runs
    for A in cases:
        for name in RAISING + LAZY:
            first = results(name, A)[0]
            assert name == "matrix_rank" or first[0].isnan().all(), name
            assert first[1].allclose(results(name, A[1])[0]), name
    for name in RAISING + LAZY:
        for fill in (0, 1, -1, 3e38, 1e-44):
            for dtype in ("float32", "complex64"):
                lucid.eval(results(name, lucid.full((4, 4), fill, dtype=dtype)))
    print("finished")


def test_bad_matrices_never_reach_lapack(pytestconfig):
    code = f"from {__name__} import check_bad_matrices; check_bad_matrices()"
    done = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        timeout=60,
        cwd=pytestconfig.rootpath,
    )
    assert done.stdout == "finished\n", done.stderr  # LAPACK's own exit has status 0


@pytest.mark.parametrize("name", [*LAZY, "norm"])
def test_what_cannot_fail_stays_lazy(name, evaluations):
    results(name, lucid.randn(3, 3))
    assert not evaluations


def test_a_single_element_is_factorised_within_its_buffer():
    program = """
        import mlx.core as mx

        mx.set_cache_limit(0)  # so that the allocator sees every buffer again
        for dtype in (lucid.float32, lucid.float64) * 200:
            A = lucid.tensor([[4]], dtype=dtype)
            results = lucid.linalg.inv(A).item(), lucid.linalg.solve(A, A).item(), A.det().item()
        print(*results)
    """
    assert run_python(program) == "0.25 1.0 4.0"


def drawn(shape, dtype):
    real, imag = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imag if dtype == "complex64" else real).astype(dtype)


def computed(kernel, matrices, file=None):
    """Return a kernel's results, by way of a file that was exported for other values if given."""
    with on_cpu():
        a = mx.array(matrices, getattr(mx, matrices.dtype.name))
        if file is not None:
            mx.export_function(str(file), kernel, mx.zeros_like(a))
            kernel = mx.import_function(str(file))
        return [np.array(each) for each in kernel(a)]


@pytest.fixture(params=["direct", "exported"])
def portable_lu(request, tmp_path):
    file = tmp_path / "lu.mlxfn" if request.param == "exported" else None
    return lambda matrices: computed(factorisations.portable_lu, matrices, file)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 1), (3, 1, 1), (2, 2), (2, 3, 7, 7), (40, 40)], ids=str)
def test_portable_lu_factorises(portable_lu, shape, dtype):
    a = drawn(shape, dtype)
    order, lower, upper = portable_lu(a)
    tolerance = 10 * shape[-1] * np.finfo(dtype).eps
    assert (order.dtype, lower.dtype, upper.dtype) == (np.uint32, dtype, dtype)
    assert (np.sort(order) == np.arange(shape[-1])).all()
    assert (lower == np.tril(lower, -1) + np.eye(shape[-1])).all()
    assert (upper == np.triu(upper)).all()
    assert abs(lower).max() <= 1
    assert abs(lower @ upper - np.take_along_axis(a, order[..., None], -2)).max() < tolerance
    if dtype != "complex64":  # LAPACK picks complex pivots by another norm
        positions, *factors = peer("scipy.linalg").lu(a, p_indices=True)
        assert (order == np.argsort(positions)).all()
        np.testing.assert_allclose([lower, upper], factors, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
def test_portable_lu_treats_ties_and_bad_matrices_as_lapack_does(portable_lu, dtype):
    matrices = [
        np.zeros((3, 3)),
        np.ones((3, 3)),
        [[0, 1, 2], [0, 2, 1], [0, 4, 4]],
        [[1, 2, 3], [2, 4, 6], [1, 1, 1]],
        [[0, 1, 0], [0, -1, 1], [2, 0, 0]],
        *[[[1, 0, 0], [0, 1, 0], [bad, 0, 1]] for bad in (np.inf, -np.inf, np.nan)],
    ]
    found = portable_lu(np.array(matrices, dtype))
    for each, expected in zip(found, computed(factorisations.lu, np.array(matrices)), strict=True):
        np.testing.assert_array_equal(each, expected)
    assert np.isnan(found[2][-3:]).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_portable_lu_keeps_a_permutation_through_overflow(portable_lu, dtype):
    signs = np.sign(drawn((20, 6, 6), "float32"))
    for scale in (np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal):
        order, _, _ = portable_lu((signs * scale).astype(dtype))
        assert (np.sort(order) == np.arange(6)).all()


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3)], ids=str)
def test_portable_lu_of_nothing(portable_lu, shape):
    found = portable_lu(np.zeros(shape, "float32"))
    assert [each.shape for each in found] == [shape[:-1], shape, shape]


def test_a_large_portable_lu_is_small_on_disk_and_in_memory(tmp_path):
    a, file = drawn((300, 300), "float64"), tmp_path / "lu.mlxfn"
    before = mx.get_active_memory()
    mx.reset_peak_memory()
    order, lower, upper = computed(factorisations.portable_lu, a, file)
    assert mx.get_peak_memory() - before < 40 * a.nbytes  # keeping every step would take 150
    assert file.stat().st_size < 2**20
    np.testing.assert_allclose(lower @ upper, a[order], rtol=0, atol=1e-12)


def test_complex_matrices_can_be_mapped_over():
    a = drawn((2, 3, 2, 4, 4), "complex64")
    found = lucid.func.vmap(lucid.func.vmap(lucid.linalg.det), 1, 1)(lucid.tensor(a))
    np.testing.assert_allclose(found.numpy(), np.linalg.det(a), rtol=1e-5)


OTHER_KERNELS = {
    "triangular": lambda a: [factorisations.solve_triangular(mx.triu(a), a, True)],
    "cholesky": lambda a: [factorisations.cholesky(a @ factorisations.adjoint(a))],
    "qr": factorisations.qr,
    "svd": factorisations.svd,
    "svdvals": lambda a: [factorisations.singular_values(a)],
    "eig": lambda a: factorisations.eigen(a, False, True),
    "eigvals": lambda a: factorisations.eigen(a, False, False),
    "eigh": lambda a: factorisations.eigen(a, True, True),
    "eigvalsh": lambda a: factorisations.eigen(a, True, False),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OTHER_KERNELS)
def test_the_other_factorisations_export_as_they_are(name, dtype, tmp_path):
    kernel, a = OTHER_KERNELS[name], drawn((2, 4, 4), dtype)
    found = computed(kernel, a, tmp_path / "kernel.mlxfn")
    for each, expected in zip(found, computed(kernel, a), strict=True):
        np.testing.assert_array_equal(each, expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_portable_lu_is_all_that_export_needs(dtype, tmp_path):
    def function(A):
        linalg = lucid.linalg
        return linalg.solve(A, A.mT), linalg.inv(A), linalg.det(A), *linalg.slogdet(A)

    a = drawn((2, 5, 5), dtype)
    A = lucid.tensor(a)
    lucid.export(function, A, tmp_path / "function.lucid")
    loaded = lucid.load_exported(tmp_path / "function.lucid")
    expected = np.linalg.solve(a, a.swapaxes(1, 2)), np.linalg.inv(a), np.linalg.det(a)
    tolerance = 200 * np.finfo(dtype).eps
    for each, wanted in zip(loaded(A), (*expected, *np.linalg.slogdet(a)), strict=True):
        np.testing.assert_allclose(each.numpy(), wanted, rtol=tolerance, atol=tolerance)
    with pytest.raises(lucid.linalg.LinAlgError, match="solve: the input failed a check"):
        loaded(lucid.ones_like(A))
