import gc
import weakref

import pytest

import lucid
from tests.support.table import FLOATS, Case, Fails, T, table_test


def after_backward(prepare):
    def call(xp, x):
        y = x * x
        prepare(y)
        (y * y).sum().backward()
        return x.grad, y.grad if y.requires_grad else None

    return call


CASES = [
    Case("detach", T(2, 3)),
    Case("detach_", T(2, 3)).using(call=lambda xp, x: (x * 2).detach_().requires_grad),
    Case("requires_grad_", T(2, 3)).using(call=lambda xp, x: x.detach().requires_grad_().is_leaf),
    *[
        Case(name, T(2, 3)).using(call=after_backward(prepare), dtypes=FLOATS, tolerance=2)
        for name, prepare in {
            "backward": lambda y: None,
            "retain_grad": lambda y: y.retain_grad(),
            "register_hook": lambda y: (y.retain_grad(), y.register_hook(lambda grad: -grad)),
        }.items()
    ],
    Fails("backward", T(1), error=RuntimeError, match="does not require grad"),
    Fails("requires_grad_", T(1, dtype="int64"), error=TypeError, match="int64"),
]

test_table = table_test(CASES)


@pytest.fixture
def x(device):
    return lucid.tensor([1.0, 2.0], requires_grad=True)


def test_gradients_accumulate_in_place_and_alias_nothing(x):
    y, weight = lucid.ones(2, requires_grad=True), lucid.ones(2)
    (x + y).backward(weight)
    first = x.grad
    (x * 2).sum().backward()
    assert x.grad is first
    assert (x.grad.tolist(), y.grad.tolist(), weight.tolist()) == ([3, 3], [1, 1], [1, 1])


def test_a_result_of_several_elements_needs_a_gradient(x):
    with pytest.raises(lucid.AutogradError, match=r"\.sum\(\)"):
        (x * 2).backward()
    with pytest.raises(lucid.AutogradError, match=r"shape \(2,\)"):
        (x * 2).backward(lucid.ones(3))


def test_backward_uses_the_values_that_the_forward_saw(x):
    factor = lucid.tensor([3.0, 4.0])
    loss = (x * x * factor).sum()
    factor.zero_()
    x.data.mul_(100)
    loss.backward()
    assert x.grad.tolist() == [6, 16]


def test_integer_and_bool_results_are_constants(x):
    (x.int() * x + x.bool() * x + x.long().float()).sum().backward()
    assert x.grad.tolist() == [2, 3]


def test_a_second_pass_needs_retain_graph(x):
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(lucid.AutogradError, match="retain_graph=True"):
        (loss + x.sum()).backward()
    assert x.grad.tolist() == [4, 8]


def test_backward_frees_what_it_saved_without_the_cycle_collector(x):
    gc.disable()
    try:
        hidden = x * 2
        saved, loss = weakref.ref(hidden._storage.value), (hidden * hidden).sum()
        del hidden
        assert saved() is not None
        loss.backward()
        assert saved() is None
    finally:
        gc.enable()


def test_a_long_graph_needs_no_recursion():
    x = y = lucid.ones(1, requires_grad=True)
    for _ in range(30_000):
        y = y + x
    y.backward()
    assert x.grad.item() == 30_001


def test_the_gradient_of_a_long_broadcast_is_accurate(device):
    scale = lucid.ones((), requires_grad=True)
    (lucid.full((2_000_000,), 0.1) * scale).sum().backward()
    assert scale.grad.item() == pytest.approx(200_000, rel=1e-5)


def test_hooks_chain_see_the_total_and_can_be_removed(x):
    seen = []
    x.register_hook(lambda grad: grad * 10)
    x.register_hook(lambda grad: seen.append(grad.tolist()))
    x.register_hook(lambda grad: grad * 0).remove()
    (x + x[0]).sum().backward()
    assert seen == [x.grad.tolist()] == [[30, 10]]


def test_a_hook_that_fails_leaves_every_grad_alone(x):
    other = lucid.ones(2, requires_grad=True)
    x.register_hook(lambda grad: grad[:1])
    with pytest.raises(lucid.AutogradError, match="hook must return"):
        (x * other).sum().backward()
    assert x.grad is other.grad is None


def test_retain_grad_follows_in_place_updates(x):
    y = x * 2
    y.retain_grad()
    y *= 3
    (y * y).sum().backward()
    assert y.grad.tolist() == [12, 24]


def test_backward_to_chosen_inputs(x):
    other = lucid.ones(2, requires_grad=True)
    (x * other).sum().backward(inputs=[other])
    assert (x.grad, other.grad.tolist()) == (None, [1, 2])


def test_detach_shares_values_but_not_history(x):
    y = x * 2
    alias = y.detach()
    alias += 1
    y.sum().backward()
    assert (y.tolist(), alias.requires_grad, x.grad.tolist()) == ([3, 5], False, [2, 2])
    with pytest.raises(lucid.AutogradError, match="detach"):
        y.requires_grad = False


def test_assigning_data_keeps_the_leaf(x):
    x.data = lucid.ones(3, dtype=lucid.float16)
    (x * 2).sum().backward()
    assert (x.is_leaf, x.grad.tolist(), x.grad.dtype) == (True, [2, 2, 2], lucid.float16)
    with pytest.raises(ValueError, match="grad"):
        x.grad = lucid.ones(2)


def test_hooks_survive_freezing(x):
    x.register_hook(lambda grad: grad * 3)
    x.requires_grad_(False).requires_grad_(True).sum().backward()
    assert x.grad.tolist() == [3, 3]
