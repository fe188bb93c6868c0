"""From integer ids to vectors."""

from __future__ import annotations

import mlx.core as mx

from lucid._core import (
    GENERAL,
    Op,
    Pick,
    Tensor,
    apply,
    as_index,
    needs_grad,
    rearrange,
    require_range,
)
from lucid._core.api.arguments import as_int
from lucid._core.api.decorators import op
from lucid._core.api.promotion import widened
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidIndex, mixed_devices_error
from lucid._core.base.limits import check_shape
from lucid._ops.linalg.norms import vector_norm
from lucid._ops.selection.fill_where import where
from lucid._ops.selection.gather import take_slices
from lucid._ops.selection.sparse_picks import is_sparse


@op
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Return the row of `weight` for each id in `input`. An id out of range raises.

    Args:
        input: Integer ids of any shape.
        weight: One row per id.
        padding_idx: A row that gets no gradient.
        max_norm: First shrink the rows that are used to this norm, in place, if they exceed it.
        norm_type: The order of that norm.
        scale_grad_by_freq: Divide each row's gradient by the number of its uses.
        sparse: Must be False, since gradients are dense.

    Example:
        >>> lucid.nn.functional.embedding(lucid.tensor([1, 1]), lucid.eye(2)).tolist()
        [[0.0, 1.0], [0.0, 1.0]]
    """
    if weight.ndim != 2:
        raise InvalidArgument(f"weight must have shape (ids, features), got {weight.shape}")
    if sparse:
        raise InvalidArgument("there are no sparse gradients; use sparse=False")
    if weight.is_meta and not input.is_meta:  # a model that was never filled would seem to run
        raise mixed_devices_error(input.device, weight.device)
    table, working = weight.shape, widened(weight.dtype)._mlx
    padding = padding_row(padding_idx, table[0])
    ids = _checked_ids(as_index(input, weight.device), table[0], "id", "embeddings")
    if max_norm is not None:
        _shrink_rows(weight, ids, max_norm, norm_type)

    def kernel(rows: mx.array, ids: mx.array) -> mx.array:
        if not (ids.size and rows.size):
            return mx.zeros((*ids.shape, table[1]), rows.dtype)
        return mx.take(rows, ids, 0)

    def vjp(grad: mx.array, ids: mx.array) -> tuple[mx.array | None]:
        if not grad.size:
            return (None,)
        grad = grad.astype(working)  # a sum in half precision stops growing
        if scale_grad_by_freq:
            grad = grad / mx.zeros(table[0], mx.int32).at[ids].add(1)[ids][..., None]
        if padding is not None:
            grad = mx.where((ids == padding)[..., None], 0, grad)
        return (mx.zeros(table, working).at[ids].add(grad),)

    if is_sparse(weight, (*ids.shape, table[1])) and not needs_grad(weight):
        return take_slices(weight, 0, ids)
    across = Pick((0,), (*ids.shape, table[1]), 0, range(ids.ndim), takes_slices=True)
    return rearrange(kernel, weight, by=[ids], vjp=vjp, axes=(0,), across=across)


@op
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Add a last dimension of int64 zeros, with a one at each label.

    Args:
        tensor: Integer labels from 0. One out of range raises.
        num_classes: The size of that dimension. By default the largest label decides it, and is
            evaluated to find it.

    Example:
        >>> lucid.nn.functional.one_hot(lucid.tensor([2, 0]), 3).tolist()
        [[0, 0, 1], [1, 0, 0]]
    """
    labels, count = as_index(tensor, tensor.device), as_int(num_classes, "num_classes")
    if count == -1:
        if 0 in labels.shape:
            raise InvalidArgument("no label tells the number of classes; pass num_classes")
        count = max(int(labels.max()), 0) + 1
    check_shape((count,))
    return apply(
        Op(
            GENERAL,
            lambda array: (array[..., None] == mx.arange(count)).astype(mx.int64),
            bounds=(0, 1),
            axes=(),
        ),
        _checked_ids(labels, count, "label", "classes"),
    )


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    """Return `padding_idx` counted from the front."""
    if padding_idx is None:
        return None
    if not -rows <= (row := as_int(padding_idx, "padding_idx")) < rows:
        raise InvalidArgument(f"padding_idx {row} is out of range for {rows} embeddings")
    return row % rows


def _checked_ids(ids: Tensor, count: int, noun: str, choices: str) -> Tensor:
    if not count and 0 not in ids.shape:
        raise InvalidIndex(f"there are no {choices}, so no {noun} is valid")
    return require_range(
        ids,
        0,
        count - 1,
        lambda found: InvalidIndex(
            f"{noun} {found} is out of range for {count} {choices}; expected 0 to {count - 1}"
        ),
    )


@GradMode(False)
def _shrink_rows(weight: Tensor, ids: Tensor, max_norm: float, norm_type: float) -> None:
    rows = weight[ids]
    norms = vector_norm(rows.to(widened(rows.dtype)), norm_type, -1, keepdim=True)
    weight[ids] = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows).to(rows.dtype)
