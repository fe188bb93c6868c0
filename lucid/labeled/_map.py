"""TensorMap: blocks of one layout, each under a key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import IO, Any, Self

import numpy as np

from lucid._core import Tensor
from lucid._core.api.arguments import as_int, as_number
from lucid._core.base import devices, dtypes
from lucid._core.base.dtypes import Number
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._files.access import located
from lucid.labeled import _calculus, _moving
from lucid.labeled._arguments import Names, as_list, as_names, expect, operation
from lucid.labeled._block import TensorBlock, require_same_storage
from lucid.labeled._calculus import Scalar, as_scalar
from lucid.labeled._differences import (
    NotEqualError,
    SameValues,
    identical,
    passes,
    require_same_blocks,
    require_same_layout,
    require_same_names,
)
from lucid.labeled._format import MapRecord, read_map
from lucid.labeled._labels import Labels, LabelsEntry, checked_position
from lucid.labeled._rows import Positions
from lucid.labeled._stored import Stored
from lucid.labeled._tables import DEFAULT_ROWS, table

Key = int | Labels | LabelsEntry | Mapping[str, int]

_SCALAR = "a number or a 0-d tensor"


class TensorMap(Stored):
    """One `TensorBlock` for each entry of `keys`.

    The blocks agree on dtype, device, the names of every axis and the set of gradients. The map
    shares their values, and the blocks that were passed in stay usable.

    Args:
        keys: The labels that tell the blocks apart.
        blocks: One block for each key, in the same order.

    Example:
        >>> from lucid.labeled import Labels, TensorMap, block_from_array
        >>> blocks = [block_from_array([[1.0]]), block_from_array([[2.0]])]
        >>> tensor = TensorMap(Labels("type", [[1], [8]]), blocks)
        >>> len(tensor), tensor.block(type=8).values, (tensor * 10)[0].values
        (2, tensor([[2.]]), tensor([[10.]]))
    """

    __slots__ = ("_blocks", "_info", "_keys")
    __array_ufunc__ = None  # a NumPy scalar on the left defers to the reflected operators

    @operation
    def __init__(self, keys: Labels, blocks: Sequence[TensorBlock]) -> None:
        listed = as_list(blocks, TensorBlock, "blocks")
        if len(listed) != len(keys):
            raise InvalidArgument(
                f"expected one block for each of {len(keys)} keys, got {len(listed)}"
            )
        for position, block in enumerate(listed[1:], 1):
            with located(f"blocks 0 and {position}"):
                require_same_storage(listed[0], block, "blocks")
                require_same_layout(listed[0], block)
        self._assign(keys, [block._replace() for block in listed], {})

    @property
    def keys(self) -> Labels:
        """The labels that tell the blocks apart."""
        return self._keys

    @property
    def sample_names(self) -> list[str]:
        """The names of every block's samples."""
        return self._blocks[0].samples.names if self._blocks else []

    @property
    def component_names(self) -> list[str]:
        """The name of each component of every block."""
        return self._blocks[0]._component_names if self._blocks else []

    @property
    def property_names(self) -> list[str]:
        """The names of every block's properties."""
        return self._blocks[0].properties.names if self._blocks else []

    @property
    def dtype(self) -> dtypes.dtype | None:
        """The dtype of every block, or None without blocks."""
        return self._blocks[0].dtype if self._blocks else None

    @property
    def device(self) -> devices.device | None:
        """The device of every block, or None without blocks."""
        return self._blocks[0].device if self._blocks else None

    @operation
    def block(self, selection: Key | None = None, **kwargs: int) -> TensorBlock:
        """Return the one block at a position, or whose key matches an entry, dict or keywords.

        Args:
            selection: A position, an entry of the keys, `Labels`, or a dict from key names to
                values.
            **kwargs: Key names with the values to match, in place of `selection`.

        Raises:
            InvalidArgument: If no block matches, or several do.

        Example:
            >>> from lucid.labeled import Labels, TensorMap, block_from_array
            >>> blocks = [block_from_array([[1.0]]), block_from_array([[2.0]])]
            >>> tensor = TensorMap(Labels("type", [[1], [8]]), blocks)
            >>> tensor.block(0).values, tensor.block(type=8).values
            (tensor([[1.]]), tensor([[2.]]))
        """
        found = self.blocks(selection, **kwargs)
        if len(found) != 1:
            raise InvalidArgument(
                f"{len(found)} blocks match; give more of {self._keys.names}, or use blocks()"
            )
        return found[0]

    @operation
    def blocks(
        self, selection: Key | Sequence[int] | None = None, **kwargs: int
    ) -> list[TensorBlock]:
        """Return all blocks, those at some positions, or those whose keys match.

        Args:
            selection: What `block` takes, or a list of positions. If None, all blocks.
            **kwargs: Key names with the values to match, in place of `selection`.

        Raises:
            InvalidArgument: If no key matches.

        Example:
            >>> from lucid.labeled import Labels, TensorMap, block_from_array
            >>> blocks = [block_from_array([[1.0]]), block_from_array([[2.0]])]
            >>> tensor = TensorMap(Labels("type", [[1], [8]]), blocks)
            >>> len(tensor.blocks()), len(tensor.blocks(type=8))
            (2, 1)
        """
        if kwargs and selection is not None:
            raise InvalidType("give a selection or keywords, not both")
        selection = kwargs or selection
        if selection is None:
            return list(self._blocks)
        if isinstance(selection, LabelsEntry):
            selection = Labels._of(selection.names, selection.values[None])
        elif isinstance(selection, Mapping):
            row = [as_int(value, f"the value of {name!r}") for name, value in selection.items()]
            selection = Labels(list(selection), [row], assume_unique=True)
        if not isinstance(selection, Labels):
            several = isinstance(selection, list) or getattr(selection, "ndim", None)
            positions: Any = selection if several else [selection]
            return [self._blocks[checked_position(i, len(self), "blocks")] for i in positions]
        found = [self._blocks[position] for position in self._keys._select(selection)]
        if self._blocks and not found:
            wanted = selection[0].print() if len(selection) == 1 else "the selection"
            raise InvalidArgument(f"no key matches {wanted}; the keys are {self._keys}")
        return found

    def items(self) -> Iterator[tuple[LabelsEntry, TensorBlock]]:
        """Yield each key with its block."""
        return zip(self._keys, self._blocks, strict=True)

    def info(self) -> dict[str, str]:
        """Return a copy of the free-form text that is saved with this map."""
        return dict(self._info)

    def get_info(self, key: str) -> str | None:
        """Return one item of `info`, or None."""
        return self._info.get(key)

    @operation
    def set_info(self, key: str, value: str) -> None:
        """Set one item of `info`."""
        expect(key, str, "key")
        expect(value, str, "value")
        self._info[key] = value

    def copy(self, deep: bool = True) -> TensorMap:
        """Return a new map, with independent values if `deep`. Autograd sees through the copy.

        Args:
            deep: If false, the new map shares the values of this one.

        Example:
            >>> from lucid import labeled
            >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
            >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
            >>> tensor.copy() == tensor
            True
        """
        return self._map(lambda block: block.copy(deep))

    @operation
    def to(self, *args: Any, **kwargs: Any) -> TensorMap:
        """Return a map with every block moved or cast, as `Tensor.to` does it.

        Args:
            *args: A device, a dtype, or both.
            **kwargs: `device`, `dtype`, `copy` or `non_blocking`.

        Example:
            >>> from lucid import labeled
            >>> block = labeled.block_from_array([[1.0, 2.0], [3.0, 6.0]])
            >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
            >>> tensor.to(lucid.float16).dtype
            lucid.float16
        """
        return self._replace([block.to(*args, **kwargs) for block in self._blocks])

    @operation
    def keys_to_samples(
        self, keys_to_move: Names | Labels, *, fill_value: Number = 0.0, sort_samples: bool = True
    ) -> TensorMap:
        """Make key dimensions the last sample dimensions, stacking blocks that then share a key.

        Properties that only some of those blocks have are `fill_value` in the others.

        Args:
            keys_to_move: The names of the key dimensions, or `Labels` with those names and no
                entries.
            fill_value: What a block gets where it has no value.
            sort_samples: Sort the samples of each new block. If false, they come as first met.

        Example:
            >>> from lucid.labeled import Labels, TensorMap, block_from_array
            >>> blocks = [block_from_array([[1.0]]), block_from_array([[2.0]])]
            >>> tensor = TensorMap(Labels("type", [[1], [8]]), blocks)
            >>> merged = tensor.keys_to_samples("type")
            >>> merged.sample_names, merged[0].values.tolist()
            (['sample', 'type'], [[1.0], [2.0]])
        """
        if isinstance(keys_to_move, Labels) and len(keys_to_move):
            raise InvalidArgument("keys_to_move must be names, or Labels without entries")
        fill = self._as_fill(fill_value)
        return self._merge(
            keys_to_move, partial(_moving.along_samples, fill=fill, sort=sort_samples)
        )

    @operation
    def keys_to_properties(
        self, keys_to_move: Names | Labels, *, fill_value: Number = 0.0, sort_samples: bool = True
    ) -> TensorMap:
        """Make key dimensions the first property dimensions, joining blocks that then share a key.

        Samples that only some of those blocks have are `fill_value` in the others. `Labels` with
        entries give every block properties for exactly those entries.

        Args:
            keys_to_move: The names of the key dimensions, or `Labels` with those names.
            fill_value: What a block gets where it has no value.
            sort_samples: Sort the samples of each new block. If false, they come as first met.

        Example:
            >>> from lucid.labeled import Labels, TensorMap, block_from_array
            >>> blocks = [block_from_array([[1.0]]), block_from_array([[2.0]])]
            >>> tensor = TensorMap(Labels("type", [[1], [8]]), blocks)
            >>> merged = tensor.keys_to_properties("type")
            >>> merged.property_names, merged[0].values.tolist()
            (['type', 'property'], [[1.0, 2.0]])
        """
        wanted = keys_to_move if isinstance(keys_to_move, Labels) and len(keys_to_move) else None
        fill = self._as_fill(fill_value)
        merge = partial(_moving.along_properties, wanted=wanted, fill=fill, sort=sort_samples)
        return self._merge(keys_to_move, merge)

    @operation
    def components_to_properties(self, dimensions: Names) -> TensorMap:
        """Move components, one after the other, to the front of the property dimensions.

        Example:
            >>> from lucid import labeled
            >>> block = labeled.block_from_array(lucid.zeros(5, 3, 2), component_names="xyz")
            >>> tensor = labeled.TensorMap(labeled.Labels.single(), [block])
            >>> tensor.components_to_properties("xyz")[0].shape
            (5, 6)
        """
        names = as_names(dimensions, "dimensions")
        return self._map(lambda block: reduce(_moving.component_to_properties, names, block.copy()))

    @operation
    def print(self, max_keys: int) -> str:
        """Return a table of at most `max_keys` keys (-1 for all) with the shape of each block."""
        lines = [f"TensorMap with {len(self)} block{'' if len(self) == 1 else 's'}"]
        for first in self._blocks[:1]:
            lines[0] += f", {first.dtype.name} on {first.device}"
            lines += [
                f"samples: {self.sample_names}",
                f"components: {self.component_names}",
                f"properties: {self.property_names}",
                f"gradients: {first.gradients_list()}",
            ]
        keys, limit = self._keys, as_int(max_keys, "max_keys")
        lines += table(keys.names, keys.values, limit, lambda i: f"-> {self._blocks[i].shape}")
        return "\n    ".join(lines)

    def __repr__(self) -> str:
        return self.print(DEFAULT_ROWS)

    def __len__(self) -> int:
        return len(self._blocks)

    def __iter__(self) -> Iterator[TensorBlock]:
        return iter(self._blocks)

    def __getitem__(self, selection: Key) -> TensorBlock:
        return self.block(selection)

    @operation
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorMap):
            return NotImplemented
        return passes(self._require_same, other, identical)

    @operation
    def __add__(self, other: TensorMap | Scalar) -> TensorMap:
        return self._combine(other, _calculus.add)

    @operation
    def __sub__(self, other: TensorMap | Scalar) -> TensorMap:
        return self._combine(other, _calculus.subtract)

    @operation
    def __mul__(self, other: TensorMap | Scalar) -> TensorMap:
        return self._combine(other, _calculus.multiply)

    @operation
    def __truediv__(self, other: TensorMap | Scalar) -> TensorMap:
        return self._combine(other, _calculus.divide)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Scalar) -> TensorMap:
        return -self + other

    @operation
    def __rtruediv__(self, other: Scalar) -> TensorMap:
        return self._combine(other, _calculus.divide_into)

    @operation
    def __pow__(self, other: Scalar) -> TensorMap:
        return self._map(partial(_calculus.power, exponent=as_scalar(other, _SCALAR)))

    @operation
    def __matmul__(self, other: TensorMap) -> TensorMap:
        return self._replace(self._pairwise(other, _calculus.dot))

    @operation
    def __neg__(self) -> TensorMap:
        return self._map(lambda block: block._transform(lambda values: -values))

    def __pos__(self) -> TensorMap:
        return self

    @operation
    def __abs__(self) -> TensorMap:
        return self._map(_calculus.absolute)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._keys, list(self._blocks)), self._info

    def __setstate__(self, info: dict[str, str]) -> None:
        self._info = dict(info)

    def _assign(self, keys: Labels, blocks: Iterable[TensorBlock], info: dict[str, str]) -> None:
        self._keys, self._info = keys, dict(info)
        self._blocks = tuple([block._seal() for block in blocks])

    def _replace(self, blocks: Iterable[TensorBlock], keys: Labels | None = None) -> TensorMap:
        """Return a map with this `info`, taking over blocks that are known to fit together."""
        tensor = object.__new__(TensorMap)
        tensor._assign(self._keys if keys is None else keys, blocks, self._info)
        return tensor

    def _map(self, change: Callable[[TensorBlock], TensorBlock]) -> TensorMap:
        return self._replace(for_each_key(self._keys, change, self._blocks))

    def _take(self, positions: Positions) -> TensorMap:
        return self._replace([self._blocks[i] for i in positions], self._keys._take(positions))

    def _aligned(self, other: TensorMap) -> list[TensorBlock]:
        """Return the blocks of a map with the same keys, in this map's order."""
        require_same_names(self._keys.names, other._keys.names, "names of the keys")
        for one, two in ((self._keys, other._keys), (other._keys, self._keys)):
            for row in np.flatnonzero(two._find(one) < 0)[:1]:
                raise NotEqualError(f"the keys differ: only one map has {one[row].print()}")
        return [other._blocks[position] for position in other._keys._find(self._keys)]

    def _pairwise(self, other: TensorMap, function: Callable[..., Any]) -> list[Any]:
        return for_each_key(self._keys, function, self._blocks, self._aligned(other))

    def _require_same(self, other: TensorMap, same: SameValues) -> None:
        self._pairwise(other, partial(require_same_blocks, same=same))

    def _combine(self, other: object, function: Callable[..., TensorBlock]) -> TensorMap:
        if isinstance(other, TensorMap):
            return self._replace(self._pairwise(other, function))
        scalar = as_scalar(other, f"a TensorMap, {_SCALAR}")
        return self._map(lambda block: function(block, scalar))

    def _as_fill(self, fill_value: Number) -> Number:
        fill, dtype = as_number(fill_value, "fill_value"), self.dtype
        if dtype is not None and not dtype._differentiable and (fill.imag or fill.real % 1):
            raise InvalidArgument(f"a fill_value of {fill} does not fit {dtype}; cast with .to()")
        return fill

    def _merge(self, keys_to_move: Names | Labels, merge: _moving.Merge) -> TensorMap:
        keys, blocks = _moving.merge_blocks(self._keys, self._blocks, keys_to_move, merge)
        return self._replace(blocks, keys)

    def __lucid_tensors__(self) -> Iterator[Tensor]:
        """Yield every tensor held, for `lucid.eval`."""
        for block in self._blocks:
            yield from block.__lucid_tensors__()

    @classmethod
    def _read(cls, stream: IO[bytes]) -> Self:
        record = read_map(stream)
        blocks: list[TensorBlock] = []
        with located("keys"):
            keys = Labels(*record.keys)
        for position, block in enumerate(record.blocks):
            with located(f"block {position}"):
                blocks.append(TensorBlock._from_record(block))
        tensor = cls(keys, blocks)
        tensor._info = record.info
        return tensor

    def _record(self) -> MapRecord:
        return MapRecord(self._keys._record(), [b._record() for b in self._blocks], self._info)


def for_each_key(
    keys: Labels, function: Callable[..., Any], *arguments: Iterable[Any]
) -> list[Any]:
    """Call a function once per key. An error says which key it is about."""
    results: list[Any] = []
    try:
        for each in zip(*arguments, strict=True):
            results.append(function(*each))
    except LucidError:
        with located(f"block {keys[len(results)].print()}"):
            raise
    return results
