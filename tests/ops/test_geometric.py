import numpy as np

import lucid
from tests.support.table import Case, DType, Fails, table_test

CASES = [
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


def test_large_exponents_lose_no_accuracy(device):
    result = lucid.logspace(-30, 30, 101, requires_grad=True)
    assert result.requires_grad and result.device == device
    np.testing.assert_allclose(result.numpy(), np.logspace(-30, 30, 101), rtol=1e-7)
