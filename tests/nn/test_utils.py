from math import inf

import pytest

import lucid
from lucid.nn.utils import clip_grad_norm_
from tests.support.peers import peer
from tests.support.table import FLOATS, Case, Fails, T, assert_matches, table_test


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


def test_vectors_and_norms_of_parameters_match_pytorch(device):
    def outcome(xp):
        utils, vector = xp.nn.utils, xp.arange(9.0)
        layer = utils.skip_init(xp.nn.Linear, 3, 2, device=vector.device)
        utils.vector_to_parameters(vector, layer.parameters())
        joined = utils.parameters_to_vector(layer.parameters())
        joined.square().sum().backward()
        grads = [each.grad for each in layer.parameters()]
        norms = [utils.get_total_norm(grads, order) for order in (2, 1, inf)]
        utils.clip_grads_with_norm_(layer.parameters(), 3, norms[0])
        return joined, layer.weight, norms, grads, utils.get_total_norm([])

    assert_matches(outcome(lucid), outcome(peer("torch")), 1e-6)


def test_a_short_vector_changes_no_parameter():
    layer = lucid.nn.utils.skip_init(lucid.nn.Linear, 2, 2)
    with pytest.raises(lucid.InvalidArgument, match="a vector of 6 elements"):
        lucid.nn.utils.vector_to_parameters(lucid.ones(5), layer.parameters())
    assert not layer.weight.any()


def test_unpacking_matches_pytorch(device):
    def outcome(xp):
        rnn, x = xp.nn.utils.rnn, xp.arange(12.0).reshape(6, 2).requires_grad_()
        packed = rnn.pack_sequence(x.split([1, 3, 2]), enforce_sorted=False)
        parts = rnn.unpack_sequence(packed)
        padded = rnn.pad_sequence(parts, batch_first=True)
        cut = rnn.unpad_sequence(padded, xp.tensor([0, 2, 2]), batch_first=True)
        casts = [getattr(packed, name)().data for name in ("half", "long", "int", "byte", "cpu")]
        grads = xp.autograd.grad(xp.cat(cut).square().sum(), x)
        return parts, cut, casts, grads, rnn.invert_permutation(packed.sorted_indices)

    assert_matches(outcome(lucid), outcome(peer("torch")), 0)
