"""Laying out label rows as text."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lucid.labeled._rows import Rows

DEFAULT_ROWS = 12


def table(
    names: Sequence[str], rows: Rows, limit: int, remark: Callable[[int], str] | None = None
) -> list[str]:
    """Return a header line and one line per row, each followed by its `remark`.

    Past `limit` rows, the middle is left out. A negative limit shows all.
    """
    count = len(rows)
    cut = 0 <= limit < count
    head = range((limit + 1) // 2 if cut else count)
    shown = [*head, *range(count - limit // 2, count)] if cut else list(head)
    cells = [list(names), *([str(value) for value in rows[row]] for row in shown)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.rjust, line, widths)) for line in cells]
    if remark:
        lines[1:] = [f"{line}  {remark(row)}" for line, row in zip(lines[1:], shown, strict=True)]
    if cut:
        lines.insert(1 + len(head), f"... {count - limit:,} more")
    return lines
