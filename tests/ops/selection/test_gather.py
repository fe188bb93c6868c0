import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as hnp

import lucid
from tests.support.strategies import filled_shapes, numbered, positions
from tests.support.table import Case, Fails, Index, T, table_test

index_shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
any_index_shape = pytest.mark.filterwarnings("ignore::lucid.GatherWarning")


def gather(xp, x, dim, index):
    return xp.gather(x, dim, index) if xp is lucid else x[(slice(None),) * dim + (index,)]


CASES = [
    Case("gather", T(4), 0, Index([3, -1, 0])).using(call=gather),
    Case("gather", T(3, 4), 0, Index([[2], [2]])).using(call=gather),
    Case("gather", T(3, 4, 2), 1, Index([1, 1, 0])).using(call=gather),
    Case("index_select", T(3, 4), 0, Index([2, 0, 2])),
    Case("index_select", T(3, 4), -1, Index(1)).using(variants=("strided", "empty first")),
    Case("index_select", T(3, 4), 1, Index([])).using(variants=("strided",)),
    Case("index_select", T(), 0, Index([0])),
    Case("take", T(3, 4), Index([[11, -12], [5, 5]])),
    Case("take_along_dim", T(3, 4), Index([[3, 3], [0, 1], [2, 0]]), 1),
    Case("take_along_dim", T(3, 4), Index([[2], [0]]), 0),
    Case("take_along_dim", T(3, 4), Index([[7, 1]])).using(lenient=True),
    Fails("gather", T(3), 0, Index([3]), error=IndexError, match="^gather: index 3 .* -3 to 2"),
    Fails("gather", T(0), 0, Index([0]), error=IndexError, match="no index is valid"),
    Fails("gather", T(0), 0, Index([0]), mode="clip", error=IndexError),
    Fails("gather", T(3), 1, Index([0]), error=IndexError, match="dim 1 .* -1 to 0"),
    Fails("gather", T(), 0, Index([0]), match="0-d"),
    Fails("gather", T(3), 0, T(1), error=TypeError, match="integer dtype"),
    Fails("gather", T(3), 0, T(3, dtype="bool"), error=TypeError, match="integer dtype"),
    Fails("gather", T(3), 0, Index([0]), mode="fill", match="'raise', 'clip' or 'wrap'"),
    Fails("gather", [1, 2], 0, Index([0]), error=TypeError, match="input must be a Tensor"),
    Fails("index_select", T(3), 0, Index([-1]), error=IndexError, match="0 to 2"),
    Fails("index_select", T(3), 0, Index([[1]]), error=IndexError, match="1-D"),
    Fails("take", T(2, 2), Index([4]), error=IndexError),
    Fails("take_along_dim", T(2, 2), Index([0]), 0, match="2 dimensions"),
    Fails("take_along_dim", T(2, 2), Index([[2, 0]]), 0, error=IndexError),
]

test_table = table_test(CASES)


@pytest.mark.parametrize(
    ("shape", "index", "expected"),
    [
        ((3,), [0, 2], [4, 6]),
        ((3, 3), [0, 2], [[4, 4, 4], [6, 6, 6]]),
        ((3,), [[0], [2], [1], [2]], [[4], [6], [5], [6]]),
        ((3, 3), [[0, 2], [2, 1]], [[[4, 4, 4], [6, 6, 6]], [[6, 6, 6], [5, 5, 5]]]),
    ],
)
def test_documented_examples(device, shape, index, expected):
    output = lucid.gather(lucid.iota(shape) + 4, dim=0, index=lucid.Tensor(index, device="cpu"))
    assert (output.tolist(), output.dtype, output.device) == (expected, lucid.float32, device)


@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
@pytest.mark.parametrize(
    "dtype", ["bool", "float16", "bfloat16", "float32", "int4", "int8", "int32", "int64"]
)
def test_every_documented_dtype(device, dtype, index_dtype):
    x = lucid.tensor([[0, -8], [7, 1]], dtype=dtype)
    result = lucid.gather(x, 1, lucid.tensor([1, 1, 0], dtype=index_dtype))
    assert result.dtype is getattr(lucid, dtype)
    assert result.tolist() == [[b, b, a] for a, b in x.tolist()]


@any_index_shape
@given(st.data(), filled_shapes, st.sampled_from(["raise", "clip", "wrap"]))
def test_gather_is_numpy_take(device, data, shape, mode):
    array, dim = numbered(shape), data.draw(st.integers(-len(shape), len(shape) - 1))
    index = data.draw(positions(shape[dim] if mode == "raise" else 50, index_shapes))
    result = lucid.gather(lucid.tensor(array), dim, lucid.tensor(index), mode=mode)
    np.testing.assert_array_equal(
        result.numpy(), np.take(array, index, dim, mode=mode), strict=True
    )


@given(st.data(), filled_shapes)
def test_take_along_dim_is_numpy_take_along_axis(device, data, shape):
    array, dim = numbered(shape), data.draw(st.integers(0, len(shape) - 1))
    sizes = [
        st.integers(0, 3) if d == dim else st.sampled_from([1, n]) for d, n in enumerate(shape)
    ]
    index = data.draw(positions(shape[dim], st.tuples(*sizes)))
    result = lucid.take_along_dim(lucid.tensor(array), lucid.tensor(index), dim)
    np.testing.assert_array_equal(
        result.numpy(), np.take_along_axis(array, index, dim), strict=True
    )


def test_ported_pytorch_code_is_caught(device):
    x, index = lucid.zeros(2, 3), lucid.tensor([[0], [2]])
    with pytest.warns(lucid.GatherWarning, match="take_along_dim") as caught:
        lucid.gather(x, 1, index)
    assert caught[0].filename == __file__
    with pytest.raises(AttributeError, match=r"take_along_dim.*lucid\.gather"):
        x.gather(1, index)


@pytest.mark.parametrize(
    ("shape", "dim", "index_shape", "warns"),
    [
        ((2, 5, 9), -1, (2, 4, 1), True),
        ((2, 5, 9), 2, (1, 4, 3), True),
        ((2, 5, 9), 1, (2, 1, 8), True),
        ((5, 9), -1, (4, 1), True),
        ((2, 5, 9), -1, (2, 6, 1), False),
        ((3, 3), 0, (2, 2), False),
        ((9, 4), 0, (1, 1), False),
        ((3,), 0, (4, 1), False),
    ],
)
def test_a_smaller_index_warns_unless_it_is_a_lookup(shape, dim, index_shape, warns, recwarn):
    lucid.gather(lucid.zeros(shape), dim, lucid.zeros(index_shape, dtype=lucid.int64))
    assert [each.category for each in recwarn] == [lucid.GatherWarning] * warns


@pytest.mark.parametrize("mode", ["clip", "wrap"])
def test_clip_and_wrap_never_evaluate(evaluations, mode):
    unknown = (lucid.rand(4) * 100).long()
    lucid.gather(lucid.arange(3), 0, unknown, mode=mode)
    assert not evaluations


@pytest.mark.parametrize("shape", [(2,), (2, 8)])
def test_half_precision_gradients_of_repeated_indices_do_not_stall(device, shape):
    x = lucid.zeros(shape, dtype=lucid.bfloat16, requires_grad=True)
    x[lucid.zeros(1024, dtype=lucid.int64)].sum().backward()
    assert x.grad.reshape(2, -1)[:, 0].tolist() == [1024, 0]
