"""The version of PyTorch that Lucid follows."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any


def _release(version: Any) -> tuple[int, ...]:
    """Return the first three numbers of `"2.1"`, `"2.1.0+cpu"` or `(2, 1)`."""
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    numbers = re.match(r"(\d+)(?:\.(\d+))?(?:\.(\d+))?", text)
    return tuple(map(int, numbers.groups("0"))) if numbers else ()


def _comparing(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda self, other: compare(_release(self), _release(other))


class TorchVersion(str):
    """A string that is ordered as a version, so that `"2.13.0" > "2.4"`."""

    __lt__, __le__ = _comparing(operator.lt), _comparing(operator.le)
    __gt__, __ge__ = _comparing(operator.gt), _comparing(operator.ge)


VERSION = TorchVersion("2.13.0")
