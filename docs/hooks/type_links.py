"""Turning annotations into expressions in which the public classes are links."""

import dataclasses
import functools
import inspect
import re

import griffe
from public_api import home_of, modules

from lucid._core.api.shown_signatures import show_signatures


@dataclasses.dataclass
class _Linked(griffe.Expr):
    parts: list[str | griffe.ExprName]

    def iterate(self, *, flat=True):
        yield from self.parts


def signature_of(function):
    """Return the signature that `help()` shows, in which private aliases are spelled out."""
    show_signatures([function])
    return inspect.signature(function)


def linked(annotation):
    """Return the expression for an annotation of such a signature, or None if there is none."""
    if annotation is inspect.Signature.empty:
        return None
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    parts = re.split(r"('.*?'|[\w.]+)", text)
    return _Linked([link_to(_classes()[x]) if x in _classes() else x for x in parts if x])


def link_to(cls):
    """Return the name of a class, which is a link if the class is public."""
    module, _, name = (home_of(cls) or "").rpartition(".")
    return griffe.ExprName(name, module) if module else cls.__name__


@functools.cache
def _classes():
    members = [member for module in modules().values() for member in module.values()]
    return {x.__name__: x for x in reversed(members) if inspect.isclass(x) and home_of(x)}
