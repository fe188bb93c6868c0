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
from lucid.distributed._courier import Courier
from lucid.distributed._sockets import Neighbourhood

DEFAULT_TIMEOUT = 30 * 60.0  # seconds, as in PyTorch
_LAUNCH = "mlx.launch --backend ring --hosts 127.0.0.1 -n 2 -- python script.py"
_PLAN_BYTES = 224  # how much of a plan the other ranks see; a digest stands for all of it
_BITS = {1: mx.uint8, 2: mx.uint16, 4: mx.uint32, 8: mx.uint64}


class Ring:
    """This process's place among those that the launcher started, or a world of one."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.rank, self.size = 0, 1
        self._owner = os.getpid()
        self._fault: str | None = None
        self._under_way = False  # from the start of an agreement to `finish`
        if (place := _neighbourhood()) is not None:
            self._group = _connect(place, timeout)
            self.rank, self.size = place.rank, place.size
            self._cut, self._courier = place.cut, Courier(place.cut)

    @contextmanager
    def agreement(self) -> Iterator[list[str]]:
        """Yield a list for the words of a plan, and then raise unless all ranks made the same.

        If the block raises, the other ranks are told, so they raise too and all stay in step.
        Otherwise call `finish` after the plan's last transfer.
        """
        plan: list[str] = []
        try:
            yield plan
        except Exception as error:
            self._exchange(f"failed with {type(error).__name__}: {error}")
            self.finish()
            raise
        plans = self._exchange(f"called {' '.join(plan)}")
        for rank, (digest, text) in enumerate(plans):
            if digest != plans[0][0]:
                self.finish()
                raise InvalidArgument(
                    f"the ranks disagree: rank 0 {plans[0][1]}, but rank {rank} {text}; all must "
                    "make the same calls in the same order, with the same shapes and dtypes"
                )

    def finish(self) -> None:
        """Note that this rank has made every transfer that was agreed on."""
        self._under_way = False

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
        if self._under_way and self._fault is None and os.getpid() == self._owner:
            self._fault = "an earlier collective was left halfway"  # the others still expect data
            self._cut()
        self._under_way = True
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
        if self._fault is not None:
            raise self._lost()
        source = move(tensor, CPU).eval()  # or this rank's own work would count as waiting
        result = apply(Op(GENERAL, lambda array: self._completed(kernel(array))), source)
        if self._fault is not None:
            raise self._lost()
        return move(result.eval(), tensor.device)

    def _completed(self, array: mx.array) -> mx.array:
        """Evaluate a transfer inside its kernel, before anything else can come to wait for it."""
        try:
            self._courier.evaluate(array, self.timeout)
        except TimeoutError:
            self._fault = _waited(self.rank, self.size, self.timeout, "to take part")
        except (RuntimeError, MemoryError) as error:
            self._fault = f"{error}; another process has probably exited or given up"
        except BaseException as error:
            self._fault = f"a collective was ended by {type(error).__name__}"
            raise
        return array if self._fault is None else mx.zeros_like(array)

    def _lost(self) -> LucidError:
        return LucidError(
            f"rank {self.rank} has lost the ring ({self._fault}); "
            "it cannot be rebuilt, so start the job again"
        )


_ring: Ring | None = None


def the_ring(timeout: float = DEFAULT_TIMEOUT) -> Ring:
    """Return the ring, connecting on first use. MLX allows one for the life of a process."""
    global _ring
    with lock:
        _ring = _ring or Ring(timeout)
        return _ring


def _neighbourhood() -> Neighbourhood | None:
    """Return what the launcher says of this process, or None in a world of one."""
    hostfile = os.environ.get("MLX_HOSTFILE")
    if hostfile is None:
        if "MLX_RANK" in os.environ or os.environ.get("OMPI_COMM_WORLD_SIZE", "1") != "1":
            raise LucidError(f"only MLX's ring back end is supported; start with: {_LAUNCH}")
        return None
    try:
        if not (hosts := Path(hostfile).read_text().strip()):  # as the launcher writes for one
            return None
        place = Neighbourhood.from_hosts(hosts, int(os.environ["MLX_RANK"]))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise LucidError(
            f"MLX_HOSTFILE and MLX_RANK describe no ring ({error!r}); start with: {_LAUNCH}"
        ) from error
    return place if place.size > 1 else None


def _connect(place: Neighbourhood, timeout: float) -> mx.distributed.Group:
    try:
        place.wait_for_everyone(timeout)
        return mx.distributed.init(strict=True, backend="ring")
    except TimeoutError:
        raise LucidError(_waited(place.rank, place.size, timeout, "to connect")) from None
    except (OSError, RuntimeError, ValueError) as error:
        raise LucidError(f"the processes could not connect: {error}") from error


def _waited(rank: int, size: int, timeout: float, purpose: str) -> str:
    others = f"rank {1 - rank}" if size == 2 else "the other ranks"
    return (
        f"rank {rank} timed out after waiting {timeout:g} seconds for {others} {purpose}; "
        "init_process_group(timeout=...) sets that limit"
    )
