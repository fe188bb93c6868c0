"""The results as Markdown, with each target beside the figure that it limits."""

from collections import Counter

from benchmarks.catalog import PEERS

NOISE_MEGABYTES = 16  # a growth below this is the allocator's, and counts as this when compared
_PEER_COLUMNS = {
    "MLX": ("mlx", "mlx_lm"),
    "PyTorch": ("torch",),
    "Another peer": ("numpy", "metatensor", "dask_array"),
}
_TIME_SECTIONS = {
    "Whole jobs": "Lucid's time, then that as a multiple of each peer's: below 1, Lucid is faster. "
    "MLX is written by hand, unless mlx-lm is named.",
    "Language model": "More ways to decode with SmolLM2-135M.",
    "Calling thread's time": "Building and evaluating whole steps, without the arithmetic: "
    "what a fast GPU leaves to pay.",
    "Single ops and loops": "",
}


def render(rows, judged):
    """Return every table that has rows. Targets are for the CPU, so elsewhere none is `judged`."""
    page = _Page(rows, judged)
    sections = [*map(page.times, _TIME_SECTIONS), page.scaling(), page.memory()]
    sections += page.model_memory(), page.cold_compile()
    first, *others = [*filter(None, sections)] or [""]
    return "\n\n".join(filter(None, [first, page.verdict(), *others]))


class _Page:
    """Makes the sections, and counts the targets that they show."""

    def __init__(self, rows, judged):
        self._small, self._large = (
            {row.case.name: row for row in rows if row.scale == scale} for scale in (1, 10)
        )
        self._judged, self._outcomes = judged, Counter()
        for name, row in self._small.items():
            if judged and name not in self._large:
                self._outcomes.update([None] * _count_large_targets(row.case))

    def verdict(self):
        """Sum up the targets. Call this after the sections."""
        met, missed, unknown = (self._outcomes[each] for each in (True, False, None))
        if not self._outcomes:
            return ""
        return (
            "A target follows its figure in brackets, and a figure that misses it is **bold**. "
            f"Targets on this page: {met} met, {missed} missed"
            + (f", {unknown} not measured." if unknown else ".")
        )

    def times(self, heading):
        rows = [row for row in self._small.values() if _heading(row.case) == heading]
        lines = [self._times(row, row.case.ratios) for row in rows]
        return _section(heading, _TIME_SECTIONS[heading], ["Lucid", *_PEER_COLUMNS], lines)

    def scaling(self):
        lines = []
        for name, row in self._large.items():
            case, scaling = row.case, _multiple("seconds", row, self._small.get(name))
            times = self._times(row, case.ratios if case.at_any_size else {})
            lines.append([*times, self._limited(scaling, case.time_scaling)])
        return _section(
            "Ten times the size",
            "Scaling is Lucid's time as a multiple of its own at the normal size.",
            ["Lucid", *_PEER_COLUMNS, "Scaling"],
            lines,
        )

    def memory(self):
        lines = []
        for name, any_row in (self._small | self._large).items():
            case, small, large = any_row.case, self._small.get(name), self._large.get(name)
            if case.thread_time or not (case.scalable or case.megabytes):
                continue
            peers = _peer_cells(small, lambda _, figures: _megabytes(figures.growth))
            line = [case.title, self._megabytes(small, "growth", case.megabytes), *peers]
            line += [self._megabytes(row, "peak", case.peak_megabytes) for row in (small, large)]
            if large and case.memory_scaling:
                scaling = _multiple("growth", large, small, least=NOISE_MEGABYTES)
                lines.append([*line, self._limited(scaling, case.memory_scaling)])
            else:
                lines.append([*line, ""])
        return _section(
            "Memory",
            "The resident megabytes that the first call adds in each library, then the peak of "
            "Lucid's whole process. Scaling is what ten times the size adds, as a multiple.",
            ["Lucid", *_PEER_COLUMNS, "Peak", "Peak at ten times", "Scaling"],
            lines,
        )

    def model_memory(self):
        lines = []
        for row in self._small.values():
            if (case := row.case).is_language_model and not case.thread_time:
                lines.append([case.title])
                for figure, most in (("peak", case.peak_ratio), ("growth", case.growth_ratio)):
                    multiple = _multiple(figure, row, row, "mlx_lm", NOISE_MEGABYTES)
                    lines[-1] += self._megabytes(row, figure), self._limited(multiple, most)
        return _section(
            "Memory of the language model",
            "The megabytes of Lucid's arrays at their peak, and how many of those a call adds.",
            ["Peak", "Times mlx-lm's", "Added", "Times mlx-lm's"],
            lines,
        )

    def cold_compile(self):
        lines = [
            [row.case.title, *[_cell(row, library, _cold) for library in ("lucid", "mlx")]]
            for row in self._small.values()
            if row.figures["lucid"].cold_seconds
        ]
        caption = (
            "The first two calls, with an empty cache of CPU kernels. Other times leave this out."
        )
        return _section("Cold compile", caption, ["Lucid", "MLX"], lines)

    def _times(self, row, limits):
        def ratio(peer, figures):
            text = self._limited(row.ratio(peer), limits.get(peer))
            return text + ", but its result is off" * figures.drifted

        if self._judged:  # a peer that is missing or failed has no figure to put its target by
            self._outcomes.update(None for peer in limits if not row.sound(peer))
        ours = _cell(row, "lucid", lambda figures: _duration(figures.seconds))
        return [row.case.title, ours, *_peer_cells(row, ratio)]

    def _megabytes(self, row, figure, most=None):
        ours = row and row.sound("lucid")
        return self._limited(ours and getattr(ours, figure), most, _megabytes) if row else ""

    def _limited(self, value, most, show=None):
        text = "" if value is None else (show or _number)(value)
        if most is None or not self._judged:
            return text
        is_met = None if value is None else value <= most
        self._outcomes[is_met] += 1
        text = {True: text, False: f"**{text}**", None: "not measured"}[is_met]
        return f"{text} (≤ {most:g})"


