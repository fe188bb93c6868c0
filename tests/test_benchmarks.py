"""The benchmark runner works and its checks can fail. Nothing here depends on a time."""

import importlib
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import lucid
from benchmarks import equality, op_costs, tables
from benchmarks.__main__ import END, START, main
from benchmarks.cases import deferred, steps
from benchmarks.catalog import CASES as CATALOG, PEERS, Case
from benchmarks.measuring import Figures, Row, Settings, measure
from tests.support.peers import peer
from tests.support.table import Case as Op, T

PROBE = Case("probe_cases", "probe", "Probe", {"numpy": 2})
PROBE_SOURCE = """
def probe_lucid(scale): return lambda: [[1.0, 2.0]]
def probe_numpy(scale): return lambda: [[1.0, 2.5]]
def probe_mlx(scale): return lambda: 1 / 0

import sys, time

def _once():
    calls = [[[1.0]]]
    return lambda: calls.pop()

def fresh_lucid(scale):
    with open(__file__ + ".starts", "a") as starts: starts.write("x")
    return _once()

def clock_lucid(scale):
    # Only the work moves this clock, and by more than any real call could take.
    now = [0]
    time.thread_time = lambda: now[0]
    def work():
        now[0] += 1000
        return []
    return work

def renamed_lucid(scale):
    import lucid, torch
    return lambda: [isinstance(torch.ones(1), lucid.Tensor)]
def renamed_numpy(scale): return lambda: [True]

def blas_lucid(scale): return lambda: [True]
def blas_mlx(scale): return lambda: ["lucid" in sys.modules]
"""


