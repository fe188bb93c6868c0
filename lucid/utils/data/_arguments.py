"""Reading the arguments that samplers, splits and the loader share."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor, move
from lucid._core.api.arguments import as_int, describe
from lucid._core.api.generator import Generator
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.selection.gather import index_tensor

Indices = Sequence[int] | Tensor | npt.NDArray[Any]


def as_count(value: int, name: str, minimum: int = 1) -> int:
    """Return an integer argument that has a lower limit."""
    if isinstance(value, bool):  # as in DataLoader(data, True)
        raise InvalidType(f"{name} must be an integer, got {describe(value)}")
    count = as_int(value, name)
    if count < minimum:
        raise InvalidArgument(f"{name} must be at least {minimum}, got {count}")
    return count


def as_generator(generator: Generator | None) -> Generator | None:
    """Return a `generator` argument."""
    if not isinstance(generator, Generator | None):
        raise InvalidType(f"generator must be a lucid.Generator or None, got {describe(generator)}")
    return generator


def as_positions(indices: Indices) -> Tensor:
    """Return positions as a CPU tensor, which can index data on either device."""
    positions = move(index_tensor(np.asarray(indices) if type(indices) is array else indices), CPU)
    if not positions.shape:
        raise InvalidType(f"expected a sequence of indices, got {describe(indices)}")
    return positions
