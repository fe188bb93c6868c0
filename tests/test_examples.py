"""The examples that no other test runs."""

import re
import runpy

import numpy as np
import pytest

from tests.support.processes import ROOT, run


def output(name, *arguments, **environment):
    return run(ROOT / "examples" / f"{name}.py", *arguments, **environment)


@pytest.mark.parametrize(("option", "chosen"), [("cpu", "cpu"), ("auto", "metal")])
def test_quickstart(option, chosen):
    text = output("quickstart", "--device", option)
    assert f"5 folds on {chosen}" in text
    assert float(text.split()[-1]) > 0.9


def test_contrastive_sampling_learns_the_embedding():
    before, after = map(float, re.findall(r"accuracy \w+ (.*)", output("contrastive_sampling")))
    assert before < 0.3 and after > 0.9


def test_lazy_pipeline(tmp_path):
    text = output("lazy_pipeline", "--dot", tmp_path / "graph.dot")
    assert "ArgSort" in text and text.endswith("same result: True")
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")


def test_larger_than_memory_learns_and_reads_only_what_it_needs():
    text = output("larger_than_memory", "--device", "metal", "--rows", 500, "--steps", 20)
    assert "plan the work on metal: 0\n" in text and "peak memory: " in text
    assert float(re.search(r"mean error (.*)", text)[1]) < 0.5
    # A pass for the statistics, one to validate, and each batch's distinct rows.
    rows = int(re.search(r"bytes read: (.*)", text)[1].replace(",", "")) / 784
    assert 2 * 500 < rows <= 2 * 500 + 5 * 20 * 256


@pytest.mark.parametrize(
    "array",
    [
        np.arange(11) > 4,
        np.where(np.arange(66) % 7, np.arange(66.0), np.nan).reshape(11, 2, 3),
        np.arange(22, dtype=np.complex64).reshape(2, 11).T,
    ],
    ids=["bool vector", "float64 with NaN", "complex by columns"],
)
def test_larger_than_memory_takes_any_array(device, array, tmp_path, capsys):
    np.save(tmp_path / "data.npy", array)
    runpy.run_path(ROOT / "examples" / "larger_than_memory.py")["run"](tmp_path / "data.npy", 1)
    assert 0 < float(re.search(r"mean error (.*)", capsys.readouterr().out)[1]) < 5
