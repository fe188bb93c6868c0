"""Labels that hold `ignore_index` are checked without evaluating, and wrong ones still raise."""

import itertools

import numpy as np
import pytest

import lucid
from lucid.nn import functional as F
from lucid.nn.utils.rnn import pad_sequence
from lucid.utils.data import DataLoader, TensorDataset, default_collate


def marked(labels, ignored, device):
    return lucid.tensor([*labels, ignored], device=device)


def moved(labels, ignored, device):
    return lucid.from_numpy(np.array([[*labels, ignored]])).to(device).reshape(-1)


def filled(labels, ignored, device):
    return lucid.tensor([*labels, 0]).masked_fill(lucid.arange(4) == 3, ignored)


def filled_twice(labels, ignored, device):
    result = filled(labels, ignored, device)
    result[lucid.arange(4) > 2] = ignored
    return result


def batched(labels, ignored, device):
    return next(iter(DataLoader(TensorDataset(marked(labels, ignored, device)), 4, True)))[0]


def prompt_hidden(labels, ignored, device):
    result = lucid.tensor([0, *labels]).clone()
    result[:1] = ignored
    return result


def padded(labels, ignored, device):
    return F.pad(lucid.tensor(labels), (0, 1), value=ignored)


def made_equal(labels, ignored, device):
    rows = [lucid.tensor(labels[:2]), lucid.tensor(labels[2:])]
    return pad_sequence(rows, True, ignored).flatten()


def collated(labels, ignored, device):
    return default_collate([lucid.tensor(labels[:2]), lucid.tensor([labels[2], ignored])]).flatten()


FOR_ANY = [
    marked,
    moved,
    filled,
    filled_twice,
    batched,
    prompt_hidden,
    padded,
    made_equal,
]
WAYS = [*itertools.product(FOR_ANY, [-100, 255]), (collated, -100)]


@pytest.mark.parametrize(("make", "ignored"), WAYS)
def test_ignored_labels_evaluate_nothing(make, ignored, device, evaluations):
    labels = make([0, 4, 2], ignored, device)
    evaluations.clear()
    loss = F.cross_entropy(lucid.zeros(4, 5), labels, ignore_index=ignored, reduction="sum")
    assert not evaluations
    assert loss.item() == pytest.approx(3 * np.log(5))


@pytest.mark.parametrize("wrong", [-101, -99, -1, 5, 254, 256])
@pytest.mark.parametrize(("make", "ignored"), WAYS)
def test_a_wrong_label_beside_them_raises(make, ignored, wrong, device):
    with pytest.raises(IndexError, match=f"label {wrong} "):
        F.cross_entropy(
            lucid.zeros(4, 5), make([0, wrong, 2], ignored, device), ignore_index=ignored
        )


def test_what_was_learnt_does_not_outlast_a_write(device):
    labels = lucid.tensor([0, -100, 2])
    F.cross_entropy(lucid.zeros(3, 5), labels)
    labels[0] = -7
    with pytest.raises(IndexError, match="label -7 "):
        F.cross_entropy(lucid.zeros(3, 5), labels)
