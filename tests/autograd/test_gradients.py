import pytest

import lucid
from lucid.autograd import backward, grad


def test_derivatives_of_any_order_leave_grad_alone(device):
    x = lucid.tensor(2.0, requires_grad=True)
    y, values = x * x * x * x, []
    for _ in range(4):
        (y,) = grad(y, x, create_graph=True)
        values.append(y.item())
    assert (values, x.grad) == ([32, 48, 48, 24], None)


def test_gradient_at_an_intermediate_view(device):
    x = lucid.ones(4, requires_grad=True)
    middle = (x * x).reshape(2, 2)
    assert grad(middle[0].sum(), middle)[0].tolist() == [[1, 1], [0, 0]]
    middle.sum().backward()  # the pass above stopped short of `x * x`, so that is still saved
    assert x.grad.tolist() == [2, 2, 2, 2]


def test_unused_inputs(device):
    used, unused = (lucid.ones(1, requires_grad=True) for _ in range(2))
    with pytest.raises(lucid.AutogradError, match=r"input 1.*allow_unused"):
        grad(used * 2, [used, unused])
    assert grad(used * 2, [used, unused], allow_unused=True)[1] is None
    assert grad(used * 2, [used, unused], materialize_grads=True)[1].tolist() == [0]


def test_backward_from_several_results(device):
    x = lucid.ones(2, requires_grad=True)
    backward([x.sum(), x * 3], [None, lucid.tensor([1.0, 10.0])])
    assert x.grad.tolist() == [4, 31]


def test_a_gradient_that_reaches_two_inputs_counts_twice_in_the_second_derivative(device):
    x = lucid.tensor(3.0, requires_grad=True)
    double = x + x
    (slope,) = grad(double * double, x, create_graph=True)
    assert grad(slope, x)[0].item() == 8


def test_a_mixed_derivative_by_an_input_that_the_first_pass_skipped(device):
    a, b = (lucid.eye(2).requires_grad_() for _ in range(2))
    (by_a,) = grad(lucid.kron(a, b).sum() + (a @ b).sum(), a, create_graph=True)
    assert grad(by_a.sum(), b)[0].tolist() == [[6, 6], [6, 6]]
