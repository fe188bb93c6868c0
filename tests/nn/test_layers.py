"""Each layer against PyTorch's, after loading its `state_dict`."""

import copy
import inspect
import pickle
import typing

import numpy as np
import pytest

import lucid
from lucid import nn
from tests.support.peers import peer
from tests.support.table import Data, Index, T, assert_matches

ROWS, SIGNALS, IMAGES = T(5, 4), T(3, 4, 6), T(2, 4, 6, 5)
SAMPLES = ROWS, SIGNALS, IMAGES  # each as one sample, with 1 to 3 dimensions after its channels
SHARES, LABELS = T(5, 4, low=0.1, high=0.9), Index([0, 3, 1, 1, 2])
SEQUENCES, MEMORY = T(3, 2, 8), T(4, 2, 8)
PADDING = Data([[0, 0, 1, 1], [0, 0, 0, 0]], "bool")
FUTURE = Data(np.triu(np.ones((3, 3)), 1), "bool")


class Row:
    """A layer's name and arguments, and then what to call it on."""

    def __init__(self, name, *args, **kwargs):
        self.name, self.args, self.kwargs = name, args, kwargs

    def on(self, *inputs, **keywords):
        self.inputs, self.keywords = inputs, keywords
        return self

    def __repr__(self):
        return f"{self.name}{self.args}{self.kwargs or ''}".replace(" ", "")

    def build(self, xp):
        kwargs = {name: tensor_of(xp, value) for name, value in self.kwargs.items()}
        args = [each.build(xp) if isinstance(each, Row) else each for each in self.args]
        return getattr(xp.nn, self.name)(*args, **kwargs)

    def run(self, xp, layer):
        """Return the results, and the gradients of the inputs and parameters."""
        made = {id(spec): tensor_of(xp, spec, n) for n, spec in enumerate(self.inputs)}
        leaves = [x.requires_grad_() for x in made.values() if x.is_floating_point()]
        keywords = {name: tensor_of(xp, value) for name, value in self.keywords.items()}
        results = layer(*[made[id(spec)] for spec in self.inputs], **keywords)
        first = results[0] if isinstance(results, tuple) else results
        loss = (first * tensor_of(xp, T(*first.shape), 9)).sum()
        return results, xp.autograd.grad(loss, [*leaves, *layer.parameters()])


def tensor_of(xp, spec, seed=0):
    if not isinstance(spec, T | Data):
        return spec
    dtype = spec.dtype or "float32"
    values = spec.values(dtype, "plain", np.random.default_rng(seed))
    return xp.tensor(values, dtype=getattr(xp, dtype))


