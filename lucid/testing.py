"""Comparing results in tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor, host, layout_of
from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidArgument, InvalidType

__all__ = ["assert_close"]

_Array = npt.NDArray[Any]

_TOLERANCES = {  # (rtol, atol); other dtypes must match exactly
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise `AssertionError` unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    Args:
        actual: A tensor, a NumPy array, a number or None, or sequences and mappings of those.
        expected: The same kind of thing, in the same structure and shapes.
        allow_subclasses: Let a tensor or array be of a subclass of the other's type.
        rtol: The relative tolerance. Give both tolerances or neither; the defaults are PyTorch's
            for the dtype, such as 1.3e-6 and 1e-5 for float32, and 0 for integers.
        atol: The absolute tolerance.
        equal_nan: Let NaN match NaN.
        check_device: Require one device.
        check_dtype: Require one dtype. If they differ, the looser default tolerances hold.
        check_layout: Has no effect, since every tensor is dense.
        check_stride: Require the same strides.
        msg: A message to use instead, or a function that makes one from the usual message.

    Raises:
        AssertionError: If the two differ. The message says where, and by how much.
        InvalidType: If they are not of a kind that can be compared.

    Example:
        >>> lucid.testing.assert_close(lucid.tensor(0.1) + 0.2, lucid.tensor(0.3))
        >>> lucid.testing.assert_close({"loss": 1.0}, {"loss": 1.05}, rtol=0.1, atol=0)
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    if (rtol is None) != (atol is None):
        raise InvalidArgument("assert_close: give both rtol and atol, or neither")
    tolerances = None if rtol is None or atol is None else (rtol, atol)
    checks = {"shape": True, "dtype": check_dtype, "device": check_device, "strides": check_stride}
    attributes = [name for name, wanted in checks.items() if wanted]
    comparison = _Comparison(tolerances, equal_nan, allow_subclasses, attributes)
    for path, fault in comparison.faults(actual, expected, ""):
        message = f"{fault}\n\nThe failure is in item {path}" if path else fault
        raise AssertionError(msg(message) if callable(msg) else msg or message)


@dataclass
class _Leaf:
    """A tensor, an array or a number, on the host."""

    data: _Array
    dtype: str
    device: str = "cpu"
    strides: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape


@dataclass
class _Comparison:
    tolerances: tuple[float, float] | None
    equal_nan: bool
    allow_subclasses: bool
    attributes: list[str]

    def faults(self, actual: Any, expected: Any, path: str) -> Iterator[tuple[str, str]]:
        """Yield where in the containers something differs, and how."""
        kind = _kind(actual)
        unrelated = kind in ("tensor", "array") and type(actual) is not type(expected)
        if kind is None or kind != _kind(expected) or (unrelated and not self.allow_subclasses):
            raise InvalidType(
                f"assert_close: cannot compare {describe(actual)} with {describe(expected)}"
                f"{path and f' in item {path}'}; expected two tensors, NumPy arrays, numbers, "
                "sequences or mappings"
            )
        if kind == "sequence" and len(actual) != len(expected):
            yield path, f"The lengths differ: {len(actual)} != {len(expected)}."
        elif kind == "mapping" and actual.keys() != expected.keys():
            missing = [key for key in expected if key not in actual]
            extra = [key for key in actual if key not in expected]
            yield path, f"The keys differ: {missing} are missing and {extra} are extra."
        elif kind in ("sequence", "mapping"):
            for key in actual if kind == "mapping" else range(len(actual)):
                yield from self.faults(actual[key], expected[key], f"{path}[{key!r}]")
        elif kind != "none" and (fault := self._leaf_fault(_leaf(actual), _leaf(expected))):
            yield path, fault

    def _leaf_fault(self, actual: _Leaf, expected: _Leaf) -> str | None:
        for name in self.attributes:
            if (got := getattr(actual, name)) != (wanted := getattr(expected, name)):
                return f"The values for {name} differ: {got} != {wanted}."
        defaults = [_TOLERANCES.get(each.dtype, (0, 0)) for each in (actual, expected)]
        rtol, atol = self.tolerances or np.max(defaults, axis=0)
        first, second = actual.data.ravel(), expected.data.ravel()
        wrong, distance, relative = _mismatches(first, second, rtol, atol, self.equal_nan)
        if not wrong.size:
            return None

        def worst(errors: _Array, limit: float) -> str:
            nth = np.argmax(errors)
            at = wrong[nth]
            index = tuple([int(each) for each in np.unravel_index(at, actual.shape)])
            place = f" at index {index}" if index else ""
            return (
                f"{errors[nth]:.6g}{place}, where {first[at]!s} should be {second[at]!s} "
                f"(up to {limit:g} allowed)"
            )

        return (
            f"The values are not {'close' if rtol or atol else 'equal'}.\n\n"
            f"Mismatched elements: {wrong.size} / {first.size} ({wrong.size / first.size:.1%})\n"
            f"Greatest absolute difference: {worst(distance, atol)}\n"
            f"Greatest relative difference: {worst(relative, rtol)}"
        )


def _mismatches(
    actual: _Array, expected: _Array, rtol: float, atol: float, equal_nan: bool
) -> tuple[_Array, _Array, _Array]:
    """Return the positions that are not close, with their absolute and relative differences."""
    kinds = {actual.dtype.kind, expected.dtype.kind}
    differ = actual != expected
    if equal_nan:
        differ &= (actual == actual) | (expected == expected)
    # Python's integers neither wrap nor round.
    wide = complex if "c" in kinds else float if "f" in kinds else object
    got, wanted = actual[differ].astype(wide), expected[differ].astype(wide)
    with np.errstate(all="ignore"):
        distance, size = np.abs(got - wanted).astype(float), np.abs(wanted).astype(float)
        wrong = ~(np.isfinite(distance) & (distance <= atol + rtol * size))
        return np.flatnonzero(differ)[wrong], distance[wrong], (distance / size)[wrong]


def _kind(value: object) -> str | None:
    kinds: dict[str, Any] = {
        "tensor": Tensor,
        "array": np.ndarray,
        "number": int | float | complex | np.number | np.bool_,
        "none": type(None),
        "mapping": Mapping,
        "sequence": Sequence,
    }
    if isinstance(value, str):
        return None
    return next((name for name, types in kinds.items() if isinstance(value, types)), None)


def _leaf(value: Any) -> _Leaf:
    if isinstance(value, Tensor):
        return _Leaf(host(value), value.dtype.name, str(value.device), layout_of(value).strides)
    data = np.asarray(value.item() if isinstance(value, np.generic) else value)
    return _Leaf(data, data.dtype.name, strides=tuple([s // data.itemsize for s in data.strides]))
