import math

import pytest

import lucid


@pytest.fixture(autouse=True)
def _default_options():
    yield
    lucid.set_printoptions(profile="default")


@pytest.mark.parametrize(
    ("data", "options", "text"),
    [
        (3, {}, "tensor(3)"),
        ([1.0, -20.0], {}, "tensor([  1., -20.])"),
        ([[0.5, 1], [2, math.nan]], {}, "tensor([[0.5000, 1.0000],\n        [2.0000,    nan]])"),
        ([1e-6, 1], {}, "tensor([1.0000e-06, 1.0000e+00])"),
        ([True, False], {}, "tensor([ True, False])"),
        ([1.5 - 2j], {}, "tensor([1.5000-2.j])"),
        ([[], []], {}, "tensor([], size=(2, 0))"),
        ([-8], {"dtype": "int4"}, "tensor([-8], dtype=lucid.int4)"),
        ([1.5], {"dtype": "bfloat16"}, "tensor([1.5000], dtype=lucid.bfloat16)"),
        ([1], {"device": "metal"}, "tensor([1], device='metal')"),
        ([1.0], {"requires_grad": True}, "tensor([1.], requires_grad=True)"),
    ],
)
def test_small_tensors(data, options, text):
    assert repr(lucid.tensor(data, **options)) == text


def test_a_large_tensor_is_summarised():
    expected = "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=(2000,))"
    assert str(lucid.arange(2000)) == expected
    assert len(str(lucid.ones(1).expand(10**9, 10**9)).splitlines()) == 7


def test_options():
    lucid.set_printoptions(precision=1, threshold=3, edgeitems=1)
    assert str(lucid.arange(4) + 0.25) == "tensor([0.2, ..., 3.2], shape=(4,))"
    lucid.set_printoptions(profile="full")
    assert "..." not in str(lucid.arange(2000))
    with pytest.raises(ValueError, match="edgeitems"):
        lucid.set_printoptions(edgeitems=0)
