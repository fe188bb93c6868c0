"""Two calls share a plan only if no op could tell them apart."""

import itertools
import math

import numpy as np
import pytest

import lucid
from lucid._core.api.decorators import op
from lucid._core.dispatch.signatures import MAX_ITEMS
from tests.support.planning import outcome, without_plans

pytestmark = pytest.mark.usefixtures("prompt_plans")

NUMBERS = [
    0, 1, -1, -2, 2**64, False, True, 0.0, -0.0, 1.0, math.nan, math.inf, 0j, 1 + 0j,
    np.bool_(1), np.int8(1), np.uint8(1), np.int64(1), np.float16(1), np.float32(1), np.float64(1),
    np.float32(0.0), np.float32(-0.0), np.float32("nan"), np.complex64(1),
]  # fmt: skip
OTHERS = [
    None, ..., "1", "0.0", "-0.0", "cpu", lucid.device("cpu"), "int64", lucid.int64, int, np.int64,
    float, bool, tuple, dict, complex(1, -0.0), lucid.Generator(), lucid.Generator(),
    (), [], (1,), [1], (1.0,), (True,), ((1,),), ([1],), [(1,)], (1, 1), ((1,), 1), (1, (1,)),
    ((1, 1),), ((), ()), (((),),), slice(1), slice(True), slice(1.0), slice(1, None),
    slice(0, 1, 1), slice(None, 1, 1), range(1), range(0), range(1, 1),
]  # fmt: skip


def counted_op():
    """Return an op that takes anything, and a list that grows whenever its body runs."""
    runs = []

    @op
    def anything(*args, **kwargs):
        runs.append(1)
        return lucid.zeros(1)

    return anything, runs


def assert_one_plan_each(calls):
    anything, runs = counted_op()
    for count, (args, kwargs) in enumerate(calls, 1):
        anything(*args, **kwargs)
        assert len(runs) == count, f"{args, kwargs} took the plan of another call"
    for args, kwargs in calls:
        anything(*args, **kwargs)
        assert len(runs) == len(calls), f"{args, kwargs} has no plan"


def test_plain_arguments_that_python_finds_equal_are_told_apart():
    assert_one_plan_each([((each,), {}) for each in NUMBERS + OTHERS])


def test_positions_and_keywords_are_told_apart():
    positional = [(), (1,), (1, 2), ("a", 1), (("a",), 1), (dict, ("a",), 1), (tuple, 1, 1)]
    keywords = [{}, {"a": 1}, {"b": 1}, {"a": 1, "b": 2}, {"b": 1, "a": 2}, {"a": (1, 2)}]
    assert_one_plan_each([*itertools.product(positional, keywords)])


def test_tensors_are_told_apart_by_spec_strides_and_history():
    square, leaf = lucid.ones(2, 2), lucid.ones(2, 2, requires_grad=True)
    tensors = [square, square.half(), square.to("metal"), lucid.ones(4), lucid.ones(()), leaf]
    tensors += [square[:], square.T, square[0, 0], square[0].expand(2, 2), square[::-1], leaf[:]]
    assert_one_plan_each(
        [((x,), {}) for x in tensors] + [((square, (2, 1)), {}), (([square],), {})]
    )


def test_values_offsets_and_the_kind_of_history_do_not_matter():
    anything, runs = counted_op()
    leaf = lucid.nn.Parameter(lucid.ones(3))
    for x in [*lucid.rand(4, 3), lucid.ones(9)[5:8], leaf, leaf * 2]:
        anything(x)
    assert len(runs) == 2


def test_a_view_has_history_as_soon_as_its_base_has():
    weight = lucid.tensor(3.0, requires_grad=True)
    for _ in range(3):
        base = lucid.ones(2, 2).half()
        row = base[1]
        assert not row.sigmoid().requires_grad
        base.mul_(weight)
        assert row.sigmoid().requires_grad


def holding_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "argument",
    [np.ones(1), np.timedelta64(1), {}, {1}, b"1", len, [0] * (MAX_ITEMS + 1), holding_itself()],
    ids=lambda each: type(each).__name__,
)
def test_other_arguments_run_the_body_each_time(argument):
    anything, runs = counted_op()
    for _ in range(2):
        anything(argument), anything(keyword=(slice(argument),))
    assert len(runs) == 4


@pytest.mark.parametrize("dtype", [lucid.bool, lucid.uint8, lucid.int64, lucid.half, lucid.float32])
@pytest.mark.parametrize(
    "call", [lucid.mul, lambda x, n: x.clone().fill_(n), lambda x, n: lucid.full((2,), n)]
)
def test_each_number_gives_its_own_result(call, dtype):
    x = lucid.ones(2, dtype=dtype)
    with without_plans():
        expected = [outcome(lambda n=n: call(x, n), [x])[1] for n in NUMBERS]
    for _ in range(2):
        assert [outcome(lambda n=n: call(x, n), [x])[1] for n in NUMBERS] == expected


def test_zero_keeps_its_sign():
    for zero in [0.0, -0.0, np.float32(0.0), np.float32(-0.0)] * 2:
        assert (1 / (lucid.ones(1) * zero)).item() == math.copysign(math.inf, zero)


def test_a_change_of_default_dtype_reaches_planned_calls():
    x = lucid.arange(3)
    try:
        for dtype in [lucid.float32, lucid.float64, lucid.float16, lucid.float32]:
            lucid.set_default_dtype(dtype)
            for _ in range(3):
                assert {each.dtype for each in (lucid.ones(2), x / 2, lucid.rand(1))} == {dtype}
    finally:
        lucid.set_default_dtype(lucid.float32)


def test_a_change_of_default_device_reaches_planned_calls():
    def devices():
        return {str(make(2).device) for make in (lucid.ones, lucid.randperm) * 3}

    try:
        for default, inner in itertools.product(["cpu", "metal"], repeat=2):
            lucid.set_default_device(default)
            with lucid.device(inner):
                with lucid.device("cpu"):
                    assert devices() == {"cpu"}
                assert devices() == {inner}
            assert devices() == {default}
    finally:
        lucid.set_default_device(None)


def test_the_grad_mode_reaches_planned_calls():
    x = lucid.ones(2, 2, dtype=lucid.half, requires_grad=True)
    for mode in [False, True] * 3:
        with lucid.set_grad_enabled(mode):
            factor = lucid.linalg.qr(x.float()).R
            results = x + 1, x.T, x.softmax(0), lucid.nn.functional.linear(x, x), factor
        assert [each.requires_grad for each in results] == [mode] * 5
