"""A checkpointed function gives the very gradients of a plain call, in less memory."""

import copy
import gc
import os
from dataclasses import dataclass

import pytest

import lucid
from lucid import nn
from lucid._core.autograd.recomputing import Forgotten
from lucid._core.base.context import context
from lucid._core.tensor.tape import ancestry
from lucid.nn import functional as F
from lucid.utils.checkpoint import checkpoint, checkpoint_sequential
from tests.support import replayed
from tests.support.peak import with_peak
from tests.support.peers import peer
from tests.support.table import assert_matches, flat


def plain(function, *args, **kwargs):
    return function(*args, **kwargs)


def leaves():
    lucid.manual_seed(1)
    return lucid.randn(4, 4, requires_grad=True), lucid.randn(4, 4, requires_grad=True)


def forgotten_in(result):
    nodes = ancestry([result._edge[0]])
    saved = flat([getattr(node, "saved", None) or () for node in nodes])
    return sum(isinstance(each, Forgotten) for each in saved)


def assert_equal(got, want):
    assert [x.tolist() for x in got] == [x.tolist() for x in want]


class Cube(lucid.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x, x * x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        x, square = ctx.saved_tensors
        return grad * (2 * x * x + square)


def writes(call, x, w):
    y = (x @ w).relu_()
    y += x
    y[1:3] *= w[0].exp()
    return y.sin()


def unrecorded_write(call, x, w):
    y = (x @ w).exp()
    with lucid.no_grad():
        y.mul_(0.5)
    return y.sin()


def nested(call, x, w):
    def middle(y):
        return call(lambda z: (z @ w).sin().cos(), y.tanh()).exp() * y

    return call(middle, call(middle, x * w).sin()).cos()


FUNCTIONS = {
    "layers": lambda call, x, w: F.layer_norm(F.gelu(F.linear(x, w)) + x, (4,)).sin(),
    "views": lambda call, x, w: (x * w).T[1:, ::2].sin().reshape(-1).exp().view(3, 2),
    "pending offset": lambda call, x, w: (x * w)[x[0].argmax()].sin().cos(),
    "random": lambda call, x, w: (F.dropout(x @ w, 0.5) * lucid.randn_like(x)).sin(),
    "indices": lambda call, x, w: (x @ w).topk(2).values.sin()[lucid.randperm(4)].exp(),
    "complex": lambda call, x, w: lucid.complex(x, w).exp().real.sin(),
    "factorisation": lambda call, x, w: lucid.linalg.inv((x @ w).T).sin(),
    "custom function": lambda call, x, w: Cube.apply((x * w)[1:]).sin(),
    "mapped": lambda call, x, w: lucid.vmap(lambda row: call(lucid.sin, row @ w))(x.cos()).cos(),
    "writes": writes,
    "unrecorded write": unrecorded_write,
    "nested": nested,
}


def gradients(call, function, x, w):
    lucid.manual_seed(0)
    y = call(function, call, x, w)
    return [y.detach(), *lucid.autograd.grad(y.sum(), (x, w)), lucid.rand(2)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_gradients_and_later_draws_are_those_of_a_plain_call(name, device, unfused):
    function, (x, w) = FUNCTIONS[name], leaves()
    want = gradients(plain, function, x, w)
    for _ in range(3):  # from the bodies, and then from plans
        assert_equal(gradients(checkpoint, function, x, w), want)
        assert forgotten_in(checkpoint(function, checkpoint, x, w))
    compiled = lucid.compile(gradients)
    assert_equal(compiled(checkpoint, function, x, w), compiled(plain, function, x, w))


@pytest.mark.parametrize("name", ["random", "nested", "custom function"])
def test_under_and_around_other_transforms(name, device, unfused):
    def derivatives(call):
        x, w = leaves()

        def function(x):
            lucid.manual_seed(0)
            return call(FUNCTIONS[name], call, x, w)

        y = function(x).sum()
        (first,) = lucid.autograd.grad(y, x, create_graph=True)
        return [
            *lucid.autograd.grad(first.sum(), (x, w), retain_graph=True),
            *lucid.autograd.grad(y, w),
            *lucid.autograd.grad(lucid.compile(function)(x).sum(), (x, w)),
            *lucid.autograd.grad(call(lucid.compile(function), x).sum(), (x, w)),
            lucid.func.jacrev(function)(x),
            lucid.func.vmap(lucid.func.grad(lambda x: function(x).sum()), randomness="same")(
                lucid.stack([x, w])
            ),
        ]

    assert_equal(derivatives(checkpoint), derivatives(plain))


def test_the_cases_of_the_op_tables():
    cases = [case for case in replayed.CASES if case.options.grad and replayed.tensor_specs(case)]
    compared = 0
    for case in cases if "LUCID_TEST_EXAMPLES" in os.environ else cases[::40]:
        if "float32" not in case.options.dtypes:
            continue

        def run(call, case=case):
            lucid.manual_seed(0)
            inputs = case.tensors(lucid, "float32", 0)
            sources = [x.requires_grad_() for x in inputs if x.is_floating_point()]
            results = flat(call(lambda: case.call_with(lucid, [x.clone() for x in inputs])))
            losses = [y.abs().sum() for y in results if getattr(y, "requires_grad", False)]
            return lucid.autograd.grad(losses, sources, materialize_grads=True) if losses else []

        try:
            want = run(plain)
        except lucid.LucidError:
            continue
        replayed.assert_same(run(checkpoint), want)
        compared += len(want)
    assert compared > 8


def test_a_sequence_matches_pytorch():
    torch = peer("torch")
    theirs = peer("torch.utils.checkpoint").checkpoint_sequential

    grads = []
    for xp, sequential in ((lucid, checkpoint_sequential), (torch, theirs)):
        weights = [(xp.arange(9.0).view(3, 3) + i).sin().requires_grad_() for i in range(7)]
        layers = [lambda x, w=w: (x @ w).tanh() for w in weights]
        sequential(layers, 3, xp.ones(2, 3), use_reentrant=False).sum().backward()
        grads.append([each.grad for each in weights])
    assert_matches(*grads, 1e-5)


def test_keywords_and_nested_arguments_and_results(device):
    @dataclass
    class Output:
        parts: dict
        label: str

    def function(pair, *, options):
        return Output({"y": [(pair[0] * pair[1]).sin() * options["scale"]]}, "done")

    x, w = leaves()
    output = checkpoint(function, (x, w), options={"scale": 2}, use_reentrant=True)
    (y,) = output.parts["y"]
    assert output.label == "done" and forgotten_in(y)
    y.sum().backward()
    assert lucid.allclose(x.grad, 2 * w * (x * w).cos())


def test_later_writes_and_other_paths_change_nothing(device):
    grads = []
    for call in (plain, checkpoint):
        (x, w), scale, paths = leaves(), lucid.tensor([2.0]), [lucid.cos, lucid.sin]
        y = call(lambda: paths.pop()(x.detach() @ w * scale).exp())  # noqa: B023
        with lucid.no_grad():
            for each in (x, w, scale, y):
                each.add_(1)
        y.sum().backward()
        grads.append([w.grad])
    assert_equal(*grads)


def test_deferred_inputs(device):
    x, w = leaves()

    def function(call, x, w):
        return (x.defer().sin()[1:] @ w).cos().exp()

    assert_equal(gradients(checkpoint, function, x, w), gradients(plain, function, x, w))


def test_batch_norm_statistics_move_once(device):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2))
    twin, x = copy.deepcopy(model), lucid.randn(5, 4)
    model(x).sum().backward()
    checkpoint(twin, x).sum().backward()
    assert_equal(twin.buffers(), model.buffers())
    assert_equal([p.grad for p in twin.parameters()], [p.grad for p in model.parameters()])


