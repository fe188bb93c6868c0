"""Layers that add elements at the edges."""

from __future__ import annotations

from typing import ClassVar

from lucid._core.api.arguments import Size, as_ints
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Layer


class _Pad(Layer):
    _rank: ClassVar[int]
    _mode: ClassVar[str]

    def __init__(self, padding: Size) -> None:
        super().__init__()
        amounts = as_ints(padding, "padding")
        self.padding = amounts * (2 * self._rank) if len(amounts) == 1 else amounts

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)


class _ConstantPad(_Pad):
    def __init__(self, padding: Size, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)


class ConstantPad1d(_ConstantPad):
    """Like `ConstantPad2d`, for the last dimension: `padding` is `(left, right)`."""

    _rank = 1


class ConstantPad2d(_ConstantPad):
    """Extend the last two dimensions with a constant.

    Args:
        padding: One amount for all sides, or `(left, right, top, bottom)`. A negative one crops.
        value: The constant.

    Example:
        >>> lucid.nn.ConstantPad2d((1, 0, 0, 0), 9)(lucid.tensor([[[1, 2, 3]]])).tolist()
        [[[9, 1, 2, 3]]]
    """

    _rank = 2


class ConstantPad3d(_ConstantPad):
    """Like `ConstantPad2d`, for three dimensions: `padding` goes on with `front, back`."""

    _rank = 3


class ZeroPad1d(ConstantPad1d):
    """Like `ZeroPad2d`, for the last dimension: `padding` is `(left, right)`."""

    def __init__(self, padding: Size) -> None:
        super().__init__(padding, 0.0)


class ZeroPad2d(ConstantPad2d):
    """Extend the last two dimensions with zeros.

    Args:
        padding: One amount for all sides, or `(left, right, top, bottom)`. A negative one crops.

    Example:
        >>> lucid.nn.ZeroPad2d((1, 0, 0, 0))(lucid.tensor([[[1, 2, 3]]])).tolist()
        [[[0, 1, 2, 3]]]
    """

    def __init__(self, padding: Size) -> None:
        super().__init__(padding, 0.0)


class ZeroPad3d(ConstantPad3d):
    """Like `ZeroPad2d`, for three dimensions: `padding` goes on with `front, back`."""

    def __init__(self, padding: Size) -> None:
        super().__init__(padding, 0.0)


class ReflectionPad1d(_Pad):
    """Like `ReflectionPad2d`, for the last dimension: `padding` is `(left, right)`."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Extend the last two dimensions by mirroring them about the outermost elements.

    Args:
        padding: One amount for all sides, or `(left, right, top, bottom)`. A negative one crops.
            Each must be less than the size of its dimension.

    Example:
        >>> lucid.nn.ReflectionPad2d((2, 0, 0, 0))(lucid.tensor([[[1, 2, 3]]])).tolist()
        [[[3, 2, 1, 2, 3]]]
    """

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Like `ReflectionPad2d`, for three dimensions: `padding` goes on with `front, back`."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Like `ReplicationPad2d`, for the last dimension: `padding` is `(left, right)`."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Extend the last two dimensions by repeating the outermost elements.

    Args:
        padding: One amount for all sides, or `(left, right, top, bottom)`. A negative one crops.

    Example:
        >>> lucid.nn.ReplicationPad2d((2, 0, 0, 0))(lucid.tensor([[[1, 2, 3]]])).tolist()
        [[[1, 1, 1, 2, 3]]]
    """

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Like `ReplicationPad2d`, for three dimensions: `padding` goes on with `front, back`."""

    _rank, _mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Like `CircularPad2d`, for the last dimension: `padding` is `(left, right)`."""

    _rank, _mode = 1, "circular"


class CircularPad2d(_Pad):
    """Extend the last two dimensions with the elements from the opposite side.

    Args:
        padding: One amount for all sides, or `(left, right, top, bottom)`. A negative one crops.
            None may exceed the size of its dimension.

    Example:
        >>> lucid.nn.CircularPad2d((2, 0, 0, 0))(lucid.tensor([[[1, 2, 3]]])).tolist()
        [[[2, 3, 1, 2, 3]]]
    """

    _rank, _mode = 2, "circular"


class CircularPad3d(_Pad):
    """Like `CircularPad2d`, for three dimensions: `padding` goes on with `front, back`."""

    _rank, _mode = 3, "circular"