LAYERS = [
    *[Row(name).on(ROWS) for name in ("ReLU", "ReLU6", "SiLU", "Mish", "Sigmoid", "Tanh")],
    Row("LogSigmoid").on(ROWS),
    Row("GELU", "tanh").on(ROWS),
    Row("LeakyReLU", 0.3).on(ROWS),
    Row("ELU", 0.3).on(ROWS),
    Row("Softplus", 2, 3).on(ROWS),
    Row("Softmax", 0).on(ROWS),
    Row("LogSoftmax", dim=1).on(ROWS),
    Row("Dropout", 1.0).on(ROWS),
    Row("Dropout2d", 1.0).on(IMAGES),
    *[
        Row(name).on(ROWS)
        for name in ("SELU", "Softsign", "Tanhshrink", "Hardsigmoid", "Hardswish")
    ],
    *[Row(name, 0.7).on(ROWS) for name in ("CELU", "Hardshrink", "Softshrink")],
    *[Row(name, 1).on(ROWS) for name in ("GLU", "Softmin")],
    Row("Hardtanh", -0.5, 2).on(ROWS),
    Row("Threshold", 0.5, -2).on(ROWS),
    Row("PReLU", 4).on(SIGNALS),
    Row("RReLU", 0.2, 0.2).on(ROWS),
    Row("Softmax2d").on(SIGNALS),
    *[Row(name, 1.0).on(SIGNALS) for name in ("Dropout1d", "AlphaDropout", "FeatureAlphaDropout")],
    Row("Dropout3d", 1.0).on(IMAGES),
    *[
        Row(f"{kind}Pad{rank}d", padding, *[1.5] * (kind == "Constant")).on(input)
        for kind in ("Constant", "Zero", "Reflection", "Replication", "Circular")
        for rank, padding, input in [(1, 2, ROWS), (2, (1, 0, 2, 1), SIGNALS), (3, 1, IMAGES)]
    ],
    *[
        Row(name, 2).on(T(1, 4, 2, 2))
        for name in ("PixelShuffle", "PixelUnshuffle", "ChannelShuffle")
    ],
    Row("Unfold", 2, 2, 1, (1, 3)).on(IMAGES),
    Row("Fold", (5, 5), 2, 2, 1, (2, 3)).on(SIGNALS),
    Row("Bilinear", 4, 4, 3).on(ROWS, SHARES),
    Row("CosineSimilarity", 0).on(ROWS, SHARES),
    Row("PairwiseDistance", 3, 0.1, True).on(ROWS, SHARES),
    Row("EmbeddingBag", 4, 3, mode="sum", padding_idx=3).on(LABELS, Index([0, 2]), T(5)),
    Row("Conv3d", 2, 3, 2, 2, 1, padding_mode="replicate").on(IMAGES),
    Row("ConvTranspose3d", 2, 1, 2, (1, 2, 1)).on(IMAGES, output_size=(5, 13, 6)),
    Row("UpsamplingNearest2d", scale_factor=2).on(IMAGES),
    Row("UpsamplingBilinear2d", (3, 7)).on(IMAGES),
    *[Row(f"{kind}Pool3d", 2).on(IMAGES) for kind in ("Max", "Avg", "AdaptiveMax", "AdaptiveAvg")],
    *[Row(f"LPPool{rank}d", 2, 3, 2).on(input) for rank, input in enumerate(SAMPLES, 1)],
    *[
        Row(f"MaxUnpool{rank}d", 2).on(T(*shape), Index(np.ones(shape)))
        for rank, shape in enumerate([(2, 1), (2, 1, 1), (2, 1, 1, 1)], 1)
    ],
    Row("BatchNorm3d", 2).on(T(2, 2, 2, 1, 3)),
    Row("InstanceNorm1d", 5).on(ROWS),
    Row("InstanceNorm2d", 4, 0.1, 0.4, True, True).on(IMAGES),
    Row("InstanceNorm3d", 2, affine=True, bias=False).on(IMAGES),
    Row("LocalResponseNorm", 3, 0.5, 0.6, 2).on(SIGNALS),
    Row("Identity", 3, unused=True).on(ROWS),
    Row("Flatten").on(IMAGES),
    Row("Unflatten", 1, (2, 2)).on(IMAGES),
    Row("Linear", 4, 3).on(ROWS),
    Row("Linear", 6, 3, bias=False).on(SIGNALS),
    Row("Embedding", 4, 3, padding_idx=1).on(LABELS),
    Row("Conv1d", 4, 6, 3, 2, 1, groups=2, padding_mode="circular").on(SIGNALS),
    Row("Conv2d", 4, 3, (3, 2), padding=1, dilation=2).on(IMAGES),
    Row("Conv2d", 4, 3, (2, 3), padding="same", bias=False, padding_mode="reflect").on(IMAGES),
    Row("ConvTranspose1d", 4, 6, 3, 2, 1, 1, 2, dilation=2).on(SIGNALS),
    Row("ConvTranspose2d", 4, 3, 4, 2, 1, bias=False).on(IMAGES),
    Row("ConvTranspose2d", 4, 3, 3, (2, 3)).on(IMAGES, output_size=(2, 3, 14, 17)),
    Row("Upsample", scale_factor=2).on(IMAGES),
    Row("Upsample", (4, 9), mode="bilinear", align_corners=True).on(IMAGES),
    Row("MaxPool1d", 3, 2, 1, ceil_mode=True).on(SIGNALS),
    Row("MaxPool2d", 2, return_indices=True).on(IMAGES),
    Row("AvgPool1d", 3, 2, 1, count_include_pad=False).on(SIGNALS),
    Row("AvgPool2d", 2, ceil_mode=True, divisor_override=3).on(IMAGES),
    Row("AdaptiveAvgPool1d", 4).on(SIGNALS),
    Row("AdaptiveAvgPool2d", (1, None)).on(IMAGES),
    Row("AdaptiveMaxPool1d", 4, True).on(SIGNALS),
    Row("AdaptiveMaxPool2d", 2).on(IMAGES),
    Row("BatchNorm1d", 4).on(ROWS),
    Row("BatchNorm1d", 4, momentum=None, affine=False).on(SIGNALS),
    Row("BatchNorm2d", 4, 0.1, 0.4, bias=False).on(IMAGES),
    Row("BatchNorm2d", 4, track_running_stats=False).on(IMAGES),
    Row("LayerNorm", 4).on(ROWS),
    Row("LayerNorm", (6, 5), 0.1, bias=False).on(IMAGES),
    Row("LayerNorm", 4, elementwise_affine=False).on(ROWS),
    Row("GroupNorm", 2, 4).on(IMAGES),
    Row("GroupNorm", 4, 4, 0.1, False).on(SIGNALS),
    Row("RMSNorm", 4, 0.1).on(ROWS),
    Row("MultiheadAttention", 8, 2).on(SEQUENCES, SEQUENCES, SEQUENCES, attn_mask=FUTURE),
    Row("MultiheadAttention", 8, 4, bias=False).on(
        SEQUENCES, MEMORY, MEMORY, PADDING, average_attn_weights=False
    ),
    Row("MultiheadAttention", 8, 2, add_bias_kv=True, add_zero_attn=True).on(
        SEQUENCES, MEMORY, MEMORY, key_padding_mask=T(2, 4), attn_mask=T(4, 3, 4)
    ),
    Row("MultiheadAttention", 8, 2, kdim=3, vdim=5, batch_first=True).on(
        T(2, 3, 8), T(2, 4, 3), T(2, 4, 5), need_weights=False
    ),
    Row("MultiheadAttention", 8, 1).on(T(3, 8), T(2, 8), T(2, 8), Data([0, 1], "bool")),
    Row("TransformerEncoderLayer", 8, 2, 16, 0.0).on(SEQUENCES, FUTURE, is_causal=True),
    Row("TransformerEncoderLayer", 8, 2, 16, 0.0, "gelu", 0.1, True, True, False).on(
        T(2, 4, 8), src_key_padding_mask=PADDING
    ),
    Row("TransformerDecoderLayer", 8, 2, 16, 0.0, norm_first=True).on(
        SEQUENCES, MEMORY, FUTURE, memory_key_padding_mask=PADDING, tgt_is_causal=True
    ),
    Row("TransformerEncoder", Row("TransformerEncoderLayer", 8, 2, 16, 0.0), 2, None, False).on(
        MEMORY, T(4, 4), T(2, 4)
    ),
    Row(
        "TransformerDecoder", Row("TransformerDecoderLayer", 8, 2, 16, 0.0), 2, Row("LayerNorm", 8)
    ).on(SEQUENCES, MEMORY, T(3, 3), T(3, 4), T(2, 3), T(2, 4)),
    Row("Transformer", 8, 2, 1, 2, 16, 0.0, "gelu", batch_first=True).on(
        T(2, 4, 8), T(2, 3, 8), T(4, 4), T(3, 3), T(3, 4), T(2, 4), T(2, 3), T(2, 4)
    ),
    Row("RNN", 8, 3, 2, "tanh", False, True).on(SEQUENCES),
    Row("GRU", 8, 3, bidirectional=True).on(SEQUENCES, T(2, 2, 3)),
    Row("LSTM", 8, 3, 2, True, True, 1.0, True).on(SEQUENCES),
    Row("RNNCell", 4, 3, False, "relu").on(ROWS, T(5, 3)),
    Row("GRUCell", 4, 3).on(T(4), T(3)),
    Row("LSTMCell", 4, 3).on(ROWS),
    *[Row(name, reduction="sum").on(ROWS, SHARES) for name in ("MSELoss", "L1Loss")],
    Row("SmoothL1Loss", beta=2.0).on(ROWS, SHARES),
    Row("HuberLoss", "none", 2.0).on(ROWS, SHARES),
    Row("KLDivLoss", reduction="batchmean", log_target=True).on(ROWS, SHARES),
    Row("BCELoss", weight=T(4)).on(SHARES, T(5, 4, low=0, high=1)),
    Row("BCEWithLogitsLoss", weight=T(4), pos_weight=T(4, low=0)).on(ROWS, SHARES),
    Row("MarginRankingLoss", 0.5).on(ROWS, SHARES, Index([[1, -1, 1, -1]])),
    Row("HingeEmbeddingLoss", 2).on(ROWS, Index([1, -1, 1, -1])),
    Row("CosineEmbeddingLoss", 0.1).on(ROWS, SHARES, Index([1, -1, 1, -1, -1])),
    Row("TripletMarginLoss", 2, 3, 0.1, True).on(ROWS, SHARES, T(5, 4)),
    Row("TripletMarginWithDistanceLoss", margin=2, swap=True).on(ROWS, SHARES, T(5, 4)),
    Row("SoftMarginLoss").on(ROWS, Index([[1, -1, 1, -1]] * 5)),
    Row("MultiLabelSoftMarginLoss", weight=T(4)).on(ROWS, SHARES),
    Row("PoissonNLLLoss", False, True, eps=0.1).on(SHARES, T(5, 4, low=0)),
    Row("GaussianNLLLoss", full=True, eps=0.3).on(ROWS, T(5, 4), SHARES),
    Row("CTCLoss", 3).on(T(3, 4, high=0), Index([[0, 1]]), Index(3), Index(2)),
    Row("NLLLoss", ignore_index=1).on(ROWS, LABELS),
    Row("CrossEntropyLoss", weight=T(4, low=1), ignore_index=1, label_smoothing=0.1).on(
        ROWS, LABELS
    ),
]


