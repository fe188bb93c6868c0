"""Most tests start a process, since the BLAS is chosen once, when Lucid is imported."""

import os
import shutil
import subprocess
import sys
import textwrap

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.base import blas
from tests.support.processes import needs_fork, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux needs another BLAS")

# The reference BLAS keeps one running sum, which stops growing where 1 is under its last bit.
# OpenBLAS starts a new sum every few hundred terms. So a result tells which of them ran.
PROBE = """
import mlx.core as mx

def uses_openblas(dtype=mx.float32):
    with mx.stream(mx.cpu):
        large = 2.0 ** (53 if dtype == mx.float64 else 24)
        left = mx.ones((64, 4096), dtype)
        left[:, 0] = large
        return bool((left @ mx.ones((4096, 64), dtype))[0, 0].item() != large)

def report():
    from lucid._core.base import blas
    print(uses_openblas(), blas.install())
"""
START_PRODUCTS = """
import os, signal, time
import lucid
import mlx.core as mx

def start_products(library):
    signal.alarm(60)  # ends a process that hangs
    result = factor = library.full((1024, 1024), 1 / 1024)
    library.eval(factor)
    for _ in range(8):
        result = result @ factor
    library.async_eval(result)
    time.sleep(0.01)
    return result

mx.set_default_device(mx.cpu)
"""


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in ("LUCID_OPENBLAS", "OPENBLAS_THREAD_TIMEOUT", *blas._THREAD_VARIABLES):
        monkeypatch.delenv(name, raising=False)


def probe(program, setup=PROBE, **environment):
    return run("-c", setup + textwrap.dedent(program), **environment)


def test_every_product_routine_is_switched_even_after_mlx_was_used():
    printed = probe("""
        dtypes = mx.float32, mx.float64, mx.complex64
        print(*map(uses_openblas, dtypes))
        import lucid
        print(*map(uses_openblas, dtypes))
    """)
    assert printed.splitlines() == ["False False False", "True True True"]


def test_the_switch_leaves_mlx_alone_and_loads_nothing():
    printed = probe(
        """
        report()
        assert "scipy_openblas32" not in open("/proc/self/maps").read()
        """,
        LUCID_OPENBLAS="0",
    )
    assert printed.startswith("False MLX's own") and "LUCID_OPENBLAS=0" in printed


def test_the_rest_of_the_process_sees_no_new_names_or_variables():
    probe("""
        import ctypes, os
        before = dict(os.environ)
        import lucid
        assert uses_openblas() and os.environ == before
        for name in ("cblas_sgemm", "sgemm_", "scipy_cblas_sgemm"):
            assert not hasattr(ctypes.CDLL(None), name), name
    """)


def test_a_missing_package_is_reported():
    printed = probe("import sys; sys.modules['scipy_openblas32'] = None; report()")
    assert printed.startswith("False") and "scipy-openblas32 is not installed" in printed


