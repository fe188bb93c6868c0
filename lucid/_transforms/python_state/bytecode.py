"""CPython's instructions, reduced to the few actions that the observer tells apart."""

from __future__ import annotations

import dis
from enum import IntEnum, auto
from functools import lru_cache
from itertools import chain, pairwise
from types import CodeType
from typing import Any


class Action(IntEnum):
    """What an instruction does with the top of the stack.

    Only the actions on names are needed to be right. The rest let fewer places be watched, so an
    instruction that a later Python adds can safely count as `OTHER`.
    """

    OTHER = auto()
    NOTHING = auto()
    CONSTANT = auto()
    LOCALS = auto()
    GLOBAL = auto()
    OTHER_GLOBAL = auto()  # assigns one, or reads it unless a class body has that name
    CLOSURE = auto()
    OTHER_CLOSURE = auto()
    ATTRIBUTE = auto()
    ANY_ATTRIBUTE = auto()  # of an object that is not simply the top of the stack
    ASSIGN_ATTRIBUTE = auto()
    ALL_ATTRIBUTES = auto()
    IMPORT = auto()
    ITEM = auto()
    CALL = auto()
    TEST_FOR_NONE = auto()
    COMPARE = auto()
    SHOW = auto()  # may turn it into text, as `%` and `!r` do
    FORMAT = auto()
    JOIN = auto()


# For each offset the action, its operand, and the offset that the instruction really lies at.
Actions = dict[int, tuple[Action, Any, int]]

_BY_NAME = {
    name: action
    for action, names in {
        Action.NOTHING: "NOP RESUME PUSH_NULL PRECALL COPY_FREE_VARS MAKE_CELL NOT_TAKEN",
        Action.CONSTANT: "LOAD_CONST LOAD_SMALL_INT",
        Action.LOCALS: "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_FAST_LOAD_FAST "
        "LOAD_FAST_BORROW_LOAD_FAST_BORROW",
        Action.GLOBAL: "LOAD_GLOBAL",
        Action.CLOSURE: "LOAD_DEREF",
        Action.ATTRIBUTE: "LOAD_ATTR LOAD_METHOD",
        Action.ANY_ATTRIBUTE: "LOAD_SUPER_ATTR IMPORT_FROM",
        Action.ASSIGN_ATTRIBUTE: "STORE_ATTR DELETE_ATTR",
        Action.ALL_ATTRIBUTES: "MATCH_CLASS",
        Action.IMPORT: "IMPORT_NAME",
        Action.ITEM: "BINARY_SUBSCR",
        Action.CALL: "CALL",
        Action.TEST_FOR_NONE: "POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_FORWARD_IF_NONE "
        "POP_JUMP_FORWARD_IF_NOT_NONE",
        Action.COMPARE: "COMPARE_OP CONTAINS_OP",
        Action.FORMAT: "FORMAT_SIMPLE",
        Action.SHOW: "CONVERT_VALUE",
        Action.JOIN: "BUILD_STRING",
    }.items()
    for name in names.split()
}
_WITHOUT_LOCALS = {Action.LOCALS: Action.OTHER, Action.CLOSURE: Action.OTHER_CLOSURE}


@lru_cache(maxsize=1024)
def actions_of(code: CodeType) -> Actions:
    """Return what each instruction of a function does.

    An instruction with a prefix is reported at the prefix, and by some versions once more.
    """
    actions, prefixes = {}, []
    # Since Python 3.12 a comprehension's variable can share a frame with a closure's of that name.
    # Then `f_locals` may give the wrong one, and looking at it even overwrites one with the other.
    is_ambiguous = not {*code.co_freevars}.isdisjoint([*code.co_varnames, *code.co_cellvars])
    for instruction in dis.get_instructions(code):
        prefixes.append(instruction.offset)
        if instruction.opname != "EXTENDED_ARG":
            action = _action_of(instruction)
            action = _WITHOUT_LOCALS.get(action, action) if is_ambiguous else action
            entry = action, instruction.argval, instruction.offset
            actions.update(dict.fromkeys(prefixes, entry))
            prefixes.clear()
    return actions


@lru_cache(maxsize=1024)
def catches_errors(code: CodeType) -> bool:
    """Tell whether a function has an `except` clause, or uses `contextlib.suppress`."""
    names = [each.opname for each in dis.get_instructions(code)]
    is_bare = ("PUSH_EXC_INFO", "POP_TOP") in pairwise(names)
    return is_bare or "CHECK_EXC_MATCH" in names or "suppress" in code.co_names


def names_in(code: CodeType) -> list[str]:
    """Return the globals and attributes that a function, or one defined in it, names."""
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*dict.fromkeys(chain(code.co_names, *map(names_in, inner)))]


def attributes_assigned_in(code: CodeType) -> set[str]:
    """Return the attributes that a function, or one defined in it, assigns or deletes."""
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    actions = actions_of(code).values()
    own = {name for action, name, _ in actions if action is Action.ASSIGN_ATTRIBUTE}
    return own.union(*map(attributes_assigned_in, inner))


def _action_of(instruction: dis.Instruction) -> Action:
    name = instruction.opname
    if name in _BY_NAME:
        return _BY_NAME[name]
    if name == "BINARY_OP" and instruction.argrepr == "[]":
        return Action.ITEM
    if name == "BINARY_OP" and instruction.argrepr in ("%", "%="):
        return Action.SHOW
    if name == "FORMAT_VALUE":
        return Action.SHOW if instruction.arg else Action.FORMAT
    if instruction.opcode in dis.hasname:
        return Action.OTHER_GLOBAL
    return Action.OTHER_CLOSURE if instruction.opcode in dis.hasfree else Action.OTHER
