import copy
import pickle

import numpy as np
import pytest

import lucid
from lucid import nn
from tests.support.peers import peer


def tree(xp):
    """A model with sharing, empty slots and both kinds of buffer."""
    shared = xp.nn.Linear(2, 2)
    model = xp.nn.Module()
    model.body = xp.nn.Sequential(shared, xp.nn.BatchNorm1d(2), shared)
    model.heads = xp.nn.ModuleDict({"a": xp.nn.Linear(2, 2, bias=False), "b": None})
    model.heads["a"].weight = shared.weight
    model.register_buffer("total", xp.zeros(2))
    model.register_buffer("cache", xp.ones(2), persistent=False)
    model.scale = xp.nn.Parameter(xp.ones(()))
    model.plain = xp.ones(2)
    return model


def cloned(state):
    return {name: tensor.clone() for name, tensor in state.items()}


@pytest.mark.parametrize(
    "listing",
    [
        lambda m: m.state_dict(prefix="x.").items(),
        lambda m: m.named_parameters(),
        lambda m: m.named_parameters("x", remove_duplicate=False),
        lambda m: m.named_parameters(recurse=False),
        lambda m: m.named_buffers(),
        lambda m: m.named_modules(),
        lambda m: m.named_modules(remove_duplicate=False),
        lambda m: m.body.named_children(),
        lambda m: m.body[1:].named_modules(),
        lambda m: m.get_submodule("heads.a").named_parameters(),
    ],
)
def test_names_and_their_order_are_pytorchs(listing):
    mine, theirs = ([name for name, _ in listing(tree(xp))] for xp in (lucid, peer("torch")))
    assert mine == theirs


def test_a_parameter_shares_its_data_and_gives_plain_results(device):
    data = lucid.zeros(2)
    parameter = nn.Parameter(data)
    data += 1
    assert parameter.tolist() == [1, 1]
    assert parameter.requires_grad and parameter.is_leaf and not data.requires_grad
    assert type(parameter * 2) is lucid.Tensor
    assert not nn.Parameter(lucid.arange(2), requires_grad=False).requires_grad
    for bad in ([1.0], lucid.arange(2)):
        with pytest.raises(lucid.InvalidType):
            nn.Parameter(bad)


def test_assignment_moves_a_name_between_kinds():
    model = tree(lucid)
    model.plain = nn.Parameter(lucid.ones(1))
    model.scale = nn.ReLU()
    model.total = lucid.ones(3)
    del model.cache
    assert [name for name, _ in model.named_parameters(recurse=False)] == ["plain"]
    assert isinstance(model.scale, nn.ReLU)
    assert [buffer.shape for buffer in model.buffers(recurse=False)] == [(3,)]
    assert "total" in dir(model) and not hasattr(model, "cache")


@pytest.mark.parametrize(
    ("change", "match"),
    [
        (lambda m: setattr(m, "scale", lucid.ones(())), "must be a Parameter"),
        (lambda m: setattr(m, "body", 3), "must be a Module"),
        (lambda m: setattr(m, "total", [1]), "must be a Tensor"),
        (lambda m: m.register_buffer("scale", lucid.ones(1)), "already has"),
        (lambda m: m.add_module("train", nn.ReLU()), "already has"),
        (lambda m: m.register_parameter("a.b", None), "without '.'"),
        (lambda m: m.body.extend([nn.ReLU(), lucid.relu]), "holds modules"),
        (lambda m: m.body.insert(0, 3), "holds modules"),
        (lambda m: m.body[3], "out of range"),
        (lambda m: m.train("yes"), "True or False"),
        (lambda m: m.to(lucid.int64), "floating"),
        (lambda m: m.to("metal", lucid.float64), "float64"),
        (lambda m: m.load_state_dict([1]), "mapping"),
    ],
)
def test_misuse_raises_and_changes_nothing(change, match):
    model = tree(lucid)
    before = repr(model), cloned(model.state_dict())
    with pytest.raises(lucid.LucidError, match=match):
        change(model)
    assert repr(model) == before[0]
    lucid.testing.assert_close(dict(model.state_dict()), before[1])


