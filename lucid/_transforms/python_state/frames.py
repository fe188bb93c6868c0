"""Following one running function, an instruction ahead of it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import BuiltinMethodType, FrameType, ModuleType
from typing import Any

from lucid._core.base.dtypes import dtype
from lucid._transforms.python_state import hazards
from lucid._transforms.python_state.bytecode import Action, Actions
from lucid._transforms.python_state.hazards import Obstacle
from lucid._transforms.python_state.places import MISSING
from lucid._transforms.python_state.reach import UNKNOWN, Reach

_FROM_LOCALS = Action.LOCALS, Action.CLOSURE
_ASSIGNERS = setattr, delattr, object.__setattr__


class Follower:
    """Tells a `Reach` what a function is about to do.

    It knows the top of the stack for as long as that is simple. Whatever an instruction does with
    values that this loses track of, they are exposed first.

    Args:
        reach: Does the look-ups.
        actions: Those of the function's code.
        is_deferred: The function will really run after the call, as a backward pass does.
    """

    def __init__(self, reach: Reach, actions: Actions, is_deferred: bool) -> None:
        self._reach, self._actions, self._is_deferred = reach, actions, is_deferred
        self._stack: list[Any] = []
        self._prefixed = -1  # the instruction that was last reported at its prefix
        self._imported: str | None = None

    def before_instruction(self, frame: FrameType) -> bool:
        """Allow for whatever the next instruction does. Tell whether that took `f_locals`."""
        reported = frame.f_lasti
        action, operand, offset = self._actions[reported]
        is_repeat = reported == self._prefixed
        self._prefixed = -1 if offset == reported else offset
        if is_repeat:
            return False
        if self._imported is not None:
            self._expose_imported(self._imported, frame)
        _HANDLERS[action](self, operand, frame)
        return action in _FROM_LOCALS

    def lose_track(self, *_: object) -> None:
        """Allow for any use of what is on the stack."""
        if self._stack:
            values, self._stack = self._stack, []
            self._reach.expose(*values)

    def _nothing(self, operand: Any, frame: FrameType) -> None:
        pass

    def _constant(self, value: Any, frame: FrameType) -> None:
        self._stack.append(value)

    def _locals(self, names: str | tuple[str, ...], frame: FrameType) -> None:
        for name in names if isinstance(names, tuple) else (names,):
            self._push(frame.f_locals.get(name, UNKNOWN))

    def _global(self, name: str, frame: FrameType) -> None:
        self._push(self._reach.variable(frame.f_globals, frame.f_builtins, name), name)

    def _other_global(self, name: str, frame: FrameType) -> None:
        self._stack.append(self._reach.variable(frame.f_globals, frame.f_builtins, name))
        self.lose_track()

    def _closure(self, name: str, frame: FrameType) -> None:
        is_free = name in frame.f_code.co_freevars
        if is_free:
            self._reach.closure_variable(name)
        self._push(frame.f_locals.get(name, UNKNOWN), name if is_free else None)

    def _other_closure(self, name: str, frame: FrameType) -> None:
        if name in frame.f_code.co_freevars:
            self._stack += self._reach.closure_variable(name)
        self.lose_track()

    def _attribute(self, name: str, frame: FrameType) -> None:
        owner = self._pop()
        is_setting = self._reach.watch.has(owner) and not hazards.has_only_constants(owner)
        self._push(self._reach.attribute(owner, name), name if is_setting else None)

    def _any_attribute(self, name: str, frame: FrameType) -> None:
        self.lose_track()
        self._reach.attribute_of_any(name)

    def _assign_attribute(self, name: str, frame: FrameType) -> None:
        owner = self._pop()
        self.lose_track()
        self._reach.assign_attribute(owner, name)

    def _all_attributes(self, operand: Any, frame: FrameType) -> None:
        self.lose_track()
        self._reach.open_all()

    def _import(self, name: str, frame: FrameType) -> None:
        self.lose_track()
        self._imported = name

    def _item(self, operand: Any, frame: FrameType) -> None:
        key = self._pop()
        self._push(self._reach.item(self._pop(), key))

    def _test_for_none(self, operand: Any, frame: FrameType) -> None:
        self._pop()
        self.lose_track()

    def _compare(self, operand: Any, frame: FrameType) -> None:
        if len(self._stack) > 1 and hazards.is_plain(self._stack[-2]):
            self.lose_track()
        else:
            self._show(operand, frame)

    def _show(self, operand: Any, frame: FrameType) -> None:
        self._reach.compare_or_show(self._stack[-1] if self._stack else UNKNOWN)
        self.lose_track()

    def _format(self, operand: Any, frame: FrameType) -> None:
        if self._stack and type(self._stack[-1]) in (int, str):
            self._stack.append(str(self._stack.pop()))
        else:
            self._show(operand, frame)

    def _join(self, count: int, frame: FrameType) -> None:
        if count and [*map(type, self._stack[-count:])] == [str] * count:
            self._stack[-count:] = ["".join(self._stack[-count:])]
        else:
            self.lose_track()

    def _call(self, count: int, frame: FrameType) -> None:
        if len(self._stack) > count:
            function, *arguments = self._stack[-count - 1 :]
            del self._stack[-count - 1 :]
            self._push(self._result_of(function, arguments))
        else:
            self.lose_track()

    def _result_of(self, function: Any, arguments: list[Any]) -> Any:
        """Return what a call gives, if it is a look-up in disguise."""
        reach = self._reach
        first, second, *rest = *arguments, UNKNOWN, UNKNOWN
        if function is isinstance and type(second) is type:
            reach.expose(second)
        elif function is id and first is not UNKNOWN:
            reach.watch.pin(first)
        elif type(first) is int and hazards.takes_a_seed(function):
            reach.expose(second, *rest)
        elif function is vars and arguments:
            return reach.attribute(first, "__dict__")
        elif (function is getattr or function is hasattr) and type(second) is str:
            found = reach.attribute(first, second)
            reach.expose(*rest)
            return found if function is getattr else UNKNOWN
        elif type(second) is str and any(function is each for each in _ASSIGNERS):
            reach.expose(*rest)
            reach.assign_attribute(first, second)
        elif type(first) in (str, int) and _is_dict_get(function):
            reach.expose(second)
            return reach.item(function.__self__, first)
        else:
            if function is str or function is repr:
                reach.compare_or_show(first)
            reach.expose(function, *arguments)
        return UNKNOWN

    def _push(self, value: Any, variable: str | None = None) -> None:
        if self._is_deferred:
            self._refuse_if_outside(value, variable)
        self._stack.append(UNKNOWN if value is MISSING else value)

    def _pop(self) -> Any:
        return self._stack.pop() if self._stack else UNKNOWN

    def _refuse_if_outside(self, value: Any, variable: str | None) -> None:
        """Deferred code cannot use an outside value, which may be another by the time it runs."""
        if value is UNKNOWN or callable(value) or isinstance(value, ModuleType | dtype):
            return
        watch = self._reach.watch
        if name := variable or (watch.has(value) and watch.name_of(value)):
            action = f"leaves a backward pass for later that uses `{name}`"
            advice = "keep the value in ctx, or call backward inside the function"
            self._reach.refuse(Obstacle(action, advice))

    def _expose_imported(self, name: str, frame: FrameType) -> None:
        """Expose each module that an import of this name, absolute or relative, may have given."""
        self._imported = None
        packages = str(frame.f_globals.get("__package__")).split(".")
        paths = [name.partition(".")[0], name]
        paths += [".".join([*packages[: i + 1], name]).rstrip(".") for i in range(len(packages))]
        for path in paths:
            if path in sys.modules:
                self._reach.expose(self._reach.watch.constant(sys.modules[path], path))


_HANDLERS: dict[Action, Callable[[Follower, Any, FrameType], None]] = {
    Action.OTHER: Follower.lose_track,
    Action.NOTHING: Follower._nothing,
    Action.CONSTANT: Follower._constant,
    Action.LOCALS: Follower._locals,
    Action.GLOBAL: Follower._global,
    Action.OTHER_GLOBAL: Follower._other_global,
    Action.CLOSURE: Follower._closure,
    Action.OTHER_CLOSURE: Follower._other_closure,
    Action.ATTRIBUTE: Follower._attribute,
    Action.ANY_ATTRIBUTE: Follower._any_attribute,
    Action.ASSIGN_ATTRIBUTE: Follower._assign_attribute,
    Action.ALL_ATTRIBUTES: Follower._all_attributes,
    Action.IMPORT: Follower._import,
    Action.ITEM: Follower._item,
    Action.CALL: Follower._call,
    Action.TEST_FOR_NONE: Follower._test_for_none,
    Action.COMPARE: Follower._compare,
    Action.SHOW: Follower._show,
    Action.FORMAT: Follower._format,
    Action.JOIN: Follower._join,
}


def _is_dict_get(function: Any) -> bool:
    return (
        type(function) is BuiltinMethodType
        and function.__name__ == "get"
        and isinstance(function.__self__, dict)
    )
