import copy
import pickle

import pytest

import lucid
from lucid import nn
from tests.support.peers import peer


def listing(module):
    return list(module.state_dict()), [name for name, _ in module.named_buffers()]


def test_buffers_register_themselves():
    def outcome(xp):
        module = xp.nn.Module()
        module.kept = xp.nn.Buffer(xp.ones(2))
        module.scratch = xp.nn.Buffer(xp.ones(2), persistent=False)
        module.replaced = xp.nn.Buffer(xp.ones(2), persistent=False)
        module.replaced = xp.nn.Buffer(xp.ones(2))
        kinds = [isinstance(x, xp.nn.Buffer) for x in (module.kept, module.kept + 1)]
        module.scratch = xp.zeros(3)
        before = listing(copy.deepcopy(module))
        module._non_persistent_buffers_set = {"kept"}
        return kinds, before, listing(module)

    assert outcome(lucid) == outcome(peer("torch"))


CALLS = [
    "m.get_parameter('0.weight').shape[0]",
    "m.get_parameter('0.running_mean')",
    "m.get_parameter('1.weight')",
    "m.get_buffer('0.running_var').tolist()",
    "m.get_buffer('0.weight')",
    "m.set_submodule('0.extra', nn.ReLU())",
    "m.set_submodule('0', nn.ReLU(), strict=True)",
    "m.set_submodule('0.extra', nn.ReLU(), strict=True)",
    "m.set_submodule('0.weight', nn.ReLU())",
    "m.set_submodule('', nn.ReLU())",
    "m.set_submodule('0', 3)",
    "m.add_module('a.b', nn.ReLU())",
    "m.add_module('train', nn.ReLU())",
    "m.register_buffer('', None)",
    "m.register_buffer(3, None)",
    "m[0].register_parameter('running_mean', None)",
    "setattr(m, 'train', nn.Parameter())",
    "str(m.type(xp.float16)[0].num_batches_tracked.dtype).split('.')[1]",
    "len(m * 2), len(3 * m), len(m.__imul__(2)), len(list(m.modules(remove_duplicate=False)))",
    "m * 0",
]


@pytest.mark.parametrize("call", CALLS)
def test_members_are_found_and_refused_as_in_pytorch(call):
    def attempt(xp):
        model = xp.nn.Sequential(xp.nn.BatchNorm1d(2))
        return eval(call, {"m": model, "nn": xp.nn, "xp": xp}), [*dict(model.named_modules())]

    try:
        expected = attempt(peer("torch"))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        with pytest.raises(type(error)):
            attempt(lucid)
    else:
        assert attempt(lucid) == expected


def test_a_taken_name_gives_a_readable_error():
    with pytest.raises(lucid.InvalidArgument) as caught:
        nn.ReLU().add_module("train", None)
    message = "add_module: ReLU already has an attribute 'train'"
    assert str(pickle.loads(pickle.dumps(caught.value))) == message


@pytest.mark.parametrize(
    "edit",
    [
        "l.append(t(4)); l += [t(5), 'text', nn.Linear(1, 1)]; l[-4] = t(6)",
        "l = l[::-1]",
        "d['c'] = t(4); d.pop('a'); d.setdefault('e', t(5)); d.setdefault('b', t(6))",
        "d.update([('z', t(4)), ('y', None)]); d = d.copy(); del d['b']; d.popitem()",
        "d = d | nn.ParameterDict({'a': t(4)}); d |= {'q': d.get('b'), 'p': d.get('none')}",
        "d.clear()",
    ],
)
def test_parameter_containers_act_as_in_pytorch(edit):
    def outcome(xp):
        t, names = xp.ones, {"t": xp.ones, "nn": xp.nn}
        names["l"] = xp.nn.ParameterList([t(1), xp.nn.Parameter(t(2))])
        names["d"] = xp.nn.ParameterDict({"b": t(1), "a": t(2)})
        exec(edit, names)
        both = xp.nn.ModuleList([names["l"], names["d"]])
        sizes = [(name, x.numel(), x.requires_grad) for name, x in both.named_parameters()]
        return sizes, len(both[0]), list(both[1]), "a" in both[1]

    assert outcome(lucid) == outcome(peer("torch"))


def test_module_has_no_private_names_that_pytorchs_lacks():
    containers = nn.Module, nn.Sequential, nn.ModuleList, nn.ModuleDict
    own = {name for kind in containers for name in dir(kind()) if not name.startswith("__")}
    assert own - set(dir(peer("torch").nn.Module())) - {*dir(list), *dir(dict)} <= {
        "_no_forward",
    }


@pytest.mark.parametrize(
    "name",
    ["_revision", "_tensors", "_named", "_add", "_register", "_optional_state", "_non_persistent"],
)
def test_a_users_private_attribute_is_left_alone(name):
    model = nn.Sequential(nn.Linear(2, 2))
    setattr(model[0], name, ["weight"])
    setattr(model, name, nn.ReLU())
    model = copy.deepcopy(model).half()
    lucid.eval(model)
    assert lucid.compile(model)(lucid.ones(2).half()).shape == (2,)
    assert model.load_state_dict({}, strict=False).missing_keys == ["0.weight", "0.bias"]
    assert (getattr(model[0], name), type(getattr(model, name))) == (["weight"], nn.ReLU)


def test_assignment_goes_through_the_methods_that_libraries_replace(monkeypatch):
    def on_meta(module, name, param):
        module._parameters[name] = nn.Parameter(param.to("meta"), **vars(param))

    monkeypatch.setattr(nn.Module, "register_parameter", on_meta)
    assert [x.is_meta for x in nn.Linear(2, 2).parameters()] == [True, True]


class Slotted(nn.Module):
    __slots__ = ("size",)


@pytest.mark.parametrize("duplicate", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_slots(duplicate):
    module = Slotted()
    module.size = 3
    assert duplicate(module).size == 3


def test_compile_in_place_replays_and_is_not_copied(device, unfused, traces):
    model, x = nn.BatchNorm1d(2), lucid.randn(4, 2)
    model.compile()
    twin = copy.deepcopy(model)
    for _ in range(3):
        lucid.testing.assert_close(model(x), twin(x))
    lucid.testing.assert_close(model.state_dict(), twin.state_dict())
    assert len(traces) == 1
    with model.register_forward_hook(lambda *given: x):
        assert model(x).equal(x)


def test_share_memory_raises():
    with pytest.raises(lucid.LucidError, match="cannot see each other's writes"):
        nn.Linear(1, 1).share_memory()
