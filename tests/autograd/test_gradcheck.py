import pytest

import lucid
from lucid.autograd import Function, gradcheck, gradgradcheck

SINGLE = {"eps": 1e-2, "atol": 1e-2}


def doubles(*values):
    return lucid.tensor(values, dtype=lucid.float64, requires_grad=True)


def square_with(rule):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return rule(grad, *ctx.saved_tensors)

    return Square.apply


@pytest.mark.parametrize("check", [gradcheck, gradgradcheck])
def test_right_derivatives_pass_and_inputs_are_left_alone(check):
    x, y, unused = doubles(0.1, -2.0), doubles(3.0), doubles(1.0)
    square = square_with(lambda grad, x: 2 * x * grad)
    assert check(lambda a, k, b, _: (square(a) * b * k, a.long(), b.detach()), (x, 2, y, unused))
    assert (x.tolist(), x.grad, x.is_leaf) == ([0.1, -2.0], None, True)


@pytest.mark.parametrize(
    "rule",
    [
        lambda grad, x: 2.01 * x * grad,
        lambda grad, x: 2 * x,
        lambda grad, x: None,
        lambda grad, x: grad * float("nan"),
    ],
)
def test_a_wrong_gradient_fails(rule):
    assert gradcheck(square_with(rule), doubles(1.5), raise_exception=False) is False
    with pytest.raises(lucid.LucidError, match=r"output 0\[0\] by input 0\[0\] .* give 3$"):
        gradcheck(square_with(rule), doubles(1.5))


def test_a_lost_history_fails():
    assert not gradcheck(lambda x: x.detach() * 2, doubles(1.0), raise_exception=False)


@pytest.mark.parametrize(
    "rule", [lambda grad, x: 2 * x.detach() * grad, lambda grad, x: (2 * x * grad).detach()]
)
def test_a_wrong_second_derivative_fails(rule):
    square, x = square_with(rule), doubles(1.5, 2.0)
    assert gradcheck(square, x)
    assert not gradgradcheck(square, x, doubles(1.0, 2.0).detach(), raise_exception=False)
    with pytest.raises(lucid.LucidError, match="gradients as outputs"):
        gradgradcheck(square, x)


def test_inputs_that_the_function_closes_over_are_checked():
    weight = doubles(2.0)
    assert gradcheck(lambda _: weight * weight, weight)


def test_complex_gradients_must_be_conjugated(device):
    z = lucid.tensor([1 + 2j, -0.5j], requires_grad=True)
    assert gradcheck(square_with(lambda grad, x: 2 * x.conj() * grad), z, **SINGLE)
    with pytest.raises(lucid.LucidError, match=r"\.imag"):
        gradcheck(square_with(lambda grad, x: 2 * x * grad), z, **SINGLE)


def test_single_precision_says_what_to_do(device):
    x = lucid.tensor([0.7, 30.0], requires_grad=True)
    advice = r"'cpu', lucid.float64.*'metal'.*eps=1e-2"
    with pytest.warns(lucid.LucidWarning, match=advice), pytest.raises(RuntimeError, match=advice):
        gradcheck(lucid.sin, x)
    assert gradcheck(lucid.sin, x, **SINGLE) and gradgradcheck(lucid.sin, x, **SINGLE)


def test_a_check_of_nothing_raises():
    with pytest.raises(ValueError, match="no input requires grad"):
        gradcheck(lucid.sin, lucid.ones(1))
    with pytest.raises(ValueError, match="got float"):
        gradcheck(lambda x: x.item(), doubles(1.0))
