"""The ratios as a picture."""

import matplotlib
from matplotlib.figure import Figure

from benchmarks.catalog import PEERS

_STYLES = {
    "mlx": "#0072b2 o",
    "torch": "#d55e00 s",
    "numpy": "#999999 ^",
    "metatensor": "#009e73 D",
    "dask_array": "#cc79a7 v",
    "mlx_lm": "#56b4e9 P",
}


def draw(rows, device_label, path):
    """Save a chart of Lucid's time over each peer's, at the smallest size that was run."""
    smallest = min(row.scale for row in rows)
    rows = [row for row in rows if row.scale == smallest]
    figure = Figure(figsize=(9, 1.6 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for peer, name in PEERS.items():
        points = [(row.ratio(peer), place) for place, row in enumerate(rows) if row.ratio(peer)]
        if points:
            colour, marker = _STYLES[peer].split()
            axes.scatter(*zip(*points, strict=True), c=colour, marker=marker, label=name, zorder=3)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 0.1), max(high, 10))
    axes.axvspan(axes.get_xlim()[0], 1, color="#009e73", alpha=0.07)
    axes.axvline(1, color="black", linewidth=1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Lucid's time as a multiple of the peer's (left of 1, Lucid is faster)")
    titles = [row.case.title + " (calling thread)" * row.case.thread_time for row in rows]
    axes.set_yticks(range(len(rows)), [title.replace("`", "") for title in titles])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(color="#e3e3e3")
    axes.spines[["top", "right"]].set_visible(False)
    size = "" if smallest == 1 else ", at ten times the size"
    figure.suptitle(f"Lucid beside its peers on {device_label}{size}")
    figure.legend(loc="outside lower right", ncols=len(PEERS), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lucid"}):
        figure.savefig(path, metadata={"Date": None})
