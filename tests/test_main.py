import sys
from importlib.metadata import version

import pytest

from tests.support.processes import run


def report(**environment):
    return {line[:16].strip(): line[16:] for line in run("-m", "lucid", **environment).splitlines()}


def test_the_report_names_versions_devices_blas_and_compiler():
    rows = report(LUCID_EMULATE_METAL="1", LUCID_OPENBLAS="1", PATH="")
    assert rows["mlx"] == version("mlx")
    assert rows["metal"].startswith("emulated")
    assert rows["BLAS"].startswith("OpenBLAS 0." if sys.platform == "linux" else "Accelerate")
    assert rows["C++ compiler"].startswith("no g++")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux needs another BLAS")
def test_the_report_says_why_openblas_is_off():
    assert "may be slow: LUCID_OPENBLAS=0" in report(LUCID_OPENBLAS="0")["BLAS"]


def test_a_bad_default_device_is_reported():
    assert "unknown device 'tpu'" in report(LUCID_DEVICE="tpu")["default device"]


@pytest.mark.parametrize("status", [0, 1])
def test_only_a_compiler_that_runs_is_named(tmp_path, status):
    stub = tmp_path / "g++"  # a Mac without developer tools has one that fails
    stub.write_text(f"#!/bin/sh\nexit {status}\n")
    stub.chmod(0o755)
    assert report(PATH=str(tmp_path))["C++ compiler"].startswith("no g++" if status else str(stub))
