"""Tensors that are made for one use, so that a write to one would be lost."""

from __future__ import annotations

from typing import Any, NoReturn

from lucid._core.base.errors import InvalidArgument
from lucid._core.dispatch.running import read
from lucid._core.lazy.values import Storage, Value, value_slot
from lucid._core.tensor.base import Tensor, whole


class _ReadOnlyStorage(Storage):
    __slots__ = ("_refusal",)

    def __init__(self, value: Value, refusal: str) -> None:
        value_slot.__set__(self, value)
        self.partial_writes, self.scope, self._refusal = 0, value.scope, refusal

    def _refuse(self, value: Value) -> NoReturn:
        raise InvalidArgument(self._refusal)

    value: Any = property(value_slot.__get__, _refuse)


def read_only(tensor: Tensor, refusal: str) -> Tensor:
    """Return a tensor's values, without history. A write to them, or to a view, raises."""
    return whole(_ReadOnlyStorage(read(tensor), refusal))
