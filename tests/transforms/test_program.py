"""Fused kernels stay within the buffers that Metal gives one kernel."""

import io
import re

import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.dispatch.running import read

ROWS = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)


def weighted_terms(xp, *rows):
    """Left to itself, MLX makes a kernel of 29 buffers of this."""
    return [sum((n + 0.5) * rows[n] + (n + 0.25) * rows[n + 12] for n in range(12))]


def pieces(xp, x, *_):
    result = x
    for n in range(12):
        result = xp.where(x > n / 7 - 1, x * (n + 1.5) + (n + 0.25), result)
    return [result]


def buffers_of_kernels(tensors):
    drawing = io.StringIO()
    mx.export_to_dot(drawing, *[read(each).array for each in tensors])
    lines = drawing.getvalue().splitlines()
    names = [re.search(r"\d+", line)[0] for line in lines if 'label ="Compiled' in line]
    return [sum(name in line.split(" -> ") for line in lines) for name in names]


@pytest.mark.parametrize("function", [weighted_terms, pieces])
@pytest.mark.parametrize("device", ["metal"], indirect=True)
def test_a_wide_kernel_is_cut_and_stays_fused(device, function):
    results = lucid.compile(lambda *rows: function(lucid, *rows))(*map(lucid.tensor, ROWS))
    assert 4 < max(buffers_of_kernels(results)) <= 31 - 3
    np.testing.assert_allclose(results[0].numpy(), function(np, *ROWS)[0], 1e-5)
