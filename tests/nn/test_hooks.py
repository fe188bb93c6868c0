import copy
import pickle

import pytest

import lucid
from lucid import nn
from tests.support.peers import peer
from tests.support.table import assert_matches


def doubled(module, args, output):
    return output * 2


def shifted(module, args, output):
    return output + args[0]


def removes_itself(model):
    handle = model.register_forward_hook(lambda *given: handle.remove() or doubled(*given))
    model.register_forward_hook(shifted)


def one_of_two_removed_twice(model):
    handle, _ = (model.register_forward_hook(doubled) for _ in range(2))
    handle.remove()
    handle.remove()


def within_a_block(model):
    with model.register_forward_hook(doubled):
        pass


SETUPS = {
    "observes": lambda m: m.register_forward_hook(lambda *given: None),
    "in order": lambda m: [m.register_forward_hook(hook) for hook in (doubled, shifted)],
    "prepended": lambda m: [m.register_forward_hook(h, prepend=True) for h in (doubled, shifted)],
    "keywords": lambda m: m.register_forward_hook(
        lambda _, args, kwargs, y: y * kwargs["scale"], with_kwargs=True
    ),
    "gradient": lambda m: m.register_forward_hook(
        lambda _, args, y: y.register_hook(lambda grad: -grad) and None
    ),
    "new input": lambda m: m.register_forward_pre_hook(lambda _, args: args[0].sin()),
    "new inputs": lambda m: [
        m.register_forward_pre_hook(lambda _, args: (args[0] + 1,)),
        m.register_forward_pre_hook(lambda _, args: (args[0] * 3,), prepend=True),
        m.register_forward_hook(shifted),
    ],
    "new keywords": lambda m: m.register_forward_pre_hook(
        lambda _, args, kwargs: (args, {"scale": 7}), with_kwargs=True
    ),
    "removes itself": removes_itself,
    "removed twice": one_of_two_removed_twice,
    "block": within_a_block,
}


def scaler(xp):
    class Scaler(xp.nn.Module):
        def forward(self, x, scale):
            return x.square() * scale

    return Scaler()


@pytest.mark.parametrize("name", SETUPS)
def test_hooks_act_as_in_pytorch(name, device):
    def outcome(xp):
        model, x = scaler(xp), xp.tensor([1.0, -2.0], requires_grad=True)
        SETUPS[name](model)
        results = [model(x, scale=3), model(x, scale=5), model.forward(x, 2)]
        return results, xp.autograd.grad(sum(results).sum(), x)

    assert_matches(outcome(lucid), outcome(peer("torch")), 0)


@pytest.mark.parametrize("failing", ["before", "forward", "first", "always", "last"])
def test_always_call_runs_once_after_a_failure(failing):
    def calls(xp):
        model, seen = xp.nn.Identity(), []

        def step(name, *given):
            seen.append((name, given[2:]))
            return 1 // (name != failing)

        model.forward = lambda x: step("forward")
        model.register_forward_pre_hook(lambda *given: step("before"))
        for name in ("first", "always", "last"):
            model.register_forward_hook(
                lambda *given, name=name: step(name, *given), always_call=name == "always"
            )
        with pytest.raises(ZeroDivisionError):
            model(0)
        return seen

    assert calls(lucid) == calls(peer("torch"))


def test_a_second_failure_does_not_hide_the_first():
    model = nn.Module()
    model.register_forward_hook(lambda *given: 1 // 0, always_call=True)
    with pytest.warns(lucid.LucidWarning, match="ZeroDiv"), pytest.raises(NotImplementedError):
        model()


def test_bad_hooks_raise():
    model = nn.ReLU()
    with pytest.raises(lucid.InvalidType, match=r"^register_forward_hook: hook must be callable"):
        model.register_forward_hook(None)
    model.register_forward_pre_hook(lambda _, args, kwargs: args, with_kwargs=True)
    with pytest.raises(lucid.InvalidType, match=r"\(args, kwargs\)"):
        model(lucid.ones(1))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_hooks_of_its_own(duplicate):
    model = nn.Identity()
    model.handle = model.register_forward_hook(doubled)
    twin = duplicate(model)
    assert twin(1) == 2
    twin.handle.remove()
    assert (model(1), twin(1), nn.Identity()(1)) == (2, 1, 1)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x)])
@pytest.mark.parametrize("path", ["", "0"])
def test_compile_sees_hooks_come_and_go(wrap, path, device, unfused, traces):
    model, x = nn.Sequential(nn.ReLU()), lucid.ones(1)
    compiled, target = lucid.compile(wrap(model)), model.get_submodule(path)
    assert compiled(x).item() == 1
    with target.register_forward_hook(lambda _, args, y: y + 1):
        assert compiled(x).item() == 2
        assert (compiled(x * 5).item(), len(traces)) == (6, 2)
        with target.register_forward_pre_hook(lambda _, args: -args[0]):
            assert compiled(x * 5).item() == 1
    assert compiled(x).item() == 1


def test_a_compiled_hook_reads_outside_tensors_afresh(device, unfused):
    model, steering = nn.ReLU(), lucid.ones(1)
    model.register_forward_hook(lambda _, args, y: y + steering)
    compiled = lucid.compile(lambda x: model(x))
    assert compiled(lucid.ones(1)).item() == 2
    steering = steering * 5
    assert compiled(lucid.ones(1)).item() == 6


def test_a_compiled_hook_stores_tensors_in_listed_state_or_runs_uncompiled(device, unfused):
    model, kept = nn.Sequential(nn.ReLU(), nn.Tanh()), {}
    model[0].register_forward_hook(lambda _, args, y: kept.update(hidden=y))
    for function in (lambda x: model(x), model):
        with pytest.warns(lucid.LucidWarning, match="changes `kept`.*state="):
            lucid.compile(function)(lucid.ones(1))
        assert kept.pop("hidden").item() == 1
    compiled = lucid.compile(model, state=[kept])
    for value in (2.0, 3.0, 4.0):
        compiled(lucid.tensor([value]))
        assert kept["hidden"].item() == value


def test_a_function_that_changes_hooks_runs_uncompiled(unfused):
    model, x = nn.ReLU(), lucid.ones(1)
    removes_itself(model)
    with pytest.warns(lucid.LucidWarning, match="removes a module's hook"):
        assert lucid.compile(model)(x).item() == 3
    assert model(x).item() == 2
    with pytest.warns(lucid.LucidWarning, match="removes a module's hook"):
        lucid.compile(lambda x: model.register_forward_hook(doubled) and x)(x)
    assert model(x).item() == 4
