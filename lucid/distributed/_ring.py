"""The connection between processes: MLX's ring, driven from the CPU stream.

The ring pairs transfers by their order alone, and reads whatever bytes come next. So a transfer
is never left pending, and none starts before all ranks have said that they mean the same one.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import mlx.core as mx
import numpy as np

from lucid._core import GENERAL, Op, Tensor, apply, cast, from_host, host, move
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, LucidError
from lucid._core.base.limits import check_allocation
from lucid._core.base.streams import lock

_LAUNCH = "mlx.launch --backend ring --hosts 127.0.0.1 -n 2 -- python script.py"
_PLAN_BYTES = 224  # how much of a plan the other ranks see; a digest stands for all of it
_BITS = {1: mx.uint8, 2: mx.uint16, 4: mx.uint32, 8: mx.uint64}


class Ring:
    """This process's place among those that the launcher started, or a world of one."""

    def __init__(self) -> None:
        self._group = _connect()
        self.rank = 0 if self._group is None else self._group.rank()
        self.size = 1 if self._group is None else self._group.size()
        self._owner = os.getpid()
        self._fault: str | None = None

    @contextmanager
    def agreement(self) -> Iterator[list[str]]:
        """Yield a list for the words of a plan, and then raise unless all ranks made the same.

        If the block raises, the other ranks are told, so they raise too and all stay in step.
        """
        plan: list[str] = []
        try:
            yield plan
        except Exception as error:
            self._exchange(f"failed with {type(error).__name__}: {error}")
            raise
        plans = self._exchange(f"called {' '.join(plan)}")
        for rank, (digest, text) in enumerate(plans):
            if digest != plans[0][0]:
                raise InvalidArgument(
                    f"the ranks disagree: rank 0 {plans[0][1]}, but rank {rank} {text}; all must "
                    "make the same calls in the same order, with the same shapes and dtypes"
                )

    def sum(self, tensor: Tensor) -> Tensor:
        """Return the sum over the ranks. Each gets the same bits."""
        return self._transfer(lambda a: mx.distributed.all_sum(a, group=self._group), tensor)

    def gather(self, tensor: Tensor) -> Tensor:
        """Return the tensors of all ranks, stacked."""
        if self.size == 1 or 0 in tensor.shape:
            return tensor.expand(self.size, *tensor.shape)
        check_allocation((self.size, *tensor.shape), tensor.itemsize)
        return self._transfer(
            lambda a: mx.distributed.all_gather(a[None], group=self._group), tensor
        )

    def broadcast(self, tensor: Tensor, source: int) -> Tensor:
        """Return the tensor of one rank: a sum of its bits, as integers, and of zeros."""

        def kernel(array: mx.array) -> mx.array:
            bits = array.view(_BITS[array.itemsize])
            mine = bits if self.rank == source else mx.zeros_like(bits)
            return mx.distributed.all_sum(mine, group=self._group).view(array.dtype)

        return self._transfer(kernel, tensor)

    def _exchange(self, plan: str) -> list[tuple[bytes, str]]:
        """Return each rank's plan, as a digest and the start of its text."""
        if self.size == 1:
            return []
        text = plan.encode(errors="replace")
        start = text if len(text) <= _PLAN_BYTES else text[: _PLAN_BYTES - 3] + b"..."
        message = start.ljust(_PLAN_BYTES) + hashlib.sha256(text).digest()
        rows = host(self.gather(from_host(np.frombuffer(message, np.uint8), dtypes.uint8, CPU)))
        return [
            (row[_PLAN_BYTES:], row[:_PLAN_BYTES].decode(errors="ignore").rstrip())
            for row in map(bytes, rows)
        ]

    def _transfer(self, kernel: Callable[[mx.array], mx.array], tensor: Tensor) -> Tensor:
        if self.size == 1 or 0 in tensor.shape:
            return tensor
        if tensor.dtype is dtypes.int4:
            return cast(self._transfer(kernel, cast(tensor, dtypes.int8)), dtypes.int4)
        if os.getpid() != self._owner:
            raise LucidError("a forked process cannot use its parent's connections")
        if self._fault is None:
            try:
                result = apply(Op(GENERAL, kernel), move(tensor, CPU)).eval()
                return move(result, tensor.device)
            except LucidError as error:
                self._fault = str(error)  # part of a message may be left in the sockets
        raise LucidError(
            f"rank {self.rank} has lost the ring ({self._fault}); another process has probably "
            "exited, and the ring cannot be rebuilt, so start the job again"
        )


_ring: Ring | None = None


def the_ring() -> Ring:
    """Return the ring, connecting on first use. MLX allows one for the life of a process."""
    global _ring
    with lock:
        _ring = _ring or Ring()
        return _ring


def _connect() -> mx.distributed.Group | None:
    hostfile = os.environ.get("MLX_HOSTFILE")
    if hostfile is None:
        if "MLX_RANK" in os.environ or os.environ.get("OMPI_COMM_WORLD_SIZE", "1") != "1":
            raise LucidError(f"only MLX's ring back end is supported; start with: {_LAUNCH}")
        return None
    try:
        if not Path(hostfile).read_text().strip():  # what the launcher writes for one process
            return None
        return mx.distributed.init(strict=True, backend="ring")
    except (OSError, RuntimeError, ValueError) as error:
        raise LucidError(f"the processes could not connect: {error}") from error
