"""Lucid's exceptions and warnings.

Each exception is also the builtin that NumPy users would catch. Code that raises one states the
fault; `op` puts the name of the public operation in front.
"""

import linecache
import os
import re
import sys
import warnings
from pathlib import Path
from types import FrameType

import numpy as np

from lucid._core.base.context import context, forgo_plan

_PACKAGE_FOLDER = f"{Path(__file__).parents[2]}{os.sep}"
_NO_VALUES = (
    "a tensor on 'meta' has no values. If it belongs to a module, fill that with "
    "load_state_dict(state, assign=True) and make any buffer that the state lacks on a real "
    "device, or call to_empty(device=...) and initialise it"
)


class LucidError(RuntimeError):
    """Base class of every exception that Lucid raises.

    Most are also the builtin that NumPy would raise, so `except IndexError` catches `InvalidIndex`.

    Attributes:
        op: The name of the operation that failed, which starts the message, or None.

    Example:
        >>> try:
        ...     lucid.zeros(3).select(0, 5)
        ... except IndexError as error:
        ...     print(error.op, isinstance(error, lucid.LucidError))
        select True
    """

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


class Unsupported(LucidError, NotImplementedError):
    """A PyTorch program uses a part of PyTorch that Lucid leaves out."""


class LucidWarning(UserWarning):
    """Base class of every warning that Lucid gives."""


class GatherWarning(LucidWarning):
    """A call of `gather` looks like PyTorch's per-element gather, which is `take_along_dim`.

    If whole slices are what you want, silence it with `warnings.filterwarnings("ignore",
    category=lucid.GatherWarning)`.
    """


def storage_only_error() -> InvalidType:
    """Return the error for arithmetic on int4."""
    return InvalidType("int4 is for storage and selection; cast first, as in x.to(lucid.int8)")


def float64_on_metal_error() -> InvalidType:
    """Return the error for a float64 tensor on Metal."""
    return InvalidType(
        "Metal has no float64; cast as you move, with .to('metal', lucid.float32), "
        "or keep the tensor on 'cpu'"
    )


def forked_error() -> DeviceUnavailable:
    """Return the error for tensor work in a forked child of a process that has Metal."""
    return DeviceUnavailable(
        "Metal does not survive a fork, and on a Mac it holds the tensors of both devices; "
        "start the process with multiprocessing.get_context('spawn')"
    )


def machine_error(error: Exception) -> LucidError:
    """Return Lucid's form of what MLX raised when it came to allocate or to compute."""
    message = str(error)
    if "Resource limit" in message:
        return OutOfMemory(
            f"{message} A Mac allows only so many tensors at a time, on either device; keep many "
            "small ones as the rows of one tensor, with lucid.stack"
        )
    is_about_memory = isinstance(error, MemoryError) or "alloc" in message or "Memory" in message
    return (OutOfMemory if is_about_memory else LucidError)(message)


def kernel_error(error: Exception) -> LucidError:
    """Return Lucid's form of what MLX raised when a kernel was added to the graph."""
    message = str(error)
    if "float64 is not supported on the GPU" in message:
        return float64_on_metal_error()
    if "malloc" in message:
        return machine_error(error)
    return InvalidArgument(re.sub(r"^\[.*?\] ", "", message))


def mixed_devices_error(first: object, second: object) -> InvalidArgument:
    """Return the error for inputs on different devices."""
    if "meta" in (str(first), str(second)):
        return InvalidArgument(
            f"expected tensors on one device, got '{first}' and '{second}', and {_NO_VALUES}"
        )
    return InvalidArgument(
        f"expected tensors on one device, got '{first}' and '{second}'; move one with .to(device)"
    )


def no_values_error() -> InvalidArgument:
    """Return the error for needing the values of a tensor on "meta"."""
    return InvalidArgument(f"this needs values, and {_NO_VALUES}")


def escaped_error() -> TraceError:
    """Return the error for using a traced tensor outside its trace."""
    return TraceError(
        "this tensor was made while a function was traced, and has no values outside that "
        "function or in another thread; return it from the function, or keep it in a list or "
        "dict that compile's state= names"
    )


def unreadable_error() -> TraceError:
    """Return the error for looking at a value that only stands for the inputs to come."""
    trace = context.trace
    if trace is None:
        return escaped_error()
    frame, _ = user_frame()
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line).strip()
    return TraceError(
        f"this line needs the values of a tensor, but {trace.name} is tracing the "
        f"function and has none yet:\n  {file}:{line}\n    {source}\n"
        "Choose with lucid.where instead of `if`, multiply by a mask instead of indexing with it, "
        "or return the tensor and read it after the call"
    )


def user_frame() -> tuple[FrameType, int]:
    """Return the nearest frame outside Lucid, and how many frames above the caller it is."""
    frame, distance = sys._getframe(1), 0
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, distance = frame.f_back, distance + 1
    return frame, distance


def warn(message: str, category: type[Warning] = LucidWarning) -> None:
    """Give a warning that points at the nearest line outside Lucid."""
    forgo_plan()  # which would not repeat it
    warnings.warn(message, category, stacklevel=user_frame()[1] + 1)
