import pytest

import lucid
from lucid.autograd import functional
from tests.support.peers import peer
from tests.support.table import assert_matches, flat


def pair(x, y):
    return x.sin() * y.sum(), x.square().sum()


def scalar(x, y):
    return (x.exp()[:, None] * y**3).sum()


CALLS = {
    "jacobian": lambda f, x, y, **k: f.jacobian(pair, (x, y), **k),
    "one jacobian": lambda f, x, y, **k: f.jacobian(lambda x: x[:, None] * x * y[0], x, **k),
    "vectorized": lambda f, x, y, **k: f.jacobian(pair, (x, y), vectorize=True, **k),
    "hessian": lambda f, x, y, **k: f.hessian(scalar, (x, y), **k),
    "vectorized hessian": lambda f, x, y, **k: f.hessian(scalar, (x, y), vectorize=True, **k),
    "same input twice": lambda f, x, y, **k: f.hessian(scalar, (x, x), **k),
    "vjp": lambda f, x, y, **k: f.vjp(pair, (x, y), (x, y[0]), **k),
    "vjp of a number": lambda f, x, y, **k: f.vjp(scalar, (x, y), **k),
    "jvp": lambda f, x, y, **k: f.jvp(pair, (x, y), (x, y), **k),
    "vhp": lambda f, x, y, **k: f.vhp(scalar, (x, y), (x, y), **k),
    "hvp": lambda f, x, y, **k: f.hvp(scalar, (x, y), (x, y), **k),
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_against_pytorch(name, create_graph):
    def run(xp):
        x, y = (xp.tensor(each, requires_grad=True) for each in ([0.5, -1.0], [1.0, 2.0, 0.3]))
        results = flat(CALLS[name](xp.autograd.functional, x, y, create_graph=create_graph))
        if not create_graph:
            return results, [each.requires_grad for each in results]
        total = sum(each.square().sum() for each in results)
        return results, xp.autograd.grad(total, (x, y), materialize_grads=True)

    assert_matches(run(lucid), run(peer("torch")), 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: functional.jacobian(lambda a, b: a, (x, x), strict=True), "strict=False"),
        (lambda x: functional.hessian(lucid.sum, x, strict=True), "strict=False"),
        (lambda x: functional.hessian(lucid.sin, x), "one number"),
        (lambda x: functional.vjp(lucid.sin, x), "shapes"),
        (lambda x: functional.jvp(lucid.sin, x, x[:1]), "shapes"),
        (lambda x: functional.jacobian(lucid.sin, [x]), "tuple"),
        (lambda x: functional.jacobian(lucid.sin, x, strategy="sideways"), "reverse-mode"),
    ],
)
def test_a_wrong_call_is_refused(call, message):
    with pytest.raises(lucid.LucidError, match=message):
        call(lucid.ones(2))
