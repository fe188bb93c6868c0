import dataclasses
import warnings

import numpy as np
import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import assert_matches

pytestmark = pytest.mark.usefixtures("unfused")


def loss(w, x):
    return ((x @ w).tanh() ** 2).sum()


def tree_loss(params, x):
    return loss(params["w"] * params["scale"][0], x), x.sum()


def compiled(xp, function):
    return lucid.compile(function) if xp is lucid else function


def vjp_of_two(F, w, x):
    outputs, pull_back = F.vjp(lambda a, b: (b @ a, a.sin()), w, x)
    return outputs, pull_back(outputs)


def closure_gradient(xp, F, w, x):
    w.requires_grad_()
    F.vmap(F.grad(lambda row: loss(w, row)))(x).square().sum().backward()
    return w.grad


# Each takes the library, its `func`, a (3, 2) matrix and a (4, 3) batch.
PROGRAMS = {
    "grad": lambda xp, F, w, x: F.grad(loss)(w, x),
    "argnums": lambda xp, F, w, x: F.grad_and_value(loss, (1, 0))(w, x),
    "same tensor twice": lambda xp, F, w, x: F.grad(lambda a, b: (a * b * b).sum())(w, w),
    "unused": lambda xp, F, w, x: F.grad(lambda a, b: b.sum())(w, x),
    "tree and aux": lambda xp, F, w, x: F.grad(tree_loss, has_aux=True)(
        {"w": w, "scale": [x[0, 0]]}, x
    ),
    "grad of grad": lambda xp, F, w, x: F.grad(F.grad(F.grad(lambda a: a.sin() * a)))(w[0, 0]),
    "inner closure": lambda xp, F, w, x: F.grad(lambda a: a * F.grad(lambda b: a * b * b)(a))(
        w[0, 0]
    ),
    "vjp": lambda xp, F, w, x: vjp_of_two(F, w, x),
    "vmap of a vjp function": lambda xp, F, w, x: F.vmap(F.vjp(lambda a: a.exp(), x[0])[1])(x),
    "jvp": lambda xp, F, w, x: F.jvp(lambda a, b: ((b @ a).exp(), a * 2), (w, x), (w + 1, x * x)),
    "jvp of grad": lambda xp, F, w, x: F.jvp(F.grad(lambda a: loss(a, x)), (w,), (w,)),
    "grad of jvp": lambda xp, F, w, x: F.grad(lambda a: F.jvp(loss, (a, x), (a, x))[1])(w),
    "jacrev": lambda xp, F, w, x: F.jacrev(lambda a, b: ((b @ a).sin(), a[0]), (0, 1))(w, x),
    "hessian": lambda xp, F, w, x: F.jacrev(F.jacrev(loss))(w, x),
    "vmap": lambda xp, F, w, x: F.vmap(loss, (None, 0))(w, x),
    "vmap dims": lambda xp, F, w, x: F.vmap(lambda a, b: (a[:, None] * b, w), (1, 0), (2, 0))(x, w),
    "vmap trees": lambda xp, F, w, x: F.vmap(lambda d: d["x"] @ d["w"], ({"x": 0, "w": None},))(
        {"x": x, "w": w}
    ),
    "vmap of vmap": lambda xp, F, w, x: F.vmap(lambda a: F.vmap(lambda b: a @ b, 1)(w))(x),
    "vmap indexing": lambda xp, F, w, x: F.vmap(
        lambda row: w[row.argmax()[None]] + row.sort()[0][:2]
    )(x),
    "vmap writes": lambda xp, F, w, x: (F.vmap(lambda row: row[1:].mul_(2))(x), x),
    "per-sample gradients": lambda xp, F, w, x: F.vmap(F.grad(loss), (None, 0))(w, x),
    "grad of vmap": lambda xp, F, w, x: F.grad(
        lambda a, b: F.vmap(loss, (None, 0))(a, b).sum(), (0, 1)
    )(w, x),
    "vmap of jacrev": lambda xp, F, w, x: F.vmap(F.jacrev(lambda row: (row @ w).softmax(0)))(x),
    "backward through a closure": closure_gradient,
    "of compile": lambda xp, F, w, x: F.vmap(F.grad(compiled(xp, loss)), (None, 0))(w, x),
    "hessian of compile": lambda xp, F, w, x: F.jacrev(F.grad(compiled(xp, loss)))(w, x),
}


def leaves(tree):
    if isinstance(tree, dict | list | tuple):
        return [
            x for each in (tree.values() if isinstance(tree, dict) else tree) for x in leaves(each)
        ]
    return [tree]


