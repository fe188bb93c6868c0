import math
from math import inf

import numpy as np
import pytest

import lucid
from lucid.nn import functional as F
from lucid.nn.functional import _classification
from tests.nn.cases import case, fails, light, once
from tests.support.peers import peer
from tests.support.table import Data, Index, T, assert_matches, table_test

REDUCTIONS = ("mean", "sum", "none")
LABELS = Index([2, 0, -100, 3, 1])
SIGNS = Index([1, -1, -1, 1, -1])
WEIGHT = Data([0.5, 2.0, 1.0, 0.25])
PROBABILITIES = T(5, 4, low=0.05, high=0.95)


def labelled(name, *args, **kwargs):
    """A case whose weights are constants, and whose labels fix its shapes."""

    def call(xp, *args, **kwargs):
        constants = {k: v.detach() if "weight" in k else v for k, v in kwargs.items()}
        return getattr(xp.nn.functional, name)(*args, **constants)

    return case(name, *args, **kwargs).using(call=call, variants=("strided",))


def spelling(*args, **kwargs):
    """A case of `ctc_loss`, from the scores before their softmax."""

    def call(xp, scores, *args, **kwargs):
        return xp.nn.functional.ctc_loss(scores.log_softmax(-1), *args, **kwargs)

    return once("ctc_loss", *args, **kwargs).using(call=call, dtypes=("float32", "float64"))


