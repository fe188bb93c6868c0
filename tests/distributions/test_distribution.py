import pickle

import pytest

import lucid
from lucid.distributions import Categorical, Distribution, Gamma, Normal, kl_divergence


def test_validation_can_be_switched_off(monkeypatch):
    assert Normal(0, -1, validate_args=False).scale.item() == -1
    monkeypatch.setattr(Distribution, "_validate_args", True)  # so that it is put back
    Distribution.set_default_validate_args(False)
    assert Normal(0, -1).scale.item() == -1
    with pytest.raises(ValueError, match="scale of Normal"):
        Normal(0, -1, validate_args=True)


def test_a_compiled_function_checks_every_call(unfused):
    entropy = lucid.compile(lambda scale: Normal(0.0, scale).entropy())
    assert entropy(lucid.tensor(1.0)).item() == pytest.approx(1.4189385)
    with pytest.raises(ValueError, match="scale of Normal"):
        entropy(lucid.tensor(-1.0))


def test_a_compiled_function_sees_a_new_parameter(unfused):
    normal = Normal(0.0, 1.0)
    quantile = lucid.compile(lambda level: normal.icdf(level))
    assert quantile(lucid.tensor(0.5)).item() == 0
    normal.loc = lucid.tensor(3.0)
    assert quantile(lucid.tensor(0.5)).item() == 3


def test_probabilities_first_used_without_gradients_still_have_them():
    policy = Categorical(logits=lucid.zeros(2, requires_grad=True))
    with lucid.no_grad():
        policy.sample()
    assert policy.probs.requires_grad


def test_what_is_not_defined_raises():
    class Shifted(Normal):
        def __init__(self, shift):
            super().__init__(shift + 1, 1.0)

    assert kl_divergence(Shifted(1), Normal(0, 1)).item() == 2
    with pytest.raises(NotImplementedError, match="Shifted defines no expand"):
        Shifted(1).expand((2,))
    with pytest.raises(NotImplementedError, match="Normal and Gamma"):
        kl_divergence(Normal(0, 1), Gamma(1, 1))


def test_a_gamma_draw_has_no_second_derivative():
    with pytest.raises(lucid.AutogradError, match="once_differentiable"):
        lucid.func.grad(lucid.func.grad(lambda a: Gamma(a, 1.0).rsample()))(lucid.tensor(2.0))


def test_a_distribution_can_be_pickled():
    assert pickle.loads(pickle.dumps(Categorical(lucid.ones(4)))).probs.tolist() == [0.25] * 4
