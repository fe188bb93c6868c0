"""What a PyTorch model finds as the `weight` of a quantised layer.

It casts its input to `layer.weight.dtype`, or computes with the weight itself, so that must be the
matrix and not its packed form. `state_dict` and `buffers` still give the packed one.
"""

from __future__ import annotations

import re
from typing import Any, NoReturn, Self

from lucid._core.base.errors import InvalidArgument
from lucid._tensor import Tensor
from lucid.nn._quantized import Quantized

_WRITES = re.compile(r"(?!requires_grad_)[a-z].*_|__setitem__|__i(add|sub|mul|\w+div|mod|pow)__")


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise InvalidArgument(
        "the weight of a quantised layer cannot be written; change it before nn.quantize"
    )


class UnpackedWeight(Tensor):
    """The matrix of a quantised layer. It is made for one use, so a write to it would be lost."""

    def __init__(self, layer: Quantized) -> None:
        super().__init__()
        vars(Tensor)["data"].fset(self, layer._unpacked(layer._parts()))  # which is lazy

    def detach(self) -> Self:
        """Return this tensor, which has no history, so that it stays guarded."""
        return self

    data: Any = property(detach, _refuse)


for _name in filter(_WRITES.fullmatch, dir(Tensor)):
    setattr(UnpackedWeight, _name, _refuse)
