from tests.support.table import FLOATS, Case, Data, T, table_test

CASES = [
    *[Case(name, T(2, 3)) for name in ("abs", "absolute", "sign", "sgn", "signbit")],
    *[
        Case(name, Data([0, 1])).using(dtypes=("float32", "complex64"), grad=1)
        for name in ("abs", "sgn")
    ],
    Case("copysign", T(2, 3), T(3)),
    Case("copysign", T(3), -0.0),
    Case("heaviside", Data([-1, 0, 2]), T(2, 1)).using(
        dtypes=("float32", "int64", "bool"), peer_gap="aten::heaviside"
    ),
    Case("nextafter", T(2, 3), T(3)).using(dtypes=FLOATS),
]

test_table = table_test(CASES)