@pytest.mark.parametrize(
    ("mode", "device"), [("eager", "metal"), ("compiled", "cpu")], indirect=["device"]
)
def test_a_deep_stack_takes_much_less_memory(mode, device):
    def block():  # with nothing to fuse, which would take g++ seconds
        return nn.Sequential(nn.Linear(2, 256, bias=False), nn.Linear(256, 2, bias=False))

    blocks, x = nn.Sequential(*[block() for _ in range(64)]), lucid.randn(128, 2)
    lucid.eval(blocks, x)

    def step(call, x):
        for block in blocks:
            x = call(block, x)
        return lucid.autograd.grad(x.sum(), list(blocks.parameters()))

    if mode == "compiled":
        step = lucid.compile(step)
    peaks = [with_peak(lambda: step(call, x))[1] for call in (plain, checkpoint)]  # noqa: B023
    assert peaks[1] < 0.42 * peaks[0]


def test_backward_frees_what_was_kept_without_the_collector(device):
    w = lucid.ones((), requires_grad=True)
    gc.collect()
    lucid.synchronize()
    before = lucid.get_active_memory()
    gc.disable()
    try:
        loss = checkpoint(lambda x: (x * w).sin().sum(), lucid.rand(2**18).eval())
        loss.backward()
        lucid.eval(loss, w.grad)
        lucid.synchronize()
        assert lucid.get_active_memory() - before < 2**18
    finally:
        gc.enable()
    with pytest.raises(lucid.LucidError, match="retain_graph"):
        loss.backward()


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda: checkpoint(lucid.ones(1)), TypeError, "expected a function"),
        (lambda: checkpoint(abs, 1, context_fn=tuple), ValueError, "context_fn"),
        (lambda: checkpoint(lucid.mm, lucid.ones(2), lucid.ones(2)), ValueError, "mm"),
        (lambda: checkpoint_sequential([abs], 2, 1), ValueError, "segments"),
        (lambda: checkpoint_sequential([abs], 0, 1), ValueError, "segments"),
    ],
)
def test_errors(call, error, match):
    with pytest.raises(error, match=match):
        call()
    assert context.journal is None
