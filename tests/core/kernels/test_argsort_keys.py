from functools import partial

import numpy as np
import pytest

import lucid
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.ops import LANEWISE, Op
from lucid._core.kernels.argsort_keys import MANY, argsort_keys
from tests.support.processes import needs_fork, run_python


@pytest.mark.parametrize("count", [MANY, MANY + 1])
@pytest.mark.parametrize("kept", [2**64 - 1, 0xFF000000000000FF], ids=["distinct", "tied"])
@pytest.mark.parametrize("two_threads", [False, True])
def test_it_is_a_stable_argsort(count, kept, two_threads):
    keys = np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) & np.uint64(kept)
    order = apply(
        Op(LANEWISE, partial(argsort_keys, on_two_threads=two_threads)),
        lucid.tensor(keys, device="cpu"),
    )
    np.testing.assert_array_equal(order.numpy(), np.argsort(keys, kind="stable"))


def test_a_seed_gives_one_long_permutation_however_it_is_sorted(device, unfused):
    def drawn(draw):
        lucid.manual_seed(3)
        return draw().numpy()

    expected = drawn(lambda: lucid.randperm(MANY, device="cpu"))
    for draw in (lambda: lucid.randperm(MANY), lucid.compile(lambda: lucid.randperm(MANY))):
        np.testing.assert_array_equal(drawn(draw), expected)


@needs_fork
def test_the_second_thread_needs_no_metal_and_survives_a_fork():
    program = f"""
        import os
        total = lambda: lucid.randperm({MANY}).sum().item()
        print(total(), flush=True)
        if not os.fork():
            print(total(), flush=True)
            os._exit(0)
        os.wait()
    """
    printed = run_python(program, LUCID_EMULATE_METAL="0", LUCID_DEVICE="cpu")
    assert printed.split() == [str(sum(range(MANY)))] * 2
