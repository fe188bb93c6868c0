"""The progress bar of a long pass, on a terminal or in a notebook."""

from __future__ import annotations

import importlib
import os
import sys
import time
from typing import Any, Self

_DELAY = 1.0  # seconds that a pass takes before it counts as long


class Progress:
    """Follows one pass over some rows."""

    is_wanted = os.environ.get("LUCID_PROGRESS") != "0"

    def __init__(self, total: int) -> None:
        self._total, self._began = total, time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def reach(self, done: int) -> None:
        """Report how many rows are done."""
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif Progress.is_wanted and done < self._total and time.monotonic() > self._began + _DELAY:
            # Imported here, so that importing Lucid stays quick.
            self._bar = importlib.import_module("tqdm").tqdm(
                desc="Streaming",
                total=self._total,
                initial=done,
                unit=" rows",
                unit_scale=True,
                leave=False,
                disable=False if "ipykernel" in sys.modules else None,  # None asks for a terminal
            )
