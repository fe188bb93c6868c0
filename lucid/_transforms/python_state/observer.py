"""Following a traced function's Python, one instruction ahead of it."""

from __future__ import annotations

import gc
import inspect
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from types import BuiltinMethodType, CodeType, FrameType, ModuleType
from typing import Any, TypeVar

from lucid._core.api.trees import attributes_of
from lucid._core.base.context import context
from lucid._core.base.dtypes import dtype
from lucid._core.base.errors import TraceError
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.trace_hooks import Undo
from lucid._transforms.python_state import hazards
from lucid._transforms.python_state.bytecode import Action, actions_of, catches_errors, names_in
from lucid._transforms.python_state.hazards import Obstacle, Untraceable, is_trusted
from lucid._transforms.python_state.places import MISSING
from lucid._transforms.python_state.reach import UNKNOWN, Reach
from lucid._transforms.python_state.watch import Watch
from lucid._transforms.trace import Trace

Result = TypeVar("Result")

_LIBRARIES = "lucid.nn", "lucid.optim", "lucid.labeled", "lucid.autograd", "lucid.func"
_MODULE_MACHINERY = "lucid.nn._module", "lucid.nn._state"  # uses only its own attributes
# These guard an optimiser's switches and feed in its numbers, so a new rate needs no new trace.
_OPTIMIZER_STEP = "KernelOptimizer.step", "KernelOptimizer._plan", "Optimizer._params"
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

    It stops one with `Untraceable` just before an effect that could not be undone. Lucid's and
    NumPy's own code is not followed: their functions use their arguments, and their methods the
    attributes that they name.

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
        self.saw_trace_error = False
        self._outer: Observer | None = None  # of a transform around this one
        self._roots, self._trace, self._runs_once = list(roots.values()), trace, runs_once
        self._obstacle: Obstacle | None = None
        self._is_live = False
        self._own_code: dict[int, CodeType] = {}  # what has run, and the functions defined in it
        self._homes: dict[int, tuple[str, bool, object]] = {}
        self._library_calls: set[tuple[int, int]] = set()
        self._actions: dict[int, dict[int, tuple[Action, Any, int]]] = {}

    def run(self, function: Callable[[], Result]) -> Result:
        """Call a function under observation."""
        self.reach.expose(*self._roots)
        tracer, collects, self._outer = sys.gettrace(), gc.isenabled(), _running.observer
        try:
            gc.disable()  # finalisers would run in the midst of the function, and count as its own
            _running.observer, self._is_live = self, False
            if self._outer is None:
                sys._getframe().f_trace_opcodes = True  # Python 3.12 wants to see this beforehand
                sys.settrace(_on_call)
            if not self._has_started():
                self.refuse(_NOT_OBSERVED)
            result = function()
            if sys.gettrace() is not _on_call:
                self.refuse(_NOT_OBSERVED)
            if self.saw_trace_error and not self.is_deferred:
                self.refuse(_CAUGHT_READ)
            return result
        finally:
            if self._outer is None:
                sys.settrace(tracer)
            _running.observer = self._outer
            if collects:
                gc.enable()
            if self._obstacle is not None and not isinstance(sys.exception(), KeyboardInterrupt):
                raise Untraceable(self._obstacle)  # even if the function caught it

    def refuse(self, obstacle: Obstacle) -> None:
        """Stop the function. Python then reports no more, so any observers around it stop too."""
        if self._obstacle is None and (obstacle.varies or not self._runs_once):
            for observer in _all_running():
                observer._obstacle = observer._obstacle or obstacle
                observer._watch_cleanup()
            raise Untraceable(obstacle)

    def refuse_changes(self, allowed: Collection[int] = ()) -> None:
        """Raise if the function changed anything but the containers with these ids."""
        for name, holder in self.watch.changes():
            if not (id(holder) in allowed and self.watch.has_contents_of(holder)):
                raise Untraceable(hazards.changed(name))

    def check_deferred(self, value: Any, name: str | None = None) -> None:
        """Refuse an outside value in deferred code, since it may be another by then."""
        if self.is_deferred and not (callable(value) or isinstance(value, ModuleType | dtype)):
            name = name or (self.watch.name_of(value) if self.watch.has(value) else None)
            if name is not None and value is not UNKNOWN:
                self.refuse(
                    Obstacle(
                        f"leaves a backward pass for later that uses `{name}`",
                        "keep the value in ctx, or call backward inside the function",
                    )
                )

    def _has_started(self) -> bool:
        return self._is_live  # which this very call sets, if Python reports it

    def _follower_for(self, frame: FrameType) -> _Frame | None:
        """Take note of a call, and return what follows its instructions if they need that."""
        self._is_live = True
        code = frame.f_code
        home, trusted, _ = self._homes.get(id(frame.f_globals)) or self._meet(frame.f_globals)
        if trusted:
            if not (home and self._on_lucid_call(frame, home)):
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
            self._note_code(code)
        self.reach.enter(code)
        return _Frame(self, self._actions[id(code)])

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

    def _on_lucid_call(self, frame: FrameType, home: str) -> bool:
        """Allow for what a function of Lucid's does, and tell whether that can ever be anything."""
        code = frame.f_code
        name = code.co_qualname
        if name in hazards.LUCID_EFFECTS:
            self.refuse(Obstacle(hazards.LUCID_EFFECTS[name], "do that outside the function"))
        elif home in hazards.LUCID_FILE_READERS and name.startswith("load"):
            self.refuse(Obstacle("loads a file", "load it outside the function", varies=False))
        elif code is attributes_of.__code__:
            self.reach.open(frame.f_locals[code.co_varnames[0]])
        elif code is Trace.defer.__code__:
            self.may_catch_checks |= any(catches_errors(x.f_code) for x in _followed_frames())
        elif code is Observer._has_started.__code__:
            pass
        elif home == "lucid.distributed":  # the rank and the size of the world depend on this
            self.reach.variable(frame.f_globals, {}, "_initialized")
        elif name in ("Module.__setattr__", "Module.__delattr__"):
            self.reach.assign_attribute(frame.f_locals["self"], frame.f_locals["name"])
        elif home.startswith(_LIBRARIES):
            given = frame.f_locals
            for argument in map(given.get, code.co_varnames[: code.co_argcount]):
                if self.watch.has(argument) and not isinstance(argument, Tensor):
                    self._on_library_call(code, argument, home)
        else:
            return False
        return True

    def _on_library_call(self, code: CodeType, argument: Any, home: str) -> None:
        names = [name for name in names_in(code) if not name.startswith("__")]
        if code.co_qualname in _OPTIMIZER_STEP and "param_groups" in names:
            names.remove("param_groups")
            self._watch_groups(argument, is_read=code.co_name != "_params")
        if (id(code), id(argument)) not in self._library_calls:
            self._library_calls.add((id(code), id(argument)))
            self.reach.attributes_if_present(argument, names)
            if home not in _MODULE_MACHINERY:
                if "vars" in names:
                    self.reach.open(argument)
                for each in self.reach.modules_under(argument):  # a layer reads their settings
                    self.reach.attributes_if_present(each, names)

    def _watch_groups(self, optimizer: Any, is_read: bool) -> None:
        """Watch which parameters an optimiser has. Its numbers are read before a replay starts."""
        groups = self.reach.attribute(optimizer, "param_groups")
        if not self.watch.has(groups):
            return
        changed = {id(x.holder): x.name for x in self.watch.changes()} if is_read else {}
        for group in self.watch.contents(groups):
            self.reach.expose(self.reach.item(group, "params"))
            name = changed.get(id(group))
            for key in [key for key, each in group.items() if isinstance(each, Tensor)]:
                input = self._trace.input_of(self.reach.item(group, key))
                if is_read and input is not None and input.was_written():
                    name = f"{self.watch.name_of(group)}[{key!r}]"
            if name is not None:
                self.refuse(hazards.changed_hyperparameter(name))

    def _watch_cleanup(self) -> None:
        """Watch what `finally` blocks and context managers might change, unseen, after a stop."""
        cleaners = [x for same in self.reach.functions.values() for x in same]
        pending = [(x.__code__, x.__globals__) for x in cleaners if x.__name__ == "__exit__"]
        pending += [(frame.f_code, frame.f_globals) for frame in _followed_frames()]
        for code, namespace in pending:
            self.reach.enter(code)
            for name in code.co_freevars:
                self.reach.expose(*self.reach.closure_variable(name))
            for name in code.co_names:
                self.reach.expose(self.reach.variable(namespace, {}, name))
            for name in code.co_names:
                self.reach.attribute_of_any(name)


