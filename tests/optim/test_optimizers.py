"""Optimisers against PyTorch's: values, state, and what they refuse."""

import copy

import numpy as np
import pytest

import lucid
from lucid import optim
from tests.support.peers import peer

torch = peer("torch")

SHAPES = [(3, 4), (4,), (), (0, 2)]
CONFIGURATIONS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.0, 0.0), "eps": 0.1}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.6), "amsgrad": True, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("AdamW", {"lr": 0.1, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "alpha": 0.8, "eps": 0.01}),
    ("RMSprop", {"weight_decay": 0.1, "maximize": True}),
    ("Adadelta", {"rho": 0.5, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {"lr_decay": 0.2, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
    ("Adamax", {"lr": 0.1, "betas": (0.5, 0.6), "weight_decay": 0.1}),
    ("NAdam", {"momentum_decay": 0.5, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RAdam", {"lr": 0.1, "betas": (0.5, 0.95), "weight_decay": 0.1}),
]
every_configuration = pytest.mark.parametrize(("name", "options"), CONFIGURATIONS, ids=str)


def draw(seed, dtype="float32"):
    random = np.random.default_rng(seed)
    unit = 1j if dtype == "complex64" else 0
    return [np.array(random.normal(size=s) + unit * random.normal(size=s), dtype) for s in SHAPES]


def build(library, name, options, dtype="float32"):
    params = [library.tensor(each, requires_grad=True) for each in draw(0, dtype)]
    groups = [{"params": params[:1], "lr": 0.03}, {"params": params[1:]}]
    return params, getattr(library.optim, name)(groups, **options)


def train(library, params, optimizer, steps, dtype="float32"):
    for step in steps:
        optimizer.zero_grad()
        for index, (param, grad) in enumerate(zip(params, draw(step + 1, dtype), strict=True)):
            if (step + index) % 4:  # each parameter sits out some steps
                param.grad = library.tensor(grad)
        optimizer.step()


def assert_same(ours, theirs, tolerance=1e-5):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key], tolerance)
    elif isinstance(theirs, list):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other, tolerance)
    elif hasattr(theirs, "detach"):
        expected = theirs.detach().numpy()
        np.testing.assert_allclose(
            ours.detach().numpy(), expected, tolerance, tolerance, strict=True
        )
    else:
        assert ours == theirs


def compare(name, options, dtype, tolerance):
    results = []
    for library in (lucid, torch):
        params, optimizer = build(library, name, options, dtype)
        train(library, params, optimizer, range(9), dtype)
        results.append([params, optimizer.state_dict()])
    assert_same(*results, tolerance)


@every_configuration
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_parameters_and_state_match_pytorch(device, name, options, dtype):
    compare(name, options, dtype, 1e-5)


@every_configuration
def test_float64_keeps_its_precision(name, options):
    compare(name, options, "float64", 1e-13)


@every_configuration
def test_a_pytorch_state_loads_and_goes_on(device, name, options):
    their_params, theirs = build(torch, name, options)
    train(torch, their_params, theirs, range(3))
    params, ours = build(lucid, name, {})
    for param, source in zip(params, their_params, strict=True):
        param.data = lucid.tensor(source.detach().numpy())
    ours.load_state_dict(theirs.state_dict())
    train(torch, their_params, theirs, range(3, 6))
    train(lucid, params, ours, range(3, 6))
    assert_same([params, ours.state_dict()], [their_params, theirs.state_dict()])


@every_configuration
def test_one_group_may_mix_dtypes_and_share_memory(name, options):
    results = []
    for library in (lucid, torch):
        shared = library.tensor([1.0, -2.0, 3.0])
        others = [library.ones(3, dtype=dtype) for dtype in (library.float64, library.float32)]
        params = [each.detach().requires_grad_() for each in (shared, *others, shared, shared[1:])]
        optimizer = getattr(library.optim, name)(params, **options)
        for step in range(3):
            for index, param in enumerate(params):
                param.grad = library.full_like(param, index - step + 0.5)
            optimizer.step()
        results.append([params, optimizer.state_dict()])
    assert_same(*results)


@every_configuration
@pytest.mark.parametrize("reader", [0, 1])
def test_a_gradient_may_be_another_parameter(name, options, reader):
    results = []
    for library in (lucid, torch):
        params = [library.tensor(each, requires_grad=True) for each in ([1.0, -2.0], [3.0, 0.5])]
        optimizer = getattr(library.optim, name)(params, **options)
        params[reader].grad = params[1 - reader].detach()
        params[1 - reader].grad = library.ones(2)
        for _ in range(3):
            optimizer.step()
        results.append([[each.detach() for each in params], optimizer.state_dict()])
    assert_same(*results)


@pytest.mark.parametrize("shared", ["step", "exp_avg"])
def test_parameters_may_share_their_state(shared):
    results = []
    for library in (lucid, torch):
        params = [library.ones(2, requires_grad=True) for _ in range(3)]
        optimizer = library.optim.Adam(params, lr=0.1)
        for _ in range(3):
            for index, param in enumerate(params):
                param.grad = library.full_like(param, index - 0.5)
            optimizer.step()
            optimizer.state[params[2]][shared] = optimizer.state[params[0]][shared]
        results.append([params, optimizer.state_dict()])
    assert_same(*results)


def test_counts_of_steps_are_separate_tensors(device):
    params = [lucid.ones(2, requires_grad=True) for _ in range(2)]
    optimizer = optim.Adam(params)
    for _ in range(2):
        for param in params:
            param.grad = lucid.ones(2)
        optimizer.step()
        optimizer.state[params[0]]["step"] += 10
    assert [optimizer.state[param]["step"].item() for param in params] == [22, 2]


def test_a_loaded_state_is_a_copy(device):
    params, first = build(lucid, "Adam", {})
    train(lucid, params, first, range(2))
    other_params, second = build(lucid, "Adam", {})
    second.load_state_dict(first.state_dict())
    train(lucid, other_params, second, range(2, 4))
    assert first.state[params[0]]["step"].item() == 1
    assert second.state[other_params[0]]["step"].item() == 3


@pytest.mark.parametrize("beta", [0.999, 0.999999])
def test_bias_correction_is_accurate_in_float32(device, beta):
    param = lucid.zeros(1, requires_grad=True)
    optimizer = optim.Adam([param], lr=1, betas=(beta, beta), eps=0)
    param.grad = lucid.full((1,), 0.3)
    for step in range(1, 6):  # under a steady gradient, each corrected step is exactly lr
        optimizer.step()
        assert param.item() == pytest.approx(-step, rel=5e-7)


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16])
@pytest.mark.parametrize("name", ["Adam", "RMSprop"])
def test_half_precision_has_float32_moments(device, name, dtype):
    results = []
    for each in (dtype, lucid.float32):
        param = lucid.zeros(3, dtype=each, requires_grad=True)
        optimizer = getattr(optim, name)([param], lr=0.01)
        param.grad = lucid.tensor([0, 2**-16, 2**12], dtype=each)  # squares leave float16's range
        for _ in range(3):
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        assert param.dtype is each
        results.append([param.float(), optimizer.state[param]])
    assert_same(results[0][0], results[1][0], 2e-3)
    assert_same(results[0][1], results[1][1], 0)


