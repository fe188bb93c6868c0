"""Subclasses written for PyTorch's override points behave as they do there."""

import inspect

import pytest

import lucid
from lucid import nn
from tests.support.peers import peer


def plain(state):
    return [(key, x.tolist() if hasattr(x, "tolist") else x) for key, x in state.items()]


def filled(xp, module):
    for number, parameter in enumerate(module.parameters()):
        xp.nn.init.constant_(parameter, number + 1)
    return module


def a_convolution_with_another_weight(xp):
    class Doubled(xp.nn.Conv1d):
        def _conv_forward(self, input, weight, bias):
            return super()._conv_forward(input, 2 * weight, None)

    layer = filled(xp, Doubled(1, 1, 3, padding=1, padding_mode="reflect"))
    return layer(xp.arange(4.0).view(1, 1, 4)).tolist()


def a_transposed_convolution_with_its_own_forward(xp):
    class Own(xp.nn.ConvTranspose1d):
        def forward(self, x, size):
            settings = self.stride, self.padding
            extra = self._output_padding(x, size, *settings, self.kernel_size, 1, self.dilation)
            return xp.nn.functional.conv_transpose1d(x, self.weight, None, *settings, extra)

    return filled(xp, Own(1, 1, 2, 3))(xp.ones(1, 1, 2), [7]).tolist()


def transformer_blocks_that_are_replaced(xp):
    class Plain(xp.nn.TransformerDecoderLayer):
        def _sa_block(self, x, attn_mask, key_padding_mask, is_causal=False):
            return x.flip(-1) * 2

        def _mha_block(self, x, mem, attn_mask, key_padding_mask, is_causal=False):
            return x

        def _ff_block(self, x):
            return x * 0

    x = xp.tensor([[1.0, 3.0]])
    return Plain(2, 1, 2)(x, x).round().tolist()


def a_batch_norm_of_any_rank(xp):
    class AnyRank(xp.nn.BatchNorm2d):
        def _check_input_dim(self, input):
            pass

    return AnyRank(1)(xp.tensor([[1.0], [3.0]])).round().tolist()


def conversions_that_are_extended_or_withheld(xp):
    class WithTable(xp.nn.Linear):
        def _apply(self, fn, recurse=True):
            self.table, self.rows = fn(self.table), fn(self.rows)
            return super()._apply(fn, recurse)

    class StaysWide(xp.nn.LayerNorm):
        def _apply(self, fn):
            return self

    model = xp.nn.Sequential(WithTable(1, 1), StaysWide(1))
    model[0].table, model[0].rows = xp.ones(1), xp.arange(2)
    model(xp.ones(1)).sum().backward()
    model.half()
    tensors = model[0].table, model[0].rows, model[0].weight, model[0].weight.grad, model[1].weight
    return [str(each.dtype).partition(".")[2] for each in tensors]


def any_function_can_be_applied(xp):
    model = filled(xp, xp.nn.Sequential(xp.nn.BatchNorm1d(1)))
    model[0].bias.grad = xp.ones(1)
    model._apply(lambda tensor: tensor + 2)._apply(lambda tensor: tensor * 0, recurse=False)
    return plain(model.state_dict()), model[0].bias.grad.tolist(), model[0].bias.is_leaf


def children_choose_their_entries(xp):
    class WithoutBias(xp.nn.Linear):
        def state_dict(self, *args, **kwargs):
            state = super().state_dict(*args, **kwargs)
            del state[kwargs["prefix"] + "bias"]
            return state

    class WithScale(xp.nn.Linear):
        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "scale"] = xp.ones(1)

    model = filled(xp, xp.nn.Sequential(WithoutBias(1, 1), WithScale(1, 1)))
    return plain(model.state_dict(destination={"first": 0}, prefix="model."))


def extra_state_goes_there_and_back(xp):
    class Counted(xp.nn.Linear):
        count = 0

        def get_extra_state(self):
            return {"count": self.count}

        def set_extra_state(self, state):
            self.count = state["count"]

    source, target, ordinary = (
        filled(xp, xp.nn.Sequential(kind(1, 1))) for kind in (Counted, Counted, xp.nn.Linear)
    )
    source[0].count = 7
    keys = [
        tuple(into.load_state_dict(origin.state_dict(), strict=False))
        for into, origin in [(target, source), (target, ordinary), (ordinary, source)]
    ]
    return plain(source.state_dict()), target[0].count, keys


