import io

import mlx.core as mx
import numpy as np
import pytest

from lucid._core.base.streams import has_gpu, on_cpu
from lucid._core.kernels import summation


def count_sums(array):
    graph = io.StringIO()
    mx.export_to_dot(graph, array)
    return graph.getvalue().count('"Sum"')


@pytest.mark.parametrize(
    ("shape", "axes", "is_plain"),
    [((1024, 3), [0], True), ((32, 2, 8, 8), [0, 2, 3], True), ((2049, 2), [0], False)],
)
def test_a_gpu_sums_in_blocks_only_past_what_its_threads_keep_accurate(
    shape, axes, is_plain, monkeypatch
):
    monkeypatch.setattr(summation, "_builds_for_gpu", lambda: True)
    data = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)
    total = summation.accurate_sum(mx.array(data), axes)
    assert (count_sums(total) == 1) == is_plain
    np.testing.assert_array_equal(np.array(total), data.sum(tuple(axes)))


def test_a_detour_over_the_cpu_sums_in_blocks():
    assert summation._builds_for_gpu() == has_gpu()
    with on_cpu():
        assert count_sums(summation.accurate_sum(mx.ones(1024), [0])) > 1
