"""Running a traced function under `sys.settrace`, to see all the Python state that it uses."""

from __future__ import annotations

import gc
import inspect
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, TypeVar

from lucid._core.base.context import context
from lucid._core.base.errors import TraceError
from lucid._core.tensor.trace_hooks import Undo
from lucid._transforms.python_state import hazards
from lucid._transforms.python_state.bytecode import (
    Actions,
    actions_of,
    attributes_assigned_in,
    catches_errors,
    names_in,
)
from lucid._transforms.python_state.frames import Follower
from lucid._transforms.python_state.hazards import Obstacle, Untraceable, is_trusted
from lucid._transforms.python_state.library import Library
from lucid._transforms.python_state.reach import UNKNOWN, Reach
from lucid._transforms.python_state.watch import Watch
from lucid._transforms.trace import Trace

Result = TypeVar("Result")

_NOT_OBSERVED = Obstacle(
    "runs while a debugger has taken over", "call it outside the debugger", varies=False
)
_CAUGHT_READ = Obstacle(
    "catches the error that reading a tensor's values gives in a trace",
    "read them outside the function",
)
CAUGHT_CHECK = Obstacle(
    "may catch the error of a check that failed", "avoid that error, say with lucid.where"
)
_MAY_BE_PAUSED = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_MAX_CLEANUP_NAMES = 300  # in a large library, one name leads to the next for minutes
_quiet: dict[int, CodeType] = {}  # by id, trusted code whose calls tell an observer nothing


class _Running(threading.local):
    observer: Observer | None = None


_running = _Running()


def is_observing() -> bool:
    """Tell whether an observer is following this thread."""
    return _running.observer is not None


