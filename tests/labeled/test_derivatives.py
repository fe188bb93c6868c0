"""Stored gradients against finite differences, and `backward` through every operation."""

import numpy as np
import pytest

import lucid
from lucid import Labels, TensorBlock, TensorMap, labeled
from tests.labeled.builders import atoms_map, block, labels, rows, single

STEP = 1e-6
SYSTEM_1 = labels("system", [1])


def weights_for(tensor):
    blocks = [block(labels("out", [4, 3]), each.properties, seed=5) for each in tensor]
    return TensorMap(tensor.keys, blocks).to(tensor.device, tensor.dtype)


def cubed(tensor):
    return tensor._map(lambda each: each._transform(lambda values: values**3))


LINEAR = {
    "slice samples": lambda t: lucid.slice(t, "samples", [3, 0, 2]),
    "slice properties": lambda t: lucid.slice(t, "properties", labels("n", [1, 2])),
    "split": lambda t: labeled.split(t, "samples", [[0], SYSTEM_1])[1],
    "join samples": lambda t: labeled.join([t, 2 * t], "samples", add_dimension="copy"),
    "join properties": lambda t: labeled.join([t, -t], "properties", add_dimension="copy"),
    "keys_to_samples": lambda t: t.keys_to_samples("species"),
    "keys_to_samples, unsorted": lambda t: t.keys_to_samples(["l", "species"], sort_samples=False),
    "keys_to_properties": lambda t: t.keys_to_properties("species"),
    "keys_to_properties, entries": lambda t: t.keys_to_properties(labels("species", [6, 1])),
    "components_to_properties": lambda t: t.components_to_properties("m"),
    "sort": lambda t: labeled.sort(t, descending=True),
    "sum": lambda t: labeled.sum_over_samples(t, "atom"),
    "sum of all": lambda t: labeled.sum_over_samples(t, ["atom", "system"]),
    "mean": lambda t: labeled.mean_over_samples(t.keys_to_samples("species"), ["atom", "species"]),
    "add": lambda t: labeled.add(labeled.add(t, 1), t),
    "subtract": lambda t: 1 - labeled.subtract(t * 3, t),
    "scale": lambda t: labeled.divide(labeled.multiply(t, 3), 7),
    "dot": lambda t: labeled.dot(t, weights_for(t)),
    "filter": lambda t: labeled.filter_blocks(t, labels("l", [0]), copy=True),
    "drop": lambda t: labeled.drop_empty_blocks(labeled.drop_blocks(t, labels("l", [0]))),
    "append": lambda t: labeled.append_dimension(t, "properties", "k", [1, 2, 3]),
    "rename": lambda t: labeled.rename_dimension(t, "components", "m", "mu"),
    "permute": lambda t: labeled.permute_dimensions(t, "samples", [1, 0]),
    "copy": lambda t: t.copy().to("cpu"),
}
NON_LINEAR = {
    "multiply": lambda t: t * (t + 1),
    "divide": lambda t: (t - 3) / t,
    "reciprocal": lambda t: 2 / t,
    "pow": lambda t: t**-1.5,
    "abs": lambda t: abs(t - 1),
    "var": lambda t: labeled.var_over_samples(t, "atom"),
    "std": lambda t: labeled.std_over_samples(t, "system"),
    "std of all": lambda t: labeled.std_over_samples(t, ["atom", "system"]),
    "std of ones and twos": lambda t: labeled.std_over_samples(
        t.keys_to_samples("species"), "species"
    ),
}
CARRYING = LINEAR | NON_LINEAR
FLATTENING = {
    "remove_gradients": labeled.remove_gradients,
    "lstsq": lambda t: labeled.lstsq(t, cubed(t @ weights_for(t)), None),
    "solve": lambda t: labeled.solve(square(t), cubed(square(t))),
}


def square(tensor):
    flat = labeled.remove_gradients(tensor).components_to_properties("m")
    return lucid.slice(flat, "properties", [0, 1, 2, 3])


def along(each, atom, xyz):
    """The dense derivative of a block's values as one coordinate of one atom moves."""
    gradient, dense = each.gradient("positions"), np.zeros(each.shape)
    moved, column = gradient.samples["atom"] == atom, gradient.components[0].position([xyz])
    dense[gradient.samples["sample"][moved]] = gradient.values.numpy()[moved, column]
    return dense


