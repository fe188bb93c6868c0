import lucid
from lucid import nn
from tests.nn.cases import fails, light, once
from tests.support.table import Data, Index, T, table_test

IDS, STARTS, TABLE = Index([1, 0, 3, 3, 2, 1]), Index([0, 2, 2, 5]), T(4, 3)
MODES = ("sum", "mean", "max")

CASES = [light("embedding_bag", IDS, TABLE, STARTS, mode=mode).using(grad=1) for mode in MODES[1:]]
DETAILS = [
    *[
        once("embedding_bag", *args, mode=mode, **kwargs)
        for mode in MODES
        for args, kwargs in [
            ((Index([[0, 1], [3, 3], [2, 3]]), TABLE), {"padding_idx": -1}),
            ((IDS, TABLE, Index([0, 1, 6, 6])), {"include_last_offset": True}),
            ((IDS, Data([[1.0, 2]] * 4), STARTS), {}),
            ((Index([]), TABLE, Index([0, 0])), {}),
        ]
    ],
    once("embedding_bag", IDS, TABLE, STARTS, mode="sum", per_sample_weights=T(6)),
    *[
        fails("embedding_bag", IDS, TABLE, Index(starts), match="offsets must")
        for starts in ([1, 2], [0, 3, 2], [0, 7])
    ],
    fails("embedding_bag", IDS, TABLE, STARTS, include_last_offset=True, match="end at 6"),
    fails("embedding_bag", IDS, TABLE, STARTS, scale_grad_by_freq=True, match="not supported"),
    fails("embedding_bag", IDS, TABLE, match="vector of offsets"),
    fails("embedding_bag", IDS, TABLE, STARTS, per_sample_weights=T(6), match="'sum'"),
    fails("embedding_bag", Index([[4]]), TABLE, error=IndexError),
]

test_table = table_test([*CASES, *DETAILS])


def test_a_pretrained_table_is_frozen(device):
    layer = nn.EmbeddingBag.from_pretrained(lucid.eye(2), mode="sum", padding_idx=0)
    assert layer(lucid.tensor([[1, 0, 1]])).tolist() == [[0, 2]]
    assert not layer.weight.requires_grad
