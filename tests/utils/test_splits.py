"""`random_split` against PyTorch, and `kfold` against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import lucid
from lucid.utils import data
from tests.support.peers import peer
from tests.utils.datasets import Stream, seeded


@pytest.mark.parametrize("lengths", [[3, 0, 20], [0.7, 0.2, 0.1], [1 / 3] * 3, [1], [23]])
def test_random_split_has_pytorchs_sizes(device, lengths):
    parts = data.random_split(range(23), lengths, seeded())
    expected = peer("torch").utils.data.random_split(range(23), lengths)
    assert list(map(len, parts)) == list(map(len, expected))
    assert [each for part in parts for each in part] == lucid.randperm(23, seeded()).tolist()


def test_an_empty_fraction_warns():
    with pytest.warns(lucid.LucidWarning, match="part 1"):
        data.random_split(range(3), [0.9, 0.1])


@pytest.mark.parametrize("stratified", [False, True])
def test_unshuffled_folds_match_scikit_learn(device, stratified):
    selection = peer("sklearn.model_selection")
    labels = np.array([0, 1, 2, *np.random.default_rng(0).choice(3, 40, p=[0.5, 0.3, 0.2])])
    splitter = selection.StratifiedKFold(4) if stratified else selection.KFold(4)
    folds = data.kfold(
        labels, 4, stratify=lucid.tensor(labels) if stratified else None, shuffle=False
    )
    assert [[part.indices for part in fold] for fold in folds] == [
        [part.tolist() for part in fold] for fold in splitter.split(labels, labels)
    ]


@given(st.lists(st.sampled_from("abcd"), min_size=5, max_size=40), st.integers(2, 5))
def test_stratified_folds_are_balanced_partitions(labels, k):
    folds, everything = data.kfold(labels, k, stratify=labels), list(range(len(labels)))
    assert sorted(index for _, held_out in folds for index in held_out.indices) == everything
    assert all(sorted(rest.indices + held_out.indices) == everything for rest, held_out in folds)
    counts = np.array([[list(held_out).count(each) for each in "abcd"] for _, held_out in folds])
    assert np.ptp(counts, axis=0).max() <= 1 and np.ptp(counts.sum(1)) <= 1


def test_folds_follow_the_generator():
    first, again, other = (data.kfold(range(30), generator=seeded(seed)) for seed in (1, 1, 2))
    assert first[0][1].indices == again[0][1].indices != other[0][1].indices


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.random_split(range(5), [2, 2]), "add up"),
        (lambda: data.random_split(range(5), [6, -1]), "at least 0"),
        (lambda: data.random_split(range(5), [2.5, 2.5]), "must be an integer"),
        (lambda: data.random_split(Stream(5), [1]), "a length"),
        (lambda: data.kfold(range(5), 1), "k must be at least 2"),
        (lambda: data.kfold(range(4)), "cannot fill 5 folds"),
        (lambda: data.kfold(range(5), stratify=[0, 1]), "one label for each"),
        (lambda: data.kfold(range(5), stratify=lucid.rand(5)), "class labels"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(lucid.InvalidArgument, match=message):
        call()


def test_joined_data_sets_are_those_of_pytorch():
    parts = [[1, 2], [], "abc", range(5, 7)]
    ours, theirs = data.ConcatDataset(iter(parts)), peer("torch").utils.data.ConcatDataset(parts)
    assert ours.cumulative_sizes == theirs.cumulative_sizes and len(ours) == len(theirs)
    assert [ours[at] for at in range(-7, 7)] == [theirs[at] for at in range(-7, 7)]
    for index in (7, -8):
        with pytest.raises(lucid.InvalidIndex, match="7 samples"):
            ours[index]
    with pytest.raises(lucid.InvalidArgument, match="at least one"):
        data.ConcatDataset([])
    with pytest.raises(lucid.InvalidType, match="indices and a length"):
        data.ConcatDataset([data.IterableDataset()])
