import math

import lucid
from tests.support.table import Case, Data, Fails, T, table_test

CASES = [
    *[Case(name, T(2, 3)) for name in ("angle", "conj", "conj_physical", "resolve_conj")],
    Case("angle", Data([0, -1])).using(dtypes=("complex64", "float32"), grad=1),
    *[
        Case(name, T(2, 3, low=0.1), T(3)).using(dtypes=("float32", "int64"))
        for name in ("complex", "polar")
    ],
    Fails("complex", T(2), T(2), error=TypeError, match="float32").using(dtypes=("float16",)),
]

test_table = table_test(CASES)


def test_an_infinite_part_leaves_the_other_alone(device):
    assert lucid.complex(lucid.ones(()), lucid.tensor(math.inf)).item() == complex(1, math.inf)
