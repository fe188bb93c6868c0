"""A position that moves on with every call, and that a compiled function follows without retracing.

The position stays on the host. A replay moves it, gets it as a tensor, and checks that every
decision that the trace took from it would be taken again.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.errors import TraceError
from lucid._core.base.limits import MAX_DIMENSION
from lucid._core.dispatch.constants import constant
from lucid._core.dispatch.running import read
from lucid._core.dispatch.views import rebind, retire
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.trace_hooks import Undo, on_every_call, untraced

Decision = TypeVar("Decision")


class Cursor:
    """The position in something that is filled from the front. `owner` is for messages."""

    def __init__(self, owner: str) -> None:
        self._owner, self._position = owner, 0
        self._made_in = context.scope
        self._entry = 0, 0  # the latest trace that used it, and the position at which that began

    @property
    def is_followed(self) -> bool:
        """Whether the running code will be replayed at other positions."""
        return context.trace is not None and context.scope != self._made_in

    @property
    def has_moved_in_trace(self) -> bool:
        """Whether the function that is being traced has moved it already."""
        return self.is_followed and self._lead() != 0

    def peek(self) -> int:
        """Return the position, for a decision that makes no difference to what is traced."""
        return self._position

    def decide(self, rule: Callable[[int], Decision]) -> Decision:
        """Return `rule(position)`. A compiled function is traced again when that changes."""
        if self.is_followed:
            lead = self._lead()
            assert context.trace is not None
            context.trace.guards.append((lambda: rule(self._position + lead), rule(self._position)))
        return rule(self._position)

    def as_tensor(self) -> Tensor:
        """Return the position as a 0-d CPU tensor."""
        if not self.is_followed:
            return constant(self._position, dtypes.int32)
        self._lead()
        position = on_every_call(lambda: constant(self._position, dtypes.int32))
        read(position).bounds = 0, MAX_DIMENSION
        return position

    def move(self, distance: int) -> None:
        """Add to the position."""
        if not self.is_followed:
            self._position += distance
            return
        self._lead()
        on_every_call(lambda: setattr(self, "_position", self._position + distance), self._save)

    def make_room(self, store: Tensor, enlarged: Callable[[Tensor], Tensor]) -> None:
        """Turn a tensor into `enlarged(tensor)`. A trace that has yet to use it sees it so."""

        def enlarge() -> None:
            rebind(store, enlarged(retire(store)))

        if self.is_followed:
            untraced(enlarge)
        else:
            enlarge()

    def _lead(self) -> int:
        """Return how far the function that is being traced has moved it."""
        assert context.trace is not None
        if context.trace.name != "lucid.compile":
            raise TraceError(f"{context.trace.name} cannot use a {self._owner} from outside")
        if self._entry[0] != context.scope:
            self._entry = context.scope, self._position
        return self._position - self._entry[1]

    def _save(self) -> Undo:
        return partial(setattr, self, "_position", self._position)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_made_in": context.scope, "_entry": (0, 0)}