def _heading(case):
    if case.is_job:
        return "Whole jobs"
    if case.thread_time:
        return "Calling thread's time"
    return "Language model" if case.is_language_model else "Single ops and loops"


def _count_large_targets(case):
    limits = case.peak_megabytes, case.time_scaling, case.memory_scaling
    return len(case.ratios) * case.at_any_size + sum(map(bool, limits))


def _multiple(figure, row, other_row, other_library="lucid", least=0):
    """Return one of Lucid's figures as a multiple of another's, if both are known."""
    pair = row.sound("lucid"), other_row and other_row.sound(other_library)
    if not all(pair):
        return None
    ours, theirs = (max(getattr(each, figure), least) for each in pair)
    return ours / theirs


def _peer_cells(row, describe):
    def named(peer):
        text = _cell(row, peer, lambda figures: describe(peer, figures))
        return f"{PEERS[peer]} {text}" if text and peer not in ("mlx", "torch") else text

    return [", ".join(filter(None, map(named, peers))) for peers in _PEER_COLUMNS.values()]


def _cell(row, library, describe):
    figures = row and row.figures.get(library)
    if not figures:
        return ""
    return f"**{figures.fault}**" if figures.fault else describe(figures)


def _cold(figures):
    return _duration(figures.cold_seconds)


def _megabytes(value):
    return f"{value:,.0f}"


def _duration(seconds):
    return f"{_number(seconds)} s" if seconds >= 1 else f"{_number(seconds * 1000)} ms"


def _number(value):
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _section(heading, caption, columns, lines):
    """Return a heading, a caption and a table, without the columns that would be empty."""
    if not lines:
        return ""
    filled = [cells for cells in zip(["Work", *columns], *lines, strict=True) if any(cells[1:])]
    header, *body = zip(*filled, strict=True)
    table = "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *body])
    return "\n\n".join(filter(None, [f"## {heading}", caption, table]))
