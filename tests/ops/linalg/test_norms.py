import math

import pytest

import lucid
from tests.ops.linalg.samples import Regular, case
from tests.support.table import FLOATS, Case, Data, DType, Fails, T, table_test

INF = math.inf
ORDERS = (2, 1, 0, 3, 0.5, -1, -2.5, INF, -INF)


def norm(op, *args, **kwargs):
    return Case(f"linalg.{op}", *args, **kwargs).using(dtypes=(*FLOATS, "complex64"), tolerance=2)


CASES = [
    *[norm("vector_norm", T(2, 3, 4), order, (0, -1)) for order in ORDERS],
    *[
        norm("vector_norm", Data([[0, 0, 0], [0, 2, -2]]), order, 1, True).using(grad=1)
        for order in (2, 1, 3, 0.5, INF, -INF)
    ],
    norm("vector_norm", Data([0, 3, 4])),
    *[norm("vector_norm", Data([[1, INF], [1, math.nan]]), p, 1).using(grad=0) for p in ORDERS],
    norm("vector_norm", T(3, 2), keepdim=True),
    Case("linalg.vector_norm", T(3), dtype=DType("float32")).using(dtypes=["float16", "float64"]),
    *[
        case("linalg.matrix_norm", Regular(2, 3, 4), order)
        for order in ("fro", "nuc", 1, -1, 2, -2, INF, -INF)
    ],
    case("linalg.matrix_norm", T(2, 3, 4), 1, (2, 0), True),
    norm("norm", T(2, 3, 2)),
    norm("norm", T(4), 3),
    norm("norm", T(3, 4), 1),
    norm("norm", T(3, 4), 1, 0, True),
    case("linalg.norm", Regular(3, 4), "nuc"),
    Fails("linalg.norm", T(2), error=TypeError, match="float").using(dtypes=["int32", "int8"]),
    Fails("linalg.norm", T(2, 2, 2), 2),
    Fails("linalg.norm", T(2), "fro"),
    Fails("linalg.matrix_norm", T(2, 2), 3, match="ord"),
    Fails("linalg.vector_norm", T(0), INF, match="empty"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("float16", 100),
        ("bfloat16", 2.0**100),
        ("float32", 1e30),
        ("float32", 1e-30),
        ("complex64", 1e30),
        ("complex64", 1e-30),
    ],
)
@pytest.mark.parametrize("order", [2, 3, -2])
def test_powers_stay_in_range(name, scale, order, device):
    x = lucid.tensor([3 * scale, 4 * scale], dtype=name, requires_grad=True)
    result, exact = lucid.linalg.vector_norm(x, order), (3**order + 4**order) ** (1 / order)
    tolerance = 1e-2 if "16" in name else 1e-5
    assert result.item() / scale == pytest.approx(exact, rel=tolerance)
    result.backward()
    slopes = [(each / exact) ** (order - 1) for each in (3, 4)]
    assert x.grad.tolist() == pytest.approx(slopes, rel=tolerance)


def test_float64_keeps_its_range_and_precision():
    x = lucid.tensor([3e300, 4e300], dtype=lucid.float64)
    assert x.norm().item() == pytest.approx(5e300, rel=1e-15)
    assert (x / 1e300).norm(1.1).item() == pytest.approx((3**1.1 + 4**1.1) ** (1 / 1.1), rel=1e-14)


def test_a_long_norm_does_not_drift(device):
    assert lucid.full((4_000_000,), 0.1).norm().item() == pytest.approx(200, rel=1e-6)