def _all_running() -> Iterator[Observer]:
    observer = _running.observer
    while observer is not None:
        yield observer
        observer = observer._outer


def _on_call(frame: FrameType, event: str, _: object) -> _Followers | None:
    """Python calls this as each function starts or a generator goes on."""
    # Without a trace it is an action of `on_every_call`, which a replay repeats.
    if id(frame.f_code) in _quiet or context.trace is None:
        return None
    followers = [each for observer in _all_running() if (each := observer._follower_for(frame))]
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
    """Passes what happens in one function on to each observer's view of it."""

    def __init__(self, followers: list[_Frame]) -> None:
        self._followers = followers

    def __call__(self, frame: FrameType, event: str, detail: Any) -> _Followers:
        for follower in self._followers:
            follower.on_event(frame, event, detail)
        return self


class _Frame:
    """Follows one running function. It knows the top of the stack for as long as that is simple.

    Whatever an instruction does with values that this loses track of, they are exposed first.
    """

    def __init__(self, observer: Observer, actions: Mapping[int, tuple[Action, Any, int]]) -> None:
        self._observer, self._reach, self._actions = observer, observer.reach, actions
        self._stack: list[Any] = []
        self._prefixed = -1
        self._imported: str | None = None

    def on_event(self, frame: FrameType, event: str, detail: Any) -> None:
        """Allow for the next instruction, or for a return or an exception."""
        if event != "opcode":
            if event == "exception" and isinstance(detail[1], TraceError):
                self._observer.saw_trace_error = True
            self._lose_track()
            return
        action, operand, offset = self._actions[frame.f_lasti]
        is_repeat, self._prefixed = offset == self._prefixed, -1
        if offset != frame.f_lasti:
            self._prefixed = offset
        if is_repeat and offset == frame.f_lasti:
            return
        if self._imported is not None:
            self._expose_imported(self._imported, frame)
        self._follow(action, operand, frame)

    def _follow(self, action: Action, operand: Any, frame: FrameType) -> None:
        reach, stack = self._reach, self._stack
        match action:
            case Action.NOTHING:
                pass
            case Action.CONSTANT:
                stack.append(operand)
            case Action.LOCALS:
                for name in operand if isinstance(operand, tuple) else (operand,):
                    self._push(frame.f_locals.get(name, UNKNOWN))
            case Action.GLOBAL:
                self._push(reach.variable(frame.f_globals, frame.f_builtins, operand), operand)
            case Action.CLOSURE:
                outside = operand in frame.f_code.co_freevars
                if outside:
                    reach.closure_variable(operand)
                self._push(frame.f_locals.get(operand, UNKNOWN), operand if outside else None)
            case Action.ATTRIBUTE:
                owner = self._pop()
                is_setting = reach.watch.has(owner) and not hazards.has_only_constants(owner)
                self._push(reach.attribute(owner, operand), operand if is_setting else None)
            case Action.ITEM if len(stack) > 1:
                key = stack.pop()
                self._push(reach.item(stack.pop(), key))
            case Action.TEST_FOR_NONE:
                self._pop()
                self._lose_track()
            case Action.FORMAT if stack and type(stack[-1]) in (int, str):
                stack.append(str(stack.pop()))
            case Action.JOIN if [*map(type, stack[-operand:])] == [str] * operand:
                stack[-operand:] = ["".join(stack[-operand:])]
            case Action.CALL if len(stack) > operand:
                function, *arguments = stack[-operand - 1 :]
                stack[-operand - 1 :] = []
                self._push(self._call(function, arguments))
            case _:
                self._follow_loosely(action, operand, frame)

    def _follow_loosely(self, action: Action, operand: Any, frame: FrameType) -> None:
        reach = self._reach
        below, top = [UNKNOWN, UNKNOWN, *self._stack][-2:]
        if action in _SHOWING or (action is Action.COMPARE and not hazards.is_plain(below)):
            reach.compare_or_show(top)
        owner = self._pop() if action is Action.ASSIGN_ATTRIBUTE else UNKNOWN
        self._lose_track()
        match action:
            case Action.ASSIGN_ATTRIBUTE:
                reach.assign_attribute(owner, operand)
            case Action.OTHER_GLOBAL:
                reach.expose(reach.variable(frame.f_globals, frame.f_builtins, operand))
            case Action.OTHER_CLOSURE if operand in frame.f_code.co_freevars:
                reach.expose(*reach.closure_variable(operand))
            case Action.ANY_ATTRIBUTE:
                reach.attribute_of_any(operand)
            case Action.ALL_ATTRIBUTES:
                reach.open_all()
            case Action.IMPORT:
                self._imported = operand

    def _call(self, function: Any, arguments: list[Any]) -> Any:
        """Return what a call gives, if it is a look-up in disguise."""
        reach = self._reach
        owner, name, *rest = *arguments, UNKNOWN, UNKNOWN
        if function is isinstance:
            reach.expose(name)
        elif function is id and owner is not UNKNOWN:
            reach.watch.pin(owner)
        elif type(owner) is int and hazards.takes_a_seed(function):
            reach.expose(name, *rest)
        elif function is vars and arguments:
            return reach.attribute(owner, "__dict__")
        elif (function is getattr or function is hasattr) and type(name) is str:
            found = reach.attribute(owner, name)
            reach.expose(*rest)
            return found if function is getattr else UNKNOWN
        elif any(function is each for each in _ASSIGNERS) and type(name) is str:
            reach.expose(*rest)
            reach.assign_attribute(owner, name)
        elif _is_dict_get(function) and type(owner) in (str, int):
            reach.expose(name)
            return reach.item(function.__self__, owner)
        else:
            if function is str or function is repr:
                reach.compare_or_show(owner)
            reach.expose(function, *arguments)
        return UNKNOWN

    def _push(self, value: Any, variable: str | None = None) -> None:
        self._observer.check_deferred(value, variable)
        self._stack.append(UNKNOWN if value is MISSING else value)

    def _pop(self) -> Any:
        return self._stack.pop() if self._stack else UNKNOWN

    def _lose_track(self) -> None:
        if self._stack:
            values = self._stack[:]
            self._stack.clear()
            self._reach.expose(*values)

    def _expose_imported(self, name: str, frame: FrameType) -> None:
        """Expose each module that an import of this name, absolute or relative, may have given."""
        self._imported = None
        packages = str(frame.f_globals.get("__package__")).split(".")
        paths = [name.partition(".")[0], name]
        paths += [".".join([*packages[: i + 1], name]).rstrip(".") for i in range(len(packages))]
        for path in paths:
            if path in sys.modules:
                self._reach.expose(self._reach.watch.constant(sys.modules[path], path))


_SHOWING = Action.REMAINDER, Action.FORMAT, Action.CONVERT
_ASSIGNERS = setattr, delattr, object.__setattr__


def _is_dict_get(function: Any) -> bool:
    return (
        type(function) is BuiltinMethodType
        and function.__name__ == "get"
        and isinstance(function.__self__, dict)
    )