def run(xp, program):
    rng = np.random.default_rng(0)
    w, x = (xp.tensor(rng.normal(size=shape).astype("float32")) for shape in [(3, 2), (4, 3)])
    return leaves(program(w, x))


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_pytorch_plain_and_compiled(device, name):
    torch = peer("torch")
    expected = run(torch, lambda w, x: PROGRAMS[name](torch, torch.func, w, x))

    def program(w, x):
        return PROGRAMS[name](lucid, lucid.func, w, x)

    for function in (program, *[lucid.compile(program)] * 2):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*switches `requires_grad`")
            results = run(lucid, function)
        assert_matches(results, expected, 1e-4)
        assert [each.requires_grad for each in results] == [each.requires_grad for each in expected]


def test_grad_works_under_no_grad_and_leaves_its_input_alone(device):
    x = lucid.tensor(3.0, requires_grad=True)
    with lucid.no_grad():
        slope = lucid.func.grad(lambda a: a * a)(x)
    assert (slope.item(), slope.requires_grad, x.grad) == (6, False, None)


@dataclasses.dataclass
class Weighted:
    x: object

    def __post_init__(self):
        self.scale = 2


@pytest.mark.parametrize("transform", [lucid.func.grad, lucid.func.vmap])
def test_an_argument_keeps_its_attributes_and_its_class(transform):
    def scaled(given):
        return given.x.sum() * given.scale * given.x.boost * isinstance(given.x, lucid.nn.Parameter)

    given = Weighted(lucid.nn.Parameter(lucid.ones(1)))
    given.scale, given.x.boost = 3, 5
    result = transform(scaled)(given)
    assert getattr(result, "x", result).item() == 15


@pytest.mark.parametrize(
    "change", [lambda p: p.update(calls=1), lambda p: p.update(w=p["w"] * 1), dict.popitem]
)
def test_a_change_to_the_copy_that_grad_makes_is_not_lost_in_silence(change):
    def total(params):
        change(params)
        return params["w"].sum()

    with pytest.warns(lucid.LucidWarning, match="the change is lost"):
        assert lucid.func.grad(total)({"w": lucid.ones(1), "calls": 0})["w"].item() == 1


def test_a_dataclass_that_contains_itself():
    given = Weighted(lucid.ones(1))
    given.parent = given
    assert lucid.compile(lambda given: given.parent.x * 2)(given).item() == 2
    with pytest.raises(TypeError, match="contains itself"):
        lucid.func.grad(lambda given: given.x.sum())(given)


def test_randomness_under_vmap(device):
    def draws(randomness):
        return lucid.func.vmap(lambda x: x + lucid.rand(()), randomness=randomness)

    x = lucid.zeros(3)
    assert len(set(draws("same")(x).tolist())) == 1
    different = lucid.compile(draws("different"))
    assert len(set(different(x).tolist() + different(x).tolist())) == 6
    with pytest.raises(lucid.TraceError, match="randomness="):
        draws("error")(x)


def test_checks_under_vmap_cover_every_sample(device):
    table, indices = lucid.arange(3), lucid.tensor([1, 7, 0])
    with pytest.raises(IndexError, match="index 7"):
        lucid.func.vmap(lambda i: table[i])(indices)
    with pytest.raises(ZeroDivisionError):
        lucid.compile(lucid.func.vmap(lambda i: table // i))(indices)


def test_an_empty_batch(device):
    assert lucid.func.vmap(lambda row: row.sum())(lucid.zeros(0, 3)).shape == (0,)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda F, x: F.grad(lambda a: a)(x), lucid.AutogradError, "0-d"),
        (lambda F, x: F.grad(lambda a: (a * 2.5).sum())(x.long()), TypeError, "floating"),
        (lambda F, x: F.grad(lucid.sum, 1)(x), ValueError, "argnums"),
        (lambda F, x: F.grad(lucid.sum, has_aux=True)(x), TypeError, "pair"),
        (lambda F, x: F.jvp(lucid.sin, (x,), (x[:1],)), ValueError, "shapes"),
        (lambda F, x: F.jvp(lucid.sin, x, x), TypeError, "tuples"),
        (lambda F, x: F.vmap(lucid.add)(x, x[:1]), ValueError, r"sizes \[1, 2\]"),
        (lambda F, x: F.vmap(lucid.add, (0,))(x, x), ValueError, "in_dims"),
        (lambda F, x: F.vmap(lucid.sin, 1)(x), IndexError, "dim 1"),
        (lambda F, x: F.vmap(lambda a: a.item())(x), lucid.TraceError, "vmap is tracing"),
        (lambda F, x: F.vmap(lambda a, b: a.add_(1) + b)(x, x), lucid.TraceError, "shared"),
        (lambda F, x: F.vmap(lambda a: x.add_(a))(x), lucid.TraceError, "every sample"),
    ],
)
def test_misuse(device, call, error, message):
    with pytest.raises(error, match=message):
        call(lucid.func, lucid.ones(2))
