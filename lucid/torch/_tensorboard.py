"""`torch.utils.tensorboard`. As in PyTorch, it needs the `tensorboard` package."""

from __future__ import annotations

import importlib
import os
import platform
import time
from typing import Any, Self

import numpy as np

from lucid._tensor import Tensor
from lucid.torch._refusing import refused_method


def _part(name: str) -> Any:
    return importlib.import_module(f"tensorboard.{name}")


def _as_array(values: Any) -> Any:
    return np.asarray(values.cpu().double() if isinstance(values, Tensor) else values, float)


class SummaryWriter:
    """Writes scalars, text and histograms to a folder that TensorBoard shows."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        *,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        run = f"{time.strftime('%b%d_%H-%M-%S')}_{platform.node()}{comment}"
        self.log_dir = os.fspath(log_dir or os.path.join("runs", run))
        self._settings = self.log_dir, max_queue, flush_secs, filename_suffix
        self._file = self._open()

    def get_logdir(self) -> str:
        """Return the folder."""
        return self.log_dir

    def add_scalar(
        self, tag: str, scalar_value: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Add a point to a curve."""
        summary = _part("compat.proto.summary_pb2").Summary()
        summary.value.add(tag=tag, simple_value=float(scalar_value))
        self._add(summary, global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Add text."""
        summary = _part("plugins.text.summary_v2").text_pb(f"{tag}/text_summary", text_string)
        self._add(summary, global_step, walltime)

    def add_histogram(self, tag: str, values: Any, global_step: Any = None) -> None:
        """Add a histogram of a tensor or an array."""
        summary = _part("plugins.histogram.summary_v2").histogram_pb(tag, _as_array(values))
        self._add(summary, global_step, None)

    def flush(self) -> None:
        """Write what is queued."""
        if self._file is not None:
            self._file.flush()

    def close(self) -> None:
        """Write what is queued, and close the file. A later event opens another."""
        if self._file is not None:
            self._file.close()
        self._file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> Any:
        return _part("summary.writer.event_file_writer").EventFileWriter(*self._settings)

    def _add(self, summary: Any, step: Any, walltime: float | None) -> None:
        event = _part("compat.proto.event_pb2").Event(
            summary=summary, step=int(step or 0), wall_time=walltime or time.time()
        )
        self._file = self._file or self._open()
        self._file.add_event(event)


for _kind in ("audio", "embedding", "figure", "graph", "hparams", "image", "images", "scalars"):
    _reason = "logs only scalars, text and histograms; tensorboardX has the rest"
    setattr(SummaryWriter, f"add_{_kind}", refused_method(f"SummaryWriter.add_{_kind}", _reason))
