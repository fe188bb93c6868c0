"""A spec: the shape, dtype and device of a tensor, as one object that is quick to compare."""

from __future__ import annotations

import math
import weakref

from lucid._core.base.devices import device
from lucid._core.base.dtypes import dtype
from lucid._core.base.limits import Shape
from lucid._core.base.streams import lock

_SPARE_ENTRIES = 1024


class Spec:
    """Get one from `spec_for`. Equal specs are the same object, so identity hashes them."""

    __slots__ = ("__weakref__", "device", "dtype", "nbytes", "shape")

    def __init__(self, shape: Shape, dtype: dtype, device: device) -> None:
        self.shape, self.dtype, self.device = shape, dtype, device
        self.nbytes = math.prod(shape) * dtype.itemsize

    def __repr__(self) -> str:
        return repr((self.shape, self.dtype, self.device))


# Not a WeakValueDictionary, whose callbacks would swallow a Ctrl-C that strikes in them.
_in_use: dict[tuple[Shape, dtype, str], weakref.ref[Spec]] = {}
_prune_at = _SPARE_ENTRIES


def spec_for(shape: Shape, dtype: dtype, device: device) -> Spec:
    """Return the one spec with these parts."""
    key = shape, dtype, device._name
    if (known := _in_use.get(key)) and (spec := known()):
        return spec
    with lock:
        if (known := _in_use.get(key)) and (spec := known()):
            return spec
        if len(_in_use) >= _prune_at:
            _prune()
        spec = Spec(shape, dtype, device)
        _in_use[key] = weakref.ref(spec)
        return spec


def _prune() -> None:
    global _in_use, _prune_at
    _in_use = {key: known for key, known in _in_use.items() if known()}
    _prune_at = 2 * len(_in_use) + _SPARE_ENTRIES
