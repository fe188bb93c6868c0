"""Each scenario gives in Lucid what it gives in PyTorch."""

import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import assert_matches


def reversible_layer(xp, x):
    weight = xp.tensor(3.0, requires_grad=True)

    class Recomputed(xp.autograd.Function):
        @staticmethod
        def forward(ctx, x, note):
            ctx.save_for_backward(x.detach())
            return x.sin() * weight

        @staticmethod
        def backward(ctx, grad):
            with xp.enable_grad():
                (again,) = ctx.saved_tensors
                again.requires_grad = True
                xp.autograd.backward(again.sin() * weight, grad, retain_graph=True)
            return again.grad, None

    Recomputed.apply(x, []).sum().backward()
    return x.grad, weight.grad


def separate_setup(xp, x):
    seen = []

    class Sorted(xp.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x, scale, shift=1):
            values, order = (x * scale + shift).sort()
            return values, order, values * 2

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.mark_non_differentiable(output[1])
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(output[1], inputs[1])

        @staticmethod
        def vjp(ctx, grad, of_order, of_double):
            seen.extend([*ctx.needs_input_grad, of_order, of_double])
            order, scale = ctx.saved_tensors
            return grad[order.argsort()] * scale, None, None

    values, order, _ = Sorted.apply(x, xp.tensor(-2.0))
    return seen, order.requires_grad, xp.autograd.grad(values.square().sum(), x)


def differentiable_once(xp, x):
    class Square(xp.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        @xp.autograd.function.once_differentiable
        def backward(ctx, grad):
            return 2 * grad * ctx.saved_tensors[0]

    (slope,) = xp.autograd.grad(Square.apply(x).square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.sum().backward()
    return slope


def gradient_penalty(xp, x):
    (slope,) = xp.autograd.grad(x**3, x, xp.ones(2), True, True, only_inputs=True)
    (slope.norm() - 1).square().backward()
    return x.grad


def batched_weights(xp, x):
    unused = xp.ones(1, requires_grad=True)
    return xp.autograd.grad(
        x * x.flip(0), (x, unused), xp.eye(2), allow_unused=True, is_grads_batched=True
    )


def stepping_in_backward(xp, x):
    def step(leaf):
        leaf.sub_(leaf.grad / 4)
        leaf.grad = None

    handle = x.register_post_accumulate_grad_hook(step)
    x.square().sum().backward()
    xp.autograd.grad(x.sum(), x)
    handle.remove()
    x.square().sum().backward()
    return x, x.grad


@pytest.mark.parametrize(
    "scenario",
    [
        reversible_layer,
        separate_setup,
        differentiable_once,
        gradient_penalty,
        batched_weights,
        stepping_in_backward,
    ],
)
def test_against_pytorch(scenario, device):
    got, want = (
        scenario(xp, xp.tensor([0.5, 2.0], requires_grad=True)) for xp in (lucid, peer("torch"))
    )
    assert_matches(got, want, 1e-5)


def test_only_a_leaf_takes_a_post_accumulate_hook():
    with pytest.raises(lucid.AutogradError, match="leaf"):
        (lucid.ones(1, requires_grad=True) * 2).register_post_accumulate_grad_hook(print)
