"""Devices, dtypes and layouts, among them those that programs may name but Lucid cannot use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import lucid
from lucid._core.base.dtypes import Kind
from lucid._core.base.errors import InvalidArgument, InvalidType, Unsupported
from lucid._core.base.streams import metal_is_usable

_DEVICE_TYPES = """
    cpu mps meta cuda xpu hip xla mtia hpu ipu maia lazy vulkan privateuseone
""".split()  # noqa: SIM905


class _AnyDevice(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, lucid.device)


class device(lucid.device, metaclass=_AnyDevice):
    """Return Lucid's device of that name, or else one that raises when a tensor is put on it."""

    __slots__ = ("index",)
    index: Any

    def __new__(cls, type: Any, index: int | None = None) -> Any:
        """Take a name such as `"mps"` or `"cuda:1"`, a device, or the number of a GPU."""
        if isinstance(type, int):
            type, index = "mps", type
        if not isinstance(type, str | lucid.device):
            raise InvalidType(f"a device is a name such as 'cpu' or 'mps', got {type!r}")
        name, colon, number = str(type).partition(":")
        if name not in (*_DEVICE_TYPES, "metal", "auto") or (colon and not number.isdigit()):
            raise InvalidArgument(f"unknown device {type!r}; use 'cpu', 'mps' or 'meta'")
        index = int(number) if colon else index
        is_here = name in ("cpu", "meta", "auto") or (
            name in ("mps", "metal") and metal_is_usable()
        )
        if is_here and not index:
            return lucid.device(name)
        absent = object.__new__(cls)
        absent.type = absent._name = name
        absent.index = index
        return absent

    def __enter__(self) -> Any:
        return lucid.device(str(self))  # which raises, and says why

    def __eq__(self, other: object) -> bool:
        return isinstance(other, lucid.device) and str(other) == str(self)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        number = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{number})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


class AbsentDType(lucid.dtype):
    """A dtype that libraries keep in their tables, and that no tensor can have."""

    def __init__(self, name: str, itemsize: int, kind: Kind) -> None:
        self.name, self.itemsize, self._kind, self._limits = name, itemsize, kind, None
        self.is_floating_point, self.is_complex = kind is Kind.FLOAT, kind is Kind.COMPLEX
        self.is_signed, self._differentiable = True, False


# The largest number, eps and tiny, which libraries look up as they are imported.
_BYTE_FLOATS = {
    "float8_e4m3fn": (448.0, 2**-3, 2**-6),
    "float8_e4m3fnuz": (240.0, 2**-3, 2**-7),
    "float8_e5m2": (57344.0, 2**-2, 2**-14),
    "float8_e5m2fnuz": (57344.0, 2**-3, 2**-15),
}


class finfo(lucid.finfo):
    """The limits of a floating dtype, also of one that can only be named."""

    def __init__(self, type: Any = None) -> None:
        name = getattr(type, "name", None)
        if name not in _BYTE_FLOATS:
            super().__init__(type)
            return
        self.max, self.eps, self.tiny = _BYTE_FLOATS[name]
        self.min, self.smallest_normal = -self.max, self.tiny
        self.bits, self.resolution, self.dtype = 8, 1.0, name


@dataclass(frozen=True, repr=False)
class _Constant:
    name: str

    def __repr__(self) -> str:
        return f"torch.{self.name}"


class layout(_Constant):
    """How a tensor is stored. Every Lucid tensor is `strided`."""


class memory_format(_Constant):
    """An order of the elements in memory. It changes no value, and MLX chooses its own."""


strided = layout("strided")
channels_last, channels_last_3d = memory_format("channels_last"), memory_format("channels_last_3d")


def check_layout(given: layout | None) -> None:
    """Raise for a sparse layout."""
    if given is not None and given != strided:
        raise Unsupported(f"Lucid has no sparse tensors, so it has no layout {given}")