@pytest.mark.parametrize("row", LAYERS, ids=repr)
def test_layer_matches_pytorch_with_its_weights(row, device):
    torch = peer("torch")
    torch.manual_seed(0)
    theirs, mine = row.build(torch), row.build(lucid)
    for parameter in theirs.parameters():
        torch.nn.init.uniform_(parameter, -0.5, 0.5)
    mine.load_state_dict(theirs.state_dict())
    for training in (True, True, False):
        got, want = row.run(lucid, mine.train(training)), row.run(torch, theirs.train(training))
        assert_matches(got, want, 5e-5)
        assert list(mine.state_dict()) == list(theirs.state_dict())
        assert_matches([*mine.state_dict().values()], [*theirs.state_dict().values()], 0)


@pytest.mark.parametrize("row", LAYERS, ids=repr)
def test_layer_survives_pickle_deepcopy_and_compile(row, unfused):
    layer = row.build(lucid)
    twins = [pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer), copy.deepcopy(layer)]
    runs = [lambda twin=twin: row.run(lucid, twin) for twin in twins]
    runs[2] = lucid.compile(runs[2], state=[twins[2]])
    for _ in range(2):
        want = row.run(lucid, layer), layer.state_dict()
        for run, twin in zip(runs, twins, strict=True):
            assert repr(twin) == repr(layer)
            lucid.testing.assert_close((run(), twin.state_dict()), want)


