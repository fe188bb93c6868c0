"""From the tree of a pickle to values, by a fixed list of constructors that trust no argument."""

from __future__ import annotations

import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._core.base.limits import Shape
from lucid._files.checkpoint import MAX_NESTING
from lucid._files.pickle_tree import Name, Node, damaged_error
from lucid._files.stored_arrays import StoredArray

_Value = TypeVar("_Value")
Constructors = Mapping[str, Callable[..., Any]]

MAX_REPEATS = 2**24  # values, beyond those that the pickle spells out
_BYTES_PER_VALUE = 16  # so that a long string counts as many
_MAX_SAME_HASH = 64
_MAX_RANK = 64


class _Built(NamedTuple):
    value: Any
    height: int
    size: int


class Builder:
    """Builds each node once, so that what the pickle shares stays shared.

    It counts values as if nothing were shared, since that is what printing, hashing or saving the
    result costs: forty lists that each hold the last one twice would take for ever.
    """

    def __init__(
        self, constructors: Constructors, follow: Callable[[Any], Any], pickle_size: int
    ) -> None:
        self._constructors, self._follow = constructors, follow
        self._count, self._max_count = 0, pickle_size + MAX_REPEATS
        self._built: dict[Node, _Built | None] = {}

    def build(self, tree: Any) -> Any:
        """Return the value of a tree. Names that are not called stay in it."""
        return self._visit(tree, 0)[0]

    def _visit(self, node: Any, depth: int) -> tuple[Any, int]:
        """Return a value and how many levels it has."""
        if not isinstance(node, Node):
            self._spend(1 + _length(node) // _BYTES_PER_VALUE)
            return node, 0
        known = self._built.get(node)
        if known is None and node in self._built:
            raise InvalidArgument(f"a {node.kind} in the pickle contains itself")
        if depth + (known.height if known else 1) > MAX_NESTING:
            raise InvalidArgument(f"the pickle is nested over {MAX_NESTING} deep")
        if known:
            self._spend(known.size)
            return known.value, known.height
        self._built[node], before = None, self._count
        self._spend(1)
        values, height = [], 1
        for part in (*node.parts, *node.additions.values()):
            value, below = self._visit(part, depth + 1)
            values.append(value)
            height = max(height, below + 1)
        value = self._make(node, values)
        self._built[node] = _Built(value, height, self._count - before)
        return value, height

    def _spend(self, count: int) -> None:
        self._count += count
        if self._count > self._max_count:
            raise InvalidArgument(
                f"the pickle repeats its parts so often that they come to over {MAX_REPEATS:,} "
                "values; put bulk data in tensors"
            )

    def _make(self, node: Node, values: list[Any]) -> Any:
        match node.kind, values:
            case "list", _:
                return values
            case "tuple", _:
                return tuple(values)
            case "dict", _:
                return dict(zip(_as_keys(values[::2]), values[1::2], strict=True))
            case "set", _:
                return _set(values)
            case "frozenset", _:
                return _frozenset(values)
            case "reference", [reference]:
                return self._follow(reference)
            case "call", [Name(name), tuple(arguments), *additions] if name in self._constructors:
                keywords = dict(zip(node.additions, additions, strict=True))
                try:
                    return self._constructors[name](*arguments, **keywords)
                except LucidError:
                    raise
                except (TypeError, ValueError, OverflowError):
                    raise damaged_error(f"{name} has the wrong arguments or attributes") from None
        raise damaged_error("it calls something that is not a constructor")


def expect(value: object, kind: type[_Value]) -> _Value:
    """Return a constructor's argument, if it has just this type."""
    if type(value) is not kind:
        raise TypeError
    return value


def as_sizes(value: object) -> Shape:
    """Return a constructor's argument, if it can be a shape or its strides."""
    sizes = expect(value, tuple)
    if len(sizes) > _MAX_RANK or not all(0 <= expect(each, int) < 2**63 for each in sizes):
        raise ValueError
    return sizes


def _length(value: object) -> int:
    if isinstance(value, int):
        return value.bit_length() // 8
    return len(value) if isinstance(value, (str, bytes, bytearray)) else 0


def _as_keys(keys: list[Any]) -> list[Any]:
    try:
        hashes = Counter(map(hash, keys))
    except TypeError:
        raise damaged_error("a key is a list or something else that can change") from None
    if max(hashes.values(), default=0) > _MAX_SAME_HASH:  # a dict of them takes quadratic time
        raise InvalidArgument(f"over {_MAX_SAME_HASH} keys in the pickle have the same hash")
    if len(hashes) < len(keys) and len(set(keys)) < len(keys):
        raise damaged_error("it has a key twice")
    return keys


def _set(members: object) -> set[Any]:
    return set(_as_keys(expect(members, list)))


def _frozenset(members: object) -> frozenset[Any]:
    return frozenset(_set(members))


def _ordered_dict(*, items: Any = (), state: object = None) -> OrderedDict[Any, Any]:
    # A state dict's `_metadata` holds the versions of PyTorch's layers, which mean nothing here.
    if state is not None and set(expect(state, dict)) - {"_metadata"}:
        raise ValueError
    return OrderedDict(items)


def _encoded(text: object, encoding: object) -> bytes:
    """Protocol 2 has no instruction for bytes, and writes them as this call."""
    if expect(encoding, str) != "latin1":
        raise ValueError
    return expect(text, str).encode("latin1")


def _numpy_dtype(code: object, align: object, copy: object, *, state: object) -> np.dtype[Any]:
    if not re.fullmatch("b1|[iu][1248]|f[248]|c8|c16", expect(code, str)):
        raise InvalidType(
            f"it holds NumPy data of the type {code!r:.40}, and only numbers are read; "
            "replace that with its .tolist(), and save it again"
        )
    _, order, *_ = expect(state, tuple)
    if expect(order, str) not in ("<", ">", "|", "="):
        raise ValueError
    return np.dtype(f"{order}{code}")


def _numpy_from_bytes(
    data: object, dtype: object, shape: object, order: object
) -> npt.NDArray[Any]:
    if not isinstance(data, bytes | bytearray) or not isinstance(dtype, np.dtype):
        raise TypeError
    stored = StoredArray(as_sizes(shape), dtype, expect(order, str) == "F")
    if order not in ("C", "F") or len(data) != stored.nbytes:
        raise ValueError
    return stored.decode(np.frombuffer(data, np.uint8).copy(), stored.shape)


def _numpy_array(kind: object, shape: object, code: object, *, state: object) -> npt.NDArray[Any]:
    _, shape, dtype, is_fortran, data = expect(state, tuple)
    return _numpy_from_bytes(data, dtype, shape, "F" if expect(is_fortran, bool) else "C")


_NUMPY_CONSTRUCTORS: Constructors = {
    "multiarray.scalar": lambda dtype, data: _numpy_from_bytes(data, dtype, (), "C")[()],
    "multiarray._reconstruct": _numpy_array,
    "numeric._frombuffer": _numpy_from_bytes,
}
PLAIN_CONSTRUCTORS: Constructors = {
    "_codecs.encode": _encoded,
    "builtins.bytearray": lambda data=b"": bytearray(expect(data, bytes)),
    "builtins.bytes": lambda: b"",
    "builtins.complex": lambda real, imag: complex(expect(real, float), expect(imag, float)),
    "builtins.frozenset": _frozenset,
    "builtins.set": _set,
    "collections.Counter": lambda counts: Counter(expect(counts, dict)),
    "collections.OrderedDict": _ordered_dict,
    "numpy.dtype": _numpy_dtype,
    **{
        f"numpy.{package}.{name}": constructor
        for package in ("core", "_core")  # NumPy 1 and 2
        for name, constructor in _NUMPY_CONSTRUCTORS.items()
    },
}
PLAIN_NAMES = {*PLAIN_CONSTRUCTORS, "numpy.ndarray"}
