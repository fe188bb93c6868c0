import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import Case, DType, Fails, assert_matches, table_test

NAMES = [f"{name}_window" for name in ("hann", "hamming", "blackman", "bartlett", "kaiser")]

CASES = [
    *[Case(name, 5).using(dtypes=("float32",), variants=()) for name in NAMES],
    Fails("hann_window", -1),
    Fails("hann_window", 4, dtype=DType("int64"), error=TypeError, match="floating"),
]

test_against_pytorch = table_test(CASES)


@pytest.mark.parametrize(
    ("name", "settings"),
    [*[(name, ()) for name in NAMES], ("hamming_window", (0.6, 0.3)), ("kaiser_window", (30.0,))],
)
def test_every_length_and_symmetry(name, settings):
    def windows(xp):
        return [
            getattr(xp, name)(length, periodic, *settings, dtype=xp.float64)
            for length in (0, 1, 2, 9)
            for periodic in (True, False)
        ]

    assert_matches(windows(lucid), windows(peer("torch")), 1e-12)