def test_every_layer_is_compared_and_takes_pytorchs_arguments():
    torch = peer("torch")
    names = {name for name in nn.__all__ if name[0].isupper()}
    names -= {"KVCache", "QuantizedEmbedding", "QuantizedLinear"}  # PyTorch has none of these
    structure = {"Module", "Parameter", "Sequential", "ModuleList", "ModuleDict"}
    structure |= {"Buffer", "ParameterList", "ParameterDict"}
    assert {row.name for row in LAYERS} == names - structure
    for name in names - structure:
        mine, theirs = (inspect.signature(getattr(x.nn, name)).parameters for x in (lucid, torch))
        if name in ("RNN", "GRU", "LSTM"):  # PyTorch spells these out in an overload only
            overload = typing.get_overloads(getattr(torch.nn, name).__init__)[0]
            theirs = dict(list(inspect.signature(overload).parameters.items())[1:])
        dropped = {"args", "kwargs"}
        assert [x for x in mine if x not in dropped] == [x for x in theirs if x not in dropped]
        for key in mine.keys() - {"activation"}:
            assert mine[key].default == theirs[key].default, (name, key)


def test_layers_keep_pytorchs_settings():
    torch = peer("torch")
    ordinary = vars(torch.nn.Module()).keys() | {"_flat_weight_refs"}
    for row in {row.name: row for row in LAYERS}.values():
        mine, theirs = row.build(lucid), row.build(torch)
        for name in vars(theirs).keys() - ordinary:
            got, want = getattr(mine, name), getattr(theirs, name)
            if name == "_flat_weights":
                got, want = ([tuple(x.shape) for x in each] for each in (got, want))
            if isinstance(want, tuple | list):  # a size may be given once for all dimensions
                got, want = [got] * len(want) if isinstance(got, int) else list(got), list(want)
            assert got == want or callable(want), (row, name)


