"""The calling thread's time to add each op of the tests' op table to the graph.

To measure another checkout, run this file by its path, with that checkout in PYTHONPATH.
"""

# This imports nothing from `benchmarks`, which would then be the other checkout's.
import argparse
import functools
import gc
import importlib
import json
import statistics
import subprocess
import sys
import time
import warnings
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from unittest import mock

import mlx.core as mx

import lucid

REPEATS, ROUNDS = 12, 3
EVALUATES, NOT_ALONE, NO_GRADIENT = "evaluate", "run only inside their test", "take no gradient"
_MODES = {"without history": False, "with history": True}
_CALLS = {"Repeated call": "repeated", "First call": "first"}


def measure(patterns=("*",), device="cpu", rounds=None):
    """Return, for each mode and case, the least `cost` of several new processes."""
    costs = {mode: {} for mode in _MODES}
    for _ in range(rounds or ROUNDS):
        for mode, least in costs.items():
            # Started as this process was, so that it finds the same Lucid and the same table.
            start = ["-m", __spec__.name] if __spec__ else [__file__]
            command = [*start, "--worker", mode, "--device", device, "--ops", *patterns]
            output = subprocess.check_output(
                [sys.executable, *command], cwd=Path(__file__).parents[1] if __spec__ else None
            )
            for name, found in json.loads(output).items():
                known = least.setdefault(name, found)
                if isinstance(known, dict) and isinstance(found, dict):
                    least[name] = {call: min(known[call], found[call]) for call in known}
    return costs


def cost(case, history):
    """Return the microseconds of a case's first and fastest calls, or why it is left out."""
    if history and not (case.options.grad and any(x.requires_grad for x in _inputs(case, True))):
        return NO_GRADIENT
    times, shapes, tensors = [], None, []
    with mock.patch.object(mx, "eval", wraps=mx.eval) as evaluate:
        for _ in range(1 + REPEATS):
            if shapes != [x.shape for x in tensors]:  # at first, and after an op like `squeeze_`
                tensors = _inputs(case, history)
                shapes = [x.shape for x in tensors]
            lucid.eval(tensors)  # an op may have written to them
            evaluations = evaluate.call_count
            try:
                times.append(_microseconds(_bind(case, tensors)))
            except (lucid.LucidError, TypeError, AttributeError):
                if not case.options.call:
                    raise
                return NOT_ALONE
            if evaluate.call_count > evaluations:
                return EVALUATES
    return {"first": times[0], "repeated": min(times[1:])}


def _inputs(case, history):
    tensors = case.tensors(lucid, _dtype(case), seed=0)
    if history:  # a leaf could not be written to, but its clone can
        tensors = [
            x.requires_grad_().clone() if x.is_floating_point() or x.is_complex() else x
            for x in tensors
        ]
    return tensors


def _dtype(case):
    return next(iter(case.options.dtypes))


def _bind(case, tensors):
    """Return the op alone with its arguments, without what its test does around it."""
    args, kwargs = case.using(call=lambda _, *a, **k: (a, k)).call_with(lucid, tensors)
    if "." in case.op or (callable(getattr(lucid, case.op, None)) and case.op[0] != "_"):
        function = functools.reduce(getattr, case.op.split("."), lucid)
    else:
        member = getattr(lucid.Tensor, case.op)
        function = member if callable(member) else member.__get__
    return functools.partial(function, *args, **kwargs)


def _microseconds(call):
    before, start = time.thread_time_ns(), time.thread_time_ns()
    result = call()
    end = time.thread_time_ns()
    del result  # freeing is no part of building
    return (end - start - min(start - before, _clock_nanoseconds())) / 1000


@functools.cache
def _clock_nanoseconds():
    return min(-time.thread_time_ns() + time.thread_time_ns() for _ in range(100))


def _work(patterns, device, history):
    table = importlib.import_module("tests.support.table")  # needs the tests' packages
    cases = {
        f"{case!r} in {_dtype(case)}": case
        for case in table.every_case()
        if not isinstance(case, table.Fails) and any(fnmatch(case.op, each) for each in patterns)
    }
    warnings.simplefilter("ignore")
    gc.disable()  # a collection would be charged to whichever first call met it
    costs = {}
    for name, case in cases.items():
        with lucid.device("cpu" if _dtype(case) == "float64" else device):
            costs[name] = cost(case, history)
    return costs


def render(costs):
    """Return the section of the results."""
    lines, notes = [], []
    for mode, cases in costs.items():
        for title, call in _CALLS.items():
            if ranked := _ranked(cases, call):
                median = statistics.median(microseconds for microseconds, _ in ranked)
                worst, name = ranked[0]
                op = name.partition("(")[0]
                lines.append(
                    f"| {title}, {mode} | {len(ranked):,} | {median:,.1f} | {worst:,.0f} | `{op}` |"
                )
        reasons = Counter(found for found in cases.values() if isinstance(found, str))
        if reasons:
            counts = ", ".join(f"{count} that {why}" for why, count in sorted(reasons.items()))
            notes.append(f"Left out {mode}: {counts}.")
    return "\n".join(
        [
            "## Cost per op\n",
            "The calling thread's microseconds to add an op on evaluated inputs to the graph, for "
            f"each case of the tests' op table: the fastest of {REPEATS} repeated calls, and the "
            "first in a new process.\n",
            "| Call | Cases | Median | Worst | Worst op |",
            "| --- | --- | --- | --- | --- |",
            *lines,
            "",
            " ".join(notes),
        ]
    ).rstrip()


def _ranked(cases, call):
    timed = [(found[call], name) for name, found in cases.items() if isinstance(found, dict)]
    return sorted(timed, reverse=True)


def main(arguments=None):
    """Print the summary, and the dearest ops."""
    parser = argparse.ArgumentParser("python -m benchmarks.op_costs", description=__doc__)
    add = parser.add_argument
    add("--ops", nargs="+", default=["*"], metavar="NAME", help="names, or patterns like 'nn.*'")
    add("--dearest", type=int, default=10, metavar="N", help="how many ops to list (default: 10)")
    add("--device", default="cpu", help="cpu (default) or metal")
    add("--rounds", type=int, default=ROUNDS, help=f"processes per mode (default: {ROUNDS})")
    add("--json", type=Path, metavar="FILE", help="save the figures of every case")
    add("--worker", choices=_MODES, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.worker:
        json.dump(_work(options.ops, options.device, _MODES[options.worker]), sys.stdout)
        return
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {options.rounds}")
    costs = measure(options.ops, options.device, options.rounds)
    if not any(costs.values()):
        parser.error(f"no op of the table matches {' or '.join(options.ops)}")
    if options.json:
        options.json.write_text(json.dumps(costs, indent=1))
    print(f"Lucid from {Path(lucid.__file__).parent}\n\n{render(costs)}")
    for mode, cases in costs.items():
        dearest = {}  # one case for each op, or a few ops would fill the list
        for _, name in _ranked(cases, "repeated"):
            dearest.setdefault(name.partition("(")[0], name)
        print(f"\nThe dearest {mode}, in microseconds\n repeated    first")
        for name in list(dearest.values())[: options.dearest]:
            print(f"{cases[name]['repeated']:9.1f}{cases[name]['first']:9.1f}  {name}")


if __name__ == "__main__":
    main()
