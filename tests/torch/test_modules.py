import copy
from collections import OrderedDict

import pytest

import lucid
from lucid import nn
from lucid.torch._modules import MODULE_PATCHES, SUBCLASS_PATCHES
from tests.support.peers import peer
from tests.support.table import assert_matches


@pytest.fixture(autouse=True)
def patched(monkeypatch):
    for kind, patches in {nn.Module: MODULE_PATCHES, **SUBCLASS_PATCHES}.items():
        for name, member in patches.items():
            monkeypatch.setattr(kind, name, member, raising=False)


def tied(xp):
    model = xp.nn.Sequential(xp.nn.Linear(2, 2), xp.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model.register_buffer("scale", xp.tensor(1.0))
    for parameter in model.parameters():
        xp.nn.init.ones_(parameter)
    return model


def assigns(xp):
    model = tied(xp).to("meta")
    model[0].bias.requires_grad_(False)
    old, state = model[0].weight, tied(xp).state_dict()
    state["0.bias"] = xp.nn.Parameter(state["0.bias"])
    model.load_state_dict(state, assign=True)
    state["1.bias"].add_(1)
    kept = [model[0].bias is state["0.bias"], model.scale is state["scale"], model[0].weight is old]
    return kept, [(x.detach(), x.requires_grad) for x in model.parameters()]


def loads_what_it_can(xp):
    model = tied(xp)
    state = {"0.bias": xp.zeros(2), "1.bias": xp.zeros(3), "scale": xp.zeros(1), "x": xp.ones(1)}
    words = r'(?s)loading state_dict.*Missing key.*"0.weight".*Unexpected key.*size mismatch'
    with pytest.raises(RuntimeError, match=words):
        model.load_state_dict(state)
    return list(model.state_dict().values())


def skips_meta_and_absent_children(xp):
    model = tied(xp).to("meta")
    model[1] = None
    with pytest.warns(UserWarning, match="assign=True"):
        return str(model.load_state_dict(tied(xp).state_dict())), model[0].weight.is_meta


def converts(xp):
    model, seen = tied(xp), []
    model(xp.ones(2)).sum().backward()
    model.register_buffer("phase", xp.ones(1, dtype=xp.complex64))
    for change in (
        lambda: model.half().cpu().to(memory_format=None),
        lambda: model.to("meta"),
        lambda: model.to_empty(device="cpu"),
    ):
        weight, scale = model[0].weight, model.scale
        change()
        seen += [
            weight is model[0].weight,
            model[0].weight is model[1].weight,
            scale is model.scale,
        ]
        seen += [scale.dtype, model.phase.dtype, model[1].weight.grad.dtype, weight.is_meta]
    return seen


def shares_hooks_with_a_shallow_copy(xp):
    model = xp.nn.Identity()
    copy.copy(model).register_forward_hook(lambda *given: 7)
    return model(1)


def slices_in_its_own_class(xp):
    class Residual(xp.nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    model = Residual(OrderedDict(first=xp.nn.Tanh(), second=xp.nn.ReLU()))
    blocks = type("Blocks", (xp.nn.ModuleList,), {})(model)
    return model[1:](xp.ones(1)), list(model[1:]._modules), type(blocks[1:]).__name__


def cooperates_with_a_mixin(xp):
    class Named:
        def __init__(self, name):
            self.name = name

    return type("Both", (xp.nn.Module, Named), {"call_super_init": True})("given").name


def compiles_what_cannot_be_traced(xp):
    model = xp.nn.Module()
    model.forward = lambda x: x * x.sum().item()
    model.compile(backend="eager", disable=xp is not lucid)
    return model(xp.ones(2)), model(xp.ones(2) * 2)


@pytest.mark.filterwarnings("ignore:.*runs uncompiled")
@pytest.mark.parametrize(
    "program",
    [
        assigns,
        loads_what_it_can,
        skips_meta_and_absent_children,
        converts,
        shares_hooks_with_a_shallow_copy,
        slices_in_its_own_class,
        cooperates_with_a_mixin,
        compiles_what_cannot_be_traced,
    ],
)
def test_a_module_means_what_it_does_in_pytorch(program):
    assert_matches(program(lucid), program(peer("torch")), 0)


def test_no_public_attribute_of_pytorchs_module_is_missing():
    names = set(dir(peer("torch").nn.Module())) - set(dir(nn.Module()))
    names.discard("smart_apply")  # which transformers adds to it
    assert {name for name in names if not name.startswith("_")} == {"T_destination"}


def test_what_lucid_lacks_raises():
    with pytest.raises(lucid.DeviceUnavailable, match="no cuda device"):
        nn.ReLU().cuda(0)
    with pytest.raises(lucid.LucidError, match="register_full_backward_hook"):
        nn.ReLU().register_backward_hook(print)


@pytest.mark.parametrize("mode", ["affine", "mxfp4"])
def test_a_quantised_layer_shows_a_dense_weight(mode, device):
    model = nn.Sequential(nn.Embedding(3, 64), nn.Linear(64, 3, bias=False))
    model[1].weight = model[0].weight
    table, head = nn.quantize(model, mode=mode).bfloat16()
    assert (head.weight.dtype, head.weight.device) == (lucid.bfloat16, device)
    assert head.weight.equal(table(lucid.arange(3)))
    model.load_state_dict(copy.deepcopy(model).state_dict(), assign=True)
    assert model.state_dict()["1.weight"].dtype == lucid.uint32
    for write in ("w.data += 1", "w.data = w * 2", "w[0] = 1", "w.detach().zero_()"):
        with pytest.raises(lucid.InvalidArgument, match="cannot be written"):
            exec(write, {"w": head.weight})
