"""Work on a file of 400,000 x 784 bytes, behind the pipeline `(x.float() / 255 - 0.5) * 4`.

`scale` multiplies the rows. Every call opens the file anew, and finds it in the system's cache.
The peers map it into memory, and select rows before they compute wherever they can.
"""

import fcntl
import importlib
import os
from pathlib import Path

import numpy as np

from benchmarks.cases._libraries import seeded

ROWS, FEATURES, BATCH = 400_000, 784, 256
PIECE = 1024  # rows that MLX by hand and PyTorch add up at a time
CHUNK = 16_384  # rows in a chunk of Dask's


def file_first_batch_lucid(scale):
    """The first 256 rows of a shuffled order. That is drawn beforehand, the same for all."""
    lucid, path = importlib.import_module("lucid"), _file(scale)
    order = lucid.tensor(_order(scale))

    def work():
        batch = _scaled(lucid.open(path).float())[order][:BATCH]
        lucid.eval(batch)
        return [batch]

    return work


def file_first_batch_mlx(scale):
    mx, path, order = importlib.import_module("mlx.core"), _file(scale), _order(scale)

    def work():
        batch = _scaled(mx.array(_mapped(path)[order[:BATCH]]).astype(mx.float32))
        mx.eval(batch)
        return [batch]

    return work


def file_first_batch_torch(scale):
    path, rows = _file(scale), _order(scale)[:BATCH].tolist()
    importlib.import_module("torch")
    return lambda: [next(iter(_torch_loader(path, [rows])))]


def file_first_batch_dask_array(scale):
    path, order = _file(scale), _order(scale)
    importlib.import_module("dask_array")
    return lambda: [_dask_pipeline(path)[order[:BATCH]].compute()]


def file_epoch_lucid(scale):
    """Every batch of 256 in a new order, evaluated in turn. It gives the first column's sum."""
    lucid, path = importlib.import_module("lucid"), _file(scale)

    def work():
        total = 0
        for batch in lucid.utils.data.DataLoader(_scaled(lucid.open(path).float()), BATCH, True):
            total = total + batch[:, 0].sum()
            lucid.eval(batch, total)
        return [total]

    return work


def file_epoch_mlx(scale):
    mx, path, generator = importlib.import_module("mlx.core"), _file(scale), seeded()

    def work():
        images, total = _mapped(path), 0
        order = generator.permutation(len(images))
        for start in range(0, len(images), BATCH):
            batch = _scaled(mx.array(images[order[start : start + BATCH]]).astype(mx.float32))
            total = total + batch[:, 0].sum()
            mx.eval(batch, total)
        return [total]

    return work


def file_epoch_torch(scale):
    data, path = importlib.import_module("torch").utils.data, _file(scale)
    batches = data.BatchSampler(data.RandomSampler(range(ROWS * scale)), BATCH, drop_last=False)
    return lambda: [sum(batch[:, 0].sum() for batch in _torch_loader(path, batches))]


def file_mean_lucid(scale):
    """The mean over all rows."""
    lucid, path = importlib.import_module("lucid"), _file(scale)

    def work():
        mean = _scaled(lucid.open(path).float()).mean(0)
        lucid.eval(mean)
        return [mean]

    return work


def file_mean_mlx(scale):
    mx, path = importlib.import_module("mlx.core"), _file(scale)

    def work():
        images, total = _mapped(path), 0
        for start in range(0, len(images), PIECE):
            piece = mx.array(images[start : start + PIECE])
            total = total + _scaled(piece.astype(mx.float32)).sum(0)
            mx.eval(total)
        mean = total / len(images)
        mx.eval(mean)
        return [mean]

    return work


def file_mean_torch(scale):
    torch, path = importlib.import_module("torch"), _file(scale)

    def work():
        images = torch.from_numpy(np.load(path, mmap_mode="c"))  # it wants a writable array
        return [sum(_scaled(piece.float()).sum(0) for piece in images.split(PIECE)) / len(images)]

    return work


def file_mean_dask_array(scale):
    path = _file(scale)
    importlib.import_module("dask_array")
    return lambda: [_dask_pipeline(path).mean(0).compute()]


def _scaled(floats):
    return (floats / 255 - 0.5) * 4


def _mapped(path):
    return np.load(path, mmap_mode="r")


def _order(scale):
    return seeded().permutation(ROWS * scale)


def _torch_loader(path, batches):
    """Look up a whole batch at a time, which is many times faster than sample by sample."""
    torch = importlib.import_module("torch")
    return torch.utils.data.DataLoader(
        _mapped(path),
        batch_size=None,
        sampler=batches,
        collate_fn=lambda rows: _scaled(torch.from_numpy(rows).float()),
    )


class _Sliceable:
    """An array that can only be sliced. Given the map itself, Dask would begin by copying it."""

    def __init__(self, array):
        self._array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, key):
        return np.asarray(self._array[key])

    def __dask_tokenize__(self):
        return self._array.filename


def _dask_pipeline(path):
    images = importlib.import_module("dask_array").from_array(
        _Sliceable(_mapped(path)), chunks=(CHUNK, FEATURES)
    )
    return _scaled(images.astype(np.float32))


def _file(scale):
    """Return the file that all libraries read. The first to ask writes it."""
    rows = ROWS * scale
    path = Path(os.environ["BENCHMARK_SCRATCH"], f"images-{rows}.npy")
    with path.with_suffix(".lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not path.exists():
            _write(path.with_suffix(".part"), rows).rename(path)
    return path


def _write(path, rows):
    generator = seeded()
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (rows, FEATURES)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, rows, CHUNK):
            noise = generator.bytes(min(CHUNK, rows - start) * FEATURES)
            file.write(np.frombuffer(noise, np.uint8) >> 1)  # sums near 0 would be hard to compare
        file.flush()
        os.fsync(file.fileno())  # or the system would be writing it while the work is timed
    return path
