import pytest

import lucid
from lucid import nn
from lucid.func import functional_call
from tests.support.peers import peer
from tests.support.table import assert_matches


def tied_model(xp):
    class Tied(xp.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = xp.nn.Linear(2, 2, False), xp.nn.Linear(2, 2, False)
            self.second.weight = self.first.weight
            self.register_buffer("calls", xp.zeros(()))

        def forward(self, x, scale=1):
            return self.second(self.first(x).tanh()).sum() * scale + self.calls

    return Tied()


def test_gradients_per_sample_are_pytorchs(device):
    def run(xp):
        model, weights = tied_model(xp), {"first.weight": xp.tensor([[0.1, 0.2], [-0.3, 0.4]])}

        def loss(weights, x):
            return xp.func.functional_call(model, weights, x, {"scale": 2})

        samples = xp.arange(6.0).reshape(3, 2)
        return xp.func.vmap(xp.func.grad(loss), (None, 0))(weights, samples)["first.weight"]

    assert_matches(run(lucid), run(peer("torch")), 1e-5)


def test_a_compiled_call_uses_each_calls_tensors(unfused):
    model, x = tied_model(lucid), lucid.ones(2)
    compiled = lucid.compile(lambda weights: functional_call(model, weights, x))
    for size in (1.0, 2.0, 3.0):
        weights = {"second.weight": lucid.full((2, 2), size)}
        assert lucid.allclose(compiled(weights), functional_call(model, weights, x))


def test_the_module_gets_its_tensors_back_after_an_error():
    layer = nn.Linear(2, 2)
    weight = layer.weight
    with pytest.raises(lucid.InvalidArgument):
        functional_call(layer, {"weight": lucid.ones(2, 3), "extra": weight}, lucid.ones(2))
    assert layer.weight is weight
    assert not hasattr(layer, "extra")


def test_a_buffer_that_the_module_assigns_goes_into_the_dict():
    class Counter(nn.Module):
        def forward(self):
            self.calls = self.calls + 1

    counter, state = Counter(), {"calls": lucid.tensor(5)}
    counter.register_buffer("calls", lucid.tensor(0))
    functional_call(counter, state)
    assert (state["calls"].item(), counter.calls.item()) == (6, 0)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([["first.weight", "second.weight"]], "tied"),
        ([["calls"], ["calls"]], "more than one"),
        ([["first.weight", "other"]], r"\['calls'\] are missing and \['other'\]"),
    ],
)
def test_wrong_names_are_refused(names, message):
    dicts = [{name: lucid.ones(2, 2) for name in each} for each in names]
    with pytest.raises(lucid.InvalidArgument, match=message):
        functional_call(tied_model(lucid), dicts, lucid.ones(2), strict=True)