def test_a_subclass_is_told_what_it_forgot():
    class Hasty(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    class Misspelt(nn.Module):
        size = property(lambda self: self.wdith)

    with pytest.raises(lucid.InvalidArgument, match=r"super\(\).__init__"):
        Hasty()
    with pytest.raises(NotImplementedError, match="Misspelt defines no forward"):
        Misspelt()(1)
    with pytest.raises(AttributeError, match="wdith"):
        _ = Misspelt().size


def test_loading_writes_in_place(device):
    model, source = nn.Linear(2, 3), nn.Linear(2, 3)
    weight, row = model.weight, model.weight.detach()[0]
    state = {"weight": source.weight, "bias": np.arange(3.0)}
    assert model.load_state_dict(state) == ([], [])
    assert model.weight is weight and weight.requires_grad and row.equal(source.weight[0])
    assert (model.bias.dtype, model.bias.tolist()) == (lucid.float32, [0, 1, 2])
    nn.init.zeros_(source.weight)
    assert weight.all()


def test_a_failed_load_names_every_fault_and_changes_nothing(device):
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1), nn.Linear(1, 1))
    before = cloned(model.state_dict())
    state = {name: tensor + 1 for name, tensor in before.items() if name != "0.bias"}
    state |= {"extra": 1, "1.weight": lucid.ones(3), "1.bias": None, "2.bias": lucid.ones(1) * 1j}
    with pytest.raises(lucid.InvalidArgument) as caught:
        model.load_state_dict(state)
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        "missing keys: '0.bias'",
        "unexpected keys: 'extra'",
        "'1.weight': expected shape (1, 3), got (3,)",
        "'1.bias': expected a tensor or an array, got NoneType None",
        "'2.bias': complex values do not fit lucid.float32",
    ]
    with pytest.raises(lucid.InvalidArgument, match="expected shape"):
        model.load_state_dict(state, strict=False)
    lucid.testing.assert_close(dict(model.state_dict()), before)


def test_a_lenient_load_returns_the_keys():
    model = nn.Linear(1, 1)
    keys = model.load_state_dict({"bias": lucid.ones(1), "extra": 1}, strict=False)
    assert (keys.missing_keys, keys.unexpected_keys, model.bias.item()) == (
        ["weight"],
        ["extra"],
        1,
    )


def test_a_modules_own_tensors_can_be_swapped():
    norm = nn.LayerNorm(1)
    norm.load_state_dict({"weight": norm.bias, "bias": norm.weight})
    assert (norm.weight.item(), norm.bias.item()) == (0, 1)


def test_the_batch_count_may_be_absent():
    state = nn.BatchNorm1d(2).state_dict()
    del state["num_batches_tracked"]
    assert nn.BatchNorm1d(2).load_state_dict(state) == ([], [])


@pytest.mark.parametrize(
    ("method", "dtype"),
    [("half", "float16"), ("bfloat16", "bfloat16"), ("float", "float32"), ("double", "float64")],
)
def test_casting_the_floats_leaves_complex_tensors_whole(method, dtype):
    layer = nn.Linear(1, 1, device="cpu")
    layer.register_buffer("phase", lucid.tensor([1j], device="cpu"))
    assert getattr(layer, method)().weight.dtype is getattr(lucid, dtype)
    assert layer.phase.tolist() == [1j]


def test_half_goes_through_an_override_of_to():
    class WithTable(nn.Module):
        def to(self, *targets):
            self.table = self.table.to(*targets)
            return super().to(*targets)

    model = WithTable()
    model.table, model.phase = lucid.ones(1), nn.Parameter(lucid.tensor([1j]))
    model.phase.grad = lucid.tensor([2j])
    assert model.half().table.dtype is lucid.float16
    assert (model.phase.tolist(), model.phase.grad.tolist()) == ([1j], [2j])
    assert model.phase.requires_grad


