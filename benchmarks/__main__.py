"""Time Lucid beside whichever of raw MLX, PyTorch, NumPy, metatensor, Dask and mlx-lm it finds."""

import argparse
import importlib
import importlib.util
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import lucid
from benchmarks import machine, op_costs, tables
from benchmarks.catalog import CASES
from benchmarks.measuring import Settings, measure
from benchmarks.saved import Results

START, END = "<!-- results -->", "<!-- end of results -->"
OP_COSTS = "op_costs"  # chosen like a case, but it has a table of its own
_RESULTS = re.compile(f"^{START}$.*?^{END}$", re.DOTALL | re.MULTILINE)


def main(arguments=None):
    """Run the cases and print the tables. Return 1 if any failed, timed out or disagreed."""
    options, costs_failed = _parse(arguments), False
    results = options.results
    # Ctrl-C ends the run early, and what has been measured is still reported.
    with suppress(KeyboardInterrupt):
        _measure_cases(options, results)
        is_due = options.again or results.op_costs is None
        if is_due and _is_chosen(OP_COSTS, options) and options.scale != "10":
            try:
                rounds = min(options.rounds or op_costs.ROUNDS, op_costs.ROUNDS)
                results.op_costs = op_costs.measure(device=options.device, rounds=rounds)
                results.save()
            except subprocess.CalledProcessError:  # its traceback has been printed
                costs_failed = True
    rows, costs = results.rows(), results.op_costs and op_costs.render(results.op_costs)
    costs = "The cost per op **failed**." if costs_failed else costs
    sections = tables.render(rows, options.device == "cpu"), costs, "## Machine", results.setup
    text = "\n\n".join(filter(None, sections))
    print(text)
    if (page := options.write) and (rows or costs):
        page.write_text(_RESULTS.sub(lambda _: f"{START}\n\n{text}\n\n{END}", page.read_text()))
    if page and rows:
        chart = importlib.import_module("benchmarks.chart")  # matplotlib is needed only here
        chart.draw(rows, machine.device_label(options.device), page.with_suffix(".svg"))
    return int(costs_failed or any(each.fault for row in rows for each in row.figures.values()))


def _measure_cases(options, results):
    with tempfile.TemporaryDirectory() as scratch:
        on_gpu = machine.uses_gpu(options.device)
        settings = Settings(Path(scratch), options.device, on_gpu, options.rounds, options.timeout)
        for case, scale in _plan(options):
            if options.again or not results.has(case, scale):
                start = time.monotonic()
                results.add(measure(case, scale, settings))
                seconds = time.monotonic() - start
                print(f"{seconds:5.1f} s  x{scale:<3}{case.title}", file=sys.stderr)


def _plan(options):
    for scale in (1, 10) if options.scale == "both" else (int(options.scale),):
        for case in CASES:
            if _is_chosen(case.name, options) and (scale == 1 or case.scalable):
                yield case, scale


def _is_chosen(name, options):
    return any(fnmatch(name, pattern) for pattern in options.cases)


def _parse(arguments):
    names = [*(case.name for case in CASES), OP_COSTS]
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=f"Cases: {', '.join(names)}."
    )
    add = parser.add_argument
    add("--device", default="cpu", help="where Lucid and raw MLX run: cpu (default) or metal")
    add(
        "--cases",
        nargs="+",
        default=["*"],
        metavar="NAME",
        help="names, or patterns like 'gather*'",
    )
    add("--scale", choices=["1", "10", "both"], default="both", help="the size (default: both)")
    add("--rounds", type=int, help="rounds per case (default: up to 12 seconds' worth)")
    add("--timeout", type=float, default=Settings.timeout, help="seconds to wait for one call")
    add(
        "--write", type=Path, metavar="PAGE", help="put the tables in a page, and a chart beside it"
    )
    add(
        "--results",
        type=Path,
        metavar="FILE",
        help="keep the results in a JSON file: measure what it lacks, and report all that it holds",
    )
    add("--again", action="store_true", help="measure the chosen cases even if the file has them")
    options = parser.parse_args(arguments)

    try:
        options.device = lucid.device(options.device).type
    except lucid.LucidError as error:
        parser.error(str(error))
    for pattern in options.cases:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no case matches {pattern!r}; the cases are {', '.join(names)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {options.rounds}")
    if page := options.write:
        if not page.is_file() or not _RESULTS.search(page.read_text()):
            parser.error(f"{page} must be a page with the lines {START} and {END}")
        if not importlib.util.find_spec("matplotlib"):
            parser.error("--write draws a chart, so install matplotlib")
    try:
        options.results = Results.load(machine.describe(options.device), options.results)
        options.results.save()  # a file that cannot be written should fail before any work
    except (ValueError, OSError) as error:
        parser.error(str(error))
    return options


if __name__ == "__main__":
    sys.exit(main())