def test_functions_take_pytorchs_arguments():
    theirs = vars(peer("torch").nn.functional)
    moved = {"_stacklevel", "out"}  # released calls have `dtype` third, and every op takes `out`
    for name in set(nn.functional.__all__) - {"rope"}:
        functions = getattr(nn.functional, name), theirs.get(f"{name}_with_indices", theirs[name])
        if inspect.isfunction(functions[1]):
            got, want = (
                [(x.name, x.kind, x.default) for x in found.values() if x.name not in moved]
                for found in (inspect.signature(each).parameters for each in functions)
            )
            assert got == want, name


@pytest.mark.parametrize("padding", [[[0, 0, 1], [0, 1, 1]], [[0, 0, 1], [1, 0, 0]]])
@pytest.mark.parametrize("heads", [1, 2])
@pytest.mark.parametrize("dtype", ["bool", "float32"])
@pytest.mark.filterwarnings("ignore:.*nested.tensor")
def test_an_encoder_can_give_what_pytorch_does_at_padded_positions(
    padding, heads, dtype, monkeypatch
):
    torch = peer("torch")
    monkeypatch.setattr(lucid.nn.TransformerEncoder, "_may_skip_padding", True)
    layer = Row("TransformerEncoderLayer", 4, heads, 4, 0.0, batch_first=True)
    row = Row("TransformerEncoder", layer, 2, Row("LayerNorm", 4))
    mine, theirs = row.build(lucid).eval(), row.build(torch).eval()
    torch.nn.init.ones_(theirs.norm.bias)
    mine.load_state_dict(theirs.state_dict())
    for grad in (False, True):
        results = []
        for xp, encoder in ((lucid, mine), (torch, theirs)):
            x, mask = tensor_of(xp, T(2, 3, 4)), tensor_of(xp, Data(padding, "bool"))
            mask = mask if dtype == "bool" else xp.where(mask, -xp.inf, 0.0)
            with xp.set_grad_enabled(grad):
                results.append(encoder(x, src_key_padding_mask=mask))
        assert_matches(*results, 5e-5)


