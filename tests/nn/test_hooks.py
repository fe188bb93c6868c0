import copy
import pickle
from types import SimpleNamespace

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


def hook_module(xp):
    """Return where a library has the functions that hook every module."""
    if xp is not lucid:
        return xp.nn.modules.module
    return SimpleNamespace(**{**vars(nn._hooks), **vars(nn._backward_hooks)})


def test_libraries_can_read_and_edit_the_dicts():
    def outcome(xp):
        model, other, seen = xp.nn.Identity(), xp.nn.Identity(), []
        first = model.register_forward_hook(doubled)
        second = model.register_forward_hook(lambda *given: given[3] + 1, with_kwargs=True)
        assert list(model._forward_hooks) == [first.id, second.id]
        assert model._forward_hooks[first.id] is doubled
        assert list(model._forward_hooks_with_kwargs) == [second.id]
        model._forward_hooks.move_to_end(first.id)
        seen.append(model(5))
        other._forward_hooks = model._forward_hooks.copy()
        other._forward_hooks_with_kwargs.update(model._forward_hooks_with_kwargs)
        del model._forward_hooks[first.id]
        model._forward_pre_hooks[-7] = lambda _, args: args[0] * 10
        second.remove()
        return [*seen, model(5), other(5), len(model._forward_hooks_with_kwargs)]

    assert outcome(lucid) == outcome(peer("torch")) == [12, 50, 12, 0]


def test_a_new_hook_does_not_replace_one_from_another_process():
    model = nn.Identity()
    with model.register_forward_hook(shifted) as handle:
        model._forward_hooks[handle.id + 1] = doubled
    model.register_forward_hook(shifted)
    assert model(1) == 3


def test_a_shallow_copy_gains_hooks_of_its_own():
    model = nn.Identity()
    model.register_forward_hook(doubled)
    twin = copy.copy(model)
    twin.register_forward_hook(doubled)
    assert (model(1), twin(1)) == (2, 4)


def test_an_override_of_call_impl_runs():
    class Negated(nn.Identity):
        def _call_impl(self, x):
            return -super()._call_impl(x)

    assert Negated()(1) == -1


def test_global_hooks_run_first():
    def outcome(xp):
        model, x = xp.nn.Sequential(xp.nn.Tanh()), xp.tensor([0.1, 0.2], requires_grad=True)
        model.register_forward_hook(lambda _, args, y: y + 1)
        every = hook_module(xp)
        with (
            every.register_module_forward_hook(doubled),
            every.register_module_forward_pre_hook(lambda _, args: args[0] - 1),
            every.register_module_full_backward_hook(lambda _, grads, __: (grads[0] + 1,)),
            every.register_module_full_backward_pre_hook(lambda _, grads: (grads[0] * 3,)),
        ):
            result = model(x)
        return result, xp.autograd.grad(result.sum(), x), model(x)

    assert_matches(outcome(lucid), outcome(peer("torch")), 1e-6)


