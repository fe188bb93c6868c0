from math import inf, nan

import numpy as np
import pytest

import lucid
from lucid.testing import assert_close
from tests.support.peers import peer


def tensors(actual, expected, dtype="float32", other=None, **options):
    return lambda xp: (
        xp.tensor(actual, dtype=getattr(xp, dtype)),
        xp.tensor(expected, dtype=getattr(xp, other or dtype)),
        options,
    )


def plain(actual, expected, **options):
    return lambda xp: (actual, expected, options)


COMPARISONS = [
    *[
        tensors([1 + error], [1], dtype)
        for dtype in ("float16", "bfloat16", "float32", "float64", "complex64")
        for error in (1e-7, 1e-6, 1e-4, 9e-4, 1e-2, 1e-1)
    ],
    tensors([], []),
    tensors([1], [[1]]),
    tensors([nan], [nan]),
    tensors([nan, 1], [nan, 1], equal_nan=True),
    tensors([nan], [1], equal_nan=True),
    tensors([inf], [inf]),
    tensors([1], [inf], rtol=1, atol=1),
    tensors([1], [2], rtol=0.5, atol=0),
    tensors([2], [1], rtol=0.5, atol=0),
    tensors([1], [1], rtol=0.5),
    tensors([2**62], [2**62 + 1], "int64"),
    tensors([5], [6], "uint8", rtol=0, atol=1),
    tensors([True], [False], "bool"),
    tensors([1], [1], "float32", "float64"),
    tensors([1], [1.0005], "float16", "float64", check_dtype=False),
    plain(1.0, 1 + 1e-8),
    plain(1, 1.0),
    plain(1, 1.0, check_dtype=False),
    plain(1j, 1.1j),
    plain(np.float32(1), 1.0),
    plain([1, (2.0, None)], (1, [2.0, None])),
    plain([1], [1, 2]),
    plain({"a": 1, "b": 2}, {"b": 2, "a": 1}),
    plain({"a": 1}, {"b": 1}),
    plain(np.ones(2), np.ones(2) + 1e-9),
    plain(np.ones(2), np.ones(2, np.float32)),
    plain("a", "a"),
    lambda xp: (xp.ones(1), np.ones(1, np.float32), {}),
    lambda xp: (xp.ones(()), 1.0, {}),
    lambda xp: (xp.ones(2, 2).T, xp.ones(2, 2), {}),
    lambda xp: (xp.ones(2, 2).T, xp.ones(2, 2), {"check_stride": True}),
]


def outcome(xp, make):
    actual, expected, options = make(xp)
    try:
        return xp.testing.assert_close(actual, expected, **options)
    except (AssertionError, TypeError, ValueError) as error:
        return next(k for k in (AssertionError, TypeError, ValueError) if isinstance(error, k))


@pytest.mark.parametrize("make", COMPARISONS, ids=range(len(COMPARISONS)))
def test_verdicts_agree_with_pytorch(make):
    assert outcome(lucid, make) is outcome(peer("torch"), make)


def test_the_message_says_what_differs_and_where(device):
    actual, expected = lucid.tensor([[1.0, 2], [3, 44]]), lucid.tensor([[1.0, 1], [3, 40]])
    with pytest.raises(AssertionError) as caught:
        assert_close({"w": [actual]}, {"w": [expected]})
    for part in (
        "2 / 4 (50.0%)",
        "absolute difference: 4 at index (1, 1), where 44.0 should be 40.0",
        "relative difference: 1 at index (0, 1)",
        "item ['w'][0]",
    ):
        assert part in str(caught.value)


def test_the_message_can_be_replaced_or_extended():
    with pytest.raises(AssertionError, match=r"^mine$"):
        assert_close(1, 2, msg="mine")
    with pytest.raises(AssertionError, match=r"^step 3: The values are not equal"):
        assert_close(1, 2, msg=lambda usual: f"step 3: {usual}")


def test_devices_must_match_unless_told_otherwise():
    x = lucid.ones(2)
    assert_close(x.to("metal"), x, check_device=False)
    with pytest.raises(AssertionError, match="metal != cpu"):
        assert_close(x.to("metal"), x)
