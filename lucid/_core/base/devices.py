"""The devices, and which of them new tensors go to."""

from __future__ import annotations

import os
from typing import Any, ClassVar, Self, cast

from lucid._core.base.context import context, defaults
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.interrupts import exit_doing
from lucid._core.base.streams import metal_is_emulated, metal_is_usable, use_metal

_NAMES = {"cpu": "cpu", "metal": "metal", "mps": "metal", "meta": "meta"}


class device:
    """Where a tensor is computed: `"cpu"`, `"metal"` (also `"mps"`), `"auto"` or `"meta"`.

    `"auto"` is Metal when it is usable. A tensor on `"meta"` has a shape and a dtype, and no values
    or memory. As a context manager, a device is the default for the tensors that this thread
    creates.

    Example:
        >>> import lucid
        >>> with lucid.device("meta"):
        ...     weight = lucid.randn(100_000, 100_000)
        >>> weight[:2] @ weight
        tensor(..., device='meta', size=(2, 100000))
    """

    __slots__ = ("_name", "type")
    _instances: ClassVar[dict[str, device]] = {}
    type: str
    _name: str  # what Lucid's own code goes by: under `lucid.torch`, Metal's type is "mps"
    index = None

    def __new__(cls, type: str | device, index: int | None = None) -> Self:
        if not isinstance(type, str | device):
            raise InvalidType(f"a device is a name such as 'cpu' or 'metal', got {type!r}")
        name = str(type).removesuffix(":0")
        if name == "auto":
            name = "metal" if metal_is_usable() else "cpu"
        if name not in _NAMES or index not in (None, 0):
            given = str(type) if index is None else f"{type}:{index}"
            if name.startswith("cuda"):
                raise InvalidArgument(
                    f"unknown device {given!r}: there is no CUDA here; use 'cpu', or 'metal' "
                    "(also called 'mps') for the GPU"
                )
            raise InvalidArgument(f"unknown device {given!r}; use 'cpu', 'metal', 'auto' or 'meta'")
        name = _NAMES[name]
        if name == "metal":
            use_metal()
        instance = super().__new__(cls)
        instance.type = instance._name = name
        return cast(Self, cls._instances.setdefault(name, instance))

    def __enter__(self) -> Self:
        context.outer_device_names += [context.device_name]  # Ctrl-C can strike after a call
        context.device_name = self._name
        return self

    __exit__ = exit_doing(context, "restore_device")

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, str) and _NAMES.get(other) == self._name)

    def __hash__(self) -> int:
        return hash(self._name)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return f"device(type={self.type!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self._name,)


DeviceLike = device | str
CPU = device("cpu")
META = device("meta")

_default: device | None = None


def get_default_device() -> device:
    """Return the device that new tensors go to."""
    if context.device_name is not None:
        return device._instances[context.device_name]
    if _default is None:
        set_default_device(os.environ.get("LUCID_DEVICE") or CPU)
    return _default or CPU


def set_default_device(device: DeviceLike | None) -> None:
    """Choose the device that new tensors go to. None restores `LUCID_DEVICE`, or `"cpu"`."""
    global _default
    _default = None if device is None else as_device(device)
    defaults.revision += 1


def as_device(spec: DeviceLike | None, default: device | None = None) -> device:
    """Turn a device or its name into a device. None gives `default`, or the default device."""
    if spec is None:
        return default or get_default_device()
    return spec if type(spec) is device else device(spec)


def is_metal(device: device) -> bool:
    """Tell whether a device is `"metal"`, real or emulated."""
    return device._name == "metal"


def float64_home(device: device) -> device:
    """Return where to compute in float64 for a tensor on a device."""
    return CPU if is_metal(device) else device


def is_gpu(device: device) -> bool:
    """Tell whether a real GPU is behind a device."""
    return is_metal(device) and not metal_is_emulated()