def test_compile_sees_global_hooks_and_edits_of_the_dicts(unfused):
    model, x = nn.ReLU(), lucid.ones(1)
    compiled = lucid.compile(lambda x: model(x))
    assert compiled(x).item() == 1
    with hook_module(lucid).register_module_forward_hook(doubled):
        assert compiled(x).item() == 2
        model._forward_hooks[0] = shifted
        assert compiled(x).item() == 3
    assert compiled(x).item() == 2
    model._forward_hooks[0] = lambda *given: given[-1] * len(given)
    assert compiled(x).item() == 3
    model._forward_hooks_with_kwargs[0] = True
    assert compiled(x).item() == 4


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("inputs_need_grad", [True, False])
def test_backward_hooks_see_and_change_what_they_do_in_pytorch(inputs_need_grad, device):
    def outcome(xp):
        class Mixer(xp.nn.Module):
            def forward(self, x, label, constant, unused):
                return x * constant * self.weight, label, x.sin() + self.weight

        def before(module, grad_output):
            seen.append(grad_output)
            return grad_output[0] * 2, *grad_output[1:]

        def after(module, grad_input, grad_output):
            seen.extend([grad_input, grad_output])
            return (grad_input[0] + 1, *grad_input[1:]) if inputs_need_grad else None

        model, seen = Mixer(), []
        model.weight = xp.nn.Parameter(xp.tensor([2.0, 3.0]))
        model.register_full_backward_hook(after)
        model.register_full_backward_hook(lambda _, grads, __: seen.append(grads), prepend=True)
        model.register_full_backward_pre_hook(before)
        x, unused = (xp.tensor([1.0, -2.0], requires_grad=inputs_need_grad) for _ in range(2))
        for _ in range(2):
            model(x, "label", xp.tensor([5.0, 7.0]), unused)[0].square().sum().backward()
        found = [*seen, (x.grad, unused.grad, model.weight.grad)]
        return [[None if each is None else each.tolist() for each in grads] for grads in found]

    assert outcome(lucid) == outcome(peer("torch"))


def test_backward_hooks_under_compile_and_a_second_derivative(unfused):
    def gradients(xp, wrap):
        model, x = xp.nn.Tanh(), xp.tensor([0.5, 1.0], requires_grad=True)
        call = wrap(lambda x: model(x))
        plain = xp.autograd.grad(call(x).sum(), x)
        model.register_full_backward_hook(lambda _, grads, __: (grads[0] * 3,))
        (first,) = xp.autograd.grad(model(x).sum(), x, create_graph=True)
        return plain, xp.autograd.grad(call(x).sum(), x), xp.autograd.grad(first.sum(), x)

    assert_matches(gradients(lucid, lucid.compile), gradients(peer("torch"), lambda f: f), 1e-5)


@pytest.mark.parametrize(
    ("layer", "returned", "message"),
    [
        (nn.ReLU(inplace=True), None, "writes to its input"),
        (nn.ReLU(), (None, None), "a tuple of 1 gradients"),
        (nn.ReLU(), (3,), r"gradient of shape \(2,\)"),
    ],
)
def test_a_misused_backward_hook_raises(layer, returned, message):
    with (
        layer.register_full_backward_hook(lambda *given: returned),
        pytest.raises(lucid.AutogradError, match=message),
    ):
        layer(lucid.ones(2, requires_grad=True) * 2).sum().backward()


def rename_on_saving(module, state, prefix, metadata):
    state[prefix + "gamma"] = state.pop(prefix + "weight")


def rename_on_loading(module, state, prefix, *rest):
    state[prefix + "weight"] = state.pop(prefix + "gamma") * 2


def test_state_hooks_act_as_in_pytorch():
    def outcome(xp):
        model, seen = xp.nn.Sequential(xp.nn.LayerNorm(2)), []
        model[0].register_state_dict_post_hook(rename_on_saving)
        model[0].register_load_state_dict_pre_hook(rename_on_loading)
        model = copy.deepcopy(model)
        model[0].register_state_dict_pre_hook(lambda _, *given: seen.append(given))
        model._register_state_dict_hook(lambda _, state, *rest: {**state, "note": 1})
        model[0]._register_load_state_dict_pre_hook(lambda state, *rest: seen.append(list(state)))
        model.register_load_state_dict_post_hook(lambda _, keys: keys.unexpected_keys.clear())
        state = model.state_dict()
        model.load_state_dict(state)
        return seen, list(state), model[0].weight.tolist()

    assert outcome(lucid) == outcome(peer("torch"))


def test_a_state_hook_whose_result_would_be_lost_raises():
    model = nn.Module()
    model.register_state_dict_post_hook(lambda *given: {})
    model.register_load_state_dict_post_hook(lambda *given: [])
    for call in (model.state_dict, lambda: model.load_state_dict({})):
        with pytest.raises(lucid.InvalidType, match="in place and return None"):
            call()
