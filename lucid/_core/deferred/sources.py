"""Where deferred rows come from."""

from __future__ import annotations

import threading
from typing import Any, Protocol

import numpy.typing as npt

from lucid._core.base import dtypes
from lucid._core.base.errors import LucidError
from lucid._core.base.limits import Shape
from lucid._core.deferred.rows import Rows


class Source(Protocol):
    """Host data with at least one dimension, of which any rows can be read."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def shape(self) -> Shape:
        """Its first size may exceed what MLX can hold."""

    @property
    def dtype(self) -> dtypes.dtype:
        """The dtype of the tensor that shows it."""

    def read(self, rows: Rows) -> npt.NDArray[Any]:
        """Return one or more distinct rows, which are in ascending order. Any thread may ask."""


class _Traffic:
    """How many bytes all sources have given."""

    def __init__(self) -> None:
        self._by_thread: dict[int, int] = {}  # so that no count is lost, and no lock is needed

    def add(self, nbytes: int) -> None:
        thread = threading.get_ident()
        self._by_thread[thread] = self._by_thread.get(thread, 0) + nbytes

    def total(self) -> int:
        return sum([*self._by_thread.values()])


traffic = _Traffic()


def read_rows(source: Source, rows: Rows) -> npt.NDArray[Any]:
    """Like `source.read`, with a check of what it gives, and a count."""
    try:
        data = source.read(rows)
    except LucidError:
        raise
    except Exception as error:
        raise LucidError(f"could not read from {source.name}: {error!r}") from error
    expected = (len(rows), *source.shape[1:])
    if data.shape != expected:
        raise LucidError(f"{source.name} gave shape {data.shape} for rows of shape {expected}")
    traffic.add(data.size * source.dtype.itemsize)
    return data
