import warnings

import numpy as np
import pytest
from hypothesis import given, strategies as st

import lucid
from lucid import Labels, TensorMap, labeled
from lucid.labeled import EmptyBlockWarning
from tests.labeled.builders import atoms_block, atoms_map, block, labels, rows, single

pytestmark = pytest.mark.usefixtures("device")

SAMPLES = Labels(names=["structure", "center"], values=np.array([[0, 1], [0, 6], [1, 6], [3, 16]]))
PROPERTIES = Labels(names=["n"], values=np.array([[3], [4], [5]]))


def grid_block(count, width):
    samples = labels("structure center", [divmod(i, 20) for i in range(count)])
    n, m = Labels.range("n", width), [Labels.range("m", 1)]
    gradient = block(Labels.range("sample", count), n, [Labels.range("xyz", 3), *m], seed=1)
    return block(samples, n, m, positions=gradient)


def test_samples_then_properties_of_a_block():
    whole = grid_block(100, 6)
    part = lucid.slice_block(whole, axis="samples", labels=SAMPLES)
    part = lucid.slice_block(part, axis="properties", labels=PROPERTIES)
    assert part.shape == (4, 1, 3)
    assert (part.samples, part.properties) == (SAMPLES, PROPERTIES)
    np.testing.assert_array_equal(part.values, whole.values.numpy()[[1, 6, 26, 76], :, 3:])


def test_both_axes_of_a_map():
    tensor = TensorMap(labels("key", [7, 2]), [grid_block(100, 6), grid_block(10, 4)])
    by_samples = lucid.slice(tensor, axis="samples", labels=SAMPLES)
    by_properties = lucid.slice(tensor, axis="properties", selection=PROPERTIES)
    assert by_samples.keys == by_properties.keys == tensor.keys
    assert [each.shape for each in by_samples] == [(4, 1, 6), (2, 1, 4)]
    assert [each.shape for each in by_properties] == [(100, 1, 3), (10, 1, 1)]


@pytest.mark.parametrize(
    ("axis", "selection", "shape", "gradient_shape"),
    [
        ("samples", labels("structure", [99]), (0, 1, 5), (0, 3, 1, 5)),
        ("samples", Labels.empty(["center"]), (0, 1, 5), (0, 3, 1, 5)),
        ("samples", [], (0, 1, 5), (0, 3, 1, 5)),
        ("properties", labels("n", [-1]), (52, 1, 0), (52, 3, 1, 0)),
    ],
)
def test_an_emptied_block_keeps_its_key_and_other_axes(axis, selection, shape, gradient_shape):
    tensor = TensorMap(labels("key", [7]), [grid_block(52, 5)])
    with pytest.warns(EmptyBlockWarning, match=rf"no {axis} are left in 1 of 1 .*\(key=7\)"):
        from_map = lucid.slice(tensor, axis, selection).block(key=7)
    with pytest.warns(EmptyBlockWarning, match="slice_block"):
        from_block = lucid.slice_block(tensor[0], axis, selection)
    for emptied in (from_map, from_block):
        assert emptied.values.numpy().shape == shape
        assert emptied.gradient("positions").values.numpy().shape == gradient_shape


def test_the_warning_comes_once_points_at_the_caller_and_can_be_filtered():
    tensor, selection = atoms_map(), labels("system", [2])
    with pytest.warns(UserWarning, match="2 of 3 blocks") as caught:
        emptied = lucid.slice(tensor, "samples", selection)
    assert [(w.filename, w.category) for w in caught] == [(__file__, EmptyBlockWarning)]
    assert issubclass(EmptyBlockWarning, lucid.LucidWarning)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        lucid.slice(emptied, "samples", selection)  # nothing more is lost
        labeled.split(tensor, "samples", [selection])
        warnings.simplefilter("ignore", EmptyBlockWarning)
        lucid.slice(tensor, "samples", selection)


@pytest.mark.parametrize(
    ("axis", "selection", "positions"),
    [
        ("samples", labels("system atom", [[1, 1], [9, 9], [0, 1]]), [3, 1]),
        ("samples", labels("system atom", [[1, 1], [7, 0], [8, 0], [9, 0], [0, 1]]), [3, 1]),
        ("samples", labels("atom system", [[1, 1], [1, 0]]), [1, 3]),
        ("samples", labels("system", [1, 0]), [0, 1, 2, 3]),
        ("samples", labels("atom", [0]), [0, 2]),
        ("samples", labels("", []), [0, 1, 2, 3]),
        ("samples", [-1, 0], [3, 0]),
        ("samples", range(3, 0, -2), [3, 1]),
        ("samples", np.array([2, 1], np.uint8), [2, 1]),
        ("samples", np.array([False, True, True, False]), [1, 2]),
        ("properties", labels("n", [1, 5, 2]), [0, 2]),
        ("properties", [2, 0, 2, -1], [0, 2]),
        ("properties", [True, False, True], [0, 2]),
    ],
)
def test_what_is_kept_and_in_which_order(axis, selection, positions):
    whole = atoms_block()
    part = lucid.slice_block(whole, axis, selection)
    assert rows(getattr(part, axis)) == getattr(whole, axis).values[positions].tolist()
    expected = whole.values.numpy().take(positions, 0 if axis == "samples" else -1)
    np.testing.assert_array_equal(part.values, expected)


def test_positions_from_a_tensor():
    whole, order = atoms_block(), lucid.randperm(4)
    part = lucid.slice_block(whole, "samples", order)
    np.testing.assert_array_equal(part.values, whole.values.numpy()[order.numpy()])


