"""Stacking numbers and NumPy arrays, in the dtype that PyTorch gives and without rounding."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor
from lucid._core.api.promotion import promote_types
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument

Array = npt.NDArray[Any]


def stack_on_host(batch: Sequence[Any]) -> tuple[Array, dtypes.dtype | None]:
    """Return the samples as one new array, and the dtype of the batch if it is not the array's."""
    stacked = np.array(batch)
    if _is_uniform(batch, stacked):
        return stacked, None
    parts = [np.asarray(sample) for sample in batch]
    is_integer = [
        isinstance(sample, int) or part.dtype.kind in "biu"
        for sample, part in zip(batch, parts, strict=True)
    ]
    if all(is_integer):
        return stacked if stacked.dtype.kind in "biu" else _wide_integers(parts), None
    others = [sample for sample, skipped in zip(batch, is_integer, strict=True) if not skipped]
    if any(np.asarray(sample).dtype.kind not in "fc" for sample in others):
        return stacked, None  # which `tensor` refuses
    # As in PyTorch, a Python float means float64 only at the head of the batch.
    leads = isinstance(batch[0], float) and not isinstance(batch[0], np.generic)
    dtype = reduce(promote_types, map(_dtype_of, others), dtypes.float64 if leads else dtypes.bool_)
    for part, is_checked in zip(parts, is_integer, strict=True):
        if is_checked:
            _check_exact(part, dtype)
    return np.array(batch, dtypes.numpy_dtype(dtype)), dtype


def _is_uniform(batch: Sequence[Any], stacked: Array) -> bool:
    if len(set(map(type, batch))) > 1:
        return False
    if isinstance(batch[0], np.ndarray):
        return len({sample.dtype for sample in batch}) == 1
    return not isinstance(batch[0], int) or stacked.dtype.kind in "biu"


def _dtype_of(sample: Any) -> dtypes.dtype:
    if isinstance(sample, np.ndarray | np.generic | Tensor):
        return dtypes.as_dtype(sample.dtype)
    return dtypes.complex64 if np.iscomplexobj(sample) else dtypes.get_default_dtype()


def _wide_integers(parts: list[Array]) -> Array:
    """Stack signed and unsigned 64-bit integers, of which NumPy would make floats."""
    exact = np.array([part.astype(object) for part in parts])
    low, high = exact.min(initial=0), exact.max(initial=0)
    for dtype in (dtypes.int64, dtypes.uint64):
        if dtypes.holds(dtype, low, high):
            return exact.astype(dtype.name)
    raise InvalidArgument(
        f"no integer dtype holds a batch that reaches from {exact.min()} to {exact.max()}; "
        "give such ids as strings, or pass a collate_fn"
    )


def _check_exact(integers: Array, dtype: dtypes.dtype) -> None:
    if not integers.size or dtypes.holds(dtype, int(integers.min()), int(integers.max())):
        return
    exact = integers.astype(object).reshape(-1)  # Python compares an int with a float exactly
    with np.errstate(over="ignore"):
        changed = exact[exact.astype(dtypes.numpy_dtype(dtype)).astype(object) != exact]
    if changed.size:
        raise InvalidArgument(
            f"the batch mixes integers with floats, and {dtype} would round {changed[0]}; "
            "give all samples one type, or pass a collate_fn"
        )
