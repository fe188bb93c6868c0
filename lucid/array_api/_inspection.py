"""The standard's inspection API, and the lookup behind `Tensor.__array_namespace__`."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import NoReturn

from lucid._core.base import dtypes
from lucid._core.base.devices import (
    CPU,
    DeviceLike,
    as_device,
    device as Device,
    get_default_device,
    is_metal,
)
from lucid._core.base.dtypes import dtype as DType
from lucid._core.base.errors import InvalidArgument, MissingAttribute
from lucid._core.base.streams import metal_is_usable
from lucid._ops.basics.from_data import MAX_NESTING
from lucid.array_api._data_types import DTypeKind, isdtype

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_STANDARD_DTYPES = (
    dtypes.bool_,
    *dtypes.SIGNED,
    *dtypes.UNSIGNED,
    dtypes.float32,
    dtypes.float64,
    dtypes.complex64,
)


def namespace(api_version: str | None) -> ModuleType:
    """Return `lucid.array_api`, which serves the earlier versions of the standard too."""
    if api_version is not None and api_version not in VERSIONS:
        raise InvalidArgument(
            f"__array_namespace__: api_version must be None or one of {', '.join(VERSIONS)}, "
            f"got {api_version!r}"
        )
    return sys.modules["lucid.array_api"]


def missing(name: str) -> NoReturn:
    """Raise for a name that the namespace lacks. Of the standard's, that is only `complex128`."""
    advice = ", since MLX has none; work in float32 and complex64" if name == "complex128" else ""
    raise MissingAttribute(f"module 'lucid.array_api' has no attribute {name!r}{advice}")


class Info:
    """What this namespace can do, on which devices and with which dtypes."""

    def capabilities(self) -> dict[str, bool | int]:
        """Return which of the standard's optional behaviours are present."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_NESTING,
        }

    def default_device(self) -> Device:
        """Return the device that new tensors go to."""
        return get_default_device()

    def devices(self) -> tuple[Device, ...]:
        """Return the devices that this process can use."""
        return (CPU, Device("metal")) if metal_is_usable() else (CPU,)

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """Return the dtype that each kind of number gets, which is the same on both devices.

        Args:
            device: A device, which is only checked.

        Example:
            >>> import lucid.array_api as xp
            >>> xp.__array_namespace_info__().default_dtypes()["integral"]
            lucid.int64
        """
        as_device(device)  # raises for a device that does not exist
        return {
            "real floating": dtypes.get_default_dtype(),
            "complex floating": dtypes.complex64,
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: DTypeKind | None = None
    ) -> dict[str, DType]:
        """Return the standard's dtypes that a device has, by name. Metal has no float64.

        Args:
            device: The device to ask about. If None, the default one.
            kind: Only the dtypes that match this, as in `isdtype`.

        Example:
            >>> import lucid.array_api as xp
            >>> xp.__array_namespace_info__().dtypes(kind="complex floating")
            {'complex64': lucid.complex64}
        """
        missing = dtypes.float64 if is_metal(as_device(device)) else None
        return {
            each.name: each
            for each in _STANDARD_DTYPES
            if each is not missing and (kind is None or isdtype(each, kind))
        }


def __array_namespace_info__() -> Info:
    """Return an object that describes this namespace's capabilities, devices and dtypes."""
    return Info()
