import copy
import pickle
import textwrap

import numpy as np
import pytest

import lucid
from lucid import Labels, TensorBlock, TensorMap, labeled
from tests.labeled.builders import atoms_block, atoms_map, block, labels, rows, single

AB = labels("a b", [[3, -1], [0, 5], [3, 5]])
N, M = Labels.range("n", 2), labels("m", [1, -1])


def test_labels_read_like_a_table():
    assert (len(AB), AB.names, AB.values.dtype) == (3, ["a", "b"], np.int32)
    assert AB["b"].tolist() == AB.column("b").tolist() == [-1, 5, 5]
    assert [tuple(entry) for entry in AB] == [(3, -1), (0, 5), (3, 5)]
    assert (AB[-1]["a"], AB.entry(0)[-1], AB[1].print()) == (3, -1, "(a=0, b=5)")
    assert (AB.position([0, 5]), AB.position((5, 0)), AB.position([2**40, 5])) == (1, None, None)
    assert AB[2] in AB.permute([1, 0]) and (0, 0) not in AB
    assert (Labels.single().names, rows(Labels.single())) == (["_"], [[0]])
    assert Labels.empty(["a", "b"]).values.shape == (0, 2)


def test_labels_equality_depends_on_names_and_order():
    same = Labels(["a", "b"], lucid.tensor(AB.values))
    assert same == AB and len({same, AB}) == 1 and len({same[0], AB[0]}) == 1
    assert Labels(["a", "b"], AB.values[::-1]) != AB != AB.rename("a", "c")
    assert AB != "a"


