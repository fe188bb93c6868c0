"""The signatures that `help()` shows: type aliases spelled out, and `**options` as its keywords."""

from __future__ import annotations

import builtins
import inspect
import sys
import typing
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from inspect import Parameter, Signature
from types import FunctionType, NoneType, UnionType
from typing import Any

import numpy.typing as npt

from lucid._core.tensor.base import Tensor

_ARRAY_LIKE = frozenset(typing.get_args(npt.ArrayLike))
_PREFIXES = {"numpy": "np.", "mlx": "mx.", "lucid": "", "builtins": "", "collections": ""}
_PLAIN_NAMES = {None: "None", NoneType: "None", Ellipsis: "...", Tensor: "Tensor"}


def show_signatures_in(package: str) -> None:
    """Give plain signatures to the functions and methods of a package's loaded public modules.

    A package that `import lucid` leaves out calls this itself, at its end.
    """
    names = [x for x in list(sys.modules) if f"{x}.".startswith(f"{package}.") and "._" not in x]
    show_signatures(member for name in names for member in vars(sys.modules[name]).values())


def show_signatures(members: Iterable[object]) -> None:
    """Give Lucid's functions among `members`, and the methods of its classes, plain signatures."""
    candidates: list[object] = []
    classes: set[type] = set()
    for member in members:
        if isinstance(member, type):
            classes.update(member.__mro__)
        else:
            candidates.append(member)
    for cls in filter(_is_lucids, classes):
        for member in vars(cls).values():
            is_wrapped = isinstance(member, (staticmethod, classmethod))
            candidates.append(member.__func__ if is_wrapped else member)
    for each in candidates:
        if type(each) is FunctionType and "__signature__" not in vars(each) and _is_lucids(each):
            vars(each)["__signature__"] = _LazySignature.of(each)


def _is_lucids(member: Any) -> bool:
    return f"{member.__module__}.".startswith("lucid.")


class _LazySignature(Signature):
    """A signature that is worked out when it is first read, so that importing stays quick."""

    __slots__ = ("_function",)
    _function: Any

    @classmethod
    def of(cls, function: FunctionType) -> Signature:
        signature = object.__new__(cls)
        signature._function = function
        return signature

    def __getattr__(self, name: str) -> Any:
        if name in Signature.__slots__:  # which are empty until now
            plain = _plain_signature(inspect.unwrap(self._function))
            super().__init__(
                [*plain.parameters.values()], return_annotation=plain.return_annotation
            )
        return object.__getattribute__(self, name)


class _Text(str):
    """An annotation that prints without quotes."""

    def __repr__(self) -> str:
        return str(self)


class _Names(ChainMap[str, Any]):
    """What annotations can name. A class that only type checkers import gets a stand-in."""

    def __missing__(self, name: str) -> type:
        return type(name, (), {"__class_getitem__": classmethod(lambda cls, _: cls)})


def _plain_signature(function: FunctionType) -> Signature:
    names = _Names(function.__globals__, vars(builtins))
    # A copy has no `__signature__`, so `inspect` reads its code.
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__, bare.__annotations__ = function.__kwdefaults__, function.__annotations__
    written = inspect.signature(bare)
    parameters = [
        each.replace(annotation=_shown(each.annotation, names))
        for parameter in written.parameters.values()
        for each in _unpacked(parameter, names)
    ]
    return Signature(parameters, return_annotation=_shown(written.return_annotation, names))


def _unpacked(parameter: Parameter, names: Mapping[str, Any]) -> Iterator[Parameter]:
    """Yield the keywords of `**options: Unpack[...]`, or else the parameter itself."""
    hint = _resolved(parameter.annotation, names)
    if parameter.kind is not Parameter.VAR_KEYWORD or typing.get_origin(hint) is not typing.Unpack:
        yield parameter
        return
    for name, option in typing.get_type_hints(typing.get_args(hint)[0]).items():
        default = False if option is bool else None
        yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=option)


def _resolved(hint: Any, names: Mapping[str, Any]) -> Any:
    hint = hint.__forward_arg__ if isinstance(hint, typing.ForwardRef) else hint
    if not isinstance(hint, str):
        return hint
    try:
        return eval(hint, {}, names)
    except (AttributeError, TypeError):  # only a type checker can read it
        return hint


def _shown(hint: Any, names: Mapping[str, Any]) -> Any:
    return hint if hint is Parameter.empty else _Text(_spelled_out(hint, names))


def _spelled_out(hint: Any, names: Mapping[str, Any]) -> str:
    hint = _resolved(hint, names)
    if isinstance(hint, str):
        return hint
    if isinstance(hint, list):  # the parameters of a `Callable`
        return f"[{', '.join(_spelled_out(each, names) for each in hint)}]"
    if isinstance(hint, typing.TypeVar) and hint.__bound__:
        return _spelled_out(hint.__bound__, names)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    parts = [_spelled_out(each, names) for each in arguments]
    if origin in (typing.Union, UnionType):
        if _ARRAY_LIKE.issubset(arguments):  # whose members are NumPy's private types
            pairs = zip(parts, arguments, strict=True)
            parts = ["npt.ArrayLike" if each in _ARRAY_LIKE else part for part, each in pairs]
        return " | ".join(dict.fromkeys(parts))
    name = _name_of(origin or hint)
    return f"{name}[{', '.join(parts)}]" if parts and not name.startswith("np.") else name


def _name_of(hint: Any) -> str:
    if hint in _PLAIN_NAMES:
        return _PLAIN_NAMES[hint]
    name = getattr(hint, "__name__", "Any").lstrip("_").replace("NDArray", "ndarray")
    package = hint.__module__.partition(".")[0]
    return name if package == "typing" else _PREFIXES.get(package, f"{package}.") + name
