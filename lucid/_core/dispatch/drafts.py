"""Noting down what the body of an op asks of the dispatcher, the first time that it runs.

A draft knows the tensors of the call and those that its own actions made. If the body uses any
other, or does something for which `forgo_plan` is called, no plan could stand in for it.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from lucid._core.base.context import Function, context, forgo_plan
from lucid._core.dispatch.journal import perform_noted
from lucid._core.dispatch.running import perform
from lucid._core.tensor.base import Tensor

Runner = Callable[[Any, Sequence[Tensor]], Sequence[Tensor]]

MAX_WEIGHT = 2**14
UNIT_BYTES = 128  # about what a unit of weight occupies
_ACTION_WEIGHT = 12
_CONSTANT_WEIGHT = 8


class Action(NamedTuple):
    """`run(subject, tensors)`, with the numbers of the tensors that it takes and gives."""

    run: Runner
    subject: Any
    takes: list[int]
    gives: Sequence[int]
    grad_enabled: bool
    is_constant_work: bool  # it came before any write, and its results have no history


class Draft:
    """The actions of one call. Tensors are numbered as they appear, the call's own first."""

    __slots__ = (
        "_constant_storages", "_known", "actions", "arguments", "constants", "container", "count",
        "grad_enabled", "is_noted", "results", "weight", "writes", "writes_a_view",
    )  # fmt: skip

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.actions: list[Action] = []
        self.constants: dict[int, Tensor] = {}
        self.grad_enabled = context.grad_enabled
        self.is_noted = context.journal is not None
        self.writes = self.writes_a_view = False
        self.count = 0
        self.weight = _ACTION_WEIGHT
        self.results: list[int] = []
        self.container: Any = None  # the type that holds the results, unless there is just one
        # Weakly, so that the body's temporaries are freed when they would be.
        self._known: dict[int, tuple[int, weakref.ref[Tensor]]] = {}
        self._constant_storages: list[object] = []
        self.arguments = self._number(tensors)

    def add(
        self, run: Runner, subject: Any, tensors: Sequence[Tensor], results: Sequence[Tensor]
    ) -> None:
        """Note that `run(subject, tensors)` gave `results`."""
        self.weight += _ACTION_WEIGHT + len(results)
        takes = self._numbers_of(tensors)
        if takes is None or self.weight > MAX_WEIGHT:
            return forgo_plan()
        is_constant_work = not self.writes
        for result in results:
            if result._edge is not None:
                is_constant_work = False
        gives = self._number(results)
        self.actions.append(
            Action(run, subject, takes, gives, context.grad_enabled, is_constant_work)
        )

    def add_constant(self, tensor: Tensor, nbytes: int) -> None:
        """Note a tensor whose values follow from the signature. All later calls share it."""
        self.weight += _CONSTANT_WEIGHT + nbytes // UNIT_BYTES
        self.constants[self._number((tensor,)).start] = tensor
        self._constant_storages.append(tensor._storage)

    def note_write(self, target: Tensor) -> None:
        """Note that an action is about to change a tensor."""
        self.writes, self.writes_a_view = True, target._view is not None
        if target._storage in self._constant_storages:
            forgo_plan()

    def finish(self, returned: object) -> bool:
        """Note what the body returned, and tell whether a plan can give the same."""
        if isinstance(returned, Tensor):
            results: Sequence[Any] = (returned,)
        elif isinstance(returned, list | tuple) and returned:
            results, self.container = returned, type(returned)
        elif returned is None and self.writes:
            results, self.container = (), type(None)
        else:
            return False
        numbers = self._numbers_of(results)
        self._known.clear()
        if numbers is None or self.weight > MAX_WEIGHT:
            return False
        self.results, shared = numbers, self._constant_storages
        return not (shared and any(result._storage in shared for result in results))

    def _number(self, tensors: Sequence[Tensor]) -> range:
        first = number = self.count
        for tensor in tensors:
            self._known[id(tensor)] = number, weakref.ref(tensor)
            number += 1
        self.count = number
        return range(first, number)

    def _numbers_of(self, tensors: Sequence[object]) -> list[int] | None:
        numbers = []
        for tensor in tensors:
            known = self._known.get(id(tensor))
            if known is None or known[1]() is not tensor:
                return None
            numbers.append(known[0])
        return numbers


def every_call(function: Function) -> Function:
    """Make a function one action of a plan, which runs in full on every call.

    This is for the part of an op that depends on more than the signature, such as a check of
    values. Its tensors come first, by position. It returns None, a tensor or a list of them, and
    the signature of those must follow from that of its arguments.
    """

    @functools.wraps(function)
    def action(*args: Any, **kwargs: Any) -> Any:
        draft = context.draft
        if draft is None:
            return function(*args, **kwargs)
        try:
            context.draft = None
            returned = function(*args, **kwargs)
        finally:
            context.draft = draft
        count = 0
        while count < len(args) and isinstance(args[count], Tensor):
            count += 1
        results = (returned,) if isinstance(returned, Tensor) else returned or ()
        draft.add(_call, (function, args[count:], kwargs), args[:count], results)
        return returned

    return cast(Function, action)


def as_action(run: Runner, subject: Any, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Return `run(subject, tensors)`, which a plan then repeats, like `every_call`."""
    draft = context.draft
    runner = run if context.journal is None or run is not perform else perform_noted
    if draft is None:
        return runner(subject, tensors)
    try:
        context.draft = None
        results = runner(subject, tensors)
    finally:
        context.draft = draft
    draft.add(run, subject, tensors, results)
    return results


def as_constant(tensor: Tensor, nbytes: int = 0) -> Tensor:
    """Declare that the values of a new tensor follow from the signature of the running op."""
    if context.draft is not None:
        context.draft.add_constant(tensor, nbytes)
    return tensor


def _call(subject: tuple[Any, ...], tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    function, args, kwargs = subject
    returned = function(*tensors, *args, **kwargs)
    return (returned,) if isinstance(returned, Tensor) else returned or ()
