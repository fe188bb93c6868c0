import sys

import numpy as np
import pytest
from hypothesis import given, strategies as st

import lucid
from tests.support.strategies import keys, numbered, shapes
from tests.support.table import Case, Data, Index, T, table_test


def assigned(xp, x, key, value):
    x = x.clone()
    x[key] = value
    return x


ALL = slice(None)
MASK = Data([[True, False, True], [False, False, True]], "bool")
KEYS = [
    1,
    (ALL, slice(1, None, 2)),
    (None, ..., -1),
    Index([1, 0]),
    (ALL, Index([[2], [0]])),
    (Index([1, 0]), ALL, Index([3, 1])),
    (ALL, Index([[2], [0]]), Index([3, 1])),
    (0, ALL, Index([0, 1])),
    (Index([0, 1]), None, Index([0, 1]), ALL),
    (Index(1), ALL, [0, 2]),
    MASK,
    (MASK, slice(1, 3)),
    (..., [True, False, False, True]),
    (True, 1),
    False,
]
CASES = [
    *[Case("__getitem__", T(2, 3, 4), key).using(variants=("strided",)) for key in KEYS],
    Case("__getitem__", T(3), Index([2, 2, -3])),
    *[
        Case("__setitem__", T(2, 3, 4), key, T()).using(call=assigned, variants=("strided",))
        for key in KEYS
    ],
    Case("__setitem__", T(2, 3, 4), MASK, T(3, 4)).using(call=assigned, variants=()),
    Case("__setitem__", T(2, 3, 4), (0, ALL, Index([0, 1])), T(3, 2)).using(call=assigned),
    Case("__setitem__", T(2, 3), 0, T(1, 1, 3)).using(call=assigned),
]

test_table = table_test(CASES)


def ints_first(array, key):
    """Apply a key's ints before the rest, as PyTorch does. NumPy counts them as arrays."""
    if not any(isinstance(part, np.ndarray) for part in key):
        return array, key if any(part is ... for part in key) else (*key, ...)
    ints, rest = [], []
    for part in key:
        if isinstance(part, int):
            ints.append(part)
            continue
        rest.append(part)
        if part is ...:
            ints.append(part)
        elif part is not None:
            ints += [ALL] * (part.ndim if getattr(part, "dtype", None) == np.bool_ else 1)
    view = array[(*ints,) if any(part is ... for part in ints) else (*ints, ...)]
    spanned = view.ndim - sum(part is ALL for part in ints)
    whole = [[ALL] * spanned if part is ... else [part] for part in rest]
    return view, tuple(part for parts in whole for part in parts)


def spelled(draw, key):
    """Write each part of a key in one of the ways that mean the same."""

    def spell(part):
        if isinstance(part, np.ndarray):
            ways = [np.asarray, lucid.tensor, lambda a: lucid.tensor(a, device="cpu")]
            ways += [np.ndarray.tolist] if part.size else []
        elif isinstance(part, int):
            ways = [int, np.int32, lucid.tensor, lambda i: lucid.full((), i)]
        else:
            return part
        return draw(st.sampled_from(ways))(part)

    return tuple(map(spell, key))


@given(st.data(), shapes)
def test_reading_matches_numpy(device, data, shape):
    array, key = numbered(shape), data.draw(keys(shape))
    view, rest = ints_first(array, key)
    try:
        expected = view[rest]
    except IndexError:
        with pytest.raises(IndexError):
            lucid.tensor(array)[spelled(data.draw, key)]
        return
    result = lucid.tensor(array)[spelled(data.draw, key)]
    np.testing.assert_array_equal(result.numpy(), expected, strict=True)