def test_centered_rmsprop_stays_finite_under_a_steady_gradient(device):
    param = lucid.zeros(200, requires_grad=True)
    optimizer = optim.RMSprop([param], alpha=0.5, centered=True)
    param.grad = lucid.linspace(0.1, 3, 200)
    for _ in range(40):
        optimizer.step()
    assert param.isfinite().all()


def test_a_step_evaluates_nothing(evaluations):
    params, optimizer = build(lucid, "AdamW", {})
    train(lucid, params, optimizer, range(3))
    assert not evaluations


def test_closure_and_zero_grad(device):
    param = lucid.tensor([1.0, 2.0], requires_grad=True)
    optimizer = optim.SGD([param], lr=0.25)

    def closure():
        loss = (param**2).sum()
        loss.backward()
        return loss

    with lucid.no_grad():
        assert optimizer.step(closure).item() == 5
    assert param.tolist() == [0.5, 1] and param.is_leaf and param.requires_grad
    optimizer.zero_grad(set_to_none=False)
    assert param.grad.tolist() == [0, 0]
    optimizer.zero_grad()
    assert param.grad is None


def test_named_parameters_and_added_groups_match_pytorch():
    found = []
    for library in (lucid, torch):
        first, second = (library.zeros(2, requires_grad=True) for _ in range(2))
        optimizer = library.optim.SGD([("weight", first)], lr=0.5)
        optimizer.add_param_group({"params": [("bias", second)], "momentum": 0.5, "tag": "new"})
        found.append((optimizer.state_dict(), repr(optimizer).split()))
    assert found[0] == found[1]


def test_radam_starts_to_adapt_at_the_right_step_in_float32(device):
    compare("RAdam", {"lr": 1.0, "betas": (0.9, 0.99999)}, "float32", 1e-5)


