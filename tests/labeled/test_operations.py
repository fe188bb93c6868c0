"""What metatensor cannot be the oracle for: edge cases that it gets wrong, dtypes and errors."""

import operator

import numpy as np
import pytest

import lucid
from lucid import Labels, TensorMap, labeled
from lucid.labeled import NotEqualError
from tests.labeled.builders import atoms_block, atoms_map, block, labels, rows, single

T, N = atoms_map(), Labels.range("n", 2)

ON_ANY_MAP = {
    "sort": labeled.sort,
    "sum": lambda t: labeled.sum_over_samples(t, "atom"),
    "mean": lambda t: labeled.mean_over_samples(t, ["atom", "system"]),
    "std": lambda t: labeled.std_over_samples(t, "system"),
    "arithmetic": lambda t: abs(t * t / (t + 1)) ** 2,
    "join samples": lambda t: labeled.join([t, t], "samples", add_dimension="copy"),
    "join properties": lambda t: labeled.join([t, t], "properties", add_dimension="copy"),
    "keys_to_samples": lambda t: t.keys_to_samples(["l", "species"]),
    "keys_to_properties": lambda t: t.keys_to_properties("species"),
    "components_to_properties": lambda t: t.components_to_properties("m"),
    "dot": lambda t: t @ TensorMap(t.keys, [block(N, each.properties) for each in t]),
    "ones_like": labeled.ones_like,
}


@pytest.mark.parametrize("name", ON_ANY_MAP)
@pytest.mark.parametrize("lacking", ["samples", "properties", "blocks", "some samples"])
def test_empty_input_gives_a_valid_map(name, lacking, device):
    tensor = atoms_map()
    if lacking == "blocks":
        tensor = labeled.drop_blocks(tensor, tensor.keys)
    elif lacking == "some samples":
        (tensor,) = labeled.split(tensor, "samples", [labels("system", [2])])
    else:
        (tensor,) = labeled.split(tensor, lacking, [[]])
    result = ON_ANY_MAP[name](tensor)
    assert labeled.load_buffer(result.save_buffer()) == result.to("cpu")  # loading checks it all


def test_moving_no_components_changes_nothing():
    assert T.components_to_properties([]) == T


def test_joining_one_map_still_adds_the_dimension():
    joined = labeled.join([T], "samples", add_dimension="source")
    assert joined == labeled.append_dimension(T, "samples", "source", 0)


def test_a_union_renumbers_the_properties_of_every_block():
    other = labeled.rename_dimension(
        labeled.drop_blocks(T, labels("l", [0])), "properties", "n", "k"
    )
    joined = labeled.join([T, other], "properties", "union")
    assert [each.shape[-1] for each in joined] == [3, 6, 3]
    assert joined[0].properties == labels("joined_index property", [[0, 0], [0, 1], [0, 2]])


def test_join_blocks_undoes_split_block():
    whole = labeled.sort_block(atoms_block(nested=True))
    for axis, parts in (("samples", [[2, 0], [3, 1]]), ("properties", [[1], [0, 2]])):
        joined = labeled.join_blocks(labeled.split_block(whole, axis, parts), axis)
        assert labeled.sort_block(joined) == whole


def test_renaming_the_dimension_called_sample_spares_the_gradients():
    plain = block(Labels.range("sample", 2), N, g=block(labels("sample", [1]), N))
    renamed = labeled.rename_dimension(single(plain), "samples", "sample", "row")[0]
    assert (renamed.samples.names, renamed.gradient("g").samples.names) == (["row"], ["sample"])


