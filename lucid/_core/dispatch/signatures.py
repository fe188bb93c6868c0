"""The signature of a call: all that an op may decide by without looking at values.

It is a flat list in which no two different calls look alike. Python finds `1`, `1.0` and `True`
equal, so everything that could be mistaken for something else comes after its type.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from lucid._core.base.devices import device
from lucid._core.base.dtypes import dtype
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.history import catch_up

MAX_ITEMS = 64  # in a list or tuple
_MAX_LENGTH = 512  # of a signature, which also ends the walk of a list that holds itself

_HAS_HISTORY = object()
_tensor_types: set[type] = set()  # `Tensor` and its subclasses, as they are met
# The types whose instances equal nothing that an op would treat differently.
plain_types: set[type] = {int, str, type(None), type(...), dtype}
sequence_types: set[type] = {tuple, list}


def describe_all(arguments: Iterable[Any], signature: list[Any], tensors: list[Tensor]) -> bool:
    """Add arguments to a signature and their tensors to a list. False means that they have none."""
    for each in arguments:
        kind = type(each)
        if kind in _tensor_types:
            tensors.append(each)
            signature.append(each._spec)
            view = each._view
            if view is not None:  # without its offset, so that all rows of a tensor share plans
                signature.append(view.window.layout[1])
                if view.tracked:
                    catch_up(each, view)
            if each._edge is not None:
                signature.append(_HAS_HISTORY)
        elif kind in plain_types:
            signature.append(each)
        elif (
            kind is slice
            and each.step is None
            and type(each.start) in plain_types
            and type(each.stop) in plain_types
        ):
            signature += kind, each.start, each.stop, None
        elif kind in sequence_types:
            signature += kind, len(each)
            if len(each) > MAX_ITEMS or len(signature) > _MAX_LENGTH:
                return False
            if not describe_all(each, signature, tensors):
                return False
        elif kind is slice or kind is range:
            signature.append(kind)
            if not describe_all((each.start, each.stop, each.step), signature, tensors):
                return False
        elif kind is float:
            signature += float, each or repr(each)  # as text, -0.0 differs from 0.0
        elif kind is bool or kind is type:
            signature += kind, each
        elif kind is device:
            signature += kind, each._name
        elif kind is complex:
            signature += kind, repr(each)
        elif isinstance(each, np.number | np.bool_) and not isinstance(each, np.timedelta64):
            signature += kind, each.tobytes()
        elif isinstance(each, Tensor) and len(_tensor_types) < MAX_ITEMS:
            _tensor_types.add(kind)
            describe_all((each,), signature, tensors)
        else:
            return False
    return True
