"""Joining samples into a batch.

There are two stages, because all graph building shares one lock. A worker does the first and gets
a function; the consumer calls that function to make tensors of the NumPy data. The first stage
takes every value, since the data set may go on to change what it gave.
"""

from __future__ import annotations

import copy
import dataclasses
from collections import UserDict, deque
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from lucid._core import Tensor, is_deferred
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.conversion import clone
from lucid._ops.basics.evaluation import async_eval
from lucid._ops.basics.from_data import tensor
from lucid._ops.shapes.join import stack
from lucid.utils.data._host_batches import Array, stack_on_host

Finish = Callable[[], Any]

_NUMERIC = (np.ndarray, np.number, np.bool_, int, float)


@op(planned=False)
def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, field by field.

    Args:
        batch: The samples, all of one structure.

    Returns:
        A tensor for tensors, NumPy arrays and numbers; a float64 one is on the CPU. Strings stay
        as they are. Dicts and named tuples keep their type, and other sequences give a list.

    Raises:
        InvalidArgument: The samples differ in their keys, lengths or shapes, one is of another
            kind, or an integer would be rounded to join the floats beside it.

    Example:
        >>> lucid.utils.data.default_collate([{"x": 1, "name": "a"}, {"x": 2, "name": "b"}])
        {'x': tensor([1, 2]), 'name': ['a', 'b']}
    """
    if not len(batch):
        raise InvalidArgument("expected at least one sample, got an empty batch")
    return prepare_batch(batch)()


def prepare_batch(batch: Sequence[Any]) -> Finish:
    """Do the first stage of `default_collate`."""
    first = batch[0]
    if isinstance(first, Tensor):
        stacked = stack(list(batch))
        if is_deferred(stacked):
            async_eval(stacked)
        return ready(stacked)
    if isinstance(first, str | bytes):
        return ready(copy.copy(batch))
    if isinstance(first, _NUMERIC):
        return partial(_from_array, *_stacked(batch))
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
    template = copy.copy(first) if isinstance(first, MutableMapping) else first
    return lambda: _rebuilt(template, [finish() for finish in fields])


def ready(batch: Any) -> Finish:
    """Return the second stage of a batch that needs none."""
    return lambda: batch


def copied(item: Any) -> Any:
    """Return a sample or batch that later writes to its tensors, arrays and containers leave alone.

    Objects of other kinds are shared.
    """
    if isinstance(item, Tensor):
        return clone(item)
    if isinstance(item, np.ndarray | set | bytearray):
        return copy.copy(item)
    if isinstance(item, tuple):
        build = getattr(item, "_make", tuple if type(item) is tuple else None)
        return build(map(copied, item)) if build else item
    if isinstance(item, dict | UserDict | list | deque):
        result = copy.copy(item)
        for key, each in item.items() if isinstance(item, Mapping) else enumerate(item):
            result[key] = copied(each)
        return result
    if isinstance(item, SimpleNamespace) or dataclasses.is_dataclass(type(item)):
        result = copy.copy(item)
        for name in getattr(item, "__dict__", None) or getattr(item, "__slots__", ()):
            object.__setattr__(result, name, copied(getattr(item, name)))
        return result
    return item


def default_convert(data: Any) -> Any:
    """Turn the NumPy data in one sample into tensors, as a loader without a `batch_size` does.

    Args:
        data: A sample. Dicts and named tuples keep their type, and other tuples become lists.
            Whatever is not a NumPy array or number stays as it is.

    Example:
        >>> import numpy as np
        >>> lucid.utils.data.default_convert({"x": np.arange(2), "label": 1})
        {'x': tensor([0, 1]), 'label': 1}
    """
    if isinstance(data, np.ndarray | np.generic):
        return _from_array(np.asarray(data)) if data.dtype.kind in "biufc" else data
    if isinstance(data, Mapping):
        return _rebuilt(data, [default_convert(field) for field in data.values()])
    if isinstance(data, list | tuple):
        return _rebuilt(data, [default_convert(field) for field in data])
    return data


convert_sample = default_convert  # the name that older pickles use


def _stacked(batch: Sequence[Any]) -> tuple[Array, dtypes.dtype | None]:
    try:
        return stack_on_host(batch)
    except ValueError:
        _check_alike(batch, object, np.shape, "shapes")
        raise


def _from_array(array: Array, dtype: dtypes.dtype | None = None) -> Tensor:
    # Metal has no float64, so such a batch waits on the CPU for `.to(device, dtype)`.
    return tensor(array, dtype, CPU if array.dtype == np.float64 else None)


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
