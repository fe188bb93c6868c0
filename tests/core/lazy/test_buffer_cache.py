"""MLX's cache of freed buffers. Its limit is process-wide, so each test has its own process."""

import mlx.core as mx
import pytest

from tests.support.processes import run, run_python

pytestmark = pytest.mark.skipif(mx.metal.is_available(), reason="Metal's cache tends itself")

FILL_WITH_STALE_BUFFERS = """
import mlx.core as mx

def limit():
    found = mx.set_cache_limit(2**40)
    mx.set_cache_limit(found)
    return found

def fill():
    stale = [mx.zeros((limit() // 32,), mx.uint8) for _ in range(32)]
    mx.eval(stale)
    del stale
    mx.synchronize()
    assert mx.get_cache_memory() > 0.95 * limit()
"""


def test_a_cache_full_of_stale_buffers_takes_a_new_result():
    program = """
from lucid._core.base.streams import streams

fill()
before, size = limit(), limit() // 2
result = lucid.zeros(size, dtype=lucid.uint8) + 1
lucid.eval(result)
mx.synchronize(streams["cpu"])
cached = mx.get_cache_memory()
del result
print(mx.get_cache_memory() - cached >= size, limit() == before > 32 * 2**20)
"""
    assert run_python(FILL_WITH_STALE_BUFFERS + program) == "True True"


@pytest.mark.parametrize("size", [0, 2**20, 2**31])
@pytest.mark.parametrize("order", ["{set}; import lucid", "import lucid; fill(); {set}"])
def test_a_limit_that_the_user_sets_stands(order, size):
    start = order.format(set=f"mx.set_cache_limit({size})")
    program = f"{start}\n(lucid.ones(2**24) + 1).sum().item()\nprint(limit())"
    assert run("-c", FILL_WITH_STALE_BUFFERS + program) == str(size)
