import copy
import pickle
from functools import partial

import pytest

import lucid
from lucid import nn
from lucid.nn.utils import parametrizations, parametrize
from tests.support.peers import peer
from tests.support.table import assert_matches

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated:FutureWarning")

LAYERS = {
    "linear": (lambda nn: nn.Linear(3, 4), (2, 3)),
    "conv": (lambda nn: nn.Conv1d(2, 3, 2), (1, 2, 4)),
    "transposed": (lambda nn: nn.ConvTranspose1d(2, 3, 2), (1, 2, 4)),
    "gru": (lambda nn: nn.GRU(3, 2), (2, 1, 3)),
}
NORMS = [
    ("weight_norm", "linear", {}),
    ("weight_norm", "linear", {"dim": None}),
    ("weight_norm", "linear", {"name": "bias"}),
    ("weight_norm", "conv", {"dim": 2}),
    ("weight_norm", "conv", {"dim": -2}),
    ("weight_norm", "gru", {"name": "weight_hh_l0"}),
    ("spectral_norm", "linear", {"n_power_iterations": 2}),
    ("spectral_norm", "linear", {"name": "bias"}),
    ("spectral_norm", "conv", {"dim": 2}),
    ("spectral_norm", "transposed", {}),
]


def ramp(xp, shape, step=1):
    size = xp.ones(shape).numel()
    return (xp.arange(1.0, size + 1) * step).sin().reshape(shape)


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize(("norm", "layer", "options"), NORMS)
def test_norms_match_pytorch(norm, layer, options, is_older, device):
    def outcome(xp):
        utils, (build, shape) = xp.nn.utils, LAYERS[layer]
        model = getattr(utils if is_older else utils.parametrizations, norm)(
            build(xp.nn), **options
        )
        state = model.state_dict()
        model.load_state_dict({key: ramp(xp, x.shape, len(key)) for key, x in state.items()})

        def run():
            result = model(ramp(xp, shape))
            return result[0] if layer == "gru" else result

        results = [run(), run()]
        (results[0] * results[1]).sum().backward()
        found = (
            list(state),
            [x.clone() for x in state.values()],
            [x.grad for x in model.parameters()],
        )
        model.eval()
        results.append(run())
        name = options.get("name", "weight")
        if is_older:
            getattr(utils, f"remove_{norm}")(model, name)
        else:
            utils.parametrize.remove_parametrizations(model, name)
        return results, found, run(), list(model.state_dict()), type(model).__name__

    assert_matches(outcome(lucid), outcome(peer("torch")), 1e-4)


@pytest.mark.parametrize("dim", [0, 1, None])
def test_weight_norm_keeps_the_function_and_loads_the_older_keys(dim):
    plain, x = nn.Linear(3, 2), lucid.randn(3)
    older = nn.utils.weight_norm(copy.deepcopy(plain), dim=dim)
    newer = parametrizations.weight_norm(nn.Linear(3, 2), dim=dim)
    nn.Sequential(newer).load_state_dict(nn.Sequential(older).state_dict())
    lucid.testing.assert_close([older(x), newer(x)], [plain(x)] * 2)


def test_chains_assignment_and_removal_match_pytorch():
    def outcome(xp):
        class Doubled(xp.nn.Module):
            def forward(self, x):
                return x * 2

            def right_inverse(self, x):
                return x / 2

        tools, model = xp.nn.utils.parametrize, xp.nn.BatchNorm1d(2)
        weight = model.weight
        for name in ("weight", "weight", "running_var"):
            tools.register_parametrization(model, name, Doubled())
        seen = [model.weight, list(model.state_dict()), tools.is_parametrized(model, "bias")]
        model.weight = xp.tensor([4.0, 8.0])
        with tools.cached():
            seen += [
                model.weight is model.weight,
                tools.type_before_parametrizations(model).__name__,
            ]
        seen += [model.weight is model.weight, model.weight]
        tools.remove_parametrizations(model, "weight", leave_parametrized=False)
        seen += [model.weight is weight, model.weight, type(model).__name__]
        tools.remove_parametrizations(model, "running_var")
        return seen, model.running_var, list(model.state_dict()), type(model).__name__

    assert_matches(outcome(lucid), outcome(peer("torch")), 0)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("norm", [parametrizations.weight_norm, parametrizations.spectral_norm])
def test_a_copy_can_lose_its_parametrization_alone(norm, duplicate):
    model = norm(nn.Linear(3, 2)).eval()
    twin = parametrize.remove_parametrizations(duplicate(model), "weight")
    assert type(twin) is nn.Linear and twin.weight.equal(model.weight)


@pytest.mark.parametrize("norm", [parametrizations.weight_norm, parametrizations.spectral_norm])
def test_a_compiled_call_follows_the_originals(norm, unfused, traces):
    model, x = norm(nn.Linear(3, 2)), lucid.randn(3)
    twin, compiled = copy.deepcopy(model), lucid.compile(model)
    for _ in range(2):
        lucid.testing.assert_close(compiled(x), twin(x))
        for each in (*model.parameters(), *twin.parameters()):
            each.data.add_(1)
    assert len(traces) == 1


def test_a_compiled_call_does_not_keep_a_cached_weight(unfused):
    model, x = parametrizations.weight_norm(nn.Linear(3, 2)), lucid.randn(3)
    compiled = lucid.compile(lambda x: model(x))
    with parametrize.cached(), lucid.no_grad():
        lucid.testing.assert_close(model(x), compiled(x))
    model.weight = lucid.ones(2, 3)
    with lucid.no_grad():
        lucid.testing.assert_close(compiled(x), x.sum() + model.bias)


@pytest.mark.filterwarnings("ignore:compile.*runs uncompiled")
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_the_older_forms_stay_right_under_compile(norm, unfused):
    model, x = norm(nn.Linear(3, 2)).eval(), lucid.randn(3)
    compiled = lucid.compile(model)
    for _ in range(2):
        result, weight = compiled(x), model.weight
        lucid.testing.assert_close([result, weight], [model(x), model.weight])
        for each in model.parameters():
            each.data.add_(1)


register = partial(parametrize.register_parametrization, tensor_name="weight")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m: register(m, parametrization=nn.Flatten(0)), "must keep shape"),
        (lambda m: register(m, parametrization=abs), "must be a Module"),
        (lambda m: parametrizations.weight_norm(m, "gain"), "no parameter or buffer 'gain'"),
        (lambda m: parametrize.remove_parametrizations(m, "weight"), "no parametrization"),
        (lambda m: parametrizations.spectral_norm(m, dim=2), "out of range"),
        (lambda m: nn.utils.weight_norm(m, dim=2), "out of range"),
        (lambda m: nn.utils.spectral_norm(m, n_power_iterations=0), "at least 1"),
        (nn.utils.remove_weight_norm, "no WeightNorm hook"),
    ],
)
def test_a_misuse_raises_and_changes_nothing(misuse, message):
    model = nn.Linear(2, 2)
    with pytest.raises(lucid.InvalidArgument, match=message):
        misuse(model)
    assert (type(model), list(model.state_dict())) == (nn.Linear, ["weight", "bias"])
