import gc
import weakref

import pytest

import lucid
from lucid.autograd import Function
from tests.support.peers import peer
from tests.support.table import assert_matches


def define(xp, **methods):
    return type("Custom", (xp.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()})


def saves_its_input(xp, x, y):
    def forward(ctx, a, power, b):
        assert ctx.needs_input_grad == (True, False, False) and not (a * 2).requires_grad
        ctx.save_for_backward(a, None, b)
        ctx.power = power
        return a**power * b

    def backward(ctx, grad):
        a, nothing, b = ctx.saved_tensors
        return grad * ctx.power * a ** (ctx.power - 1) * b, nothing, None

    return define(xp, forward=forward, backward=backward).apply(x, 3, y.detach())


def saves_its_output(xp, x, y):
    return define(
        xp,
        forward=lambda a, scale=2: (a * scale).exp(),
        setup_context=lambda ctx, inputs, output: (
            ctx.save_for_backward(output),
            setattr(ctx, "scale", inputs[1]),
        ),
        backward=lambda ctx, grad: (grad * ctx.scale * ctx.saved_tensors[0], None),
    ).apply(x * y)


def returns_its_saved_input(xp, x, y):
    def forward(ctx, a):
        ctx.save_for_backward(a)
        return a

    backward = lambda ctx, grad: -3 * grad * ctx.saved_tensors[0]  # noqa: E731
    return define(xp, forward=forward, backward=backward).apply(x) * y


def has_mixed_outputs(xp, x, y, materialize=True):
    def forward(ctx, a, b):
        signs = a.sign()
        ctx.mark_non_differentiable(signs)
        ctx.set_materialize_grads(materialize)
        return a + b, "text", signs, a.long(), a - b

    def backward(ctx, used, text, signs, whole, unused):
        assert text is None
        for grad in (signs, whole, unused):
            assert grad.tolist() == [0, 0, 0] if materialize else grad is None
        return used, used, None  # broadcast for b, and a None to spare

    total, text, signs, whole, _ = define(xp, forward=forward, backward=backward).apply(x, y[0])
    assert text == "text" and not signs.requires_grad and not whole.requires_grad
    return total * total * signs


def leaves_unused_gradients_out(xp, x, y):
    return has_mixed_outputs(xp, x, y, materialize=False)


def exp_in_place(xp):
    def forward(ctx, a):
        ctx.mark_dirty(a.exp_())
        ctx.save_for_backward(a)
        return a

    return define(xp, forward=forward, backward=lambda ctx, grad: grad * ctx.saved_tensors[0])


def writes_its_input(xp, x, y):
    product = x * y
    assert exp_in_place(xp).apply(product) is product
    return product


def writes_a_view(xp, x, y):
    product = x * y
    exp_in_place(xp).apply(product[1:])
    return product


def runs_backward_inside_backward(xp, x, y):
    def forward(ctx, a):
        ctx.save_for_backward(a)
        return a.sin()

    def backward(ctx, grad):
        with xp.enable_grad():
            (a,) = ctx.saved_tensors
            return xp.autograd.grad(a.sin(), a, grad, create_graph=True)

    return define(xp, forward=forward, backward=backward).apply(x * y)


@pytest.mark.parametrize(
    "program",
    [
        saves_its_input,
        saves_its_output,
        returns_its_saved_input,
        has_mixed_outputs,
        leaves_unused_gradients_out,
        writes_its_input,
        writes_a_view,
        runs_backward_inside_backward,
    ],
)
def test_values_and_two_derivatives_agree_with_pytorch(device, program):
    def run(xp):
        leaves = [xp.tensor(v, requires_grad=True) for v in ([0.5, -1.0, 1.5], [0.3, 0.7, -0.2])]
        result = program(xp, *leaves)
        first = xp.autograd.grad(result.sum(), leaves, create_graph=True, materialize_grads=True)
        second = xp.autograd.grad((first[0] * first[0]).sum(), leaves, materialize_grads=True)
        return result, first, second

    assert_matches(run(lucid), run(peer("torch")), 1e-5)


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda ctx, g: g, "1 gradients for 2 arguments"),
        (lambda ctx, g: (g, None, g), "3 gradients for 2 arguments"),
        (lambda ctx, g: (g[:2], None), r"shape \(2,\).* argument 0; .* shape \(3,\)"),
        (lambda ctx, g: (g[0], None), r"shape \(\).* argument 0"),
        (lambda ctx, g: (1.0, None), "float 1.0 for argument 0"),
        (lambda ctx, g: (g, g), "argument 1; expected None$"),
    ],
)
def test_wrong_gradients_raise(backward, message):
    x = lucid.ones(3, requires_grad=True)
    result = define(lucid, forward=lambda ctx, a, k: a * k, backward=backward).apply(x, k=2)
    with pytest.raises(lucid.LucidError, match=f"Custom.backward returned .*{message}"):
        result.sum().backward()
    assert x.grad is None


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda ctx, a: ctx.save_for_backward(3), "attribute of ctx"),
        (lambda ctx, a: ctx.saved_tensors, "only while backward runs"),
        (lambda ctx, a: ctx.mark_dirty(a.add_(1)), "be returned"),
        (lambda ctx, a: (ctx.mark_dirty(a.add_(1)), a), "leaf"),
        (lambda ctx, a: (None, a * 2), "no static method backward"),
    ],
)
def test_misuse_raises_and_changes_nothing(forward, message):
    x = lucid.ones(1, requires_grad=True)
    with pytest.raises(lucid.LucidError, match=message):
        define(lucid, forward=forward).apply(x)[1].backward()
    assert x.tolist() == [1]


def test_a_function_needs_forward_and_apply():
    with pytest.raises(TypeError, match="forward"):
        Function.apply()
    with pytest.raises(TypeError, match=r"Custom\.apply"):
        exp_in_place(lucid)()(lucid.ones(1))


def test_nothing_is_recorded_without_grad():
    identity, x = define(lucid, forward=lambda ctx, a: a), lucid.ones(1, requires_grad=True)
    with lucid.autograd.no_grad():
        assert not identity.apply(x).requires_grad
    assert x.requires_grad and not identity.apply(x.detach()).requires_grad


@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_output_does_not_alias_an_argument(requires_grad):
    x = lucid.ones(2, requires_grad=requires_grad)
    define(lucid, forward=lambda ctx, a: a.view_as(a)).apply(x).zero_()
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("program", [saves_its_output, writes_its_input])
@pytest.mark.parametrize("run_backward", [False, True])
def test_no_cycle_keeps_a_saved_output_alive(program, run_backward):
    x = lucid.ones(3, requires_grad=True)
    gc.disable()
    try:
        result = program(lucid, x, x)
        if run_backward:
            result.sum().backward(retain_graph=True)
        value = weakref.ref(result._storage.value)
        del result
        assert value() is None
    finally:
        gc.enable()


def test_backward_frees_what_was_saved():
    x = lucid.ones(3, requires_grad=True)
    result = saves_its_output(lucid, x, 1)
    result.backward(x)
    with pytest.raises(lucid.LucidError, match="retain_graph"):
        result.backward(x)
