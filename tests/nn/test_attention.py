from math import inf

import pytest

import lucid
from lucid.nn import functional as F
from tests.nn.cases import case, fails
from tests.support.table import Data, T, table_test

NAME = "scaled_dot_product_attention"
Q, K, V = (T(*shape, low=-1, high=1) for shape in ((2, 4, 3, 5), (2, 4, 6, 5), (2, 4, 6, 2)))
SHOWN = Data([[1, 0, 1, 1, 0, 1], [0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1]], "bool")
ADDED = Data([[0, -inf, 1, 2, 0, 0], [-inf] * 6, [-1e4] * 6])

CASES = [
    # Without gradients, the fused kernel runs.
    *[
        row.using(grad=grad, variants=("strided",))
        for grad in (0, 2)
        for row in (
            case(NAME, Q, K, V),
            case(NAME, Q, K, V, SHOWN, scale=0.7),
            case(NAME, Q, K, V, T(2, 1, 1, 6)),
            case(NAME, Q, K, V, Data(ADDED.data[:2, None, None])),
            case(NAME, Q, K, V, is_causal=True),
            case(NAME, K, Q, Q, is_causal=True),
            case(NAME, Q, T(2, 2, 6, 5), T(2, 2, 6, 2), enable_gqa=True),
            case(NAME, Q, T(1, 6, 5), T(6, 2)),
            case(NAME, T(3, 5), T(6, 5), T(6, 2), SHOWN),
            case(NAME, T(1, 1, 3, 5), T(1, 1, 0, 5), T(1, 1, 0, 2)),
            case(NAME, Q, K, V, dropout_p=1.0),
        )
    ],
    fails(NAME, Q, V, V, match="features"),
    fails(NAME, Q, K, Q, match="keys"),
    fails(NAME, Q, K, V, T(3, 5), match="broadcast"),
    fails(NAME, Q, K, V, T(3, 6, dtype="int64"), error=TypeError, match="bool"),
    fails(NAME, Q, T(2, 3, 6, 5), T(2, 3, 6, 2), enable_gqa=True, match="divide"),
    fails(NAME, Q, K, T(2, 4, 6, 2, dtype="float16"), error=TypeError, match="one dtype"),
    fails(NAME, Q, K, V, dropout_p=-1, match="from 0 to 1"),
]

test_table = table_test(CASES)


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.float16])
def test_many_keys_and_large_scores_average_accurately(dtype, device):
    query = lucid.full((1, 1, 1, 4), 300, dtype=dtype)
    keys = query.expand(1, 1, 10**5, 4)
    result = F.scaled_dot_product_attention(query, keys, keys)
    assert result.flatten().tolist() == pytest.approx([300] * 4, rel=1e-5)
