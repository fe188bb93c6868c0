import pytest

import lucid
from tests.support.table import Case, Fails, T, table_test


def on_a_copy(name):
    return lambda xp, x, *args: getattr(x.clone(), name)(*args)


def mask(*shape):
    return T(*shape, dtype="bool")


CASES = [
    Case("copy_", T(2, 3), T(3)).using(call=on_a_copy("copy_")),
    Case("copy_", T(2, 3), T(2, 1, dtype="float16")).using(
        call=on_a_copy("copy_"), dtypes=("float32", "bool")
    ),
    Case("fill_", T(2, 3), 2).using(call=on_a_copy("fill_")),
    Case("fill_", T(2, 3), T()).using(call=on_a_copy("fill_")),
    Case("fill_diagonal_", T(2, 3), 1).using(call=on_a_copy("fill_diagonal_")),
    Case("zero_", T(2, 3)).using(call=on_a_copy("zero_")),
    Case("masked_fill", T(2, 3), mask(3), 1),
    Case("masked_fill", T(2, 3), mask(2, 3), T()),
    Case("where", mask(2, 3), T(3), T(2, 1)).using(call=lambda xp, *args: xp.where(*args)),
    Case("where", mask(2, 3), T(3), 2.5).using(call=lambda xp, c, x, y: x.where(c, y)),
    Case("where", mask(2, 3), 1, 0.5).using(call=lambda xp, *args: xp.where(*args)),
    Case("where", T(2, 3)).using(call=lambda xp, x: xp.where(x)),
    Fails("where", T(2), T(2), T(2), error=TypeError, match="bool mask"),
    Fails("masked_fill", T(2), mask(2), T(2), match="0-d"),
    Fails("masked_fill", T(2), mask(2), 300, match="300").using(dtypes=("uint8",)),
    Fails("copy_", T(2), T(3), match=r"\(3,\) cannot be broadcast to shape \(2,\)"),
]

test_table = table_test(CASES)


def test_copy_crosses_devices():
    target = lucid.zeros(2, device="metal")
    target.copy_(lucid.tensor([1, 2], dtype=lucid.float64))
    assert (target.tolist(), target.device, target.dtype) == ([1, 2], "metal", lucid.float32)


@pytest.mark.parametrize(
    ("dtype", "other", "error"),
    [(lucid.int64, 0.5, TypeError), (lucid.float32, [[1.0] * 3] * 2, ValueError)],
)
def test_in_place_keeps_shape_and_dtype_or_raises(device, dtype, other, error):
    x = lucid.zeros(3, dtype=dtype)
    with pytest.raises(error, match="add_: a result of"):
        x += lucid.tensor(other)
    assert x.tolist() == [0, 0, 0]


def test_half_precision_stays_half_in_place(device):
    x = lucid.ones(2, dtype=lucid.float16)
    x += lucid.ones(2)
    assert (x.dtype, x.tolist()) == (lucid.float16, [2, 2])