CASES = [
    *[
        each
        for reduction in REDUCTIONS
        for each in (
            *[
                case(name, T(3, 4), T(3, 4), reduction=reduction)
                for name in ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")
            ],
            *[
                case(name, T(5, 4), T(5, 4), reduction=reduction, weight=PROBABILITIES)
                for name in ("mse_loss", "l1_loss", "huber_loss")
            ],
            case("kl_div", T(5, 4), PROBABILITIES, reduction=reduction),
            case("binary_cross_entropy", PROBABILITIES, PROBABILITIES, reduction=reduction),
            case("binary_cross_entropy_with_logits", T(5, 4), PROBABILITIES, reduction=reduction),
            labelled("nll_loss", T(5, 4), LABELS, weight=WEIGHT, reduction=reduction),
            labelled("cross_entropy", T(5, 4), LABELS, reduction=reduction),
            labelled(
                "cross_entropy",
                T(2, 4, 3),
                Index([[0, 1, 2], [3, 1, 0]]),
                weight=WEIGHT,
                ignore_index=1,
                label_smoothing=0.2,
                reduction=reduction,
            ),
            case(
                "cross_entropy",
                T(5, 4),
                PROBABILITIES,
                WEIGHT,
                label_smoothing=0.1,
                reduction=reduction,
            ).using(variants=("strided", "empty first")),
            labelled("cross_entropy", T(0, 4), Index([]), reduction=reduction),
            labelled("cross_entropy", T(2, 4), Index([-100, -100]), reduction=reduction).using(
                grad=1
            ),
        )
    ],
    case("smooth_l1_loss", T(3, 4), T(3, 4), beta=0.0),
    case("smooth_l1_loss", T(3, 4), T(3, 4), beta=2.5),
    case("huber_loss", T(3, 4), T(3, 4), delta=2.5),
    case("mse_loss", T(3), T(3, dtype="int64")).using(grad=0),
    case("kl_div", T(5, 4), T(5, 4, high=0), reduction="batchmean", log_target=True),
    case("kl_div", T(2), Data([0.0, 1.0])).using(grad=0, variants=()),
    case("binary_cross_entropy", Data([0.0, 1, 0, 1]), Data([1.0, 0, 0, 1])).using(grad=0),
    labelled("binary_cross_entropy", PROBABILITIES, PROBABILITIES, weight=WEIGHT),
    labelled(
        "binary_cross_entropy_with_logits", T(5, 4), PROBABILITIES, weight=WEIGHT, pos_weight=WEIGHT
    ),
    case("binary_cross_entropy_with_logits", Data([-1e4, 0, 1e4]), Data([1.0, 1, 0])),
    labelled("cross_entropy", T(4), Index(2)),
    labelled("cross_entropy", T(4), Index([2]), reduction="none").using(peer_gap="size mismatch"),
    labelled("cross_entropy", T(2, 300), Index([299, 7])),
    labelled("cross_entropy", T(2, 4), Data([1, 3], "uint8")),
    labelled("cross_entropy", T(2, 4), Index([255, 3]), ignore_index=255),
    labelled("cross_entropy", Data([[-inf, 0, 1], [1e4, 1e4, -inf]]), Index([1, 0])),
    labelled("nll_loss", Data([[-inf, -1], [-inf, -2]]), Index([-100, 1])),
    fails("cross_entropy", T(2, 4), Index([0, 4]), error=IndexError, match="label 4 .* 4 classes"),
    fails("cross_entropy", T(2, 4), Index([-100, -1]), error=IndexError, match="label -1 "),
    fails("nll_loss", T(2, 4), Index([-100, 0]), ignore_index=9, error=IndexError),
    fails("cross_entropy", T(2, 4), Index([0, 1, 2]), match=r"labels of shape \(2,\)"),
    fails("cross_entropy", T(2, 4), T(2), error=TypeError, match="integer"),
    fails("cross_entropy", T(2, 0), Index([-100, -100]), match="no classes"),
    fails("cross_entropy", T(2, 4), T(2, 4), ignore_index=0, match="ignore_index"),
    fails("cross_entropy", T(2, 4), Index([0, 1]), T(3), match="weight"),
    fails("cross_entropy", T(2, 4), Index([0, 1]), label_smoothing=1.5, match="from 0 to 1"),
    fails("cross_entropy", T(2, 4), Index([0, 1]), reduction="avg", match="'mean'"),
    fails("cross_entropy", T(2, 4, dtype="int64"), Index([0, 1]), error=TypeError),
    fails("nll_loss", T(2, 4), Index([0, 1]), ignore_index=2**70, match="does not fit"),
    fails("mse_loss", T(2), T(2), reduction="avg", match="'mean'"),
    fails("mse_loss", T(2), T(3), match="broadcast"),
    fails("huber_loss", T(2), T(2), delta=0, match="positive"),
    fails("smooth_l1_loss", T(2), T(2), beta=-1, match="negative"),
    fails("binary_cross_entropy", Data([0.5, 1.5]), Data([0.0, 1]), match="got 1.5"),
    fails("binary_cross_entropy", Data([0.5, math.nan]), Data([0.0, 1]), match="got nan"),
    fails("binary_cross_entropy_with_logits", T(3, 1), T(3), match=r"shape \(3, 1\)"),
    light("margin_ranking_loss", T(5), T(5), SIGNS, 0.5),
    light("hinge_embedding_loss", T(5), SIGNS, 2),
    light("cosine_embedding_loss", T(5, 3), T(5, 3), SIGNS, -0.2),
    light("triplet_margin_loss", T(5, 3), T(5, 3), T(5, 3), 2, swap=True),
    light("soft_margin_loss", T(5), SIGNS),
    light("multilabel_soft_margin_loss", T(5, 4), PROBABILITIES, WEIGHT),
    light("poisson_nll_loss", T(5), T(5, low=0), full=True),
    light("gaussian_nll_loss", T(5, 4), T(5, 4), T(5, low=0.5)),
    once("ctc_loss", T(3, 2, 3, high=0), Index([[1, 2], [2, 2]]), Index([3, 2]), Index([2, 1])),
]
DETAILS = [
    once("hinge_embedding_loss", T(3), Index([0, 1, -1]), reduction="none"),
    once("cosine_embedding_loss", Data([0.0, 0]), T(2), Index(1), reduction="none"),
    once("triplet_margin_with_distance_loss", T(5, 3), T(5, 3), T(5, 3), reduction="sum"),
    once("poisson_nll_loss", T(5, low=0), Index([0, 1, 2, 3, 9]), False, True, eps=0.1),
    once("gaussian_nll_loss", T(5, 4), T(5, 4), T(1, 4, low=0, high=1), True, 0.5, "none"),
    once("gaussian_nll_loss", T(5), T(5), 2.0),
    *[
        spelling(
            T(7, 4, 4), targets, [7, 5, 2, 0], lengths, reduction=reduction, zero_infinity=True
        )
        for targets, lengths, reduction in [
            (Index([[1, 1, 2], [3, 1, 0], [2, 2, 0], [1, 0, 0]]), [3, 2, 2, 0], "none"),
            (Index([1, 1, 2, 3, 1]), [3, 0, 1, 1], "mean"),
        ]
    ],
    spelling(T(4, 3), Index([0, 1]), Index(4), Index(2), 2, "none"),
    spelling(T(2, 1, 3), Index([[1, 1]]), [2], [2]),
    spelling(T(2, 1, 3), Index([[]]), [2], [0]),
    fails("ctc_loss", T(2, 1, 3), Index([[3]]), [2], [1], error=IndexError, match="label 3"),
    fails("ctc_loss", T(2, 1, 3), Index([[1]]), [3], [1], match="input_lengths"),
    fails("ctc_loss", T(2, 1, 3), Index([[1]]), [2], [2], match="target_lengths"),
    fails("ctc_loss", T(2, 2, 3), Index([1, 1, 1]), [2, 2], [1, 1], match="add up"),
    fails("ctc_loss", T(2, 1, 3), Index([[1]]), [2], [1], 3, match="blank"),
    fails("gaussian_nll_loss", T(2), T(2), Data([1.0, -2]), match="got -2"),
    fails("gaussian_nll_loss", T(2, 3), T(2, 3), T(3), match="var must have"),
    fails("margin_ranking_loss", T(2, 1), T(2), T(2), match="one rank"),
    fails("triplet_margin_loss", T(2), T(2), T(2), 0, match="positive"),
    fails("soft_margin_loss", T(2, 1), T(2), match="target of shape"),
]

