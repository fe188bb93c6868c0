"""Tensors of every kind, and files built by hand."""

import io
import json

import numpy as np

import lucid
from lucid._core.base.dtypes import BY_NAME

NUMPY_DTYPES = [name for name in BY_NAME if name not in ("int4", "bfloat16")]


def tensors_of(names, device="cpu"):
    """Return tensors of these dtypes in every layout, with each dtype's extreme values."""
    tensors = {}
    for name in names:
        if name != "float64" or device == "cpu":
            base = lucid.tensor(_extremes(BY_NAME[name]), name).reshape(2, 3)
            layouts = [base, base.T, base[::-1, ::2], base[0].expand(2, 3), base[:0], base[1, 1]]
            tensors |= {f"{name}.{i}": each for i, each in enumerate(layouts)}
    return tensors


def _extremes(dtype):
    if dtype.is_complex:
        return [0, 1j, -0.0, complex(np.inf, 1), complex(2, np.nan), 0.1 - 3j]
    if dtype.is_floating_point:
        info = lucid.finfo(dtype)
        return [info.max, info.tiny, -0.0, -np.inf, np.nan, 0.1]
    low, high = dtype._limits
    return [low, high, 0, 1, high - 1, 1]


def summary(array):
    """Return what must survive a file, in a form that tells NaN and the two zeros apart."""
    return repr(array.tolist()), tuple(array.shape), str(array.dtype).split(".")[-1]


def summaries(arrays):
    return {name: summary(each) for name, each in arrays.items()}


def saved(obj, name=""):
    file = io.BytesIO()
    file.name = name
    lucid.save(obj, file)
    return file.getvalue()


def loaded(data, **options):
    return lucid.load(io.BytesIO(data), **options)


def safetensors_bytes(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