def test_assign_takes_on_the_dtype():
    model = nn.Linear(2, 2)
    weight = model.weight
    model.load_state_dict(nn.Linear(2, 2).half().state_dict(), assign=True)
    assert model.weight is weight and weight.dtype is lucid.float16 and weight.requires_grad


def test_moving_keeps_identities_and_brings_gradients():
    model = tree(lucid)
    model.body(lucid.randn(3, 2)).sum().backward()
    parameters, weight = list(model.parameters()), model.body[0].weight
    assert model.to("metal", dtype=lucid.float16) is model
    assert all(old is new for old, new in zip(parameters, model.parameters(), strict=True))
    for tensor in (weight, weight.grad, model.cache):
        assert (tensor.device, tensor.dtype) == ("metal", lucid.float16)
    count = model.body[1].num_batches_tracked
    assert (count.device, count.dtype) == ("metal", lucid.int64)
    model.cpu().double().zero_grad(set_to_none=False)
    assert not weight.grad.any()
    model.body(lucid.randn(3, 2).double()).square().sum().backward()
    assert weight.grad.any()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_independent_and_keep_their_ties(duplicate, device):
    model = tree(lucid).eval()
    twin = duplicate(model)
    lucid.testing.assert_close(twin.state_dict(), model.state_dict())
    assert twin.heads["a"].weight is twin.body[2].weight
    assert type(twin.scale) is nn.Parameter and twin.scale.requires_grad
    assert not twin.body[1].training
    nn.init.zeros_(twin.scale)
    assert model.scale.item() == 1


def test_whole_tree_operations():
    model, visited = tree(lucid), []
    model.body.apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Linear", "BatchNorm1d", "Sequential"]
    assert not any(module.training for module in model.eval().modules())
    assert not any(each.requires_grad for each in model.requires_grad_(False).parameters())


def test_eval_computes_the_whole_tree_at_once(evaluations):
    model = nn.Sequential(nn.Linear(2, 2), nn.ModuleList([nn.BatchNorm1d(2, affine=False)]))
    lucid.eval(model)
    assert [tensor.tolist() for tensor in model.state_dict().values()]
    assert len(evaluations) == 1


@pytest.mark.parametrize("make", [lambda layers: nn.Sequential(*layers), nn.ModuleList])
def test_sequences_behave_as_lists(make):
    layers = [nn.Dropout(n / 10) for n in range(8)]
    container, plain = make(layers[:3]), layers[:3]
    for each in (container, plain):
        each.append(layers[3])
        each.insert(-1, layers[4])
        each += layers[5:7]
        each[-2] = layers[7]
        del each[1:3]
        assert each.pop(0) is layers[0]
    assert list(container) == plain
    assert list(container[::-2] + container) == plain[::-2] + plain
    assert list(container[1:].append(layers[0])) == [*plain[1:], layers[0]]
    assert [name for name, _ in container.named_children()] == ["0", "1", "2", "3"]


def test_a_module_dict_behaves_as_a_dict():
    relu, tanh = nn.ReLU(), nn.Tanh()
    container = nn.ModuleDict([("z", relu), ("a", relu)])
    container.update(nn.ModuleDict({"a": tanh, "b": tanh}))
    del container["b"]
    assert list(container.items()) == [("z", relu), ("a", tanh)]
    assert container.pop("z") is relu and "z" not in container and container.a is tanh
    container.clear()
    assert not len(container)


def test_printing_shows_the_tree_and_unusual_settings():
    model = nn.Sequential(
        {"first": nn.Linear(2, 3, False), "rest": nn.Sequential(nn.Conv1d(1, 2, 3))}
    )
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (first): Linear(in_features=2, out_features=3, bias=False)",
        "  (rest): Sequential(",
        "    (0): Conv1d(in_channels=1, out_channels=2, kernel_size=(3,))",
        "  )",
        ")",
    ]
