import math

import numpy as np
import pytest

import lucid
from lucid._core.kernels import pieces
from tests.support.peak import with_peak
from tests.support.table import FLOATS, Case, Data, DType, Fails, T, table_test

GAPPY = Data([[1, math.nan, 3], [math.nan, math.nan, math.nan], [4, 5, math.inf]])
ZEROS = Data([[2, 0, 3, 1, 2], [0, 2, 0, 3, 1], [0, 0, 0, 2, 2], [1, 2, 3, 2, 1]])

CASES = [
    *[
        case.using(lenient=name.startswith("nan"))  # PyTorch has no complex nansum on the CPU
        for name in ("sum", "nansum", "mean", "nanmean")
        for case in (
            Case(name, T(2, 3, 4)),
            Case(name, T(2, 3, 4), (0, -1), True),
            Case(name, T(3, 4), ()),
            Case(name, T(3, 300), 1).using(dtypes=("float32", "complex64"), tolerance=2),
            Case(name, GAPPY, 1).using(dtypes=FLOATS, grad=0),
        )
    ],
    Case("sum", T(2, 3), 0, dtype=DType("float16")).using(dtypes=("float16", "int8", "bool")),
    Case("sum", T(2, 3), 0, dtype=DType("bool")).using(grad=0),
    Case("sum", Data([100, 100, 100]), dtype=DType("int8")).using(dtypes=("int64",)),
    Case("mean", T(2, 3), 0, dtype=DType("float32")).using(dtypes=("int64", "float16")),
    Case("nansum", GAPPY, 0).using(dtypes=FLOATS),
    Case("prod", T(3, 2)),
    Case("prod", T(2, 7), -1, True),
    Case("prod", ZEROS, 1),
    Case("prod", Data([2, 0, 3])),
    Case("prod", T(2, 3), 1, dtype=DType("float32")).using(dtypes=("int8", "float16")),
    *[
        Case(name, T(2, 3, 2, low=-1, high=2), *args)
        for name in ("all", "any")
        for args in ((), (1,), ((0, 2), True), ((),))
    ],
    Case("count_nonzero", ZEROS),
    Case("count_nonzero", T(2, 3, 4), (0, 2)),
    Fails("sum", T(2, 3), 2, error=IndexError),
    Fails("sum", T(2, 3), (1, -1), match="twice"),
    Fails("mean", T(3, dtype="int64"), error=TypeError, match="float"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        ((10**7,), None),
        ((10**6 + 3, 2), 0),
        ((2, 10**6 + 3), 1),
        ((1000, 2, 1001), (0, 2)),
        ((100, 2, 100, 2, 100), (0, 2, 4)),
    ],
)
def test_long_sums_keep_their_digits(shape, dim, device):
    tenths = lucid.full(shape, 0.1)
    np.testing.assert_allclose(tenths.mean(dim).numpy(), 0.1, rtol=2e-6)
    np.testing.assert_allclose(tenths.sum(dim).sum().item(), tenths.numel() / 10, rtol=2e-6)


def test_the_gradient_of_a_broadcast_is_an_accurate_sum(device):
    scale = lucid.ones((), requires_grad=True)
    (scale * lucid.full((10**6,), 0.1)).sum().backward()
    assert scale.grad.item() == pytest.approx(1e5, rel=2e-6)


def test_half_precision_accumulates_in_float32(device):
    assert lucid.full((1000,), 100, dtype=lucid.float16).mean().item() == 100
    assert lucid.ones(4096, 2, dtype=lucid.bfloat16).sum(0).tolist() == [4096, 4096]
    assert lucid.tensor([300, 300, 1 / 256], dtype=lucid.float16).prod().item() == 351.5


def test_integers_do_not_wrap_around(device):
    assert lucid.arange(100000, dtype=lucid.int32).sum().item() == 4999950000
    assert lucid.arange(100000, dtype=lucid.int32).mean(dtype=lucid.float32).item() == 49999.5
    assert lucid.arange(1, 21, dtype=lucid.int32).prod().item() == math.factorial(20)


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
@pytest.mark.parametrize("length", [2**15 - 1, 2**16 + 3, 2**24 + 2**17])
def test_the_extremes_of_narrow_integers_add_up_exactly(name, length, device):
    for extreme in (np.iinfo(name).min, np.iinfo(name).max):
        assert lucid.full((length,), extreme, dtype=getattr(lucid, name)).sum() == extreme * length


@pytest.mark.parametrize("dim", [None, 0, 1, (0, 2)])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("sum", "uint8"), ("sum", "int32"), ("sum", "float16"), ("mean", "float16"),
        ("count_nonzero", "float32"), ("var", "float16"), ("linalg.vector_norm", "float16"),
    ],
)  # fmt: skip
def test_reducing_in_pieces_changes_nothing(name, dtype, dim, device, monkeypatch, fresh_plans):
    for threshold in ("_PIECE", "_GPU_PIECE", "_LEAST_RUN"):
        monkeypatch.setattr(pieces, threshold, 2)
    Case(name, T(7, 9, 5), dim=dim).using(dtypes=(dtype,), variants=("strided",)).check(device)


@pytest.mark.parametrize(
    ("dtype", "reduce", "expected"),
    [
        (lucid.uint8, lucid.sum, 2**26),
        (lucid.uint8, lambda x: x.sum(0)[0], 2**10),
        (lucid.uint8, lambda x: x.mean(dtype=lucid.float32), 1),
        (lucid.uint8, lucid.count_nonzero, 2**26),
        (lucid.bfloat16, lucid.sum, 2**26),
        (lucid.bfloat16, lambda x: x.mean(0)[0], 1),
        (lucid.bfloat16, lucid.linalg.vector_norm, 2**13),
    ],
)
def test_a_reduction_makes_no_wide_copy(dtype, reduce, expected, monkeypatch, fresh_plans):
    monkeypatch.setattr(pieces, "_PIECE", 2**16)
    x = lucid.ones(2**10, 2**16, dtype=dtype).eval()
    result, peak = with_peak(lambda: reduce(x))
    assert result.item() == expected
    assert peak < x.nbytes / 2


def test_int4_asks_for_a_cast(device):
    with pytest.raises(TypeError, match="cast first"):
        lucid.tensor([1, 2], dtype=lucid.int4).sum()


def test_a_float64_mean_divides_by_the_exact_count():
    assert lucid.ones((), dtype=lucid.float64).expand(2**24 + 1).mean().item() == 1


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "amax", "median", "all"])
def test_reducing_nothing_still_copies(name, device):
    source = lucid.tensor(2.0)
    getattr(source, name)().zero_()
    assert source.item() == 2
