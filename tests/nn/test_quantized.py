"""Quantised layers, and swapping a model's layers for them."""

import copy

import mlx.core as mx
import mlx.nn
import numpy as np
import pytest

import lucid
from lucid import nn
from lucid._core import is_deferred
from lucid._core.base.streams import on_stream
from lucid.nn import functional as F
from tests.support.peak import with_peak

IDS = [[1, 0, 9], [4, 4, 2]]


def model_of(library):
    return library.Sequential(
        library.Embedding(10, 64), library.Linear(64, 128), library.Linear(128, 3, bias=False)
    )


@pytest.mark.parametrize(
    "options", [{}, {"bits": 3, "group_size": 32}, {"mode": "mxfp4"}, {"mode": "nvfp4"}], ids=str
)
def test_state_goes_to_mlx_and_back(device, options, tmp_path):
    model, path = model_of(nn).bfloat16(), str(tmp_path / "model.safetensors")
    assert nn.quantize(model, **options) is model
    lucid.save({f"layers.{key}": each for key, each in model.state_dict().items()}, path)
    result = model(lucid.tensor(IDS))
    with on_stream("cpu"):
        peer = model_of(mlx.nn)
        mlx.nn.quantize(peer, **options)
        peer.load_weights(path)
        expected = np.array(peer(mx.array(IDS)).astype(mx.float32))
        peer.save_weights(path)
    np.testing.assert_allclose(result.float().numpy(), expected, atol=0.02)
    fresh = nn.quantize(model_of(nn).bfloat16(), **options)
    fresh.load_state_dict({key[len("layers.") :]: x for key, x in lucid.load(path).items()})
    assert result.dtype is lucid.bfloat16 and lucid.equal(fresh(lucid.tensor(IDS)), result)


@pytest.mark.parametrize("wrap", [lambda f: f, lucid.compile], ids=["eager", "compiled"])
def test_gradients_reach_the_input_and_the_bias(device, unfused, wrap):
    layer, x = nn.QuantizedLinear(64, 5, bits=8), lucid.randn(9, 64, requires_grad=True)
    dense = lucid.dequantize(layer.weight, layer.scales, layer.biases, bits=8)
    assert [*layer.parameters()] == [layer.bias]
    got, want = (
        lucid.autograd.grad(y.square().sum(), [x, layer.bias])
        for y in (wrap(layer)(x), F.linear(x, dense, layer.bias))
    )
    lucid.testing.assert_close(got, want, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mode", ["affine", "mxfp8"])
def test_an_embedding_checks_ids_and_follows_casts(device, mode):
    table = nn.QuantizedEmbedding(10, 64, mode=mode)
    rows, x = table(lucid.arange(10)), lucid.randn(2, 64)
    lucid.testing.assert_close(table.as_linear(x), x @ rows.T, atol=1e-4, rtol=1e-4)
    assert (rows.dtype, table.half()(lucid.tensor(3)).dtype) == (lucid.float32, lucid.float16)
    for bad in (-1, 10):
        with pytest.raises(IndexError, match=f"id {bad} is out of range for 10 embeddings"):
            table(lucid.tensor([bad]))


@pytest.fixture
def tied(device):
    table, head, shared = nn.Embedding(10, 64), nn.Linear(64, 10), nn.Linear(64, 64)
    head.weight = table.weight
    return nn.Sequential(table, shared, shared, head)


def test_what_was_tied_or_shared_stays_so(tied):
    table, first, second, head = copy.deepcopy(nn.quantize(tied))
    assert first is second and type(first) is type(head) is nn.QuantizedLinear
    assert table.weight is head.weight and table.scales is head.scales


def test_a_tie_that_the_predicate_would_break_is_left(tied):
    with pytest.warns(lucid.LucidWarning, match="'0' and '3' share a weight"):
        nn.quantize(tied, predicate=lambda name, layer: isinstance(layer, nn.Linear))
    assert tied[0].weight is tied[3].weight and type(tied[1]) is nn.QuantizedLinear


def test_the_predicate_chooses_layers_and_settings(device):
    answers = {"0": False, "1": {"bits": 8}, "2": {"mode": "nvfp4"}}
    table, *layers = nn.quantize(model_of(nn), 2, 32, predicate=lambda name, _: answers[name])
    assert type(table) is nn.Embedding
    assert [(x.bits, x.group_size, x.mode) for x in layers] == [(8, 32, "affine"), (4, 16, "nvfp4")]
    with pytest.raises(ValueError, match="may set bits, group_size and mode"):
        nn.quantize(model_of(nn), predicate=lambda *_: {"width": 4})


def test_no_behaviour_is_lost(device):
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    model = nn.Sequential(nn.Embedding(4, 64, max_norm=1), Doubled(64, 64), nn.Linear(64, 2)).eval()
    model[2].register_forward_hook(lambda layer, args, result: result * 0 + 7)
    assert [*map(type, nn.quantize(model))] == [nn.Embedding, Doubled, nn.QuantizedLinear]
    assert model(lucid.tensor(1)).tolist() == [7, 7] and not model[2].training


def test_a_layer_with_further_state_keeps_it(device):
    model = nn.Sequential(nn.Linear(64, 2))
    model[0].gain = nn.Parameter(lucid.ones(2))
    assert list(nn.quantize(model).state_dict()) == ["0.weight", "0.bias", "0.gain"]


def test_a_transformer_layer_and_a_lone_layer(device):
    x = lucid.randn(5, 2, 64)
    for model in (nn.TransformerEncoderLayer(64, 2, 64).eval(), nn.Linear(64, 8)):
        before, quantised = model(x), nn.quantize(model, 8)
        assert not any(type(each) is nn.Linear for each in quantised.modules())
        lucid.testing.assert_close(quantised(x), before, atol=0.03, rtol=0)


def test_a_layer_that_cannot_be_quantised_is_named(device):
    model = nn.Sequential(nn.Linear(64, 10), nn.Linear(10, 2))
    with pytest.raises(ValueError, match=r"64 must divide the last dimension of '1.weight'"):
        nn.quantize(model)
    assert type(model[0]) is nn.Linear
    nn.init.constant_(model[0].weight, np.nan)
    with pytest.raises(ValueError, match=r"'0.weight': mode 'affine' holds only finite"):
        nn.quantize(model[:1])
    with pytest.raises(ValueError, match="64 must divide"):
        nn.QuantizedLinear(100, 2)


def test_a_deferred_model_is_read_once_and_never_held(device, tmp_path):
    count, size, path = 8, 1024, tmp_path / "model.safetensors"
    weight = lucid.randn(size, size)
    lucid.save({f"{index}.weight": weight + index for index in range(count)}, path)
    with lucid.device("meta"):
        model = nn.Sequential(*[nn.Linear(size, size, bias=False) for _ in range(count)])
    model.load_state_dict(state := lucid.open(path), assign=True)
    start = lucid.get_bytes_read()
    _, peak = with_peak(lambda: nn.quantize(model))
    assert lucid.get_bytes_read() - start == count * weight.nbytes
    assert peak < count * weight.nbytes / 2 and all(map(is_deferred, state.values()))
    assert lucid.equal(model[3].weight, lucid.quantize(weight + 3)[0])


def test_a_model_on_meta_takes_a_quantised_state(device):
    source, ids = nn.quantize(model_of(nn)), lucid.tensor(IDS)
    with lucid.device("meta"):
        model = nn.quantize(model_of(nn))
    with pytest.raises(ValueError, match="meta"):
        model(ids)
    model.load_state_dict(source.state_dict(), assign=True)
    assert lucid.equal(model(ids), source(ids))


def test_a_failure_in_a_later_layer_leaves_the_earlier_ones():
    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 2))
    nn.init.constant_(model[1].weight, np.inf)
    with pytest.raises(ValueError, match=r"'1\.weight'"):
        nn.quantize(model)
    assert list(map(type, model)) == [nn.Linear] * 2


