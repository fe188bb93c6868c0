"""The benchmark runner works and its checks can fail. Nothing here depends on a time."""

import importlib
import os
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import equality, tables
from benchmarks.__main__ import END, START, main
from benchmarks.catalog import CASES as CATALOG, Case
from benchmarks.measuring import Figures, Row, Settings, measure
from tests.support.peers import peer

PROBE = Case("probe_cases", "probe", "Probe", {"numpy": 2})
PROBE_SOURCE = """
def probe_lucid(scale): return lambda: [[1.0, 2.0]]
def probe_numpy(scale): return lambda: [[1.0, 2.5]]
def probe_mlx(scale): return lambda: 1 / 0
"""


def test_every_row_has_its_work():
    for case in CATALOG:
        module = importlib.import_module(case.module)
        for library in ("lucid", *case.ratios):
            assert callable(getattr(module, f"{case.name}_{library}"))


def test_a_run_fills_in_a_page_and_names_emulation(tmp_path, monkeypatch):
    peer("matplotlib")
    monkeypatch.setenv("LUCID_EMULATE_METAL", "1")
    page = tmp_path / "speed.md"
    page.write_text(f"Before\n{START}\nstale\n{END}\nAfter\n")
    options = ["--cases", "batch_loop", "--scale", "1", "--rounds", "1", "--device", "metal"]
    assert main([*options, "--write", str(page)]) == 0
    text = page.read_text()
    assert text.startswith(f"Before\n{START}\n") and text.endswith(f"\n{END}\nAfter\n")
    assert "| Shuffle, split" in text and "stale" not in text
    for written in (text, page.with_suffix(".svg").read_text()):
        assert "emulated" in written and "Metal" not in written


def test_a_wrong_result_and_a_crash_are_shown(tmp_path, monkeypatch):
    (tmp_path / "probe_cases.py").write_text(PROBE_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    row = measure(PROBE, 1, False, Settings(tmp_path, rounds=1))
    text = tables.render([row], judged=True)
    assert "| **failed** | **results differ** | 2 x NumPy | not measured" in text


@pytest.mark.parametrize(("seconds", "verdict"), [(1.9, "| yes |"), (2.1, "| **no** |")])
def test_a_target_is_judged(seconds, verdict):
    row = Row(PROBE, 1, False, {"lucid": Figures(seconds), "numpy": Figures(1)})
    assert verdict in tables.render([row], judged=True)


@pytest.mark.parametrize(("other", "same"), [(1.0001, True), (1.01, False), (np.nan, False)])
def test_a_tolerance_has_a_limit(other, same):
    case = replace(PROBE, tolerance=1e-3)
    assert equality.agree(case, *[equality.summarise(case, [[x]]) for x in (1.0, other)]) == same


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 1, 0]])
def test_a_permutation_must_be_complete_and_shuffled(order):
    with pytest.raises(ValueError, match="not a shuffled permutation"):
        equality.summarise(replace(PROBE, is_permutation=True), [order])
