"""The fixed home of what pickles refer to but has no public name.

Saved pickles spell these as `lucid._pickling.<name>`, so this module and its names must stay,
wherever the definitions go.
"""

from lucid._core.base.context import GradMode
from lucid._core.base.dtypes import as_dtype
from lucid._ops.basics.gradients import HookHandle
from lucid._ops.linalg.determinants import SlogdetResult
from lucid._ops.linalg.eigen import EigenResult
from lucid._ops.linalg.least_squares import LstsqResult
from lucid._ops.linalg.orthogonal import QRResult, SVDResult
from lucid._ops.linalg.top_level import LegacySVDResult
from lucid._ops.reductions.axes import ValuesAndIndices
from lucid._ops.reductions.extrema import MinAndMax
from lucid._tensor.pickling import rebuild
from lucid.array_api._data_types import FloatInfo, IntegerInfo
from lucid.array_api._inspection import Info
from lucid.array_api._sets import UniqueAll, UniqueCounts, UniqueInverse
from lucid.nn._hook_handles import Hook, RemovableHandle
from lucid.nn._members import InvalidName
from lucid.nn._state import IncompatibleKeys, load_weights
from lucid.nn._state_hooks import call_for_effect
from lucid.nn.utils._norm_hooks import SpectralNorm, WeightNorm
from lucid.utils.data._collate import convert_sample
from lucid.utils.data._epoch import Progress

__all__ = [
    "EigenResult",
    "FloatInfo",
    "GradMode",
    "Hook",
    "HookHandle",
    "IncompatibleKeys",
    "Info",
    "IntegerInfo",
    "InvalidName",
    "LegacySVDResult",
    "LstsqResult",
    "MinAndMax",
    "Progress",
    "QRResult",
    "RemovableHandle",
    "SVDResult",
    "SlogdetResult",
    "SpectralNorm",
    "UniqueAll",
    "UniqueCounts",
    "UniqueInverse",
    "ValuesAndIndices",
    "WeightNorm",
    "as_dtype",
    "call_for_effect",
    "convert_sample",
    "load_weights",
    "rebuild",
]