@pytest.mark.parametrize("method", ["forward", "__call__", "_call_impl", "project", "__init__"])
def test_only_a_subclass_that_adds_no_behaviour_is_swapped(method):
    own = nn.Linear.__init__ if method == "__init__" else lambda self, x: -x
    layer = type("Custom", (nn.Linear,), {method: own})(64, 2)
    layer.note = "kept"
    result = nn.quantize(layer)
    assert (result is layer, result.note) == (method != "__init__", "kept")


def test_an_input_cast_to_the_packed_dtype_raises():
    layer = nn.QuantizedLinear(64, 2)
    with pytest.raises(lucid.InvalidArgument, match="uint32"):
        layer(lucid.ones(64).to(layer.weight.dtype))


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.matrices = nn.Parameter(lucid.randn(3, 64, 64))
        self.narrow = nn.Parameter(lucid.randn(2, 64))

    def forward(self, x):
        return x @ self.matrices.transpose(1, 2) + self.narrow[0]


class ScaledEmbedding(nn.Embedding):
    def forward(self, ids):
        return 8 * super().forward(ids)


def custom_model(device):
    model = nn.Sequential(ScaledEmbedding(70, 64), Experts(), nn.Linear(64, 70, bias=False))
    model[2].weight = model[0].weight
    return model.to(device)


def test_custom_layers_compute_with_their_unpacked_weights(device):
    model, ids = custom_model(device), lucid.tensor([3, 69], device=device)
    rounded = copy.deepcopy(model)
    for weight in (rounded[0].weight, rounded[1].matrices):
        weight.data = lucid.dequantize(*lucid.quantize(weight))
    nn.quantize(model, custom_layers=True)

    assert [name for name, _ in model.named_parameters()] == ["1.narrow"]
    assert model[0].weight_packed.scales is model[2].scales
    reloaded = nn.quantize(custom_model(device), custom_layers=True)
    reloaded.load_state_dict(model.state_dict())
    assert "1.matrices_packed.weight" in model.state_dict()
    for each in (model, reloaded, copy.deepcopy(model), lucid.compile(model)):
        lucid.testing.assert_close(each(ids), rounded(ids), rtol=1e-4, atol=0.05)
    assert model.half()[1].matrices.dtype is lucid.float16


@pytest.mark.parametrize(
    "write", [lambda w: w.mul_(2), lambda w: w.data[0].zero_(), lambda w: setattr(w, "data", w + 1)]
)
def test_a_write_to_an_unpacked_weight_raises(write):
    with pytest.raises(lucid.InvalidArgument, match="cannot be written"):
        write(nn.quantize(Experts(), custom_layers=True).matrices)
