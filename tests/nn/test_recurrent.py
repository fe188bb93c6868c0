"""States, packed sequences and precision. `test_layers.py` has each layer's plain use."""

import pytest

import lucid
from lucid import nn
from lucid.nn.utils import rnn
from tests.support.peers import peer
from tests.support.table import (
    FLOATS,
    REALS,
    Case,
    Fails,
    Index,
    T,
    assert_matches,
    flat,
    table_test,
)

RAGGED = [T(2, 3), T(4, 3), T(1, 3), T(4, 3)]


def fields(xp, *args, **kwargs):
    packed = xp.nn.utils.rnn.pack_padded_sequence(*args, **kwargs)
    return [*packed, *xp.nn.utils.rnn.PackedSequence(*packed[:3]).to(xp.float32)]


def round_trip(xp, sequences, *args, **kwargs):
    packed = xp.nn.utils.rnn.pack_sequence(sequences, enforce_sorted=False)
    return xp.nn.utils.rnn.pad_packed_sequence(packed, *args, **kwargs)


def case(name, *args, call=None, **kwargs):
    row = Case(f"nn.utils.rnn.{name}", *args, **kwargs)
    return row.using(dtypes=REALS, variants=("strided",), call=call)


CASES = [
    case("pad_sequence", RAGGED),
    case("pad_sequence", RAGGED, True, 1.0, "left"),
    case("pad_sequence", [T(0), T(2)]),
    case("pad_sequence", T(2, 3)),
    case("pack_padded_sequence", T(5, 3, 2), [4, 4, 1], call=fields),
    case("pack_padded_sequence", T(4, 5), [2, 5, 1, 2], True, False, call=fields),
    case("pad_packed_sequence", RAGGED, call=round_trip).using(dtypes=FLOATS),
    case("pad_packed_sequence", RAGGED, True, -1.0, 6, call=round_trip).using(dtypes=FLOATS),
    Fails("nn.utils.rnn.pad_sequence", [T(2, 3), T(2, 1)], match="other dimensions"),
    Fails("nn.utils.rnn.pad_sequence", [T()], match="a length"),
    Fails("nn.utils.rnn.pad_sequence", []),
    Fails("nn.utils.rnn.pad_sequence", RAGGED, padding_side="both", match="'left'"),
    Fails("nn.utils.rnn.pack_sequence", RAGGED, match="enforce_sorted=False"),
    *[
        Fails("nn.utils.rnn.pack_padded_sequence", T(3, 2), lengths, match="from 1 to 3")
        for lengths in ([4, 1], [3, 0], [3], Index([3, 2, 1]))
    ],
    Fails("nn.utils.rnn.pack_padded_sequence", T(3), [3], match="batch dimension"),
    Fails("nn.utils.rnn.pad_packed_sequence", T(3), error=TypeError),
    Fails("nn.utils.rnn.pad_packed_sequence", RAGGED, total_length=3, match="4 steps").using(
        call=round_trip
    ),
]

test_table = table_test(CASES)

DEEP = {"num_layers": 2, "bidirectional": True}


def outcome(xp, layer, x, state, lengths):
    """Return the results, and their gradients of first and second order."""
    leaves = [x, *state, *layer.parameters()]
    if lengths:
        x = xp.nn.utils.rnn.pack_padded_sequence(x, xp.tensor(lengths), enforce_sorted=False)
    output, final = layer(x, state[0] if len(state) == 1 else state)
    results = flat([xp.nn.utils.rnn.pad_packed_sequence(output)[0] if lengths else output, final])
    first = xp.autograd.grad(sum(y.sin().sum() for y in results), leaves, create_graph=True)
    return results, first, xp.autograd.grad(first[0].square().sum(), leaves)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("name", "options", "states"),
    [
        ("RNN", {"nonlinearity": "relu"}, [(1, 4)]),
        ("GRU", {**DEEP, "bias": False}, [(4, 4)]),
        ("LSTM", DEEP, [(4, 4), (4, 4)]),
        ("LSTM", {"num_layers": 3, "proj_size": 2}, [(3, 2), (3, 4)]),
    ],
)
@pytest.mark.parametrize(("batch", "lengths"), [((), None), ((4,), None), ((4,), [2, 5, 1, 2])])
@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [("cpu", "float32", 5e-5), ("metal", "float32", 5e-5), ("cpu", "float64", 1e-10)],
    indirect=["device"],
)
def test_states_and_gradients_match(
    name, options, states, batch, lengths, device, dtype, tolerance
):
    torch = peer("torch")
    torch.manual_seed(0)
    theirs, mine = (
        getattr(xp.nn, name)(3, 4, **options, dtype=getattr(xp, dtype)) for xp in (torch, lucid)
    )
    mine.load_state_dict(theirs.state_dict())
    mine.flatten_parameters()
    given = [
        torch.randn(rows, *batch, width, dtype=getattr(torch, dtype), requires_grad=True)
        for rows, width in [(5, 3), *states]
    ]
    x, *state = (lucid.tensor(each, requires_grad=True) for each in given)
    want = outcome(torch, theirs, given[0], given[1:], lengths)
    assert_matches(outcome(lucid, mine, x, state, lengths), want, tolerance)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_cell_takes_the_steps_of_its_layer(name, device):
    layer, cell = getattr(nn, name)(3, 4), getattr(nn, f"{name}Cell")(3, 4)
    cell.load_state_dict({key[:-3]: value for key, value in layer.state_dict().items()})
    steps, state = lucid.randn(5, 2, 3), None
    for step in steps:
        state = cell(step, state)
    lucid.testing.assert_close(flat(state), [each[0] for each in flat(layer(steps)[1])])