@given(st.data(), shapes, st.sampled_from(["int64", "float32", "complex64", "bool"]))
def test_writing_matches_numpy(device, data, shape, dtype):
    array, key = numbered(shape, dtype), data.draw(keys(shape))
    x = lucid.tensor(array)
    view, rest = ints_first(array, key)
    try:
        # Each value depends on its target only, so repeated indices agree on what to write.
        value = (-1 - np.asarray(view[rest])).astype(dtype)
    except IndexError:
        with pytest.raises(IndexError):
            x[spelled(data.draw, key)] = 1
    else:
        value = data.draw(st.sampled_from([value, np.ones((), dtype)]))
        view[rest] = value
        x[spelled(data.draw, key)] = lucid.tensor(value)
    np.testing.assert_array_equal(x.numpy(), array, strict=True)


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (5, IndexError, "index 5 is out of range for dimension 0 of size 5; .* -5 to 4"),
        (-7, IndexError, "index -7"),
        ((0, 2), IndexError, "dimension 1 of size 2"),
        ((None, 0, [0, 2]), IndexError, "dimension 1 of size 2"),
        ([0, 10**12], IndexError, "1000000000000"),
        (np.array([2**64 - 1], "uint64"), IndexError, "out of range"),
        (lambda: lucid.arange(6), IndexError, "index 5"),
        (lambda: lucid.full((), 9), IndexError, "index 9"),
        (lambda: lucid.zeros(1, dtype=lucid.uint8), IndexError, "mask to PyTorch"),
        (slice(None, None, 0), ValueError, "step cannot be 0"),
        (slice(1.5), TypeError, "slice bound"),
        ((0, 0, 0), IndexError, "3 indices"),
        ((..., ...), IndexError, "only one"),
        (1.0, IndexError, "float 1.0"),
        ([0.0], IndexError, "float32"),
        ("a", IndexError, "str"),
        ([True, False], IndexError, r"mask of shape \(2,\)"),
        (([0, 1], [0, 1, 1]), IndexError, "broadcast"),
    ],
)
def test_a_bad_key_raises_and_changes_nothing(device, key, error, message):
    x, key = lucid.zeros(5, 2), key() if callable(key) else key
    with pytest.raises(error, match=f"^indexing: .*{message}"):
        x[key]
    with pytest.raises(error, match=f"^index assignment: .*{message}"):
        x[key] = 1
    assert x.tolist() == [[0, 0]] * 5


@pytest.mark.parametrize("key", [[True, False, False, False], [0], slice(1)])
def test_a_value_of_the_wrong_shape_raises(device, key):
    with pytest.raises(ValueError, match="cannot be broadcast"):
        lucid.zeros(4)[key] = lucid.tensor([1.0, 2.0])


def test_slices_with_huge_bounds(device):
    x = lucid.arange(5)
    assert x[:: 2**31 - 1].tolist() == [0]
    assert x[: sys.maxsize].tolist() == [0, 1, 2, 3, 4]


def test_gradient_of_reversed_and_empty_slices(device):
    x = lucid.ones(5, requires_grad=True)
    (x[-9::-1].sum() + (x[::-2] * lucid.tensor([1.0, 2, 3])).sum()).backward()
    assert x.grad.tolist() == [3, 0, 2, 0, 1]


def test_a_narrow_index_counts_from_the_end_of_a_long_dimension(device):
    assert lucid.arange(1000)[lucid.tensor([-1, 100], dtype=lucid.int8)].tolist() == [999, 100]


def test_more_index_tensors_than_metal_takes(device):
    x, key = lucid.zeros((1,) * 21 + (2,)), ([0],) * 21 + ([1],)
    x[key] = 7
    assert x[key].tolist() == [7]


def test_a_pending_position_gives_a_lazy_view(evaluations):
    x, position = lucid.zeros(3, 2), lucid.randperm(3)[0]
    row = x[position]
    row[1] = 5
    x.add_(1)
    assert not evaluations
    assert row.tolist() == x[position.item()].tolist() == [1, 6]


def test_assigning_a_number_through_a_mask_is_lazy(evaluations):
    x = lucid.arange(4.0)
    x[x > 1] = 0
    assert not evaluations
    assert x.tolist() == [0, 1, 0, 0]


def test_an_overwritten_element_gets_no_gradient_not_even_nan(device):
    x = lucid.ones(2, requires_grad=True)
    y = x * 1
    y[lucid.tensor([True, False])] = 0
    y.backward(lucid.tensor([lucid.nan, 1]))
    assert x.grad.tolist() == [0, 1]
