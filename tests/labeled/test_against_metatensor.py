"""Random maps through each operation, here and in metatensor."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from lucid import Labels, TensorBlock, TensorMap, labeled
from tests.support.peers import peer

metatensor = peer("metatensor")
pytestmark = pytest.mark.filterwarnings("ignore::lucid.labeled.EmptyBlockWarning")

few = settings(max_examples=max(1, settings.default.max_examples // 10))
SAMPLES, PROPERTIES, KEYS = ["system", "atom"], ["l", "n"], ["sigma", "species"]


def table(random, names, low=1, high=6):
    """Distinct entries from -1 to 1, in no order."""
    pool = np.indices((3,) * len(names)).reshape(len(names), -1).T - 1
    return Labels(names, random.permutation(pool)[: random.integers(low, high + 1)])


def random_block(random, samples, components, properties):
    shape = tuple(map(len, (samples, *components, properties)))
    values = random.uniform(0.5, 2, shape) * random.choice([-1, 1], shape)
    return TensorBlock(values, samples, components, properties)


def random_map(random, smallest=1, components=True, dense=False):
    """`dense` gives each sample one gradient row; otherwise it has none, one or several."""
    axes = [
        table(random, [name]) for name in ["m", "mu"][: random.integers(3) if components else 0]
    ]
    keys, xyz, blocks = table(random, KEYS, high=4), table(random, ["xyz"]), []
    with_gradient = random.random() < 0.8
    for _ in keys:
        samples, properties = table(random, SAMPLES, smallest), table(random, PROPERTIES, high=4)
        blocks.append(random_block(random, samples, axes, properties))
        pairs = random.permutation(np.indices((len(samples), 1 if dense else 2)).reshape(2, -1).T)
        rows = Labels(["sample", "atom"], pairs if dense else pairs[: random.integers(9)])
        if with_gradient:
            blocks[-1].add_gradient("g", random_block(random, rows, [xyz, *axes], properties))
    return TensorMap(keys, blocks)


def similar(random, tensor):
    """A map with the same metadata and other values, its keys in another order."""
    other = tensor.copy()
    for values in other.__lucid_tensors__():
        values[...] = labeled.block_from_array(random.uniform(0.5, 2, values.shape)).values
    return labeled.sort(other, "keys", descending=True)


def theirs(value):
    if isinstance(value, list):
        return [theirs(each) for each in value]
    if isinstance(value, Labels | TensorBlock | TensorMap):
        return getattr(metatensor, type(value).__name__).load_buffer(value.save_buffer())
    return value


def assert_same(mine, expected):
    if isinstance(expected, list):
        for one, other in zip(mine, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, metatensor.Labels):
        assert (mine.names, mine.values.tolist()) == (expected.names, expected.values.tolist())
    elif isinstance(expected, metatensor.TensorMap):
        assert_same([mine.keys, mine.blocks()], [expected.keys, expected.blocks()])
    elif isinstance(expected, metatensor.TensorBlock):
        for part in ("samples", "components", "properties", "values"):
            assert_same(getattr(mine, part), getattr(expected, part))
        assert sorted(mine.gradients_list()) == sorted(expected.gradients_list())
        for name, gradient in expected.gradients():
            assert_same(mine.gradient(name), gradient)
    else:
        assert np.shape(mine) == np.shape(expected)
        np.testing.assert_allclose(mine, expected, rtol=1e-7, atol=1e-7)


def some(random, names, least=1):
    return [
        str(name) for name in random.permutation(names)[: random.integers(least, len(names) + 1)]
    ]


def selection(random, names):
    return table(random, some(random, names), low=0)


def cut(random):
    axis, names = [("samples", SAMPLES), ("properties", PROPERTIES)][random.integers(2)]
    return random_map(random, smallest=0), axis, selection(random, names)


def split(random):
    tensor, axis, chosen = cut(random)
    return tensor, axis, [chosen, table(random, chosen.names)]


def second_operand(random):
    tensor = random_map(random, smallest=0)
    return tensor, similar(random, tensor) if random.random() < 0.6 else -1.5


def dot(random):
    tensor = random_map(random)
    blocks = [random_block(random, table(random, ["out"]), [], b.properties) for b in tensor]
    return tensor, TensorMap(tensor.keys, blocks)


def join(random):
    tensor, axis = random_map(random), ["samples", "properties"][random.integers(2)]
    other = similar(random, tensor)
    different_keys = str(random.choice(["error", "union", "intersection"]))
    if different_keys != "error":
        other = labeled.drop_blocks(other, Labels(KEYS, other.keys.values[1:2]))
    # metatensor cannot renumber the properties of a block that only one map has.
    if axis == "properties" and different_keys != "union" and random.random() < 0.5:
        return [tensor, labeled.rename_dimension(other, axis, "n", "k")], axis, different_keys
    return [other, tensor], axis, different_keys, "source"


def least_squares(random):
    x = random_map(random)
    weights = [random_block(random, Labels.range("y", 2), [], b.properties) for b in x]
    return x, similar(random, x @ TensorMap(x.keys, weights)), 1e-10


def square_system(random):
    keys, sides = table(random, KEYS, high=3), ([], [])
    for _ in keys:
        samples = table(random, SAMPLES)
        sides[0].append(random_block(random, samples, [], Labels.range("n", len(samples))))
        sides[1].append(random_block(random, samples, [], table(random, PROPERTIES)))
    return [TensorMap(keys, blocks) for blocks in sides]


def compared(random):
    tensor = random_map(random)
    others = [labeled.sort(tensor, str(axes)) for axes in ("keys", "samples", "properties")]
    others += [similar(random, tensor), labeled.remove_gradients(tensor), tensor * (1 + 1e-14)]
    return tensor, others[random.integers(len(others))]


def components(random):
    while not (tensor := random_map(random)).component_names:
        pass
    return tensor, some(random, tensor.component_names)


def wanted_keys(random):
    tensor = random_map(random)
    shared = [random_block(random, b.samples, [], tensor[0].properties) for b in tensor]
    return TensorMap(tensor.keys, shared), table(random, some(random, KEYS), high=3)


def two_tables(random):
    return table(random, SAMPLES, low=0), table(random, SAMPLES, low=0)


AXES = ["samples", "components", "properties"]

# An operation's name, and what makes its arguments. metatensor's mean, variance and deviation are
# right only where every sample has its gradient row, so those get such maps.
FUNCTIONS = {
    "slice": cut,
    "split": split,
    "add": second_operand,
    "subtract": second_operand,
    "multiply": second_operand,
    "divide": second_operand,
    "pow": lambda r: (random_map(r), float(r.integers(-2, 4))),
    "abs": lambda r: (random_map(r),),
    "dot": dot,
    "join": join,
    "sum_over_samples": lambda r: (random_map(r), some(r, SAMPLES, least=0)),
    "mean_over_samples": lambda r: (random_map(r, dense=True), some(r, SAMPLES)),
    "var_over_samples": lambda r: (random_map(r, dense=True), some(r, SAMPLES)),
    "std_over_samples": lambda r: (random_map(r, dense=True), some(r, SAMPLES)),
    "sort": lambda r: (random_map(r, dense=True), some(r, ["keys", *AXES]), r.random() < 0.5),
    "unique_metadata": lambda r: (random_map(r, smallest=0), "samples", some(r, SAMPLES)),
    "drop_blocks": lambda r: (random_map(r), selection(r, KEYS)),
    "filter_blocks": lambda r: (random_map(r), selection(r, KEYS)),
    "drop_empty_blocks": lambda r: (random_map(r, smallest=0),),
    "remove_gradients": lambda r: (random_map(r), some(r, ["g", "absent"], least=0)),
    "zeros_like": lambda r: (random_map(r),),
    "ones_like": lambda r: (random_map(r), []),
    "append_dimension": lambda r: (random_map(r), str(r.choice(["keys", "samples"])), "new", 7),
    "insert_dimension": lambda r: (random_map(r), "properties", int(r.integers(3)), "new", -7),
    "remove_dimension": lambda r: (
        labeled.append_dimension(random_map(r), "samples", "x", 0),
        "samples",
        "x",
    ),
    "rename_dimension": lambda r: (random_map(r), "samples", str(r.choice(SAMPLES)), "new"),
    "permute_dimensions": lambda r: (random_map(r), str(r.choice(["keys", "properties"])), [1, 0]),
    "equal": compared,
    "allclose": compared,
    "equal_metadata": lambda r: (*compared(r), some(r, AXES), r.random() < 0.5),
    "one_hot": lambda r: (table(r, SAMPLES), table(r, ["atom"], low=3)),
    "block_from_array": lambda r: (
        r.random((2, 3, 1, 2, 2)),
        some(r, SAMPLES),
        None,
        some(r, PROPERTIES),
    ),
    "lstsq": least_squares,
    "solve": square_system,
}

METHODS = [
    ("keys_to_samples", lambda r: (random_map(r, smallest=0), some(r, KEYS))),
    ("keys_to_properties", lambda r: (random_map(r, smallest=0), some(r, KEYS))),
    ("keys_to_properties", wanted_keys),
    ("components_to_properties", components),
    ("union", two_tables),
    ("intersection", two_tables),
    ("difference", two_tables),
    ("select", lambda r: (table(r, SAMPLES), selection(r, SAMPLES))),
]

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize("name", FUNCTIONS)
@few
@given(seed=seeds)
def test_function(name, seed):
    arguments = list(FUNCTIONS[name](np.random.default_rng(seed)))
    assert_same(getattr(labeled, name)(*arguments), getattr(metatensor, name)(*theirs(arguments)))
    if hasattr(labeled, f"{name}_block"):
        key = arguments[0].keys[0]
        arguments = [each[key] if isinstance(each, TensorMap) else each for each in arguments]
        if name == "sort":
            arguments[1] = [axis for axis in arguments[1] if axis != "keys"]
        mine, oracle = (getattr(module, f"{name}_block") for module in (labeled, metatensor))
        assert_same(mine(*arguments), oracle(*theirs(arguments)))


@pytest.mark.parametrize(("name", "make"), METHODS, ids=[name for name, _ in METHODS])
@few
@given(seed=seeds, fill_value=st.sampled_from([0.0, -3.0, np.nan]), sort_samples=st.booleans())
def test_method(name, make, seed, fill_value, sort_samples):
    owner, argument = make(np.random.default_rng(seed))
    options = {"fill_value": fill_value, "sort_samples": sort_samples} if "keys" in name else {}
    expected = getattr(theirs(owner), name)(theirs(argument), **options)
    assert_same(getattr(owner, name)(argument, **options), expected)


@few
@given(seed=seeds)
def test_files_in_both_directions(seed):
    tensor = random_map(np.random.default_rng(seed), smallest=0)
    tensor.set_info("unit", "Å")
    for mine in (tensor, tensor[0], tensor.keys):
        assert_same(mine, theirs(mine))
        assert type(mine).load_buffer(theirs(mine).save_buffer()) == mine
    assert labeled.load_buffer(theirs(tensor).save_buffer()).info() == {"unit": "Å"}


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u4", "i8", "u8", "f2", "f4", "c8"])
def test_every_dtype_in_both_directions(dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    oracle = theirs(labeled.block_from_array(values))
    np.testing.assert_array_equal(oracle.values, values, strict=True)
    back = labeled.load_block_buffer(oracle.save_buffer())
    np.testing.assert_array_equal(back.values.numpy(), values, strict=True)


def test_parameters_have_metatensors_names_and_defaults():
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    for name in {*labeled.__all__, "abs", "pow"} - {
        "slice_block",
        "EmptyBlockWarning",
        "NotEqualError",
    }:
        oracle = getattr(metatensor, name, None) or getattr(metatensor.io, name)
        assert parameters(getattr(labeled, name)) == parameters(oracle), name
