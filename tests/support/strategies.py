"""Hypothesis strategies for shapes and index keys."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
filled_shapes = hnp.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=4)

_bounds = st.none() | st.integers(-6, 6) | st.sampled_from([2**31, -(2**63), 10**30])
_steps = st.none() | st.sampled_from([1, 2, 3, -1, -2, -3, 2**31 - 1, -(10**30)])
slices = st.builds(slice, _bounds, _bounds, _steps)


def numbered(shape, dtype="int64"):
    """Return an array whose elements all differ."""
    return np.arange(math.prod(shape)).reshape(shape).astype(dtype)


def positions(size, shape):
    """Valid indices, negative ones too, for a dimension that is not empty."""
    return hnp.arrays("int64", shape, elements=st.integers(-size, size - 1))


@st.composite
def keys(draw, shape, kinds=("int", "slice", "none", "array", "mask")):
    """A key for `shape` that mixes the given kinds of part. Its arrays need not broadcast."""
    parts, dim, ellipsis = [], 0, False
    index_shape = draw(st.sampled_from([(1,), (2,), (3,), (2, 2), (0,)]))
    while dim < len(shape) and (ellipsis or draw(st.integers(0, 7))):
        kind, size = draw(st.sampled_from([*kinds, "ellipsis"])), shape[dim]
        if kind == "ellipsis" and not ellipsis:
            part, used, ellipsis = ..., draw(st.integers(0, len(shape) - dim)), True
        elif kind == "none" and len(parts) < 6:
            part, used = None, 0
        elif kind == "int" and size:
            part, used = draw(st.integers(-size, size - 1)), 1
        elif kind == "array" and size:
            part, used = draw(positions(size, st.sampled_from([index_shape, (1,)]))), 1
        elif kind == "mask":
            used = draw(st.integers(0 if len(parts) < 6 else 1, min(2, len(shape) - dim)))
            part = draw(hnp.arrays("bool", shape[dim : dim + used]))
        else:
            part, used = draw(slices), 1
        parts.append(part)
        dim += used
    return tuple(parts)