@pytest.fixture
def probe(tmp_path, monkeypatch):
    """A function that measures a case of `PROBE_SOURCE`."""
    (tmp_path / "probe_cases.py").write_text(PROBE_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return lambda **changes: measure(replace(PROBE, **changes), 1, Settings(tmp_path, rounds=1))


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


def test_a_run_goes_on_from_its_file(tmp_path, monkeypatch, capsys):
    measured, file = [], tmp_path / "results.json"

    def noting(case, scale, settings):
        measured.append(case.name)
        if case.name == "randperm":
            raise KeyboardInterrupt
        fault = "timed out" if measured == ["topk"] else None
        return Row(case, scale, {"lucid": Figures(len(measured), fault=fault)})

    def run(*cases):
        capsys.readouterr()
        return main(["--results", str(file), "--scale", "1", "--cases", *cases])

    monkeypatch.setattr("benchmarks.__main__.measure", noting)
    assert [run("topk"), run("split", "randperm"), run("topk", "split")] == [1, 1, 0]
    assert run("split", "--again") == run("lora") == 0
    assert measured == ["topk", "split", "randperm", "topk", "split", "lora"]
    text = capsys.readouterr().out
    assert text.startswith("## Whole jobs")
    assert [text.count(f"| {n}.00 s |") for n in (2, 4, 5, 6)] == [0, 1, 1, 1]
    for content, message in [(file.read_text().replace("cores", ""), "another"), ("[]", "hold")]:
        file.write_text(content)
        with pytest.raises(SystemExit):
            run("split")
        assert message in capsys.readouterr().err and file.read_text() == content


def test_a_case_can_run_under_pytorchs_name(probe):
    assert probe(name="renamed", as_torch=True).ratio("numpy")


def test_every_target_of_the_catalog_is_shown_once():
    libraries = {name: Figures(1, peak=1, growth=1) for name in ("lucid", *PEERS)}
    rows = [Row(x, n, libraries) for n in (1, 10) for x in CATALOG if n == 1 or x.scalable]
    limits = "megabytes", "peak_ratio", "growth_ratio", "time_scaling", "memory_scaling"
    count = sum(
        len(case.ratios) * (1 + case.at_any_size)
        + 2 * bool(case.peak_megabytes)
        + sum(bool(getattr(case, limit)) for limit in limits)
        for case in CATALOG
    )
    assert tables.render(rows, judged=True).count("≤") == count
    assert "≤" not in tables.render(rows, judged=False)


def test_a_wrong_result_and_a_crash_are_shown(probe):
    text = tables.render([probe()], judged=True)
    assert "| **failed** | NumPy **results differ** |" in text
    assert "0 met, 0 missed, 1 not measured" in text


def test_a_fresh_case_is_called_once_in_each_process(probe, tmp_path):
    assert probe(name="fresh", fresh=True).sound("lucid")
    assert (tmp_path / "probe_cases.py.starts").read_text() == "xx"


def test_the_calling_threads_time_has_its_own_clock_and_table(probe):
    text = tables.render([probe(name="clock", thread_time=True)], judged=False)
    assert text.startswith("## Calling thread's time") and text.count("##") == 1
    assert "| Probe | 1,000 s |" in text


@pytest.mark.parametrize("matmul_bound", [False, True])
def test_raw_mlx_meets_lucid_only_for_its_blas(probe, matmul_bound):
    row = probe(name="blas", matmul_bound=matmul_bound)
    assert row.figures["mlx"].fault == (None if matmul_bound else "results differ")


@pytest.mark.parametrize(
    "case", [case for case in CATALOG if "Llama of" in case.title], ids=lambda case: case.name
)
def test_both_llamas_compute_the_same(case, monkeypatch, unfused):
    monkeypatch.setattr(steps, "NEW_TOKENS", 6)
    monkeypatch.setattr(steps, "TRAINING_STEPS", 2)

    def results(library):
        return equality.summarise(case, getattr(steps, f"{case.name}_{library}")(1)())

    theirs = results("mlx")
    assert equality.agree(case, results("lucid"), theirs)
    monkeypatch.setattr("benchmarks.cases._llama_lucid.rotate", lambda x, cos, sin: x)
    assert not equality.agree(case, results("lucid"), theirs)


@pytest.mark.parametrize(
    "case", [case for case in CATALOG if case.module == deferred.__name__], ids=lambda x: x.name
)
def test_all_libraries_make_the_same_of_a_file(case, monkeypatch, tmp_path):
    peer("torch"), peer("dask_array")
    monkeypatch.setenv("BENCHMARK_SCRATCH", str(tmp_path))
    monkeypatch.setattr(deferred, "ROWS", 1100)
    works = [work(1) for name, work in vars(deferred).items() if name.startswith(case.name)]
    ours, *theirs = [equality.summarise(case, work()) for work in works]
    assert len(theirs) >= 2 and all(equality.agree(case, ours, each) for each in theirs)


@pytest.mark.parametrize(
    ("case", "history", "reason"),
    [
        (Op("nonzero", T(3)), False, op_costs.EVALUATES),
        (Op("add", T(3), 1).using(dtypes=("int64",)), True, op_costs.NO_GRADIENT),
        (Op("add", T(3)).using(call=lambda xp, x: x + 1), False, op_costs.NOT_ALONE),
        (Op("add_", T(3), 1), True, None),
        (Op("mT", T(2, 3)), False, None),
    ],
    ids=repr,
)
def test_an_op_is_timed_or_left_out(case, history, reason):
    found = op_costs.cost(case, history)
    assert found == reason if reason else set(found) == {"first", "repeated"}


@pytest.mark.parametrize("history", [False, True])
def test_an_op_is_timed_with_history_only_when_asked(history, monkeypatch):
    seen = set()
    monkeypatch.setattr("lucid.sin", lambda x: seen.add(x.requires_grad))
    op_costs.cost(Op("sin", T(3)), history)
    assert seen == {history}


def test_op_costs_reach_the_page(tmp_path, monkeypatch):
    times = {"a()": (1, 90), "b()": (2, 20), "c(T[2])": (9, 10)}
    cases = {name: {"repeated": again, "first": first} for name, (again, first) in times.items()}
    costs = {"with history": {**cases, "d()": op_costs.EVALUATES}}
    monkeypatch.setattr(op_costs, "measure", lambda **options: costs)
    peer("matplotlib")
    page = tmp_path / "speed.md"
    page.write_text(f"{START}\n{END}\n")
    assert main(["--cases", "op_costs", "--write", str(page)]) == 0
    text = page.read_text()
    assert "| Repeated call, with history | 3 | 2.0 | 9 | `c` |" in text
    assert "| First call, with history | 3 | 20.0 | 90 | `a` |" in text
    assert "1 that evaluate" in text
    report = subprocess.check_output([sys.executable, "-m", "lucid"], text=True)
    assert f"BLAS: {report.partition('BLAS')[2].splitlines()[0].strip()}." in text


def test_op_costs_run_alone(capsys):
    op_costs.main(["--ops", "sin", "cos", "--rounds", "1", "--dearest", "1"])
    text = capsys.readouterr().out
    assert text.count(" in float32") == 2 and "| First call, with history |" in text


def test_the_memory_sweep_finds_a_product_of_sizes_and_nothing_else():
    peer("torch")
    op_memory = importlib.import_module("benchmarks.op_memory")

    def wasteful(xp, x):
        return (x[:, None] * x).sum(0) if xp is lucid else x * x.sum()

    cases = [Op("mul", T(4)).using(call=wasteful), Op("outer", T(4), T(4)), Op("sin", T(4))]
    findings, measured, _ = op_memory.sweep(cases, elements=1024)
    assert [each.case for each in findings] == ["mul(T[1024])"]
    assert measured == {"mul", "outer", "sin"}


@pytest.mark.parametrize(("seconds", "verdict"), [(1.9, "1.90 (≤ 2)"), (2.1, "**2.10** (≤ 2)")])
def test_a_target_is_judged(seconds, verdict):
    row = Row(PROBE, 1, {"lucid": Figures(seconds), "numpy": Figures(1)})
    assert verdict in tables.render([row], judged=True)


@pytest.mark.parametrize(
    ("large", "verdict"),
    [
        (Figures(1.9, peak=299), "4 met, 0 missed."),
        (Figures(2.1, peak=299), "3 met, 1 missed."),
        (Figures(1.9, peak=301), "3 met, 1 missed."),
        (Figures(fault="failed"), "2 met, 0 missed, 2 not measured."),
        (None, "2 met, 0 missed, 2 not measured."),
    ],
)
def test_a_target_for_any_size_is_judged_at_both(large, verdict):
    case = replace(PROBE, peak_megabytes=300, at_any_size=True)
    sizes = {1: Figures(1, peak=100), 10: large}
    rows = [Row(case, n, {"lucid": x, "numpy": Figures(1)}) for n, x in sizes.items() if x]
    assert f"Targets on this page: {verdict}" in tables.render(rows, judged=True)


@pytest.mark.parametrize(("other", "same"), [(1.0001, True), (1.01, False), (np.nan, False)])
def test_a_tolerance_has_a_limit(other, same):
    case = replace(PROBE, tolerance=1e-3)
    assert equality.agree(case, *[equality.summarise(case, [[x]]) for x in (1.0, other)]) == same


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 1, 0]])
def test_a_permutation_must_be_complete_and_shuffled(order):
    with pytest.raises(ValueError, match="not a shuffled permutation"):
        equality.summarise(replace(PROBE, is_permutation=True), [order])