def test_gradients_keep_the_dtype_of_their_values(device):
    integers, halves = (atoms_map() * 50).to(lucid.int8), atoms_map().to(lucid.float16)
    for result, dtype in [
        (integers + 0.5, lucid.float32),
        (integers / integers, lucid.float32),
        (np.float64(2) * halves, lucid.float16),
        (labeled.sum_over_samples(integers, "atom"), lucid.int64),
        (labeled.std_over_samples(halves, "atom"), lucid.float16),
        (abs(halves.to(lucid.complex64) * 1j), lucid.float32),
    ]:
        assert {values.dtype for values in result.__lucid_tensors__()} == {dtype}
    total = labeled.sum_over_samples(integers, ["atom", "system"])[0].values
    np.testing.assert_array_equal(total, integers[0].values.numpy().sum(0, keepdims=True))
    assert labeled.allclose(abs(atoms_map() * 1j), atoms_map(), rtol=1e-6)


def test_a_half_precision_mean_does_not_overflow(device):
    large = labeled.block_from_array(lucid.full((3000, 1), 100, dtype=lucid.float16))
    assert labeled.mean_over_samples_block(large, "sample").values.item() == 100


def test_nan_is_close_only_on_request():
    nan = T * np.nan
    assert nan != nan and not labeled.allclose(nan, nan)
    assert labeled.allclose(nan, nan, equal_nan=True)


def test_one_hot(device):
    encoded = labeled.one_hot(T.keys, labels("species", [1, 6, 8]))
    assert (encoded.tolist(), encoded.device) == ([[0, 0, 1], [1, 0, 0], [1, 0, 0]], device)


def test_unique_metadata_of_a_gradient_and_of_no_blocks():
    assert rows(labeled.unique_metadata(T, "samples", "sample", "positions")) == [[0], [2], [3]]
    nothing = labeled.drop_blocks(T, T.keys)
    assert labeled.unique_metadata(nothing, "samples", "atom") == Labels.empty("atom")


def test_import_star_leaves_builtins_alone():
    assert {"abs", "pow", "slice"} <= set(dir(labeled)) - set(labeled.__all__)


def other_gradient():
    tensor = T.copy()
    tensor[1].gradient("positions").values[0] = 0
    return tensor


FLAT = labeled.remove_gradients(T).components_to_properties("m")
SORTED, FEWER = labeled.sort(T, "samples"), labeled.drop_blocks(T, labels("l", [1]))
SQUARE = single(block(N, N, g=block(labels("sample", [0]), N)))
UNLIKE = TensorMap(N, [block(N, N, [labels("m", [i])]) for i in range(2)])
ONES = labeled.ones_like(SQUARE, [])

