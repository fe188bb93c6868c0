import math

import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import Case, Data, T, assert_matches, table_test

FEW = {"dtypes": ("float32", "int64"), "variants": ()}

CASES = [
    Case("special.entr", T(3, low=0.1)).using(**FEW),
    Case("special.ndtr", T(3)).using(**FEW),
    Case("special.xlog1py", Data([0, 2, -1]), T(3, low=0)).using(**FEW),
]

test_against_pytorch = table_test(CASES)


@pytest.mark.parametrize("name", lucid.special.__all__)
def test_each_name_is_pytorchs_function(name):
    def run(xp):
        x = xp.tensor([-2, -1, 0, 0.3, 1.6, math.nan])
        if "softmax" in name or name == "logsumexp":
            return getattr(xp.special, name)(x[:-1], 0)
        return getattr(xp.special, name)(*((x[:, None], x) if name.startswith("x") else (x,)))

    assert_matches(run(lucid), run(peer("torch")), 1e-5)
