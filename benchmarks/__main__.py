"""Time Lucid beside whichever of raw MLX, PyTorch, NumPy and metatensor are installed."""

import argparse
import importlib
import importlib.util
import re
import sys
import tempfile
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import lucid
from benchmarks import machine, tables
from benchmarks.catalog import CASES
from benchmarks.measuring import OPENBLAS, Settings, measure

START, END = "<!-- results -->", "<!-- end of results -->"
_RESULTS = re.compile(f"^{START}$.*?^{END}$", re.DOTALL | re.MULTILINE)


def main(arguments=None):
    """Run the cases and print the tables. Return 1 if any failed, timed out or disagreed."""
    options, rows = _parse(arguments), []
    # Ctrl-C ends the run early, and what has been measured is still reported.
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        on_gpu = machine.uses_gpu(options.device)
        settings = Settings(Path(scratch), options.device, on_gpu, options.rounds, options.timeout)
        for case, scale, openblas in _plan(options):
            start = time.monotonic()
            rows.append(measure(case, scale, openblas, settings))
            print(
                f"{time.monotonic() - start:5.1f} s  x{scale:<3}{rows[-1].title}", file=sys.stderr
            )
    heading = machine.describe(options.device, any(row.openblas for row in rows))
    text = f"{heading}\n\n{tables.render(rows, judged=options.device == 'cpu')}"
    print(text)
    if (page := options.write) and rows:
        page.write_text(_RESULTS.sub(lambda _: f"{START}\n\n{text}\n\n{END}", page.read_text()))
        chart = importlib.import_module("benchmarks.chart")  # matplotlib is needed only here
        chart.draw(rows, machine.device_label(options.device), page.with_suffix(".svg"))
    return int(any(figures.fault for row in rows for figures in row.figures.values()))


def _plan(options):
    variants = {"off": [False], "on": [True], "both": [False, True]}[options.openblas]
    for scale in (1, 10) if options.scale == "both" else (int(options.scale),):
        for case in CASES:
            if any(fnmatch(case.name, each) for each in options.cases) and (
                scale == 1 or case.scalable
            ):
                for openblas in variants if case.matmul_bound else [False]:
                    yield case, scale, openblas


def _parse(arguments):
    names = [case.name for case in CASES]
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
    add(
        "--openblas",
        choices=["off", "on", "both"],
        nargs="?",
        const="on",
        help=f"preload {OPENBLAS} for matmul-bound cases (default: both, if it is installed)",
    )
    add("--timeout", type=float, default=Settings.timeout, help="seconds to wait for one call")
    add(
        "--write", type=Path, metavar="PAGE", help="put the tables in a page, and a chart beside it"
    )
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
    if options.openblas is None:
        options.openblas = "both" if machine.openblas_build() else "off"
    elif options.openblas != "off" and not machine.openblas_build():
        parser.error(f"{OPENBLAS} was not found; on Debian or Ubuntu, install libopenblas0")
    if page := options.write:
        if not page.is_file() or not _RESULTS.search(page.read_text()):
            parser.error(f"{page} must be a page with the lines {START} and {END}")
        if not importlib.util.find_spec("matplotlib"):
            parser.error("--write draws a chart, so install matplotlib")
    return options


if __name__ == "__main__":
    sys.exit(main())
