import math
import operator

import numpy as np
import pytest

import lucid

SPECIAL = [0.0, -0.0, 1.5, -3.0, 1e-42, 3e38, math.inf, math.nan]


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv"])
def test_the_short_cut_gives_what_the_function_gives(device, name):
    function = lucid.div if name == "truediv" else getattr(lucid, name)
    x = lucid.tensor([SPECIAL] * len(SPECIAL))
    for other in (x.T.clone(), x[0].clone(), *SPECIAL, 7, 10**20):
        quick, general = getattr(operator, name)(x, other), function(x, other)
        assert (quick.dtype, quick.device) == (general.dtype, general.device)
        np.testing.assert_array_equal(quick.numpy(), general.numpy(), strict=True)


def test_the_short_cut_fills_in_what_the_constructors_do(device):
    x = lucid.ones(2, 3) * 2
    quick, general = (x + x)._storage, lucid.add(x, x)._storage
    for one, other in [(quick, general), (quick.value, general.value)]:
        for name in set(one.__slots__) - {"__weakref__", "value", "array"}:
            assert getattr(one, name) == getattr(other, name), name
