"""The results as Markdown, and the verdict on each target."""

from benchmarks.catalog import PEERS

NOISE_MEGABYTES = 16  # a growth below this is the allocator's, and counts as this when compared
_NAMES = {"lucid": "Lucid", **PEERS}


def render(rows, judged):
    """Return every table that has rows. Targets are for the CPU, so elsewhere none is `judged`."""
    models = [row for row in rows if row.case.is_language_model]
    rows = [row for row in rows if not row.case.is_language_model]
    steps = [row for row in rows if row.case.thread_time]
    rows = [row for row in rows if not row.case.thread_time]
    small, large = ([row for row in rows if row.scale == scale] for scale in (1, 10))
    peers = [peer for peer in PEERS if any(peer in row.figures for row in rows)]
    verdict_columns = ["Target (at most)", "Met"] if judged else []
    libraries = ["lucid", *peers]
    timed = ["Work", "Lucid", *[PEERS[peer] for peer in peers]]

    def times(row):
        return [row.case.title, _cell(row, "lucid", _time), *[_ratio(row, peer) for peer in peers]]

    sections = [
        _section(
            "Calling thread's time",
            "Building and evaluating whole steps on tiny tensors: what a fast GPU leaves to pay. "
            "Lucid's fastest call, and that as a multiple of MLX written by hand.",
            ["Work", "Lucid", PEERS["mlx"], *verdict_columns],
            [
                [row.case.title, _cell(row, "lucid", _time), _ratio(row, "mlx")]
                + (_verdict(row, None) if judged else [])
                for row in steps
            ],
        ),
        _section(
            "Language model",
            "SmolLM2-135M in float32: Lucid's fastest call, and that as a multiple of mlx-lm's. "
            "Then the peak megabytes of each one's arrays and, in brackets, how many a call added.",
            ["Work", "Lucid", "mlx-lm", "Lucid's MB", "mlx-lm's MB", *verdict_columns],
            [
                [row.case.title, _cell(row, "lucid", _time), _ratio(row, "mlx_lm")]
                + [_cell(row, library, _memory) for library in ("lucid", "mlx_lm")]
                + (_verdict(row, None) if judged else [])
                for row in models
            ],
        ),
        _section(
            "Time",
            "Lucid's fastest call, and that as a multiple of each peer's. Below 1, Lucid wins.",
            timed + verdict_columns,
            [times(row) + (_verdict(row, _partner(row, large)) if judged else []) for row in small],
        ),
        _section(
            "Ten times the size",
            "The last column is Lucid's time as a multiple of its own at the normal size.",
            [*timed, "Scaling"],
            [[*times(row), _number(_time_scaling(_partner(row, small), row))] for row in large],
        ),
        _section(
            "Cold compile",
            "The first two calls, with an empty cache of CPU kernels. Other times leave this out.",
            ["Work", "Lucid", PEERS["mlx"]],
            [
                [row.case.title, *[_cell(row, library, _cold) for library in ("lucid", "mlx")]]
                for row in rows
                if row.figures["lucid"].cold_seconds
            ],
        ),
        _section(
            "Peak memory",
            "Resident megabytes in the first call and, in brackets, how many that call added. "
            "The pages of a mapped file count, though the system can take them back.",
            ["Work", *[_NAMES[each] for each in libraries], "Lucid, ten times the size"],
            [
                [
                    row.case.title,
                    *[_cell(_partner(row, small), each, _memory) for each in libraries],
                    _cell(_partner(row, large), "lucid", _memory),
                ]
                for row in small or large
                if row.case.scalable  # start-up is in another process
            ],
        ),
    ]
    return "\n\n".join(filter(None, sections))


def _verdict(row, large):
    case, ours = row.case, row.sound("lucid")
    sizes, scope = ([row, large], " at both sizes") if case.at_any_size else ([row], "")
    targets = [
        (f"{most:g} x {PEERS[peer]}{scope}", most, each and each.ratio(peer))
        for peer, most in case.ratios.items()
        for each in sizes
    ]
    if most := case.peak_megabytes:
        runs = [each and each.sound("lucid") for each in sizes]
        targets += [(f"{most:g} MB{scope}", most, run and run.peak) for run in runs]
    for figure, most in (("peak", case.peak_ratio), ("growth", case.growth_ratio)):
        if most:
            peer = row.sound("mlx_lm")
            found = ours and peer and getattr(ours, figure) / getattr(peer, figure)
            targets.append((f"{most:g} x its memory's {figure}", most, found))
    if most := case.megabytes:
        targets.append((f"{most:g} MB of growth", most, ours and ours.growth))
    if most := case.time_scaling:
        targets.append(
            (f"{most:g} x the time at ten times the size", most, _time_scaling(row, large))
        )
    if most := case.memory_scaling:
        targets.append(
            (f"{most:g} x the growth at ten times the size", most, _memory_scaling(row, large))
        )
    if not targets:
        return ["report", ""]
    faulty = any(each.fault for part in (row, large) if part for each in part.figures.values())
    if any(found is not None and found > most for _, most, found in targets):
        met = "**no**"
    else:
        met = "not measured" if any(found is None for *_, found in targets) else "yes"
    texts = dict.fromkeys(text for text, *_ in targets)
    return ["; ".join(texts), f"{met}, with a fault" if faulty else met]


def _partner(row, rows):
    return next((each for each in rows if each.case is row.case), None)


def _both_sizes(small, large):
    pair = [row and row.sound("lucid") for row in (small, large)]
    return pair if all(pair) else None


def _time_scaling(small, large):
    pair = _both_sizes(small, large)
    return pair and pair[1].seconds / pair[0].seconds


def _memory_scaling(small, large):
    pair = _both_sizes(small, large)
    return pair and pair[1].growth / max(pair[0].growth, NOISE_MEGABYTES)


def _cell(row, library, describe):
    figures = row and row.figures.get(library)
    if not figures:
        return ""
    return f"**{figures.fault}**" if figures.fault else describe(figures)


def _ratio(row, peer):
    ratio = _number(row.ratio(peer))
    return _cell(row, peer, lambda figures: ratio + " (its result is off)" * figures.drifted)


def _time(figures):
    return _duration(figures.seconds)


def _cold(figures):
    return _duration(figures.cold_seconds)


def _memory(figures):
    return f"{figures.peak:,.0f} (+{figures.growth:,.0f})"


def _duration(seconds):
    return f"{_number(seconds)} s" if seconds >= 1 else f"{_number(seconds * 1000)} ms"


def _number(value):
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _section(heading, caption, columns, lines):
    if not lines:
        return ""
    table = [columns, ["---"] * len(columns), *lines]
    return f"### {heading}\n\n{caption}\n\n" + "\n".join(
        f"| {' | '.join(line)} |" for line in table
    )
