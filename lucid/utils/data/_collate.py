"""Joining samples into a batch.

There are two stages, because all graph building shares one lock. A worker does the first, which
uses only NumPy, and gets a function; the consumer calls that function to make the tensors.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core import Tensor
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.from_data import tensor
from lucid._ops.shapes.join import stack

Finish = Callable[[], Any]

_NUMERIC = (np.ndarray, np.number, np.bool_, int, float)


@op(planned=False)
def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, field by field.

    Tensors, NumPy arrays and numbers give a tensor, and strings stay as they are. Dicts and named
    tuples keep their type, and other sequences give a list.
    """
    if not len(batch):
        raise InvalidArgument("expected at least one sample, got an empty batch")
    return prepare_batch(batch)()


def prepare_batch(batch: Sequence[Any]) -> Finish:
    """Do the first stage of `default_collate`."""
    first = batch[0]
    if isinstance(first, Tensor):
        return partial(stack, batch)
    if isinstance(first, str | bytes):
        return lambda: batch
    if isinstance(first, _NUMERIC):
        return partial(_from_array, _stacked(batch))
    if isinstance(first, Mapping):
        _check_alike(batch, Mapping, set, "keys")
        fields = [prepare_batch([sample[key] for sample in batch]) for key in first]
    elif isinstance(first, Sequence):
        _check_alike(batch, Sequence, len, "lengths")
        fields = [prepare_batch(column) for column in zip(*batch, strict=True)]
    else:
        raise InvalidType(
            f"cannot batch {describe(first)}; give tensors, NumPy arrays, numbers, strings, or "
            "dicts and sequences of those, or pass a collate_fn"
        )
    return lambda: _rebuilt(first, [finish() for finish in fields])


def convert_sample(sample: Any) -> Any:
    """Turn the NumPy data in a sample that is not batched into tensors."""
    if isinstance(sample, np.ndarray | np.generic):
        return _from_array(np.asarray(sample)) if sample.dtype.kind in "biufc" else sample
    if isinstance(sample, Mapping):
        return _rebuilt(sample, [convert_sample(field) for field in sample.values()])
    if isinstance(sample, list | tuple):
        return _rebuilt(sample, [convert_sample(field) for field in sample])
    return sample


def _stacked(batch: Sequence[Any]) -> npt.NDArray[Any]:
    try:
        return np.array(batch)
    except ValueError:
        _check_alike(batch, object, np.shape, "shapes")
        raise


def _from_array(array: npt.NDArray[Any]) -> Tensor:
    # Metal has no float64, so such a batch waits on the CPU for `.to(device, dtype)`.
    return tensor(array, device=CPU if array.dtype == np.float64 else None)


def _check_alike(
    batch: Sequence[Any], kind: type[Any], measure: Callable[[Any], object], name: str
) -> None:
    expected = measure(batch[0])
    for sample in batch:
        if not isinstance(sample, kind):
            raise InvalidType(f"cannot batch {describe(batch[0])} with {describe(sample)}")
        if (found := measure(sample)) != expected:
            raise InvalidArgument(
                f"cannot batch samples with the {name} {expected} and {found}; "
                "make them alike, or pass a collate_fn"
            )


def _rebuilt(template: Any, fields: list[Any]) -> Any:
    if not isinstance(template, Mapping):
        return type(template)(*fields) if hasattr(template, "_fields") else fields
    result = copy.copy(template) if isinstance(template, MutableMapping) else {}
    result.update(zip(template, fields, strict=True))
    return result
