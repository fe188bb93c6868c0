"""Turning annotations into linked expressions, with private aliases spelled out."""

import builtins
import inspect
import types
import typing
from collections import ChainMap

import griffe
from public_api import home_of

import lucid

_SHORT_NAMES = {"mlx": "mx", "numpy": "np"}


def annotation_of(written, function):
    """Return the expression for an annotation of a function, or None if there is none."""
    if written is inspect.Signature.empty:
        return None
    names = getattr(inspect.unwrap(function), "__globals__", {})
    return _expression(written, ChainMap(names, vars(builtins), vars(lucid)))


def link_to(cls):
    """Return the name of a class, which is a link if the class is public."""
    if home := home_of(cls):
        module, _, name = home.rpartition(".")
        return griffe.ExprName(name, module)
    package = _SHORT_NAMES.get(cls.__module__.partition(".")[0])
    return f"{package}.{cls.__name__}" if package else cls.__name__.lstrip("_")


def _expression(hint, names):
    if isinstance(hint, str | typing.ForwardRef):
        text = getattr(hint, "__forward_arg__", hint)
        try:
            return _expression(eval(text, {}, names), names)
        except (NameError, TypeError):  # it is written for type checkers alone
            return text
    if hint is None or hint is types.NoneType:
        return "None"
    if hint is Ellipsis:
        return "..."
    if isinstance(hint, list):
        return griffe.ExprList([_expression(each, names) for each in hint])
    if isinstance(hint, typing.TypeVar) and hint.__bound__:
        return _expression(hint.__bound__, names)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    parts = [_expression(each, names) for each in arguments]
    if origin in (typing.Union, types.UnionType):
        union, *others = {str(part): part for part in parts}.values()
        for other in others:
            union = griffe.ExprBinOp(union, "|", other)
        return union
    if origin is None:
        return link_to(hint) if isinstance(hint, type) else getattr(hint, "__name__", "Any")
    if origin.__module__.startswith("numpy"):
        return "np.dtype" if origin.__name__ == "dtype" else "np.ndarray"
    if not parts:
        return link_to(origin)
    inside = griffe.ExprTuple(parts, implicit=True) if parts[1:] else parts[0]
    return griffe.ExprSubscript(link_to(origin), inside)
