"""What a PyTorch model finds as the `weight` of a quantised layer.

It casts its input to `layer.weight.dtype`, or computes with the weight itself, so that must be the
matrix and not its packed form. `state_dict` and `buffers` still give the packed one.
"""

from __future__ import annotations

from typing import Any, NoReturn

from lucid._core.base.errors import InvalidArgument
from lucid._core.dispatch.running import read
from lucid._core.lazy.values import Storage, Value
from lucid._core.tensor.base import whole
from lucid._tensor import Tensor
from lucid.nn._quantized import Quantized

_value_slot: Any = vars(Storage)["value"]


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise InvalidArgument(
        "the weight of a quantised layer cannot be written; change it before nn.quantize"
    )


class _ReadOnlyStorage(Storage):
    __slots__ = ()

    def __init__(self, value: Value) -> None:
        _value_slot.__set__(self, value)
        self.partial_writes, self.scope = 0, value.scope

    value: Any = property(_value_slot.__get__, _refuse)


class UnpackedWeight(Tensor):
    """The matrix of a quantised layer. It is made for one use, so a write to it would be lost."""

    def __init__(self, layer: Quantized) -> None:
        matrix = read(layer._unpacked(layer._parts()))  # which is lazy
        super().__init__(whole(_ReadOnlyStorage(matrix)))

    data: Any = property(Tensor.detach, _refuse)