def test_gradient_rows_are_dropped_and_renumbered_at_every_depth():
    whole = atoms_block(nested=True)
    first, old = (
        lucid.slice_block(whole, "samples", [3, 2]).gradient("positions"),
        whole.gradient("positions"),
    )
    assert rows(first.samples) == [[1, 1], [0, 0], [1, 0]]
    np.testing.assert_array_equal(first.values, old.values.numpy()[[0, 2, 3]])
    second = lucid.slice_block(whole, "samples", [3]).gradient("positions").gradient("cell")
    assert rows(second.samples) == [[0]]
    np.testing.assert_array_equal(second.values, old.gradient("cell").values.numpy()[[2]])


def test_slicing_properties_cuts_gradients_and_leaves_their_samples():
    old = atoms_block(nested=True)
    new = lucid.slice_block(old, "properties", labels("n", [0]))
    for name in ("positions", "cell"):
        old, new = old.gradient(name), new.gradient(name)
        assert (new.samples, rows(new.properties)) == (old.samples, [[0]])
        np.testing.assert_array_equal(new.values, old.values.numpy()[..., 1:2])


def test_slicing_evaluates_nothing(evaluations):
    tensor = atoms_map(nested=True) * 2
    part = lucid.slice(tensor, "samples", labels("system", [1]))
    part = lucid.slice(part, "properties", [0, 1])
    (part,) = labeled.split(part, "samples", [[1]])
    assert part[0].shape == (1, 2, 2) and repr(part) and repr(part[0])
    assert not evaluations
    assert part[0].values.tolist() == (2 * atoms_block().values.numpy()[[3], :, :2]).tolist()
    assert evaluations


def test_the_result_is_a_copy_with_the_info():
    tensor = atoms_map()
    tensor.set_info("unit", "eV")
    part = lucid.slice(tensor, "samples", labels("", []))
    part[0].values[...] = 0
    part[0].gradient("positions").values[...] = 0
    assert tensor == atoms_map() and part.info() == {"unit": "eV"}


def test_backward_reaches_the_kept_rows():
    whole = atoms_block()
    whole.values.requires_grad_()
    lucid.slice(single(whole), "samples", labels("atom", [1]))[0].values.sum().backward()
    assert whole.values.grad.numpy()[:, 0, 0].tolist() == [0, 1, 0, 1]


def test_a_map_without_blocks():
    assert len(lucid.slice(TensorMap(Labels.empty("key"), []), "samples", SAMPLES)) == 0


@pytest.mark.parametrize(
    ("axis", "selection", "error", "message"),
    [
        ("components", [0], ValueError, "axis must be 'samples' or 'properties', got 'components'"),
        (0, [0], ValueError, "axis must be"),
        ("samples", labels("n", [0]), ValueError, r"no dimension 'n'.*\['system', 'atom'\]"),
        ("properties", Labels.empty("l"), ValueError, r"no dimension 'l'.*\['n'\]"),
        ("samples", [4], IndexError, "position 4 is out of range for 4 samples.* -4 to 3"),
        ("properties", [-4], IndexError, "position -4 is out of range for 3 properties"),
        ("samples", np.array([2**64 - 1], np.uint64), IndexError, "out of range"),
        ("samples", [3, -1], ValueError, "position 3 is selected twice"),
        ("samples", [True], IndexError, "mask of length 1 does not fit 4 samples"),
        ("samples", [0.0], TypeError, "integers"),
        ("samples", np.zeros((1, 2), int), ValueError, "1-D"),
        ("samples", (0, 1), TypeError, "a selection is Labels"),
        ("samples", {"system": 0}, TypeError, "a selection is Labels"),
        ("samples", SAMPLES[0], TypeError, "a selection is Labels"),
        ("samples", None, TypeError, "`labels` or as `selection`"),
    ],
)
def test_bad_selections(axis, selection, error, message):
    with pytest.raises(error, match=f"^slice: .*{message}"):
        lucid.slice(atoms_map(), axis, selection)
    with pytest.raises(lucid.LucidError, match=f"^slice_block: .*{message}"):
        lucid.slice_block(atoms_block(), axis, selection)


def test_the_wrong_container():
    with pytest.raises(TypeError, match="slice: tensor must be of type TensorMap, got TensorBlock"):
        lucid.slice(atoms_block(), "samples", [0])
    with pytest.raises(TypeError, match="block must be of type TensorBlock, got TensorMap"):
        lucid.slice_block(block=atoms_map(), axis="samples", labels=[0])
    with pytest.raises(TypeError, match="split: selections must be a list"):
        labeled.split(atoms_map(), "samples", SAMPLES)


# Small values use the direct table, large ones the binary search, and extremes the byte keys.
VALUES = st.sampled_from([[0, 1, 2], [-1000, 0, 70_000], [-(2**31), -1, 0, 256, 2**31 - 1]])


@given(st.data())
def test_matching_agrees_with_a_loop(data):
    def table(width):
        entry = st.tuples(*[st.sampled_from(data.draw(VALUES))] * width)
        return data.draw(st.lists(entry, unique=True, max_size=12))

    columns = data.draw(st.permutations(range(3)))[: data.draw(st.integers(1, 3))]
    entries, wanted = table(3), table(len(columns))
    if columns == [0, 1, 2]:
        expected = [entries.index(entry) for entry in wanted if entry in entries]
    else:
        expected = [i for i, row in enumerate(entries) if tuple(row[c] for c in columns) in wanted]
    selection = labels(" ".join("abc"[c] for c in columns), wanted)
    assert labels("a b c", entries).select(selection).tolist() == expected
