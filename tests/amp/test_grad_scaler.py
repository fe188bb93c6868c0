"""`GradScaler` gives PyTorch's numbers, and a skipped step leaves no trace."""

import copy
import math

import pytest

import lucid
from lucid import amp, nn, optim
from tests.support.peers import peer
from tests.support.table import assert_matches

INF, NAN = math.inf, math.nan
FACTORS = [INF, 1.0, 2.0, 1.0, NAN, -INF, 3.0, 1.0, 1e38, 1.0]  # the first step is skipped too


def own_optimizer(xp):
    class Halving(xp.optim.SGD):
        def step(self):
            super().step()
            with xp.no_grad():
                self.param_groups[0]["params"][0].mul_(0.5)

    return Halving


OPTIMIZERS = {
    "SGD": lambda xp, params: xp.optim.SGD(params, 0.1),
    "dampened": lambda xp, params: xp.optim.SGD(params, 0.1, momentum=0.9, dampening=0.5),
    "AdamW": lambda xp, params: xp.optim.AdamW(params, 0.1, amsgrad=True),
    "RMSprop": lambda xp, params: xp.optim.RMSprop(params, 0.1, momentum=0.5, centered=True),
    "own": lambda xp, params: own_optimizer(xp)(params, 0.1, momentum=0.9),
}


def history(xp, name, device, compiles=False):
    params = [xp.linspace(-1, 2, 3, requires_grad=True), xp.ones(2, requires_grad=True)]
    optimizer = OPTIMIZERS[name](xp, params)
    scaler = xp.amp.GradScaler(device, 1024.0, 4.0, 0.25, growth_interval=2)

    def step(factor):
        optimizer.zero_grad()
        scaler.scale((params[0].sin() * factor).sum() + params[1].square().sum()).backward()
        scaler.unscale_(optimizer)
        xp.nn.utils.clip_grad_norm_(params, 3.0)
        scaler.step(optimizer)
        scaler.update()

    if compiles:
        step = lucid.compile(step, state=[optimizer, scaler])
    for factor in FACTORS:
        step(xp.tensor(factor))
        state = optimizer.state_dict()["state"]
        kept = [entry[key] for entry in state.values() for key in sorted(entry)]
        yield [x.detach().clone() for x in (*params, *kept)], scaler.state_dict()


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_step_matches_pytorch(name, compiles, device, unfused, traces):
    ours, theirs = history(lucid, name, device, compiles), history(peer("torch"), name, "cpu")
    earlier = None
    for factor, (got, state), (want, their_state) in zip(FACTORS, ours, theirs, strict=True):
        assert_matches(got, want, 1e-5)
        assert state == their_state
        if earlier and not abs(factor) < 1e30:
            assert all(map(lucid.equal, got, earlier))
        earlier = got
    assert len(traces) <= 3


def training():
    model = nn.Linear(4, 2)
    optimizer, scaler = optim.Adam(model.parameters(), 0.1), amp.GradScaler(init_scale=2.0**19)

    def step(x):
        optimizer.zero_grad()
        with amp.autocast(x.device.type, lucid.float16):
            loss = nn.functional.mse_loss(model(x), x[:, :2])
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        return loss.detach()

    return step, model, optimizer, scaler


@pytest.mark.parametrize("compiles", [False, True])
def test_float16_training_never_waits_once_it_has_begun(
    compiles, device, unfused, evaluations, traces
):
    (step, model, optimizer, scaler), x = training(), lucid.randn(8, 4)
    if compiles:
        step = lucid.compile(step, state=[model, optimizer, scaler])
    losses = []
    for index in range(20):
        if index == 12:
            lucid.eval(model, optimizer, scaler)
            evaluations.clear()
            traces.clear()
        optimizer.param_groups[0]["lr"] *= 0.99
        losses.append(step(x))
        scaler.update()  # outside the compiled function
    assert not evaluations and not traces
    assert scaler.get_scale() < 2.0**19 and losses[-1] < losses[0] / 2


def test_a_compiled_step_sees_new_settings_and_loaded_state(device, unfused):
    param = lucid.ones(1, requires_grad=True)
    optimizer, scaler = optim.SGD([param]), amp.GradScaler("cpu", 4.0, growth_interval=1)

    @lucid.compile(state=[optimizer, scaler])
    def step():
        optimizer.zero_grad()
        scaler.scale(param.sum()).backward()
        scaler.step(optimizer)
        scaler.update()

    step()
    saved = copy.deepcopy(scaler).state_dict()
    scaler.set_growth_factor(3.0)
    step()
    assert scaler.get_scale() == 24
    scaler.load_state_dict(saved)
    step()
    assert scaler.get_scale() == 16
    scaler.update(2.0**127)
    step()
    assert scaler.get_scale() == 2.0**127  # it does not grow to infinity


def test_each_optimiser_skips_on_its_own(device):
    good, bad = lucid.ones(1, requires_grad=True), lucid.ones(1, device="cpu", requires_grad=True)
    optimizers, scaler = [optim.SGD([good], 0.5), optim.SGD([bad], 0.5)], amp.GradScaler()
    lucid.autograd.backward(scaler.scale([good.sum(), bad.sum() * INF]))
    for optimizer in optimizers:
        scaler.step(optimizer)
    scaler.update()
    assert (good.item(), bad.item(), scaler.get_scale()) == (0.5, 1, 2.0**15)


def test_a_scaler_that_is_not_enabled_only_steps():
    param, scaler = lucid.ones(1, requires_grad=True), amp.GradScaler("cuda", enabled=False)
    scaler.scale(param.sum()).backward()
    assert scaler.step(optim.SGD([param], 0.25), lambda: 7) == 7
    scaler.update()
    assert (param.item(), scaler.get_scale(), scaler.state_dict()) == (0.75, 1, {})


@pytest.mark.parametrize(
    ("misuse", "match"),
    [
        (lambda s, o: (s.unscale_(o), s.unscale_(o)), r"unscale_\(\) has already"),
        (lambda s, o: (s.step(o), s.unscale_(o)), r"step\(\) has already"),
        (lambda s, o: (s.step(o), s.step(o)), "already been called"),
        (lambda s, o: s.update(), "call step first"),
        (lambda s, o: (o.zero_grad(), s.step(o)), "has a gradient"),
        (lambda s, o: s.step(o, closure=print), "closure"),
        (lambda s, o: s.scale(1.0), "expected tensors"),
        (lambda s, o: s.load_state_dict({}), "a scaler that is enabled"),
        (lambda s, o: s.update(INF), "new_scale must be"),
        (lambda s, o: s.set_growth_factor(1), "growth_factor must be"),
        (lambda s, o: s.set_backoff_factor(1), "backoff_factor must be"),
        (lambda s, o: s.set_growth_interval(0), "growth_interval must be"),
    ],
)
def test_misuse_raises(misuse, match):
    param = lucid.ones(1, requires_grad=True)
    param.sum().backward()
    with pytest.raises(lucid.LucidError, match=match):
        misuse(amp.GradScaler(), optim.SGD([param]))


def test_float16_parameters_are_refused():
    param = lucid.ones(1, dtype=lucid.float16, requires_grad=True)
    param.sum().backward()
    with pytest.raises(ValueError, match="keep the parameters in float32"):
        amp.GradScaler().step(optim.SGD([param]))
