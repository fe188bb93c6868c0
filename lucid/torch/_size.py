"""`torch.Size`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, Self, SupportsIndex

from lucid._core.dispatch.signatures import sequence_types

_item = tuple.__getitem__


class Size(tuple[int, ...]):
    """A shape. It differs from a tuple where it is the one argument of `Tensor` or `new`."""

    __slots__ = ()

    def __new__(cls, sizes: Iterable[SupportsIndex] = ()) -> Self:
        """Take whole numbers of any type, such as tensors of one element."""
        return tuple.__new__(cls, map(operator.index, sizes))

    def numel(self) -> int:
        """Return the number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        return tuple.__new__(Size, _item(self, key)) if type(key) is slice else _item(self, key)

    def __add__(self, other: Any) -> Any:
        return _size_if_whole((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return _size_if_whole((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, times: SupportsIndex) -> Size:
        return Size(tuple(self) * times)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


def _size_if_whole(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple.__new__(Size, items) if all(type(each) is int for each in items) else items


sequence_types.add(Size)
