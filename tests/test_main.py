from importlib.metadata import version

from tests.support.processes import run


def report(**environment):
    return {line[:16].strip(): line[16:] for line in run("-m", "lucid", **environment).splitlines()}


def test_the_report_names_versions_devices_blas_and_compiler():
    rows = report(LUCID_EMULATE_METAL="1", PATH="")
    assert rows["mlx"] == version("mlx")
    assert rows["metal"].startswith("emulated")
    assert "blas" in rows["BLAS"] or rows["BLAS"] == "Accelerate"
    assert rows["C++ compiler"].startswith("no g++")


def test_a_bad_default_device_is_reported():
    assert "unknown device 'tpu'" in report(LUCID_DEVICE="tpu")["default device"]