test_table = table_test([*CASES, *DETAILS])


def test_host_labels_and_their_selections_stay_lazy(evaluations):
    scores = lucid.randn(4, 3, requires_grad=True)
    labels = lucid.tensor([0, 2, 1, 1, 0, 2])[lucid.randperm(6)][:4]
    F.cross_entropy(scores * 2, labels).backward()
    assert not evaluations


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("labels", [[0.0, 1.0], [False, True]])
def test_labels_must_be_integers(device, loss, labels):
    with pytest.raises(TypeError, match=r"class labels must be integers.*long\(\)"):
        loss(lucid.zeros(2, 3), lucid.tensor(labels))


def test_a_broadcast_target_warns(device):
    with pytest.warns(lucid.LucidWarning, match=r"broadcast to \(3, 3\)"):
        assert F.mse_loss(lucid.ones(3, 1), lucid.zeros(3)).item() == 1


def test_class_weights_refuse_a_gradient(device):
    weight = lucid.ones(3, requires_grad=True)
    with pytest.raises(lucid.AutogradError, match="detach"):
        F.cross_entropy(lucid.ones(2, 3), lucid.tensor([0, 1]), weight)


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.float16])
def test_long_means_are_accurate(dtype, device):
    count, tolerance = 10**6, 4e-6 if dtype is lucid.float32 else 1e-3
    scores = lucid.zeros(count, 2, dtype=dtype)
    labels, weight = lucid.tensor(np.arange(count) % 2), lucid.full((2,), 0.1, dtype=dtype)
    assert F.cross_entropy(scores, labels, weight).item() == pytest.approx(math.log(2), tolerance)
    assert F.mse_loss(scores + 3, scores + 0.5).item() == pytest.approx(6.25, tolerance)


@pytest.mark.parametrize("row", [x for x in CASES if x.op.endswith(".cross_entropy")], ids=repr)
def test_cross_entropy_as_over_many_classes(row, monkeypatch, fresh_plans):
    monkeypatch.setattr(_classification, "_MANY_CLASSES", 1)
    row.check("cpu")


@pytest.mark.parametrize("old", [(False, None), (None, False), (True, True), (False, False)])
def test_the_deprecated_arguments_choose_the_reduction_and_warn(old):
    def losses(xp):
        x, y = xp.tensor([0.25, 0.5]), xp.ones(2)
        return xp.nn.functional.mse_loss(x, y, *old), xp.nn.BCELoss(None, *old)(x, y)

    with pytest.warns(UserWarning):
        want = losses(peer("torch"))
    with pytest.warns(lucid.LucidWarning, match="reduction="):
        assert_matches(losses(lucid), want, 0)
