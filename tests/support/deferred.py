"""Sources that note what is read, and pieces so small that every test crosses their borders."""

import numpy as np

import lucid
from lucid._core import deferred_tensor
from lucid._core.deferred import loading
from lucid._core.deferred.rows import as_positions


class Watched:
    """A source over a NumPy array. `reads` gains the rows of each read."""

    name = "the watched array"

    def __init__(self, data):
        self.data, self.shape, self.reads = data, data.shape, []
        self.dtype = lucid.from_numpy(data[:0]).dtype

    def read(self, rows):
        self.reads.append(list(rows))
        assert self.reads[-1] == sorted(set(self.reads[-1]))
        return self.data[np.asarray(rows)]

    def rows_read(self):
        """Return, in order, every row that was read since the last call."""
        rows, self.reads = sorted(row for each in self.reads for row in each), []
        return rows

    def tensor(self):
        return deferred_tensor(self, lucid.get_default_device())


class Computed(Watched):
    """A source of any length, whose element `(i, ...)` is `i % 251`."""

    def __init__(self, *shape):
        self.shape, self.dtype, self.reads = shape, lucid.uint8, []

    def read(self, rows):
        self.reads.append(rows)
        column = (as_positions(rows) % 251).astype(np.uint8)
        return np.broadcast_to(column, (*self.shape[:0:-1], len(rows))).T


def shrink_pieces(monkeypatch, nbytes):
    monkeypatch.setattr(loading, "PIECE_BYTES", nbytes)
    monkeypatch.setattr(loading, "_FIRST_ROWS", 2)


def deferred_along(tensor, dim, defer=lucid.Tensor.defer):
    """Return the same values, deferred along a dimension. A 0-d tensor has none."""
    if not tensor.shape:
        return tensor
    dim %= tensor.ndim
    return defer(tensor.movedim(dim, 0)).movedim(0, dim)