def test_labels_never_change():
    source = np.array([[0], [1]], np.int32)
    table = Labels("a", source)
    source[0] = 7
    table.names.append("b")
    assert (table.names, rows(table)) == (["a"], [[0], [1]])
    for array in (
        table.values,
        table["a"],
        table[0].values,
        pickle.loads(pickle.dumps(table)).values,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 7


def test_editing_dimensions():
    wider = AB.append("c", [7, 8, 9]).insert(0, "z", 4).insert(-1, "y", 0)
    assert (wider.names, rows(wider)[0]) == (["z", "a", "b", "y", "c"], [4, 3, -1, 0, 7])
    assert wider.remove("z").remove("y").remove("c") == AB
    assert Labels.empty("a").append("b", 1).values.shape == (0, 2)


def test_finding_blocks():
    tensor = atoms_map()
    first, second, third = tensor.blocks()
    for key in (
        2,
        -1,
        np.int64(2),
        tensor.keys[2],
        {"species": 1, "l": 0},
        labels("l species", [[0, 1]]),
    ):
        assert tensor[key] is tensor.block(key) is third
    assert tensor.block(l=1) is second
    assert tensor.blocks(l=0) == tensor.blocks([0, 2]) == [first, third]
    assert list(tensor) == [each for _, each in tensor.items()]
    assert [key for key, _ in tensor.items()] == list(tensor.keys)
    assert (tensor.sample_names, tensor.component_names) == (["system", "atom"], ["m"])
    assert (tensor.property_names, len(first), first.shape) == (["n"], 4, (4, 2, 3))
    assert first.has_gradient("positions") and not first.has_gradient("cell")


def test_a_block_stays_usable_and_shares_its_values_with_the_map():
    own = block(AB, N)
    tensor = single(own)
    own.values += 1
    own.add_gradient("g", block(labels("sample", [0]), N))
    assert tensor[0].values is own.values and tensor[0].gradients_list() == []


def test_a_tensor_resized_in_place_is_caught():
    own = block(AB, N)
    own.values.data = lucid.zeros(1, 2)
    with pytest.raises(ValueError, match=r"changed in place to shape \(1, 2\)"):
        lucid.slice_block(own, "samples", [2])


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize(
    ("duplicate", "shares"),
    [
        (lambda x: x.copy(), False),
        (lambda x: x.copy(deep=False), True),
        (copy.copy, True),
        (copy.deepcopy, False),
        (pickled, False),
    ],
)
def test_copies(duplicate, shares, device):
    tensor = atoms_map(nested=True)
    tensor.set_info("unit", "eV")
    other = duplicate(tensor)
    assert other == tensor and other.get_info("unit") == "eV" and other.device == device
    other.set_info("unit", "J")
    assert tensor.info() == {"unit": "eV"}
    for original in (tensor, atoms_block(nested=True)):
        other = duplicate(original)
        list(other.__lucid_tensors__())[-1].zero_()
        assert (other == original) == shares


def test_to_moves_every_tensor(device):
    with lucid.device("cpu"):
        tensor = atoms_map(dtype=np.float64, nested=True)
    moved = tensor.to(device, lucid.float16)
    assert {(x.device, x.dtype) for x in moved.__lucid_tensors__()} == {(device, lucid.float16)}
    assert labeled.allclose(moved.to(device="cpu"), tensor, rtol=1e-3)
    with pytest.raises(TypeError, match=r"TensorMap.to: .*\.to\('metal', lucid.float32\)"):
        tensor.to("metal")


def test_eval_takes_a_map(evaluations):
    tensor = atoms_map(nested=True) * 2
    lucid.eval(tensor)
    assert len([values.tolist() for values in tensor.__lucid_tensors__()]) == 9
    assert len(evaluations) == 1


def test_printing():
    printed = "\n".join(map(repr, [AB, atoms_block(), atoms_map()]))
    assert printed == textwrap.dedent("""\
        Labels(
            a   b
            3  -1
            0   5
            3   5
        )
        TensorBlock of shape (4, 2, 3), float32 on cpu
            samples (4): ['system', 'atom']
            components (2): ['m']
            properties (3): ['n']
            gradients: ['positions']
        TensorMap with 3 blocks, float32 on cpu
            samples: ['system', 'atom']
            components: ['m']
            properties: ['n']
            gradients: ['positions']
            l  species
            0        8  -> (4, 2, 3)
            1        1  -> (4, 2, 3)
            0        1  -> (4, 2, 3)""")
    assert Labels.range("i", 5000).print(3) == "   i\n   0\n   1\n... 4,997 more\n4999"
    assert repr(TensorMap(Labels.empty("key"), [])) == "TensorMap with 0 blocks\n    key"


def with_gradient(samples=None, properties=N, components=(M,), dtype=np.float32):
    gradient = block(samples or labels("sample", [0]), properties, components, dtype=dtype)
    return block(AB, N, [M], g=gradient)


def pair(other):
    return TensorMap(Labels.range("key", 2), [with_gradient(), other])


BAD = [
    (
        lambda: labels("a b", [[1, 2], [0, 0], [1, 2]]),
        ValueError,
        r"Labels: .*\(a=1, b=2\) is at positions 0 and 2",
    ),
    (
        lambda: labels("a", [2**30, -5, 2**30]),
        ValueError,
        r"\(a=1073741824\) is at positions 0 and 2",
    ),
    (lambda: labels("a a", [[0, 1]]), ValueError, "names must be distinct"),
    (lambda: Labels(["é"], [[0]]), ValueError, "'é' is not a valid name"),
    (lambda: Labels([1], [[0]]), TypeError, r"names\[0\] must be of type str"),
    (lambda: Labels("a", np.ma.masked_equal([[0], [1]], 1)), ValueError, "no masked elements"),
    (
        lambda: atoms_map().to(lucid.int8).keys_to_samples("l", fill_value=0.5),
        ValueError,
        "0.5 does not fit",
    ),
    (lambda: Labels("a", [[0.5]]), TypeError, "must be integers"),
    (lambda: Labels("a", [[2**31]]), ValueError, "fit int32.*2147483648"),
    (lambda: Labels("a", [[2**70]]), ValueError, "fit int32"),
    (lambda: Labels("a", [0, 1]), ValueError, r"2-D .*got shape \(2,\)"),
    (lambda: Labels("a", [[0], [1, 2]]), ValueError, "same length"),
    (lambda: Labels.range("a", -1), ValueError, "Labels.range: .*size -1"),
    (lambda: AB["c"], ValueError, r"no dimension 'c'; the names are \['a', 'b'\]"),
    (lambda: AB[3], IndexError, "-3 to 2"),
    (lambda: AB.position([1]), ValueError, "one value for each of"),
    (lambda: AB.remove("b"), ValueError, r"Labels.remove: .*\(a=3\)"),
    (lambda: AB.append("c", [1, 2]), ValueError, "one for each of 3 entries"),
    (lambda: AB.insert(3, "c", 0), IndexError, "-2 to 2"),
    (lambda: AB.permute([0, 0]), ValueError, "each of 0 to 1 once"),
    (lambda: AB.union(N), ValueError, "Labels.union: expected the same names"),
    (
        lambda: TensorBlock(np.zeros((3, 3)), AB, [], N),
        ValueError,
        r"\(3, 3\) do not fit.*\(3, 2\)",
    ),
    (
        lambda: TensorBlock(np.zeros((3, 2)), [0, 1, 2], [], N),
        TypeError,
        "samples must be of type Labels",
    ),
    (lambda: TensorBlock(np.zeros((3, 2, 2)), AB, M, N), TypeError, "components must be a list"),
    (lambda: block(AB, N, [AB]), ValueError, "one name and at least one entry"),
    (lambda: block(AB, N, [Labels.empty("m")]), ValueError, "one name and at least one entry"),
    (lambda: block(AB, N, [M, M]), ValueError, "component names must be distinct"),
    (lambda: setattr(block(AB, N), "values", 0), AttributeError, r"values\[...\] = new"),
    (lambda: with_gradient(labels("row", [0])), ValueError, "first sample name must be 'sample'"),
    (lambda: with_gradient(labels("sample", [3])), ValueError, "refers to sample 3"),
    (lambda: with_gradient(labels("sample", [-1])), ValueError, "refers to sample -1"),
    (lambda: with_gradient(properties=labels("n", [1, 0])), ValueError, "properties .* differ"),
    (lambda: with_gradient(components=[]), ValueError, r"must end with the block's \['m'\]"),
    (lambda: with_gradient(components=[M, N]), ValueError, "last components"),
    (lambda: with_gradient(dtype=np.float64), ValueError, "share a dtype and a device"),
    (lambda: with_gradient().add_gradient("g", block(AB, N)), ValueError, "already has"),
    (lambda: with_gradient().gradient("h"), ValueError, r"no gradient 'h'.*\['g'\]"),
    (lambda: atoms_map()[0].add_gradient("g", block(AB, N)), ValueError, "inside a map"),
    (lambda: TensorMap(AB, [block(AB, N)]), ValueError, "each of 3 keys, got 1"),
    (lambda: pair(None), TypeError, r"blocks\[1\] must be of type TensorBlock"),
    (lambda: pair(with_gradient().to("metal")), ValueError, "share a dtype and a device"),
    (lambda: pair(block(AB, M)), ValueError, "blocks 0 and 1: the property names differ"),
    (lambda: pair(block(AB, N, [M])), ValueError, r"gradients differ: \['g'\] against \[\]"),
    (
        lambda: pair(with_gradient(labels("sample x", [[0, 0]]))),
        ValueError,
        "names of gradient 'g'",
    ),
    (lambda: atoms_map()[3], IndexError, "out of range for 3 blocks"),
    (lambda: atoms_map()["l"], TypeError, "must be an integer"),
    (lambda: atoms_map().block(l=0), ValueError, "2 blocks match"),
    (lambda: atoms_map().block(l=5), ValueError, r"no key matches \(l=5\)"),
    (lambda: atoms_map().block(n=0), ValueError, "no dimension 'n'"),
    (lambda: atoms_map().block(0, l=0), TypeError, "not both"),
    (lambda: atoms_map().set_info("steps", 3), TypeError, "value must be of type str"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD, ids=[case[2] for case in BAD])
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call()
    assert isinstance(caught.value, lucid.LucidError)


def test_a_map_without_blocks_selects_none():
    empty = TensorMap(Labels.empty(["l"]), [])
    assert empty.blocks(l=6) == empty.blocks({"l": 6}) == empty.blocks(Labels(["l"], [[6]])) == []
    with pytest.raises(ValueError, match="0 blocks match"):
        empty.block(l=6)
    with pytest.raises(ValueError, match="no dimension 'n'"):
        empty.blocks(n=6)
