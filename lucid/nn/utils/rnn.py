"""Batches of sequences that differ in length."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from lucid._core import cast, from_host
from lucid._core.api.arguments import as_int, as_ints, as_tensors, describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, device
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import check_allocation
from lucid._ops.shapes.join import stack
from lucid._tensor import Tensor
from lucid.nn.functional._arguments import check_choice, check_shape_of
from lucid.nn.functional._padding import pad

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Sequences without their padding, as a named tuple. `pack_padded_sequence` makes one.

    Args:
        data: The first step of every sequence, longest sequence first, then the second, and so on.
        batch_sizes: How many sequences reach each step. It stays on the CPU.
        sorted_indices: The place in the batch of each sequence, or None if that was sorted.
        unsorted_indices: The inverse of that order.

    Example:
        >>> packed = lucid.nn.utils.rnn.pack_sequence([lucid.tensor([1, 2, 3]), lucid.tensor([4])])
        >>> packed.data.tolist(), packed.batch_sizes.tolist()
        ([1, 4, 2, 3], [2, 1, 1])
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        """Work out the inverse order, unless it is given."""
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Do `Tensor.to` on the data, and move the orders with it."""
        data = self.data.to(*args, **kwargs)
        orders = [None if order is None else order.to(data.device) for order in self[2:]]
        return self if data is self.data else type(self)(data, self.batch_sizes, *orders)

    def cpu(self) -> Self:
        """Do `to("cpu")`."""
        return self.to(CPU)

    def double(self) -> Self:
        """Do `to(lucid.float64)`."""
        return self.to(dtypes.float64)

    def float(self) -> Self:
        """Do `to(lucid.float32)`."""
        return self.to(dtypes.float32)

    def half(self) -> Self:
        """Do `to(lucid.float16)`."""
        return self.to(dtypes.float16)

    def long(self) -> Self:
        """Do `to(lucid.int64)`."""
        return self.to(dtypes.int64)

    def int(self) -> Self:
        """Do `to(lucid.int32)`."""
        return self.to(dtypes.int32)

    def short(self) -> Self:
        """Do `to(lucid.int16)`."""
        return self.to(dtypes.int16)

    def char(self) -> Self:
        """Do `to(lucid.int8)`."""
        return self.to(dtypes.int8)

    def byte(self) -> Self:
        """Do `to(lucid.uint8)`."""
        return self.to(dtypes.uint8)

    def _sizes(self) -> list[builtins.int]:
        """Read `batch_sizes`, and check that the fields agree."""
        as_tensors([self.data, self.batch_sizes])
        sizes = list(as_ints(self.batch_sizes.tolist(), "batch_sizes"))
        falling = sizes and sizes[-1] > 0 and sizes == sorted(sizes, reverse=True)
        if not falling or self.data.shape[:1] != (sum(sizes),):
            raise InvalidArgument(
                f"batch_sizes must be positive, never rise, and add up to the rows of the data, "
                f"got {describe(sizes)} for shape {self.data.shape}"
            )
        check_shape_of("sorted_indices", self.sorted_indices, (sizes[0],))
        check_shape_of("unsorted_indices", self.unsorted_indices, (sizes[0],))
        return sizes


@op(planned=False)
def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences that differ in length, and fill the gaps.

    Args:
        sequences: Tensors of shape `(length, ...)`, which agree in their other dimensions.
        batch_first: Give the shape `(batch, longest, ...)`.
        padding_value: What fills the gaps.
        padding_side: `"right"` pads after each sequence, and `"left"` before it.

    Returns:
        A tensor of shape `(longest, batch, ...)`, in the dtype of the first sequence.

    Example:
        >>> sequences = [lucid.tensor([1, 2]), lucid.tensor([3])]
        >>> lucid.nn.utils.rnn.pad_sequence(sequences, batch_first=True).tolist()
        [[1, 2], [3, 0]]
    """
    check_choice("padding_side", padding_side, ("right", "left"))
    listed = _as_sequences(sequences)
    first = listed[0]
    for each in listed:
        if not each.ndim or each.shape[1:] != first.shape[1:]:
            raise InvalidArgument(
                "sequences must have a length and agree in their other dimensions, "
                f"got shapes {first.shape} and {each.shape}"
            )
    longest, padded = max(map(len, listed)), []
    for each in listed:
        ends = (0, longest - len(each)) if padding_side == "right" else (longest - len(each), 0)
        amounts = (0, 0) * (each.ndim - 1) + ends
        padded.append(pad(cast(each, first.dtype), amounts, value=padding_value))
    return stack(padded, 0 if batch_first else 1)


@op(planned=False)
def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drop the padding from a batch, so that a recurrent layer skips it.

    Args:
        input: Of shape `(longest, batch, ...)`, padded on the right.
        lengths: The length of each sequence, from 1 to `longest`. A tensor is read.
        batch_first: The shape is `(batch, longest, ...)`.
        enforce_sorted: Require the longest sequences first. False sorts them, and notes the order.

    Raises:
        InvalidArgument: If the lengths do not fit the batch, or rise although they must not.

    Example:
        >>> packed = lucid.nn.utils.rnn.pack_padded_sequence(lucid.tensor([[1, 3], [2, 0]]), [2, 1])
        >>> packed.data, packed.batch_sizes
        (tensor([1, 3, 2]), tensor([2, 1]))
    """
    if input.ndim < 2:
        raise InvalidArgument(f"expected a length and a batch dimension, got shape {input.shape}")
    steps = input.transpose(0, 1) if batch_first else input
    longest, batch = steps.shape[:2]
    given = as_ints(lengths.tolist() if isinstance(lengths, Tensor) else lengths, "lengths")
    if len(given) != batch or not given or not 1 <= min(given) <= max(given) <= longest:
        raise InvalidArgument(
            f"expected one length from 1 to {longest} for each of {batch} sequences, "
            f"got {describe(list(given))}"
        )
    counts = np.array(given)
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise InvalidArgument("lengths must not rise; sort the batch, or give enforce_sorted=False")
    order = np.argsort(-counts, kind="stable")
    times, places = np.nonzero(np.arange(counts.max())[:, None] < counts[order])
    data = steps.flatten(0, 1).index_select(0, _index(times * batch + order[places], input.device))
    orders = [] if enforce_sorted else [_index(x, input.device) for x in (order, order.argsort())]
    return PackedSequence(data, _index(np.bincount(times), CPU), *orders)


