"""Modules under `lucid.compile` and `lucid.func`."""

import copy

import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F

pytestmark = pytest.mark.usefixtures("unfused", "device")


class Pair:
    """Runs `function(model, x)` eagerly on one copy of a model, and compiled on another."""

    def __init__(self, model, function):
        self.models, self.function = (model, twin := copy.deepcopy(model)), function
        self.compiled = lucid.compile(lambda x: function(twin, x), state=[twin])

    def check(self, change=lambda model: None):
        x, outcomes = lucid.randn(4, 3), []
        for model, run in zip(self.models, (self.eager, self.compiled), strict=True):
            lucid.manual_seed(len(x.tolist()) + int(x.sum().item() * 1000))
            change(model)
            outcomes.append((run(x), model.state_dict(), [m.training for m in model.modules()]))
        lucid.testing.assert_close(*outcomes)

    def eager(self, x):
        return self.function(self.models[0], x)


def network():
    return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3, momentum=None), nn.Dropout())


def test_statistics_and_dropout_replay_with_one_trace_per_mode(traces):
    pair = Pair(network(), lambda model, x: model(x))
    for mode in (True, True, False, True, False, True):
        pair.check(lambda model, mode=mode: model.train(mode))
    assert len(traces) == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model[2], "p", 0.1),
        lambda model: model[1].eval(),
        lambda model: model.append(nn.Tanh()),
        lambda model: model.pop(2),
        lambda model: model.__setitem__(2, nn.ReLU()),
        lambda model: setattr(model[0], "bias", None),
        lambda model: setattr(model[0], "weight", nn.Parameter(lucid.eye(3))),
        lambda model: model.load_state_dict(network().state_dict()),
    ],
)
@pytest.mark.parametrize("looped", [False, True])
def test_a_changed_module_is_never_stale(change, looped, traces):
    def loop(model, x):
        for layer in model:
            x = layer.forward(x) if isinstance(layer, nn.Linear) else layer(x)
        return x

    pair = Pair(network(), loop if looped else lambda model, x: model(x))
    pair.check()
    pair.check(change)
    pair.check()
    assert len(traces) <= 2


def test_a_childs_setting_read_by_another_method_is_never_stale():
    class Scaled(nn.Module):
        def encode(self, x):
            return x * self.inner.child.p * (1 if self.training else -1)

    model = Scaled()
    model.inner = nn.Module()
    model.inner.child = nn.Dropout()
    pair = Pair(model, lambda model, x: model.encode(x))
    pair.check()
    pair.check(lambda model: setattr(model.inner.child, "p", 0.25))
    pair.check(lambda model: model.eval())


def test_the_mode_can_be_switched_inside(traces):
    pair = Pair(network(), lambda model, x: (model.train()(x), model.eval()(x)))
    for mode in (True, False, True, False):
        pair.check(lambda model, mode=mode: model.train(mode))
    assert len(traces) == 2


def test_reassigned_buffers_and_temporary_modules_need_one_trace(traces):
    class Running(nn.Module):
        def forward(self, x):
            self.total = self.total + nn.Sequential(nn.ReLU(), nn.Tanh())[1:](x).sum()
            return x * self.total

    model = Running()
    model.register_buffer("total", lucid.zeros(()))
    pair = Pair(model, lambda model, x: model(x))
    for _ in range(3):
        pair.check()
    assert len(traces) == 1


def test_a_bad_label_raises_and_the_step_changes_nothing():
    model, x = network().eval(), lucid.randn(2, 3)
    step = lucid.compile(lambda y: F.cross_entropy(model.train()(x), y), state=[model])
    with pytest.raises(IndexError, match="label 3"):
        step(lucid.tensor([-100, 3]))
    assert not model.training and model[1].num_batches_tracked.item() == 0
    with pytest.raises(IndexError, match="id 9"):
        lucid.compile(nn.Embedding(3, 2))(lucid.tensor([9]))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.TransformerEncoderLayer(4, 2, 8, 0.0, "gelu"), (3, 2, 4)),
        (lambda: nn.Sequential(nn.Conv2d(2, 4, 2, groups=2), nn.MaxPool2d(2, 1)), (2, 4, 4)),
        (lambda: nn.Sequential(nn.Conv1d(2, 3, 2), nn.AvgPool1d(2, 1, 1), nn.RMSNorm(4)), (2, 4)),
    ],
)
def test_per_sample_results_and_gradients(make, shape):
    model, samples = make(), lucid.randn(3, *shape)
    gradient = lucid.func.grad(lambda x: model(x).sin().sum())
    for function in (lucid.no_grad()(model), gradient):
        expected = lucid.stack([function(x) for x in samples])
        lucid.testing.assert_close(lucid.func.vmap(function)(samples), expected)
