import math

import numpy as np
import pytest

import lucid
from tests.support.table import Case, DType, Fails, T, table_test


def made(*args, **kwargs):
    return Case(*args, **kwargs).using(dtypes=("float32",), variants=())


def cleared(name):
    return lambda xp, *args: getattr(xp.Tensor if "new" in name else xp, name)(*args).zero_()


CASES = [
    made("zeros", 2, 3),
    made("zeros", size=(0, 3), dtype=DType("bool")),
    made("ones", (), dtype=DType("complex64")),
    made("empty", 2, 3).using(call=cleared("empty")),
    *[made("full", (2,), value) for value in (True, 7, 0.7, 1j, math.inf)],
    made("full", (2,), 2.7, dtype=DType("int8")),
    Case("zeros_like", T(2, 3)),
    Case("ones_like", T(2, 3), dtype=DType("int32")),
    Case("full_like", T(2, 3), 2),
    Case("empty_like", T(2, 3)).using(call=cleared("empty_like")),
    Case("new_zeros", T(2), (3, 1)),
    Case("new_ones", T(2), 3, 1),
    Case("new_full", T(2), (3,), 1),
    Case("new_tensor", T(2), [1, 0]),
    Case("new_empty", T(2), 3).using(call=cleared("new_empty")),
    made("arange", 5),
    made("arange", 0),
    made("arange", 10, -3, -4),
    made("arange", 1, 2.5, 0.5),
    made("arange", 4.0),
    made("arange", 2, 9, 3, dtype=DType("bfloat16")),
    made("arange", 0, 1e4, 0.01),
    made("linspace", -1, 2, 7),
    made("linspace", 3, 9, 1),
    made("linspace", 3, 9, 0),
    made("linspace", 0, 10, 4, dtype=DType("int64")),
    made("linspace", 1j, 2, 3),
    made("eye", 3),
    Fails("arange", 1.0, 10**400, match="too large"),
    made("eye", 2, 4, dtype=DType("int64")),
    made("eye", 0, dtype=DType("complex64")),
    Fails("zeros", -1, match="^zeros: .*size -1"),
    Fails("zeros", 2**31, match=r"2\*\*31 - 1"),
    Fails("zeros", 10**6, 10**6, error=MemoryError, match="GiB"),
    Fails("zeros", *[2**31 - 1] * 3, error=MemoryError),
    Fails("zeros", 2.5, error=TypeError),
    Fails("zeros", error=TypeError),
    Fails("zeros", 2, dtyp="int8", error=TypeError, match="dtyp"),
    Fails("zeros", 2, dtype="int8", requires_grad=True, error=TypeError),
    Fails("zeros", 2, dtype="complex128", error=TypeError, match="complex64"),
    Fails("full", (2,), 300, dtype="uint8", match="300"),
    Fails("full", (2,), math.nan, dtype="int32", match="nan"),
    Fails("arange", 0, 5, 0, match="step"),
    Fails("arange", 5, 0, match="never"),
    Fails("arange", math.inf),
    Fails("arange", 2**31),
    Fails("arange", 10**30),
    Fails("arange", 300, dtype="uint8", match="does not fit"),
    Fails("linspace", 0, 1, -1),
    Fails("eye", 10**6, error=MemoryError),
    Fails("iota", (2, 3), 2, error=IndexError),
    Case("logspace", -2, 3, 7).using(dtypes=("float32",)),
    Case("logspace", 2, 5, 1, base=0.5).using(dtypes=("float32",)),
    Case("logspace", 0, 1, 0).using(dtypes=("float32",)),
    Case("logspace", 0, 18, 19, dtype=DType("int64")).using(dtypes=("int64",)),
    Case("logspace", 0.1, 0.7, 3, dtype=DType("float64")).using(dtypes=("float64",)),
    Fails("logspace", 0, 1, -1),
    Fails("logspace", 0, 3, 4, dtype=DType("int8"), match="does not fit"),
    Fails("logspace", 0, 1j, 4, error=TypeError),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_iota_counts_along_one_dimension(device, dim):
    result = lucid.iota((2, 3, 4), dim, dtype=lucid.int32)
    np.testing.assert_array_equal(result.numpy(), np.indices((2, 3, 4), "int32")[dim], strict=True)


def test_ranges_do_not_drift_or_stall(device):
    assert lucid.arange(3000, dtype=lucid.float16)[-1].item() == 3000
    assert lucid.arange(1000, dtype=lucid.bfloat16)[-1].item() == 1000
    assert lucid.arange(2**24, 2**24 + 1001.0)[-1].item() == 2**24 + 1000
    assert lucid.linspace(0, 10**9 + 1, 2, dtype=lucid.int64).tolist() == [0, 10**9 + 1]


@pytest.mark.parametrize(
    ("span", "dtype"),
    [
        (range(2**53 + 1, 2**53 + 4), "int64"),
        (range(-(2**63), 2**63, 2**62 + 1), "int64"),
        (range(2**64 - 3, 2**64), "uint64"),
        (range(-8, 8), "int4"),
    ],
)
def test_integer_ranges_are_exact(device, span, dtype):
    assert lucid.arange(span.start, span.stop, span.step, dtype=dtype).tolist() == list(span)


def test_float64_factories_hide_no_float32():
    double = {"dtype": lucid.float64}
    assert lucid.linspace(0.1, 0.7, 1, **double).tolist() == [0.1]
    assert lucid.linspace(0.1, 0.7, 2, **double).tolist() == [0.1, 0.7]
    assert lucid.arange(0.1, 0.2, 1, **double).tolist() == [0.1]
    assert lucid.full((1,), 0.7, **double).tolist() == [0.7]


def test_an_empty_result_costs_nothing_however_long_its_other_dimension(device):
    for result in (lucid.iota((2**31 - 1, 0)), lucid.eye(2**31 - 1, 0)):
        assert (result.shape, "Arange" in lucid.explain(result).ops) == ((2**31 - 1, 0), False)


def test_logspace_with_large_exponents_loses_no_accuracy(device):
    result = lucid.logspace(-30, 30, 101, requires_grad=True)
    assert result.requires_grad and result.device == device
    np.testing.assert_allclose(result.numpy(), np.logspace(-30, 30, 101), rtol=1e-7)