@pytest.mark.parametrize(
    "row",
    [
        Row("Linear", 300, 2000),
        Row("Conv1d", 12, 2000, 5, groups=4),
        Row("Conv2d", 8, 2000, 3),
        Row("Bilinear", 9, 2, 2000),
        Row("PReLU", 3),
        Row("ConvTranspose2d", 8, 2000, 3, groups=2),
        Row("Embedding", 500, 20, 3),
        Row("BatchNorm2d", 5),
        Row("RMSNorm", 5),
        Row("LSTM", 5, 500, proj_size=4),
        Row("GRUCell", 5, 500),
        Row("MultiheadAttention", 1024, 2, add_bias_kv=True, kdim=16, vdim=8),
        Row("TransformerEncoderLayer", 1024, 2, 1024),
        Row("Transformer", 1024, 2, 1, 0, 1024, batch_first=True),
    ],
    ids=repr,
)
def test_initial_values_have_pytorchs_distribution(row):
    torch = peer("torch")
    torch.manual_seed(0)
    mine, theirs = row.build(lucid).state_dict(), row.build(torch).state_dict()
    for name, expected in theirs.items():
        samples = [np.sort(x.numpy().ravel()[:100_000]) for x in (mine[name], expected)]
        shares = [np.searchsorted(x, samples[0], "right") / len(x) for x in samples]
        # The Kolmogorov-Smirnov distance, which chance exceeds once in 4,000 times.
        assert np.abs(shares[0] - shares[1]).max() <= min(3 / len(samples[0]) ** 0.5, 0.1), name


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda: nn.Linear(-1, 3), "size -1"),
        (lambda: nn.Conv2d(4, 4, 3, groups=0), "groups"),
        (lambda: nn.Conv2d(4, 4, 3, 2, "same"), "stride 1"),
        (lambda: nn.Conv1d(4, 4, 3, padding_mode="edge"), "padding_mode"),
        (lambda: nn.ConvTranspose1d(4, 4, 3, padding_mode="reflect"), "padding_mode"),
        (lambda: nn.ConvTranspose1d(1, 1, 3, 2)(lucid.ones(1, 2), [7]), r"must be \(5,\)"),
        (lambda: nn.Dropout(2), "from 0 to 1"),
        (lambda: nn.Embedding(3, 2, 3), "padding_idx"),
        (lambda: nn.MultiheadAttention(8, 3), "multiple"),
        (lambda: nn.TransformerEncoderLayer(8, 2, activation="tanh"), "'gelu'"),
        (lambda: nn.BatchNorm2d(3)(lucid.ones(2, 3)), "4 dimensions"),
        (lambda: nn.MultiheadAttention(4, 2)(*[lucid.ones(2, 3, 5)] * 3), "4 features"),
        (lambda: nn.MultiheadAttention(4, 2)(*[lucid.ones(2, 3, 4)] * 3, lucid.ones(2, 3)), "3, 2"),
    ],
)
def test_bad_arguments_raise(call, match):
    with pytest.raises(lucid.InvalidArgument, match=match):
        call()


def test_a_failed_batch_leaves_the_statistics_alone(device):
    norm = nn.BatchNorm1d(3)
    with pytest.raises(lucid.InvalidArgument):
        norm(lucid.ones(1, 3))
    lucid.testing.assert_close(norm.state_dict(), nn.BatchNorm1d(3).state_dict())


def test_a_fully_padded_sequence_gives_no_nan(device):
    attention, x = nn.MultiheadAttention(4, 2), lucid.randn(3, 1, 4)
    result, weights = attention(x, x, x, lucid.ones(1, 3, dtype=lucid.bool))
    result.sum().backward()
    assert not (result.any() or weights.any() or attention.in_proj_weight.grad.any())


def test_is_causal_needs_no_mask(device):
    layer, x = nn.TransformerEncoderLayer(8, 2, 16).eval(), tensor_of(lucid, SEQUENCES)
    lucid.testing.assert_close(layer(x, is_causal=True), layer(x, tensor_of(lucid, FUTURE)))


def test_the_subsequent_mask_is_pytorchs(device):
    masks = [xp.nn.Transformer.generate_square_subsequent_mask(3) for xp in (lucid, peer("torch"))]
    assert_matches(*masks, 0)


def test_pretrained_embeddings_are_frozen(device):
    layer = nn.Embedding.from_pretrained(lucid.eye(3))
    assert layer(lucid.tensor([2])).tolist() == [[0, 0, 1]]
    assert not layer.weight.requires_grad


def test_a_subclass_can_initialise_from_the_settings():
    class Averaging(nn.Linear):
        def reset_parameters(self):
            nn.init.constant_(self.weight, 1 / self.in_features)

    assert Averaging(2, 1).weight.tolist() == [[0.5, 0.5]]
