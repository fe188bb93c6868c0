"""The mark of a kernel that `vmap` can simply call on a whole batch."""

from functools import partial
from typing import Any


class Batchwise(partial[Any]):
    """A `partial` that counts dimensions from the end, and broadcasts those in front of its own.

    It needs none of MLX's rules for `vmap`, which some primitives lack.
    """
