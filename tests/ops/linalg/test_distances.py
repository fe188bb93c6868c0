import math

import numpy as np
import pytest

import lucid
from tests.support.table import WIDE_FLOATS, Case, Data, Fails, T, table_test

POINTS = Data([[0, 0], [3, 4], [3, 4], [3, 1]])
GAP = "_cdist_backward"  # which has no derivative
MODES = ["use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"]


def cdist(*args, **kwargs):
    return Case("cdist", *args, **kwargs).using(dtypes=WIDE_FLOATS, tolerance=4)


CASES = [
    *[cdist(T(2, 1, 3, 4), T(2, 5, 4), p).using(peer_gap=GAP) for p in (0, 0.5, 1, 2, 3, math.inf)],
    *[cdist(POINTS, POINTS, p).using(grad=1) for p in (1, 2, 3)],
    cdist(T(30, 4), T(2, 3, 4)).using(peer_gap=GAP),
    cdist(T(3, 4), T(2, 4), compute_mode=MODES[0]).using(peer_gap=GAP),
    Fails("cdist", T(2, 3), T(2, 4)),
    Fails("cdist", T(2, 3), T(2, 3), -1),
    Fails("cdist", T(2, 3), T(2, 3), compute_mode="fast"),
    Fails("cdist", T(2, 3), T(2, 3), error=TypeError).using(dtypes=["int64", "complex64"]),
]

test_table = table_test(CASES)


def distances(a, b):
    return np.linalg.norm(a.astype(float)[:, None] - b.astype(float), axis=-1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e4), (1e25, 0), (1e-25, 0)])
def test_far_huge_and_tiny_points(mode, scale, offset, device):
    a, b = (np.random.default_rng(0).normal(size=(2, 40, 8)) * scale + offset).astype(np.float32)
    got = lucid.cdist(lucid.tensor(a), lucid.tensor(b), compute_mode=mode)
    np.testing.assert_allclose(got.numpy(), distances(a, b), rtol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_a_bad_point_spoils_only_its_own_distances(mode, device):
    a, b = np.random.default_rng(0).normal(size=(2, 9, 8)).astype(np.float32)
    a[0], a[1] = np.nan, 1e15
    got = lucid.cdist(lucid.tensor(a), lucid.tensor(b), compute_mode=mode)
    np.testing.assert_allclose(got.numpy(), distances(a, b), rtol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_coincident_points_have_a_zero_gradient(mode, device):
    x = lucid.ones(3, 2, requires_grad=True)
    lucid.cdist(x, x, compute_mode=mode).sum().backward()
    assert x.grad.tolist() == [[0, 0]] * 3


def test_both_modes_agree_when_the_rows_come_in_pieces(device):
    a, b = lucid.randn(150, 64, requires_grad=True), lucid.randn(250, 64, requires_grad=True)
    weights, outcomes = lucid.rand(150, 250), []
    for mode in MODES:
        result = lucid.cdist(a, b, compute_mode=mode)
        outcomes.append([result, *lucid.autograd.grad(result, (a, b), weights)])
    for first, second in zip(*outcomes, strict=True):
        np.testing.assert_allclose(first.detach().numpy(), second.detach().numpy(), atol=1e-4)