def old_layouts_are_migrated(xp):
    class Renamed(xp.nn.Module):
        _version = 2

        def __init__(self):
            super().__init__()
            self.inner = xp.nn.Linear(1, 1, bias=False)
            self.register_buffer("scale", xp.ones(1))

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            if metadata.get("version", 1) < 2:
                state[prefix + "inner.weight"] = state.pop(prefix + "w")
            super()._load_from_state_dict(state, prefix, metadata, *rest)
            self.inverse = 1 / self.scale

    old = {"0.w": xp.full((1, 1), 3.0), "0.scale": xp.full((1,), 4.0)}
    first, second = xp.nn.Sequential(Renamed()), xp.nn.Sequential(Renamed())
    first.load_state_dict(old)
    second.load_state_dict(first.state_dict())
    return plain(second.state_dict()), second[0].inverse.tolist(), list(old)


def modes_starting_values_and_names(xp):
    class Frozen(xp.nn.Embedding):
        def train(self, mode=True):
            return super().train(False)

        def reset_parameters(self):
            xp.nn.init.ones_(self.weight)
            self._fill_padding_idx_with_zero()

        def _get_name(self):
            return "Table"

    model = xp.nn.Sequential(Frozen(2, 1, padding_idx=0)).train()
    return model.training, model[0].training, plain(model.state_dict()), "Table(" in repr(model)


@pytest.mark.parametrize(
    "program",
    [
        a_convolution_with_another_weight,
        a_transposed_convolution_with_its_own_forward,
        transformer_blocks_that_are_replaced,
        a_batch_norm_of_any_rank,
        conversions_that_are_extended_or_withheld,
        any_function_can_be_applied,
        children_choose_their_entries,
        extra_state_goes_there_and_back,
        old_layouts_are_migrated,
        modes_starting_values_and_names,
    ],
)
def test_overrides_act_as_in_pytorch(device, program):
    assert program(lucid) == program(peer("torch"))


class Growing(nn.Linear):
    def _load_from_state_dict(self, state, prefix, *rest):
        self.register_buffer("codes", lucid.zeros(3))
        self.bias, self.loaded = None, True
        super()._load_from_state_dict(state, prefix, *rest)


class Refusing(nn.Module):
    def _load_from_state_dict(self, state, prefix, metadata, strict, missing, unexpected, errors):
        errors.append("refused")

    def _apply(self, fn):
        raise lucid.InvalidArgument("refused")


@pytest.mark.parametrize(
    "change",
    [
        lambda model, state: model.load_state_dict(state, strict=False),
        lambda model, state: model.load_state_dict(state, strict=False, assign=True),
        lambda model, state: model.half(),
    ],
)
def test_a_failure_in_an_override_undoes_what_came_before(device, change):
    model = filled(lucid, nn.Sequential(Growing(1, 1), Refusing()))
    weight, row = model[0].weight, model[0].weight.detach()[0]
    weight.grad = grad = lucid.ones(1, 1)
    with pytest.raises(lucid.InvalidArgument, match="refused"):
        change(model, {"0.weight": lucid.zeros(1, 1).half()})
    assert plain(model.state_dict()) == [("0.weight", [[1]]), ("0.bias", [2])]
    assert weight.dtype is lucid.float32 and weight.grad is grad and weight.requires_grad
    assert not hasattr(model[0], "loaded")
    nn.init.zeros_(weight)
    assert row.item() == 0


def test_wrong_arguments_name_a_public_class():
    classes = {name: each for name, each in vars(nn).items() if inspect.isclass(each)}
    checked = set()
    for name, cls in classes.items():
        for method in ("__init__", "forward", "reset_parameters", "append", "extra_repr"):
            if function := getattr(cls, method, None):
                with pytest.raises(TypeError) as caught:
                    function()
                assert str(caught.value).partition(".")[0] in classes, caught.value
                checked.add(name)
    assert {"Softmax", "Conv2d", "LSTM", "Sequential"} <= checked
    with pytest.raises(TypeError, match=r"^Conv2d\b.*'kernel_size'"):
        nn.Conv2d(1, 1)
