"""Saying how two sets of labels, or two blocks, differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lucid._core import Tensor
from lucid._core.base.errors import InvalidArgument
from lucid.labeled._arguments import BLOCK_AXES
from lucid.labeled._labels import Labels

if TYPE_CHECKING:
    from lucid.labeled._block import TensorBlock

SameValues = Callable[[Tensor, Tensor], bool]


class NotEqualError(InvalidArgument):
    """Two maps or blocks differ where an operation needs them to agree."""


def require_same_labels(first: Labels, second: Labels, what: str) -> None:
    """Raise `NotEqualError` unless both have the same names and entries, in the same order."""
    if first == second:
        return
    require_same_names(first.names, second.names, f"names of the {what}")
    if len(first) != len(second):
        raise NotEqualError(f"the {what} differ: {len(first)} entries against {len(second)}")
    row = int(np.flatnonzero((first.values != second.values).any(axis=1))[0])
    hint = "" if len(first.difference(second)) else "; only the order differs, so sort both"
    raise NotEqualError(
        f"the {what} differ at position {row}: "
        f"{first[row].print()} against {second[row].print()}{hint}"
    )


def require_same_names(first: object, second: object, what: str) -> None:
    """Raise `NotEqualError` unless two lists of names are equal."""
    if first != second:
        raise NotEqualError(f"the {what} differ: {first} against {second}")


def require_same_metadata(
    first: TensorBlock,
    second: TensorBlock,
    axes: Sequence[str] = BLOCK_AXES,
    gradients: bool = True,
) -> None:
    """Raise `NotEqualError` unless two blocks, and their gradients, agree along `axes`."""
    for one, other, where in side_by_side(first, second) if gradients else [(first, second, "")]:
        if "samples" in axes:
            require_same_labels(one.samples, other.samples, f"samples{where}")
        if "components" in axes:
            require_same_names(one._component_names, other._component_names, f"components{where}")
            for mine, theirs in zip(one.components, other.components, strict=True):
                require_same_labels(mine, theirs, f"components{where}")
        if "properties" in axes:
            require_same_labels(one.properties, other.properties, f"properties{where}")


def require_same_layout(first: TensorBlock, second: TensorBlock, properties: bool = True) -> None:
    """Raise `NotEqualError` unless two blocks agree on all names. Their entries may differ."""
    if properties:
        require_same_names(first.properties.names, second.properties.names, "property names")
    for one, other, where in side_by_side(first, second):
        require_same_names(one.samples.names, other.samples.names, f"sample names{where}")
        require_same_names(one._component_names, other._component_names, f"components{where}")


def require_same_blocks(first: TensorBlock, second: TensorBlock, same: SameValues) -> None:
    """Raise `NotEqualError` unless two blocks have equal metadata and `same` values."""
    require_same_metadata(first, second)
    for one, other, where in side_by_side(first, second):
        if not same(one.values, other.values):
            raise NotEqualError(f"the values{where} differ")


def identical(first: Tensor, second: Tensor) -> bool:
    """Tell whether two tensors of one shape have equal elements."""
    return not (first != second).any()


def passes(check: Callable[..., None], *arguments: object) -> bool:
    """Tell whether a check finds no difference."""
    try:
        check(*arguments)
    except NotEqualError:
        return False
    return True


def side_by_side(
    first: TensorBlock, second: TensorBlock, where: str = ""
) -> Iterator[tuple[TensorBlock, TensorBlock, str]]:
    """Yield two blocks, then each pair of their gradients, with words that locate the pair."""
    yield first, second, where
    require_same_names(sorted(first._gradients), sorted(second._gradients), f"gradients{where}")
    for name, gradient in first._gradients.items():
        yield from side_by_side(gradient, second._gradients[name], f" of gradient {name!r}{where}")
