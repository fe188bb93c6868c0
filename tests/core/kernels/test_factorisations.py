"""No input may hang or end the process, even where the check's raise comes only afterwards."""

import subprocess
import sys

import pytest

import lucid
from lucid._ops.linalg import checks
from tests.support.processes import run_python

RAISING = ["inv", "cholesky", "svd", "svdvals", "eigh", "eigvalsh", "eig", "eigvals", "pinv"]
RAISING += ["matrix_rank", "solve", "lstsq"]
LAZY = ["det", "slogdet", "qr"]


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