BAD = [
    ("add", (T, SORTED), NotEqualError, r"block \(l=0, species=8\): the samples differ.*sort both"),
    ("multiply", (T, FEWER), NotEqualError, r"only one map has \(l=1, species=1\)"),
    ("multiply", (T, lucid.slice(T, "samples", [0, 1])), NotEqualError, "4 entries against 2"),
    ("divide", (T, labeled.remove_gradients(T)), NotEqualError, "the gradients differ"),
    ("subtract", (T, lucid.ones(3)), TypeError, "B must be a TensorMap, a number or a 0-d tensor"),
    ("add", (T, T.to("cpu")[0]), TypeError, "got TensorBlock"),
    ("pow", (T, T), TypeError, "B must be a number or a 0-d tensor, got TensorMap$"),
    ("dot", (T, T), ValueError, "no components"),
    ("dot", (SQUARE, SQUARE), ValueError, "no gradients"),
    ("dot", (T, FLAT), NotEqualError, "properties differ"),
    ("equal_raise", (T, other_gradient()), NotEqualError, "l=1.*values of gradient 'positions'"),
    ("allclose_raise", (T, T + 1e-3), NotEqualError, "the values differ"),
    ("equal_block_raise", (T[0], T[1]), NotEqualError, "the values differ"),
    ("allclose_block_raise", (T[0], T[2]), NotEqualError, "samples differ at position 0"),
    ("equal_metadata_raise", (T, SORTED), NotEqualError, "samples differ"),
    (
        "equal_metadata_block_raise",
        (T[0], FLAT[0], "components"),
        NotEqualError,
        "components differ",
    ),
    ("equal_metadata", (T, T, ["keys"]), ValueError, "check must be 'samples' or"),
    ("join", ([T, T], "samples"), ValueError, "must be distinct.*add_dimension"),
    ("join", ([T, FEWER], "samples"), NotEqualError, "keys differ"),
    ("join", ([T, SORTED], "properties"), NotEqualError, "samples differ"),
    ("join", ([T, T.to(lucid.float64)], "samples"), ValueError, "share a dtype"),
    ("join", ([T], "samples", "outer"), ValueError, "different_keys must be"),
    ("join", ([], "samples"), ValueError, "at least one"),
    ("join", (T, "samples"), TypeError, "must be a list of TensorMap"),
    ("sum_over_samples", (T, "n"), ValueError, "no dimension 'n'"),
    ("mean_over_samples", (T.to(lucid.int32), "atom"), TypeError, "floating dtype"),
    ("sort_block", (T[0], "keys"), ValueError, "axes must be"),
    ("drop_blocks", (T, N), ValueError, "no dimension 'n'"),
    ("zeros_like", (T, "cell"), ValueError, "no gradient 'cell'"),
    ("remove_dimension", (T, "samples", "atom"), ValueError, "must be distinct"),
    ("append_dimension", (T, "components", "x", 0), ValueError, "axis must be"),
    ("rename_dimension", (T, "components", "m", "xyz"), ValueError, "must be distinct"),
    ("block_from_array", ([1.0],), ValueError, "one name per axis"),
    ("one_hot", (T.keys, labels("species", [1])), ValueError, "species=8 is in the labels"),
    ("one_hot", (T.keys, T.keys), ValueError, "exactly one name"),
    ("solve", (FLAT, FLAT), ValueError, r"square, got shape \(4, 6\)"),
    ("solve", (SQUARE, SQUARE), ValueError, "use lstsq"),
    ("solve", (ONES, ONES), np.linalg.LinAlgError, "singular"),
    ("lstsq", (T, SORTED, None), NotEqualError, "samples differ"),
    ("TensorMap.keys_to_samples", (T, "n"), ValueError, "no dimension 'n'"),
    ("TensorMap.keys_to_samples", (T, labels("l", [0])), ValueError, "without entries"),
    ("TensorMap.keys_to_samples", (UNLIKE, "n"), ValueError, "components_to_properties"),
    (
        "TensorMap.keys_to_properties",
        (TensorMap(N, [block(N, N)] * 2), "n"),
        ValueError,
        "already have",
    ),
    ("TensorMap.components_to_properties", (T, "xyz"), ValueError, "no component 'xyz'"),
]


@pytest.mark.parametrize(("name", "arguments", "error", "message"), BAD, ids=[c[0] for c in BAD])
def test_bad_input(name, arguments, error, message):
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        operator.attrgetter(name)(labeled)(*arguments)


def test_a_map_of_integers(device):
    rows = lucid.Labels.range("row", 2)
    block = lucid.TensorBlock(lucid.tensor([[2, 0], [0, 4]]), rows, [], rows)
    whole = lucid.TensorMap(lucid.Labels.single(), [block])
    halved = (whole * 0.5)[0].values
    assert (halved.dtype, halved.tolist()) == (lucid.float32, [[1, 0], [0, 2]])
    product = lucid.labeled.dot(whole, whole)[0].values
    assert (product.dtype, product.tolist()) == (lucid.int64, [[4, 0], [0, 16]])
    floating = whole.to(lucid.float32)
    for name, extra in [("solve", ()), ("lstsq", (None,))]:
        with pytest.raises(lucid.InvalidType, match="int64"):
            getattr(lucid.labeled, name)(whole, whole, *extra)
        assert getattr(lucid.labeled, name)(floating, floating, *extra).dtype is lucid.float32