def test_step_hooks_match_pytorch():
    def calls(library):
        optimizer, seen = library.optim.SGD([library.zeros(1, requires_grad=True)]), []
        before = optimizer.register_step_pre_hook(lambda _, args, __: ((*args, lambda: 7), {}))
        with optimizer.register_step_post_hook(lambda _, args, __: seen.append(len(args))):
            seen += [optimizer.step(), copy.deepcopy(optimizer).step()]
            before.remove()
            seen.append(optimizer.step())
        return [*seen, optimizer.step()]

    assert calls(lucid) == calls(torch)


def test_a_subclass_may_update_loaded_state_and_keep_a_list_of_params():
    class Custom(optim.Optimizer):
        def __setstate__(self, state):
            super().__setstate__(state)
            self.param_groups[0].setdefault("added_later", 3)

    optimizer = Custom([leaf()], {})
    optimizer._params = optimizer.param_groups[0]["params"]
    optimizer.zero_grad()
    optimizer.load_state_dict(optimizer.state_dict())
    assert optimizer.param_groups[0]["added_later"] == 3


def leaf():
    return lucid.zeros(2, requires_grad=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optim.SGD([]), "no parameters"),
        (lambda: optim.SGD(leaf()), "list or iterator"),
        (lambda: optim.SGD({leaf()}), "list or iterator"),
        (lambda: optim.SGD([1.0]), "only tensors"),
        (lambda: optim.SGD([leaf() * 2]), "only a leaf"),
        (lambda: optim.SGD([leaf()] * 2), "twice"),
        (lambda: optim.SGD([{"params": leaf()}, leaf()]), "must be a dict"),
        (lambda: optim.SGD([leaf()], lr=-1), "SGD: lr must be at least 0"),
        (lambda: optim.SGD([{"params": leaf(), "lr": float("nan")}]), "lr must be"),
        (lambda: optim.SGD([leaf()], lr="0.1"), "lr must be a number"),
        (lambda: optim.SGD([leaf()], nesterov=True), "needs a momentum"),
        (lambda: optim.Adam([leaf()], betas=(0.9, 1)), "below 1"),
        (lambda: optim.Adam([leaf()], betas=0.9), "two numbers"),
        (lambda: optim.AdamW([leaf()], differentiable=True), "not supported"),
        (lambda: optim.RMSprop([leaf()], alpha=-0.1), "alpha must be"),
        (lambda: optim.Adadelta([leaf()], rho=1.5), "rho must be at most 1"),
        (lambda: optim.LBFGS([{"params": leaf()}, {"params": leaf()}]), "one group"),
        (lambda: optim.LBFGS([leaf()], line_search_fn="armijo"), "strong_wolfe"),
        (lambda: optim.LBFGS([leaf()]).step(), "needs a closure"),
        (lambda: optim.SGD([leaf()]).register_step_pre_hook(1), "must be callable"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        call()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved.pop("state"), "'state' and 'param_groups'"),
        (lambda saved: saved["param_groups"].pop(), r"hold \[1\] parameters"),
        (lambda saved: saved["param_groups"][1].pop("betas"), r"lacks \['betas'\]"),
        (lambda saved: saved["param_groups"][1].update(eps=-1), "eps must be"),
        (lambda saved: saved["state"][1].pop("exp_avg"), r"lacks \['exp_avg'\]"),
        (lambda saved: saved["state"][1].update(exp_avg=lucid.zeros(1)), r"shape \(4,\)"),
    ],
)
def test_a_failed_load_changes_nothing(damage, message):
    params, source = build(lucid, "Adam", {"eps": 0.5})
    train(lucid, params, source, range(2))
    saved = source.state_dict()
    damage(saved)
    _, optimizer = build(lucid, "Adam", {})
    before = copy.deepcopy(optimizer.state_dict())
    with pytest.raises(lucid.InvalidArgument, match=message):
        optimizer.load_state_dict(saved)
    assert optimizer.state_dict() == before


def test_a_failed_step_changes_nothing():
    params, optimizer = build(lucid, "SGD", {})
    optimizer.param_groups[1]["lr"] = -1
    with pytest.raises(lucid.InvalidArgument, match="lr must be"):
        train(lucid, params, optimizer, [1])
    assert params[0].tolist() == draw(0)[0].tolist()


@pytest.mark.parametrize("target", ["metal", lucid.float64])
def test_state_follows_a_moved_or_cast_parameter_when_reloaded(target):
    param = leaf()
    optimizer = optim.SGD([param], lr=1, momentum=0.5)
    param.grad = lucid.ones(2)
    optimizer.step()
    param.data = param.data.to(target)
    param.grad = lucid.ones_like(param)
    with pytest.raises(lucid.InvalidArgument, match="load_state_dict"):
        optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    optimizer.step()
    assert param.tolist() == [-2.5, -2.5]
