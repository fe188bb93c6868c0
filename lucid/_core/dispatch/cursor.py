"""A position that moves on with every call, and that a compiled function follows without retracing.

The position stays on the host. A replay moves it, gets it as a tensor, and checks that every
decision that the trace took from it would be taken again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.errors import TraceError
from lucid._core.dispatch.constants import constant
from lucid._core.dispatch.running import read
from lucid._core.dispatch.views import rebind, retire
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.trace_hooks import Undo, on_every_call, untraced

Decision = TypeVar("Decision")

_FAR = 2**24  # a trace knows that the position is below this, and is made again if it is not

# For each trace, the input that stands for each position, and where a replay gets it from.
_positions: WeakKeyDictionary[Any, dict[int, tuple[Callable[[], int], Value]]] = WeakKeyDictionary()
_derived: WeakKeyDictionary[Any, dict[Hashable, Value]] = WeakKeyDictionary()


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

    def can_make_room(self, *stores: Tensor) -> bool:
        """Tell whether it is not too late: a trace that has used a tensor keeps to its shape."""
        trace = context.trace
        return trace is None or not self.is_followed or not any(map(trace.has_met, stores))

    def peek(self) -> int:
        """Return the position, for a decision that makes no difference to what is traced."""
        return self._position

    def decide(self, rule: Callable[[int], Decision]) -> Decision:
        """Return `rule(position)`. A compiled function is traced again when that changes."""
        decision = rule(self._position)
        if self.is_followed:
            position = self._foreseen()
            _require_same(lambda: rule(position()), decision)
        return decision

    def as_tensor(self) -> Tensor:
        """Return the position as a 0-d CPU tensor."""
        if not self.is_followed:
            return constant(self._position, dtypes.int32)
        # Cursors that move in step share one input, so that what follows from it is computed once.
        own, known = self._foreseen(), _positions.setdefault(context.trace, {})
        if self._position not in known:
            value = read(on_every_call(lambda: constant(self._position, dtypes.int32)))
            value.bounds = 0, self.decide(partial(max, _FAR))
            known[self._position] = own, value
        first, value = known[self._position]
        _require_same(lambda: own() == first(), True)
        return wrap(value)

    def derive(self, make: Callable[..., Tensor], *settings: Hashable) -> Tensor:
        """Return `make(self.as_tensor(), *settings)`. Cursors that move in step share it."""
        position = self.as_tensor()
        if not self.is_followed:
            return make(position, *settings)
        known, key = _derived.setdefault(context.trace, {}), (self._position, make, settings)
        if key not in known:
            known[key] = read(make(position, *settings))
        return wrap(known[key])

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

    def _foreseen(self) -> Callable[[], int]:
        """Return a function that tells, before a replay, where it will be at this point of it."""
        lead = self._lead()
        return lambda: self._position + lead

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


def _require_same(getter: Callable[[], object], expected: object) -> None:
    assert context.trace is not None
    context.trace.guards.append((getter, expected))