@pytest.mark.parametrize("name", CARRYING)
@pytest.mark.parametrize(("atom", "xyz"), [(0, 2), (1, 0)])
def test_stored_gradients_match_finite_differences(name, atom, xyz):
    def after(step):
        tensor = atoms_map(dtype=np.float64)
        for each in tensor:
            each.values += step * lucid.tensor(along(each, atom, xyz))
        return CARRYING[name](tensor)

    for here, ahead, behind in zip(after(0), after(STEP), after(-STEP), strict=True):
        expected = (ahead.values.numpy() - behind.values.numpy()) / (2 * STEP)
        np.testing.assert_allclose(along(here, atom, xyz), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", LINEAR)
def test_linear_operations_carry_nested_gradients(name):
    """A nested gradient that is three times its parent, row for row, must stay so."""
    blocks = []
    for each in atoms_map():
        first = each.gradient("positions").copy()
        backwards = labels("sample", range(len(first))[::-1])
        second = TensorBlock(3 * first.values[::-1], backwards, first.components, first.properties)
        first.add_gradient("scale", second)
        blocks.append(labeled.remove_gradients_block(each))
        blocks[-1].add_gradient("positions", first)
    for each in LINEAR[name](TensorMap(atoms_map().keys, blocks)):
        first = each.gradient("positions")
        second = first.gradient("scale")
        assert sorted(second.samples["sample"]) == list(range(len(first)))
        expected = 3 * first.values.numpy()[second.samples["sample"]]
        np.testing.assert_allclose(second.values, expected, rtol=1e-5)


@pytest.mark.parametrize("name", NON_LINEAR)
def test_other_operations_refuse_nested_gradients(name):
    with pytest.raises(ValueError, match="'positions' has gradients of its own"):
        NON_LINEAR[name](atoms_map(nested=True))


def score(tensor):
    return sum((values * values.sin()).sum() for values in tensor.__lucid_tensors__())


@pytest.fixture(scope="module", params=CARRYING | FLATTENING)
def reference(request):
    """An operation, a point, a direction and the slope of its score there, all in float64."""
    function = (CARRYING | FLATTENING)[request.param]
    start, direction = atoms_map(dtype=np.float64), atoms_map(seed=7, dtype=np.float64)
    ahead, behind = (score(function(start + direction * h)).item() for h in (STEP, -STEP))
    return function, start, direction, (ahead - behind) / (2 * STEP)


def test_backward_matches_finite_differences(reference, device):
    function, start, direction, slope = reference
    leaves = labeled.requires_grad(start.to(device, lucid.float32))
    result = function(leaves)
    assert result.dtype is lucid.float32
    score(result).backward()
    pairs = zip(leaves.__lucid_tensors__(), direction.__lucid_tensors__(), strict=True)
    terms = [np.sum(x.grad.numpy() * d.numpy()) for x, d in pairs if x.grad is not None]
    assert sum(terms) == pytest.approx(slope, rel=2e-3, abs=1e-3)


@pytest.mark.parametrize("name", CARRYING)
def test_operations_are_lazy_valid_and_leave_their_input_alone(name, evaluations):
    tensor = atoms_map()
    result = CARRYING[name](tensor)
    assert not evaluations
    assert labeled.load_buffer(result.save_buffer()) == result.to("cpu")  # loading checks it all
    if name not in ("drop", "append", "rename", "permute"):  # these share their values
        for values in result.__lucid_tensors__():
            values.zero_()
    assert tensor == atoms_map()


def test_a_missing_gradient_row_counts_towards_the_mean():
    two = labeled.block_from_array([[1.0], [3.0]])
    two.add_gradient("g", TensorBlock([[1.0]], labels("sample", [0]), [], two.properties))
    assert labeled.mean_over_samples_block(two, "sample").gradient("g").values.item() == 0.5


def test_a_constant_group_has_no_spread_and_finite_gradients(device):
    constant = labeled.block_from_array(lucid.full((7, 1), 0.1, requires_grad=True))
    constant.add_gradient("g", TensorBlock([[1.0]], labels("sample", [0]), [], constant.properties))
    spread = labeled.std_over_samples_block(constant, "sample")
    assert spread.values.item() == spread.gradient("g").values.item() == 0
    spread.values.sum().backward()
    assert constant.values.grad.tolist() == [[0]] * 7


def test_a_power_of_zero_is_flat_at_zero():
    result = (atoms_map() * 0) ** 0
    assert not result[0].gradient("positions").values.numpy().any()


def test_a_tensor_scalar_receives_a_gradient(device):
    scale, tensor = lucid.tensor(2.0, requires_grad=True), atoms_map()
    (scale * tensor)[0].values.sum().backward()
    assert scale.grad.item() == pytest.approx(tensor[0].values.numpy().sum())


def test_detach_and_requires_grad():
    tensor = atoms_map()
    leaves = labeled.requires_grad(tensor)
    assert all(values.requires_grad and values.is_leaf for values in leaves.__lucid_tensors__())
    for plain in (tensor, labeled.detach(leaves * 2), labeled.requires_grad(leaves, False)):
        assert not any(values.requires_grad for values in plain.__lucid_tensors__())
    assert all(
        x.requires_grad for x in labeled.zeros_like(tensor, requires_grad=True).__lucid_tensors__()
    )


@pytest.mark.parametrize("groups", [1, 3])
def test_long_float32_reductions_stay_accurate(groups, device):
    count, random = 300_000, np.random.default_rng(0)
    values = np.stack([np.full(count, 0.1), random.normal(1000, 1, count)], 1).astype(np.float32)
    system = random.integers(groups, size=count)
    samples = Labels(["system", "atom"], np.stack([system, np.arange(count)], 1))
    tensor = single(TensorBlock(values, samples, [], Labels.range("n", 2)))
    for name in ("sum", "mean", "var", "std"):
        result = getattr(labeled, f"{name}_over_samples")(tensor, "atom")[0]
        exact = [getattr(np, name)(values[system == i].astype(float), 0) for i in range(groups)]
        assert rows(result.samples) == [[i] for i in range(groups)]
        np.testing.assert_allclose(result.values, exact, rtol=1e-5, atol=1e-12)
