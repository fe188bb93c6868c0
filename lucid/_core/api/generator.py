"""The state behind random numbers."""

from __future__ import annotations

import hashlib
import os
import struct
from functools import partial

import numpy as np

from lucid._core.api.arguments import as_int, describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, DeviceLike, as_device
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.streams import lock
from lucid._core.dispatch.constants import from_host
from lucid._core.dispatch.drafts import every_call
from lucid._core.dispatch.reading import host
from lucid._core.dispatch.signatures import plain_types
from lucid._core.lazy.evaluation import admit_copy
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.trace_hooks import Undo, on_every_call

_STATE = struct.Struct("<QQ")  # the seed, and how many keys have been drawn from it
_KEY = struct.Struct("<II")


class Generator:
    """A stream of random numbers. One seed gives the same integers on any device and thread.

    A new generator has seed 0. Pass it to a random function as `generator=`, to draw without
    touching the default one.

    Args:
        device: Kept as the attribute `device`. A generator serves both devices, whichever this is.

    Example:
        >>> generator = lucid.Generator().manual_seed(7)
        >>> state, first = generator.get_state(), lucid.randperm(5, generator)
        >>> first.equal(lucid.randperm(5, generator.set_state(state)))
        True
    """

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = as_device(device)
        self._state = (0, 0)
        self._restart((0, 0))

    @op(planned=False)
    def manual_seed(self, seed: int) -> Generator:
        """Restart from a seed of 64 bits, signed or not, and return this generator."""
        seed = as_int(seed, "seed")
        if not -(2**63) <= seed < 2**64:
            raise InvalidArgument(f"seed {seed} is out of range; expected -2**63 to 2**64 - 1")
        return self._restart((seed % 2**64, 0))

    def seed(self) -> int:
        """Restart from a seed that the operating system picks, and return that seed."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """Return the seed that this generator last started from."""
        return self._state[0]

    def get_state(self) -> Tensor:
        """Return the state as 16 bytes in a uint8 CPU tensor."""
        return on_every_call(
            lambda: from_host(np.frombuffer(_STATE.pack(*self._state), np.uint8), dtypes.uint8, CPU)
        )

    @op(planned=False)
    def set_state(self, new_state: Tensor) -> Generator:
        """Go back to a state that `get_state` gave, and return this generator."""
        if new_state.dtype is not dtypes.uint8 or new_state.shape != (_STATE.size,):
            raise InvalidArgument(
                f"expected the {_STATE.size} uint8 values of get_state, got {describe(new_state)}"
            )
        return self._restart(_STATE.unpack(host(new_state).tobytes()))

    def __lucid_tensors__(self) -> list[Tensor]:
        """Compiled functions advance any generator, so one that is listed as state adds nothing."""
        return []

    def _restart(self, state: tuple[int, int]) -> Generator:
        on_every_call(lambda: setattr(self, "_state", state), self._save)
        return self

    def _save(self) -> Undo:
        return partial(setattr, self, "_state", self._state)

    def _next_key(self) -> Tensor:
        """Return an MLX key that this seed has not given before."""
        return _next_key(self)

    def _advance(self) -> Tensor:
        with lock:
            seed, count = self._state
            self._state = (seed, (count + 1) % 2**64)
        digest = hashlib.blake2b(_STATE.pack(seed, count), digest_size=8).digest()
        return wrap(admit_copy(_KEY.unpack(digest), dtypes.uint32, CPU, None))


@every_call
def _next_key(generator: Generator) -> Tensor:
    return on_every_call(generator._advance, generator._save, random=True)


plain_types.add(Generator)  # a plan holds the generator itself, and draws from it on every call

default_generator = Generator()
default_generator.seed()