def test_half_precision_is_rounded_once(device):
    layer, x = nn.LSTM(3, 4, 2).bfloat16(), lucid.randn(30, 2, 3).bfloat16()
    got, want = flat(layer(x)), flat(layer.float()(x.float()))
    lucid.testing.assert_close(got, [each.bfloat16() for each in want], rtol=0, atol=0)


def test_an_empty_batch_passes(device):
    output, hidden = nn.GRU(3, 4, **DEEP)(lucid.ones(5, 0, 3))
    assert (output.shape, hidden.shape) == ((5, 0, 8), (4, 0, 4))


def test_a_sequence_is_run_lazily_and_batches_under_vmap(evaluations):
    layer, x = nn.LSTM(3, 4, batch_first=True), lucid.randn(2, 5, 3)
    output, _ = layer(x)
    assert not evaluations
    lucid.testing.assert_close(lucid.vmap(lambda row: layer(row)[0])(x), output)


def test_compile_packs_from_a_list_of_lengths_only(device, unfused):
    layer, x = nn.GRU(3, 4), lucid.randn(3, 2, 3)

    def final(lengths):
        return layer(rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))[1]

    compiled = lucid.compile(final)
    for lengths in ([3, 1], [2, 3], [3, 1]):
        lucid.testing.assert_close(compiled(lengths), final(lengths))
    with pytest.raises(lucid.TraceError):
        compiled(lucid.tensor([3, 1]))


def test_dropout_without_a_second_layer_warns():
    with pytest.warns(lucid.LucidWarning, match="num_layers=1"):
        nn.GRU(3, 4, dropout=0.5)


def packed(rows, sizes):
    return rnn.PackedSequence(lucid.ones(rows, 3), lucid.tensor(sizes))


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda x: nn.LSTM(3, 0), "positive"),
        (lambda x: nn.LSTM(3, 4, 0), "num_layers"),
        (lambda x: nn.LSTM(3, 4, proj_size=4), "from 0 to 3"),
        (lambda x: nn.RNN(3, 4, nonlinearity="gelu"), "'relu'"),
        (lambda x: nn.GRU(2, 4, batch_first=True)(x), r"^GRU: .*\(batch, length, 2\), got"),
        (lambda x: nn.GRU(3, 4)(x[:0]), "no steps"),
        (lambda x: nn.GRU(3, 4)(x.half()), "float32 input"),
        (lambda x: nn.GRU(3, 4)(x, lucid.ones(1, 1, 4)), r"hidden state .*\(1, 2, 4\)"),
        (lambda x: nn.GRU(3, 4)(x, lucid.ones(1, 2, 4).half()), "hidden state must be"),
        (lambda x: nn.GRU(3, 4)(x, (lucid.ones(1, 2, 4),) * 2), "hidden state"),
        (lambda x: nn.LSTM(3, 4)(x, lucid.ones(1, 2, 4)), "a pair"),
        (lambda x: nn.LSTM(3, 4)(x, (lucid.ones(1, 2, 4), None)), "cell state"),
        (lambda x: nn.LSTMCell(3, 4)(x), r"\(batch, 3\)"),
        (lambda x: nn.GRUCell(3, 4)(x[0], lucid.ones(4)), r"\(2, 4\)"),
        (lambda x: nn.GRU(3, 4)(packed(3, [1, 2])), "never rise"),
        (lambda x: nn.GRU(3, 4)(packed(4, [2, 1])), "add up"),
    ],
)
def test_bad_arguments_raise(call, match):
    with pytest.raises(lucid.InvalidArgument, match=match):
        call(lucid.ones(5, 2, 3))