def build_library(path, source):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    command = ["g++", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize("fault", ["not a library", "lacks a routine"])
def test_a_broken_package_changes_nothing(tmp_path, fault):
    library = tmp_path / "scipy_openblas32/lib/libscipy_openblas.so"
    library.parent.mkdir(parents=True)
    (tmp_path / "scipy_openblas32/__init__.py").touch()
    if fault == "not a library":
        library.write_text("text")
    else:
        build_library(library, "void scipy_cblas_sgemm() { __builtin_trap(); }")
    printed = probe(f"import sys; sys.path.insert(0, {str(tmp_path)!r}); report()")
    assert printed.startswith("False MLX's own") and str(library) in printed


@pytest.mark.parametrize("routine", ["cblas_sgemm", "sgemm_"])
def test_a_preloaded_blas_wins(tmp_path, routine):
    library = tmp_path / "libmine.so"
    build_library(library, f'int puts(const char *); void {routine}() {{ puts("called"); }}')
    printed = probe("report()", LD_PRELOAD=str(library))
    assert "called" in printed and "libmine.so (preloaded)" in printed


def test_a_blas_that_came_too_late_for_mlx_does_not_count(tmp_path):
    library = tmp_path / "liblate.so"
    build_library(library, "void cblas_sgemm() {} void sgemm_() {}")
    printed = probe(f"import ctypes; ctypes.CDLL({str(library)!r}, ctypes.RTLD_GLOBAL); report()")
    assert printed.startswith("True OpenBLAS")


def test_read_only_slots_are_left_alone():
    printed = probe(
        """
        import ctypes, mmap, os
        from lucid._core.base import blas
        del os.environ["LUCID_OPENBLAS"]
        address = blas._address(ctypes.CDLL(mx.__file__), "cblas_cgemm")
        (slot,) = blas._pointers_to(address, "libmlx.so", blas._mappings())
        page, protect = ctypes.c_void_p(slot - slot % mmap.PAGESIZE), ctypes.CDLL(None).mprotect
        assert protect(page, mmap.PAGESIZE, mmap.PROT_READ) == 0
        blas.install.cache_clear()
        blas.install()
        protect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
        report()
    """,
        LUCID_OPENBLAS="0",
    )
    assert printed.startswith("False") and "not linked as expected" in printed


def test_unbound_slots_are_left_alone():
    if "libmlx.so" in run("-c", "print(open('/proc/self/maps').read())"):
        pytest.skip("this Python binds MLX as it starts")
    setup = "import os, sys; sys.setdlopenflags(os.RTLD_LAZY)" + PROBE
    printed = probe("report()", setup)
    assert printed.startswith("False") and "not linked as expected" in printed


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"])
def test_the_usual_variables_set_the_thread_count(variable):
    assert probe("report()", **{variable: "1"}).endswith(", 1 thread")


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_a_cpu_quota_is_read(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(blas, "_CGROUP", tmp_path)
    assert blas._cpu_quota() == cores


@pytest.mark.parametrize(("chosen", "ending"), [("", ", 1 thread"), ("2", ", 2 threads")])
def test_a_cpu_quota_limits_the_threads_unless_the_user_chose(chosen, ending):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    program = """
        import os
        from lucid._core.base import blas
        del os.environ["LUCID_OPENBLAS"]
        blas._cpu_quota = lambda: 1
        blas.install.cache_clear()
        report()
    """
    assert probe(program, LUCID_OPENBLAS="0", OMP_NUM_THREADS=chosen).endswith(ending)


@pytest.mark.parametrize("library", ["lucid", "mx"])
def test_exit_with_products_running(library):
    probe(f"start_products({library})", START_PRODUCTS)


def test_exit_with_products_started_by_a_later_handler():
    setup = "import atexit; atexit.register(lambda: start_products(lucid))" + START_PRODUCTS
    probe("", setup)


@pytest.mark.parametrize("library", ["lucid", "mx"])
@needs_fork
def test_fork_with_products_running(library):
    program = f"""
        for _ in range(3):
            result = start_products({library})
            if not (child := os.fork()):
                assert start_products(lucid)[0, 0].item() == 1 / 1024
                raise SystemExit  # runs the handlers for exit too
            assert os.waitpid(child, 0)[1] == 0
            assert result[0, 0].item() == 1 / 1024
    """
    probe(program, START_PRODUCTS)


def whole_numbers(shape, dtype, seed):
    """Their products are exact, whatever the order of the sum."""
    real, imaginary = np.random.default_rng(seed).integers(-3, 4, (2, *shape))
    return (real + 1j * imaginary if dtype == "complex64" else real).astype(dtype)


def test_two_streams_multiply_at_once():
    host = whole_numbers((384, 384), "float32", 0)
    array, (first, second) = mx.array(host), (mx.new_stream(mx.cpu) for _ in range(2))
    plain = [mx.matmul(array, array, stream=first) for _ in range(20)]
    turned = [mx.matmul(mx.transpose(array, stream=second), array, stream=second) for _ in plain]
    mx.eval([product for pair in zip(plain, turned, strict=True) for product in pair])
    np.testing.assert_array_equal(plain, [host @ host] * 20)
    np.testing.assert_array_equal(turned, [host.T @ host] * 20)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize(
    "sizes",
    [(3, 4, 5), (1, 200, 200), (200, 200, 1), (9, 1, 9), (150, 160, 170), (3, 0, 4), (0, 3, 4)],
)
def test_products_of_any_layout(dtype, sizes, capfd):
    def layouts(rows, columns):
        return [
            lambda x: x[:rows, :columns],
            lambda x: x[:columns, :rows].T,
            lambda x: x[: 2 * rows : 2, 1 : 2 * columns + 1 : 2],
        ]

    host = whole_numbers((401, 401), dtype, 0)
    tensor = lucid.from_numpy(host)
    for left in layouts(*sizes[:2]):
        for right in layouts(*sizes[1:]):
            product = left(tensor) @ right(tensor)
            np.testing.assert_array_equal(product.numpy(), left(host) @ right(host))
    assert capfd.readouterr() == ("", "")  # OpenBLAS prints when it refuses an argument


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("rows", "size"), [(5, 5), (1, 150), (150, 150)])
def test_nan_and_infinity_reach_their_own_results_only(dtype, rows, size):
    left, right = whole_numbers((rows, size), dtype, 0), whole_numbers((size, size), dtype, 1)
    left[0, 0] = 0
    right[0, 0], right[1, 1], right[2, 2] = np.inf, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        expected = (left[:, :, None] * right).sum(1)
    lucid.from_numpy(np.full((rows, size), np.nan, dtype))  # a freed buffer, for the result to get
    product = lucid.from_numpy(left) @ lucid.from_numpy(right)
    np.testing.assert_array_equal(product.numpy(), expected)
