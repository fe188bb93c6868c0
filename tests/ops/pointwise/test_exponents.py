import lucid
from tests.support.table import Case, T, table_test

CASES = [Case("ldexp", T(2, 3), T(3)).using(dtypes=("float32", "int64"), variants=())]

test_against_pytorch = table_test(CASES)


def test_the_power_alone_may_overflow(device):
    numbers = lucid.tensor([2.0**-100, 3 * 2.0**100, 0, 1])
    scaled = lucid.ldexp(numbers, lucid.tensor([200, -200, 5000, 5000]))
    assert scaled.tolist() == [2.0**100, 3 * 2.0**-100, 0, lucid.inf]