def named_roots(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Return a function and then its arguments, by the names that a message should give them."""
    names = [f"args[{position}]" for position in range(len(args))]
    with suppress(TypeError, ValueError):  # it has no signature
        parameters = inspect.signature(function).parameters.values()
        for position, each in zip(range(len(args)), parameters, strict=False):
            if each.kind is each.POSITIONAL_OR_KEYWORD and each.name not in kwargs:
                names[position] = each.name
    own = "self" if inspect.ismethod(function) else "function"
    while own in names or own in kwargs:
        own += "_"
    return {own: function, **dict(zip(names, args, strict=True)), **kwargs}


class Observer:
    """Runs functions so that `watch` comes to hold all the Python state that they use.

    It stops one with `Untraceable` just before an effect that could not be undone.

    Args:
        roots: The function and its arguments, by name.
        trace: What records the function's tensor ops.
        undo: Gains the functions that, called from last to first, take back its changes.
        runs_once: Nothing will be replayed later, so only what varies from run to run is refused.
    """

    def __init__(
        self, roots: Mapping[str, Any], trace: Trace, undo: list[Undo], runs_once: bool = False
    ) -> None:
        self.watch = Watch(roots, undo)
        self.reach = Reach(self.watch, self.refuse)
        self.is_deferred = False  # what runs now will really run after the call, as a backward does
        self.may_catch_checks = False  # an `except` clause was waiting where a check was deferred
        self._library, self._undo = Library(self.reach, trace), undo
        self._saw_trace_error = False
        self._of_actions: Observer | None = None
        self._outer: Observer | None = None  # of a transform around this one
        self._roots, self._trace, self._runs_once = list(roots.values()), trace, runs_once
        self._obstacle: Obstacle | None = None
        self._is_live = False
        self._own_code: dict[int, CodeType] = {}  # what has run, and the functions defined in it
        self._homes: dict[int, tuple[str, bool, object]] = {}
        self._followed: dict[int, tuple[CodeType, dict[str, Any]]] = {}
        self._library_calls: set[tuple[int, int]] = set()
        self._actions: dict[int, Actions] = {}

    def run(self, function: Callable[[], Result]) -> Result:
        """Call a function under observation."""
        tracer, collects, self._outer = sys.gettrace(), gc.isenabled(), _running.observer
        try:
            if collects:  # finalisers would run in the midst of the function, and count as its own
                gc.disable()
            _running.observer, self._is_live = self, False
            self._expose_roots()
            if self._outer is None:
                sys._getframe().f_trace_opcodes = True  # Python 3.12 wants to see this beforehand
                sys.settrace(_on_call)
            if not self._has_started():
                self.refuse(_NOT_OBSERVED)
            result = function()
            if sys.gettrace() is not _on_call:
                self.refuse(_NOT_OBSERVED)
            if self._saw_trace_error and not self.is_deferred:
                self.refuse(_CAUGHT_READ)
            self._library.after_run()
            return result
        finally:
            _running.observer = self._outer
            try:  # Ctrl-C can strike after any call
                if self._outer is None:
                    sys.settrace(tracer)
            finally:
                if collects:
                    gc.enable()
            if self._obstacle is not None and not isinstance(sys.exception(), KeyboardInterrupt):
                raise Untraceable(self._obstacle)  # even if the function caught it

    def refuse(self, obstacle: Obstacle) -> None:
        """Stop the function, if the obstacle matters to this transform."""
        is_stopping = any(each._obstacle for each in _all_running())
        if not is_stopping and (obstacle.varies or not self._runs_once):
            _stop(obstacle)

    def refuse_changes(self, allowed: Collection[int] = ()) -> None:
        """Raise if the function changed anything but the containers with these ids.

        A number that moves on in one of those would need a new trace for every call.
        """
        for name, holder in self.watch.changes():
            if not (id(holder) in allowed and self.watch.has_contents_of(holder)):
                raise Untraceable(hazards.changed(name))
            if (counter := self.watch.changed_number_in(holder)) is not None:
                raise Untraceable(hazards.changed(counter))

    def _expose_roots(self) -> None:
        try:
            self.reach.expose(*self._roots)
        except Exception as error:
            _give_up("an argument", error)

    def _has_started(self) -> bool:
        return self._is_live  # which this very call sets, if Python reports it

    def _follower_for(self, frame: FrameType) -> Follower | None:
        """Take note of a call, and return what follows its instructions if they need that."""
        self._is_live = True
        code = frame.f_code
        home, trusted, _ = self._homes.get(id(frame.f_globals)) or self._meet(frame.f_globals)
        if trusted:
            if not (home and self._before_lucid_call(frame, home)):
                _quiet[id(code)] = code
            return None
        if id(code) in self.reach.cached:
            self.refuse(hazards.fills_cache(self.reach.cached[id(code)]))
        if id(code) not in self._own_code and id(code) not in self.reach.functions:
            if not _is_followed(frame.f_back) or hazards.is_standard(frame.f_globals):
                return None  # trusted code, which may be in C, uses it for purposes of its own
            if code.co_freevars:
                self.refuse(hazards.unwatchable(code.co_qualname))
        if id(code) not in self._actions:
            self._actions[id(code)] = actions_of(code)
            self._followed[id(code)] = code, frame.f_globals
            self._note_code(code)
        self.reach.enter(code)
        return Follower(self.reach, self._actions[id(code)], self.is_deferred)

    def _meet(self, namespace: dict[str, Any]) -> tuple[str, bool, object]:
        """Note a module's name if it is Lucid's, and whether it is trusted."""
        name = str(namespace.get("__name__"))
        entry = name if name.startswith("lucid.") else "", is_trusted(name), namespace
        self._homes[id(namespace)] = entry
        return entry

    def _note_code(self, code: CodeType) -> None:
        self._own_code[id(code)] = code
        for each in code.co_consts:
            if isinstance(each, CodeType):
                self._note_code(each)

    def _before_lucid_call(self, frame: FrameType, home: str) -> bool:
        """Allow for what a function of Lucid's does, and tell whether it can ever matter."""
        code = frame.f_code
        if code is Trace.defer.__code__:
            self.may_catch_checks |= any(catches_errors(x.f_code) for x in _followed_frames())
        elif code is Trace.on_every_call.__code__:
            given = frame.f_locals
            action = given["action"]
            method = action.func if isinstance(action, partial) else action
            if inspect.ismethod(method) and given["save"] and not given["random"]:
                self._rehearse(method)
        elif code is not Observer._has_started.__code__:
            return self._library.before_call(frame, home)
        return True

    def _rehearse(self, action: MethodType) -> None:
        """Arrange to take back what a schedule's step does now, since the replay does it again.

        It really runs on every call, so what it reads is kept apart from the function's reads.
        """
        aside = self._of_actions = self._of_actions or Observer({}, self._trace, self._undo)
        aside.reach.expose(aside.watch.constant(action, type(action.__self__).__name__))

    def _watch_cleanup(self) -> None:
        """Watch what `finally` blocks and context managers might change, unseen, after a stop.

        That is all that they name, and all that the functions which they name do, nearest first.
        """
        reach, names, assigned, done = self.reach, {"__exit__"}, set[str](), set[int]()
        reach.keeps_out_of_modules = True
        running = {id(frame.f_code) for frame in _followed_frames()}
        pending = [
            (code, namespace)
            for code, namespace in self._followed.values()
            if code.co_exceptiontable and (id(code) in running or code.co_flags & _MAY_BE_PAUSED)
        ]
        while len(names) < _MAX_CLEANUP_NAMES:
            named = [x for x in reach.all_functions if x.__name__ in names]
            pending += [(x.__code__, x.__globals__) for x in named if id(x.__code__) not in done]
            if not pending:
                break
            for code, namespace in pending:
                done.add(id(code))
                reach.enter(code)
                names.update(own := names_in(code))
                assigned |= attributes_assigned_in(code)
                values = [x for name in code.co_freevars for x in reach.closure_variable(name)]
                values += [reach.variable(namespace, {}, name) for name in own]
                reach.expose(*values)
                names.update(each.__name__ for each in values if type(each) is FunctionType)
            pending = []
            for name in names:
                reach.attribute_of_any(name)
            for name in assigned:
                reach.assign_attribute(UNKNOWN, name)


def _all_running() -> Iterator[Observer]:
    observer = _running.observer
    while observer is not None:
        yield observer
        observer = observer._outer


def _on_call(frame: FrameType, event: str, _: object) -> _Followers | None:
    """Python calls this as each function starts or a generator goes on."""
    if id(frame.f_code) in _quiet:
        return None
    observers = [*_all_running()]
    if context.trace is None:  # so this is in an action of `on_every_call`
        observers = [each._of_actions for each in observers if each._of_actions]
    try:
        followers = [each for observer in observers if (each := observer._follower_for(frame))]
    except Exception as error:
        _give_up(f"code in `{frame.f_code.co_qualname}`", error)
    if not followers:
        return None
    frame.f_trace = together = _Followers(followers)
    frame.f_trace_lines, frame.f_trace_opcodes = False, True
    return together


def _is_followed(frame: FrameType | None) -> bool:
    return frame is not None and isinstance(frame.f_trace, _Followers)


def _followed_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if _is_followed(frame):
            yield frame
        frame = frame.f_back


class _Followers:
    """Passes what happens in one function on to each observer's follower of it."""

    def __init__(self, followers: list[Follower]) -> None:
        self._followers = followers

    def __call__(self, frame: FrameType, event: str, detail: Any) -> _Followers:
        took_locals = False
        try:
            for follower in self._followers:
                if event == "opcode":
                    took_locals = follower.before_instruction(frame)
                else:
                    follower.lose_track()
        except Exception as error:
            _give_up(f"code in `{frame.f_code.co_qualname}`", error)
        if event == "exception" and isinstance(detail[1], TraceError):
            for observer in _all_running():
                observer._saw_trace_error = True
        if took_locals and sys.version_info < (3, 13):
            # Python now writes them back, which must not undo another thread's change of a closure.
            _ = frame.f_locals
        return self


def _give_up(culprit: str, error: Exception) -> None:
    """Stop at an object or an instruction that is too unusual to be looked at."""
    action = f"uses {culprit}, which cannot be followed ({error!r})"
    _stop(Obstacle(action, "use that outside the function"))


def _stop(obstacle: Obstacle) -> None:
    """Python reports nothing after an exception from `_on_call`, so this ends every observer."""
    for observer in _all_running():
        observer._obstacle = observer._obstacle or obstacle
    for observer in _all_running():
        with suppress(Exception):  # from the very object that could not be looked at
            observer._watch_cleanup()
    raise Untraceable(obstacle)
