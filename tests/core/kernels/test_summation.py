import io

import mlx.core as mx
import numpy as np
import pytest

from lucid._core.base.streams import on_cpu
from lucid._core.kernels import summation


def count_sums(array):
    graph = io.StringIO()
    mx.export_to_dot(graph, array)
    return graph.getvalue().count('"Sum"')


@pytest.mark.parametrize(
    ("shape", "axes", "sums"),
    [
        ((1024, 3), [0], 1),
        ((32, 2, 8, 8), [0, 2, 3], 1),
        ((32, 2, 32, 32), [0, 2, 3], 2),
        ((4096, 2), [0], 2),
    ],
)
def test_a_gpu_sums_in_blocks_only_past_what_its_threads_keep_accurate(
    shape, axes, sums, monkeypatch
):
    monkeypatch.setattr(summation, "builds_on_gpu", lambda: True)
    data = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)
    total = summation.accurate_sum(mx.array(data), axes)
    assert count_sums(total) == sums
    np.testing.assert_array_equal(np.array(total), data.sum(tuple(axes)))


def test_a_detour_over_the_cpu_sums_in_blocks():
    with on_cpu():
        assert count_sums(summation.accurate_sum(mx.ones(1024), [0])) > 1
