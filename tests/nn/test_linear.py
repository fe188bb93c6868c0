import pytest

import lucid
from lucid.nn import functional as F
from tests.nn.cases import case, fails, light
from tests.support.table import FLOATS, Data, Index, T, table_test

IDS = Index([[1, 0, 1], [4, 1, 2]])

CASES = [
    case("linear", T(5, 3), T(4, 3), T(4)).using(dtypes=(*FLOATS, "int64", "complex64")),
    case("linear", T(2, 5, 3), T(4, 3), T(4)),
    case("linear", T(2, 5, 3), T(4, 3)),
    case("linear", T(3), T(4, 3), T(4)),
    case("linear", T(5, 3), T(3)),
    case("linear", T(5, 3), T(4, 3), T(5, 4)),
    case("linear", T(5, 3), T(4, 3), T(1)),
    case("linear", T(0, 3), T(4, 3), T(4)).using(variants=()),
    case("linear", T(2, 5, 0), T(4, 0), T(4)).using(variants=()),
    fails("linear", T(5, 3), T(3, 4), match=r"\(5, 3\) and \(3, 4\)"),
    fails("linear", T(5, 3), T(4, 3), T(3), match="broadcast"),
    fails("linear", T(5, 3), T(4, 3, dtype="float16"), error=TypeError, match="one dtype"),
    fails("linear", [1.0], T(4, 1), error=TypeError, match="input must be a Tensor"),
    case("embedding", IDS, T(5, 3)),
    case("embedding", Data(2, "int32"), T(5, 3)),
    case("embedding", Index([]), T(5, 3)),
    case("embedding", IDS, T(5, 3), padding_idx=-4).using(variants=("strided",)),
    case("embedding", IDS, T(5, 3), scale_grad_by_freq=True),
    case("embedding", IDS, T(5, 3), max_norm=2.5, norm_type=1).using(
        call=lambda xp, ids, w, **kwargs: (xp.nn.functional.embedding(ids, w, **kwargs), w), grad=0
    ),
    fails("embedding", Index([0, 5]), T(5, 3), error=IndexError, match="id 5 .* 5 embeddings"),
    fails("embedding", Index([-1]), T(5, 3), error=IndexError, match="id -1"),
    fails("embedding", Index([0]), T(0, 3), error=IndexError),
    fails("embedding", T(2), T(5, 3), error=TypeError, match="integer"),
    fails("embedding", IDS, T(5, 3), 5, match="padding_idx"),
    fails("embedding", IDS, T(5, 3), sparse=True, match="sparse"),
    case("one_hot", IDS),
    case("one_hot", IDS, 7),
    case("one_hot", Index([]), 3),
    fails("one_hot", IDS, 4, error=IndexError, match="label 4"),
    fails("one_hot", Index([-1, 2]), error=IndexError, match="label -1"),
    fails("one_hot", Index([]), match="num_classes"),
    light("bilinear", T(2, 3), T(2, 2), T(4, 3, 2), T(4)).using(tolerance=4),
    fails("bilinear", T(2, 3), T(1, 2), T(4, 3, 2), match="in2_features"),
]

test_table = table_test(CASES)


def test_known_ids_stay_lazy(evaluations):
    ids = lucid.randint(5, (4, 3))
    F.embedding(ids[1:], lucid.randn(5, 2, requires_grad=True)).sum().backward()
    F.one_hot(ids, 5)
    assert not evaluations


def test_a_frequent_id_collects_all_of_its_half_precision_gradient(device):
    table = lucid.ones(2, 1, dtype=lucid.bfloat16, requires_grad=True)
    F.embedding(lucid.zeros(4096, dtype=lucid.int64), table).sum().backward()
    assert table.grad.tolist() == [[4096], [0]]


def test_gradients_over_a_long_batch_are_accurate(device):
    weight, bias = lucid.ones(2, 2, requires_grad=True), lucid.ones(2, requires_grad=True)
    (F.linear(lucid.ones(10**6, 2), weight, bias) * 0.1).sum().backward()
    assert [weight.grad[0, 0].item(), bias.grad[0].item()] == pytest.approx([1e5, 1e5], rel=1e-5)
