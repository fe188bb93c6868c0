"""Lucid's exceptions and warnings.

Each exception is also the builtin that NumPy users would catch. Code that raises one states the
fault; `entry.op` puts the name of the public operation in front.
"""

import os
import sys
import warnings
from pathlib import Path
from types import FrameType

import numpy as np

_PACKAGE_FOLDER = f"{Path(__file__).parents[2]}{os.sep}"


class LucidError(RuntimeError):
    """Base class of every exception that Lucid raises."""

    op: str | None = None

    def __str__(self) -> str:
        message = super().__str__()
        return f"{self.op}: {message}" if self.op else message


class InvalidArgument(LucidError, ValueError):
    """An argument has a value, shape or device that the operation does not allow."""


class InvalidType(InvalidArgument, TypeError):
    """An argument has a type or dtype that the operation does not allow."""


class InvalidDimension(InvalidArgument, IndexError):
    """A `dim` names no dimension of the tensor."""


class InvalidIndex(LucidError, IndexError):
    """An index is out of range or does not fit the tensor."""


class DivisionByZero(LucidError, ZeroDivisionError):
    """An integer was divided by zero."""


class OutOfMemory(LucidError, MemoryError):
    """A result is larger than the machine can hold."""


class DeviceUnavailable(LucidError):
    """The requested device cannot be used in this process."""


class AutogradError(LucidError):
    """A gradient cannot be computed, or a write would make one wrong."""


class LinAlgError(LucidError, np.linalg.LinAlgError):
    """A matrix cannot be factorised: it is singular, not positive definite or not finite."""


class TraceError(LucidError):
    """A function does something that `compile`, `export` or `vmap` cannot record and replay."""


class MissingAttribute(LucidError, AttributeError):
    """An attribute that PyTorch has is left out on purpose."""


class LucidWarning(UserWarning):
    """Base class of every warning that Lucid gives."""


class GatherWarning(LucidWarning):
    """A call of `gather` looks like PyTorch's per-element gather, which is `take_along_dim`."""


def user_frame() -> tuple[FrameType, int]:
    """Return the nearest frame outside Lucid, and how many frames above the caller it is."""
    frame, distance = sys._getframe(1), 0
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, distance = frame.f_back, distance + 1
    return frame, distance


def warn(message: str, category: type[Warning] = LucidWarning) -> None:
    """Give a warning that points at the nearest line outside Lucid."""
    warnings.warn(message, category, stacklevel=user_frame()[1] + 1)
