"""The one way round the dispatcher: `+ - * /` on like float32 tensors without history.

Nothing can go wrong there, and on small tensors the general path costs more than MLX does. Even a
Python call shows, so the constructors are written out; a test holds the two paths together.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lucid._core.base.context import context
from lucid._core.base.dtypes import float32
from lucid._core.base.streams import lock, streams
from lucid._core.dispatch.calls import ArrayKernel
from lucid._core.dispatch.casting import constant_beside
from lucid._core.lazy.evaluation import MAX_DEPTH, ledger
from lucid._core.lazy.values import Storage, Value
from lucid._core.tensor.base import Tensor, new_tensor

Operator = Callable[[Tensor, Any], Tensor]

_blank = object.__new__


def with_shortcut(general: Operator, primitive: ArrayKernel) -> Operator:
    """Return an operator that calls `primitive` where that is all `general` would do."""

    def method(self: Tensor, given: Any) -> Tensor:
        first, other = self._storage.value, given
        if self._edge or self._view or first.dtype is not float32 or first.scope or context.scope:
            return general(self, given)
        if not isinstance(given, Tensor):
            if type(given) not in (int, float) or not abs(given) < 2**63:
                return general(self, given)
            other = constant_beside(given, self)
        second, device = other._storage.value, first.device
        depth = first.depth if first.depth > second.depth else second.depth
        if (
            other._edge
            or other._view
            or second.dtype is not float32
            or second.scope
            or second.device is not device
            or second.shape != first.shape
            or depth >= MAX_DEPTH
            or ledger.until_sweep < 0
        ):
            return general(self, given)

        value = _blank(Value)
        value.shape = first.shape
        value.nbytes = first.nbytes
        value.dtype = float32
        value.device = device
        value.depth = depth + 1
        value.bounds = None
        value.scope = 0
        with lock:
            value.array = primitive(first.array, second.array, stream=streams[device.type])
            ledger.enter(value)
        storage = _blank(Storage)
        storage.value = value
        storage.partial_writes = storage.scope = 0
        return new_tensor(storage, None, None)

    return method