@op(planned=False)
def pack_sequence(sequences: Iterable[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Do `pad_sequence` and then `pack_padded_sequence`.

    Args:
        sequences: Tensors of shape `(length, ...)`, which agree in their other dimensions.
        enforce_sorted: Require the longest first. False sorts them, and notes the order.

    Example:
        >>> lucid.nn.utils.rnn.pack_sequence([lucid.tensor([1, 2]), lucid.tensor([3])]).data
        tensor([1, 3, 2])
    """
    listed = _as_sequences(sequences)
    padded = pad_sequence(listed)
    return pack_padded_sequence(padded, [len(each) for each in listed], False, enforce_sorted)


@op(planned=False)
def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`, and put the sequences back in their order.

    Args:
        sequence: The packed batch.
        batch_first: Give the shape `(batch, longest, ...)`.
        padding_value: What fills the gaps.
        total_length: The length to pad to, if more than that of the longest sequence.

    Returns:
        The batch, of shape `(longest, batch, ...)`, and its lengths, which are on the CPU.

    Example:
        >>> from lucid.nn.utils.rnn import pack_sequence, pad_packed_sequence
        >>> packed = pack_sequence([lucid.tensor([1, 2]), lucid.tensor([3])])
        >>> [each.tolist() for each in pad_packed_sequence(packed, batch_first=True)]
        [[[1, 2], [3, 0]], [2, 1]]
    """
    if not isinstance(sequence, PackedSequence):
        raise InvalidType(f"expected a PackedSequence, got {describe(sequence)}")
    data, sizes = sequence.data, sequence._sizes()
    length = len(sizes) if total_length is None else as_int(total_length, "total_length")
    if length < len(sizes):
        raise InvalidArgument(f"total_length is {length}, but a sequence has {len(sizes)} steps")
    check_allocation((length, sizes[0]), 8)
    filled = np.arange(sizes[0]) < np.pad(sizes, (0, length - len(sizes)))[:, None]
    sources = np.where(filled, filled.cumsum().reshape(filled.shape) - 1, len(data))
    rows, lengths = _index(sources, data.device), _index(filled.sum(0), CPU)
    if (order := sequence.unsorted_indices) is not None:
        rows, lengths = rows.index_select(1, order), lengths.index_select(0, order.cpu())
    with_filler = pad(data, (0, 0) * (data.ndim - 1) + (0, 1), value=padding_value)
    return with_filler[rows.t() if batch_first else rows], lengths


@op(planned=False)
def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`: return a copy of each sequence, without the padding on its right.

    Args:
        padded_sequences: Of shape `(longest, batch, ...)`.
        lengths: The length of each sequence. A tensor is read.
        batch_first: The shape is `(batch, longest, ...)`.

    Example:
        >>> lucid.nn.utils.rnn.unpad_sequence(lucid.tensor([[1, 3], [2, 0]]), [2, 1])
        [tensor([1, 2]), tensor([3])]
    """
    rows = padded_sequences if batch_first else padded_sequences.transpose(0, 1)
    given = as_ints(lengths.tolist() if isinstance(lengths, Tensor) else lengths, "lengths")
    if len(given) != len(rows) or min(given, default=0) < 0:
        raise InvalidArgument(
            f"expected a length for each of {len(rows)} sequences, got {describe(list(given))}"
        )
    return [rows[place, :length].clone() for place, length in enumerate(given)]


@op(planned=False)
def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`: return the sequences in the order that they came in."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))


@op(planned=False)
def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """Return the order that undoes an order of indices, or None for None."""
    return None if permutation is None else permutation.argsort()


def _as_sequences(sequences: Iterable[Tensor]) -> list[Tensor]:
    return as_tensors(list(sequences) if isinstance(sequences, Tensor) else sequences)


def _index(positions: npt.NDArray[Any], device: device) -> Tensor:
    return from_host(positions, dtypes.int64, device)
