from math import inf

import pytest

import lucid
from lucid.nn.utils import clip_grad_norm_
from tests.support.table import FLOATS, Case, Fails, T, table_test


def clipped(xp, grads, *args, by="norm"):
    parameters = [xp.zeros_like(grad) for grad in grads]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = grad.clone()
    total = getattr(xp.nn.utils, f"clip_grad_{by}_")(iter([*parameters, xp.ones(2)]), *args)
    return total, [parameter.grad for parameter in parameters]


CASES = [
    Case("nn.utils.clip_grad_norm_", [T(3, 4), T(), T(5)], *args).using(
        call=clipped, dtypes=(*FLOATS, "complex64"), grad=0, variants=("strided",)
    )
    for args in ([1.0], [100], [inf], [0.5, 1], [0.5, inf], [0.5, "inf"], [2, 3.0])
]
CASES += [
    Case("nn.utils.clip_grad_value_", [T(3, 4), T()], limit, by="value").using(
        call=clipped, dtypes=FLOATS, grad=0
    )
    for limit in (0, 1.5, inf)
]
CASES += [Fails("nn.utils.clip_grad_value_", T(2), -1, match="negative")]

test_table = table_test(CASES)


def with_grad(*values, dtype=lucid.float32):
    parameter = lucid.zeros(len(values), dtype=dtype)
    parameter.grad = lucid.tensor(values, dtype=dtype)
    return parameter


def test_clipping_is_lazy_and_counts_a_shared_parameter_once(evaluations):
    parameter = with_grad(3, 4)
    total = clip_grad_norm_([parameter, parameter], 1)
    assert not evaluations
    assert [total.item(), *parameter.grad.tolist()] == pytest.approx([5, 0.6, 0.8])


def test_half_precision_is_clipped_past_its_largest_norm(device):
    parameter = with_grad(6e4, 6e4, 6e4, 6e4, dtype=lucid.float16)
    clip_grad_norm_(parameter, 1)
    assert parameter.grad.tolist() == [0.5] * 4


def test_a_non_finite_norm_can_raise(device):
    parameter = with_grad(inf, 1)
    with pytest.raises(lucid.InvalidArgument, match="is inf"):
        clip_grad_norm_(parameter, 1, error_if_nonfinite=True)
    assert parameter.grad.tolist() == [inf, 1]


def test_no_gradients_have_norm_zero(device):
    assert clip_grad_norm_([], 1).item() == 0
