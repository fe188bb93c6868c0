import lucid
from tests.support.table import INTEGERS, Case, Data, Fails, T, table_test

BITS = (*INTEGERS, "bool")
COUNTS = Data([0, 1, 7, 8, 63, 64, 100, -1])

CASES = [
    Case("logical_not", Data([0, 1, 2])).using(grad=0),
    *[Case(f"logical_{name}", Data([0, 2]), Data([[0], [1]])) for name in ("and", "or", "xor")],
    Case("bitwise_not", T(2, 3)).using(dtypes=BITS),
    *[
        Case(f"bitwise_{name}", T(2, 3, low=-99, high=99), other).using(dtypes=BITS)
        for name in ("and", "or", "xor")
        for other in (T(3), 5, -2)
    ],
    *[
        Case(f"bitwise_{side}_shift", Data([[5], [-5]]), count).using(dtypes=INTEGERS)
        for side in ("left", "right")
        for count in (COUNTS, 2)
    ],
    Fails("bitwise_and", T(2), 1, error=TypeError, match="bool, integer"),
    Fails("bitwise_left_shift", T(2), 1, error=TypeError, match="integer"),
]

test_table = table_test(CASES)


def test_truth_is_judged_before_promotion(device):
    assert lucid.logical_and(lucid.ones(1).half(), lucid.tensor(1e-20)).item() is True
