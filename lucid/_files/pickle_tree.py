"""A pickle's instructions, turned into a tree that only describes the objects.

`pickle.Unpickler` is unsafe even with its names restricted: it sets attributes on whatever they
give, sizes its memo by an index from the file, and hashes keys of any depth. Here nothing is
imported, called or hashed, and each instruction takes time and memory in step with its length.
"""

from __future__ import annotations

import pickletools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lucid._core.base.errors import InvalidArgument, LucidError

_LITERALS = {
    "INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "BINFLOAT", "BYTEARRAY8",
    "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8",
}  # fmt: skip
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_LIST": "list", "EMPTY_TUPLE": "tuple", "EMPTY_DICT": "dict", "EMPTY_SET": "set"}
# The kind of node that each makes or adds to, and how many values it takes: None is up to the mark.
_MAKING = {
    "TUPLE": ("tuple", None),
    "TUPLE1": ("tuple", 1),
    "TUPLE2": ("tuple", 2),
    "TUPLE3": ("tuple", 3),
    "FROZENSET": ("frozenset", None),
    "REDUCE": ("call", 2),
    "BINPERSID": ("reference", 1),
}
_ADDING = {
    "APPEND": ("list", 1),
    "APPENDS": ("list", None),
    "SETITEM": ("dict", 2),
    "SETITEMS": ("dict", None),
    "ADDITEMS": ("set", None),
}


@dataclass(frozen=True, slots=True)
class Name:
    """A class, function or constant that a pickle refers to, such as `torch.float32`."""

    text: str


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """A container, a call, or a reference to data outside the pickle. It may contain itself.

    The parts of a dict are keys and values in turn. Those of a call are a name and its arguments,
    and its `additions` are the `items` and the `state` that the pickle gives to the result.
    """

    kind: str
    parts: list[Any]
    additions: dict[str, Any] = field(default_factory=dict)


def parse_pickle(data: bytes, check_name: Callable[[str], None]) -> Any:
    """Return a `Node`, a `Name` or a plain value. `check_name` raises for a name to refuse."""
    machine = _Machine(check_name)
    try:
        for instruction, argument, position in pickletools.genops(data):
            machine.do(instruction.name, argument)
            if instruction.name == "STOP" and position != len(data) - 1:
                raise ValueError("bytes follow its end")
    except LucidError:
        raise
    except (ValueError, DeprecationWarning) as error:  # the warning is for a bad escape in a name
        raise damaged_error(f"{error!s:.200}") from None
    return machine.stack[0]


def damaged_error(fault: str) -> InvalidArgument:
    """Return the error for a pickle that no pickler would write."""
    return InvalidArgument(f"the pickle is truncated or damaged: {fault}")


class _Machine:
    def __init__(self, check_name: Callable[[str], None]) -> None:
        self.stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._check_name = check_name

    def do(self, instruction: str, argument: Any) -> None:
        if instruction in _LITERALS:
            self.stack.append(argument)
        elif instruction in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = self._top()
        elif instruction in ("BINGET", "LONG_BINGET"):
            if argument not in self._memo:
                raise ValueError("it refers to a value that it never made")
            self.stack.append(self._memo[argument])
        elif instruction in _MAKING:
            kind, count = _MAKING[instruction]
            parts = self._take(count)
            self.stack.append(Node(kind, parts))
        elif instruction in _ADDING:
            self._add(*_ADDING[instruction])
        elif instruction in _EMPTY:
            self.stack.append(Node(_EMPTY[instruction], []))
        elif instruction in _CONSTANTS:
            self.stack.append(_CONSTANTS[instruction])
        elif instruction == "MARK":
            self._below_marks.append(self.stack)
            self.stack = []
        elif instruction in ("GLOBAL", "STACK_GLOBAL"):
            self._push_name(self._take(2) if argument is None else argument.split(" ", 1))
        elif instruction == "BUILD":
            self._set_state(*self._take(1))
        elif instruction == "STOP":
            if len(self.stack) != 1 or self._below_marks:
                raise ValueError("it does not end with one object")
        elif instruction in ("POP", "POP_MARK"):  # picklers write these only for such a tuple
            raise ValueError("a tuple contains itself")
        elif instruction not in ("PROTO", "FRAME"):
            raise ValueError(f"it has the instruction {instruction}, which plain data never needs")

    def _top(self) -> Any:
        if not self.stack:
            raise ValueError("an instruction lacks its values")
        return self.stack[-1]

    def _take(self, count: int | None) -> list[Any]:
        if count is None and self._below_marks:
            values, self.stack = self.stack, self._below_marks.pop()
        elif count is not None and count <= len(self.stack):
            values = self.stack[-count:]
            del self.stack[-count:]
        else:
            raise ValueError("an instruction lacks its values")
        return values

    def _add(self, kind: str, count: int | None) -> None:
        values, target = self._take(count), self._top()
        if kind == "dict" and isinstance(target, Node) and target.kind == "call":
            target = target.additions.setdefault("items", Node("dict", []))
        if not isinstance(target, Node) or target.kind != kind:
            raise ValueError(f"it adds to something that is not a {kind}")
        if kind == "dict" and len(values) % 2:
            raise ValueError("a key lacks its value")
        target.parts += values

    def _set_state(self, state: Any) -> None:
        target = self._top()
        if not isinstance(target, Node) or target.kind != "call" or "state" in target.additions:
            raise ValueError("it sets the attributes of something that takes none")
        target.additions["state"] = state

    def _push_name(self, words: list[Any]) -> None:
        if not all(isinstance(word, str) for word in words):
            raise ValueError("a name is not a string")
        module, name = words
        text = f"{'builtins' if module == '__builtin__' else module}.{name}"
        self._check_name(text)
        self.stack.append(Name(text))
