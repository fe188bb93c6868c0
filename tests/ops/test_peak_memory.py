"""Ops that could hold a product of sizes where a sum is enough."""

import numpy as np
import pytest

import lucid
from lucid._ops.linalg import distances
from tests.support.peak import with_peak
from tests.support.table import Case, Data, Index, T

SHARED = Data(np.eye(64) * 8 + np.tri(64) / 8)
ONE_FOR_EACH_GROUP = Data(np.stack([SHARED.data, 2 * SHARED.data])[:, None])

JOBS = [
    Case("cdist", T(300, 64), T(200, 64), 1),
    Case("cdist", T(2, 100, 64), T(300, 64), 3),
    Case("index_fill", T(1000, 4), 1, Index([0, 2] * 1000), 1),
    Case("linalg.solve", SHARED, T(500, 64, 1)),
    Case("linalg.solve", ONE_FOR_EACH_GROUP, T(3, 2, 80, 64, 1)),
    Case("linalg.solve_triangular", SHARED, T(500, 64, 1), upper=False),
    Case("linalg.pinv", T(100, 120, 2)),
]


@pytest.mark.parametrize("case", JOBS, ids=repr)
def test_forward_and_backward_hold_little_more_than_their_data(device, monkeypatch, case):
    monkeypatch.setattr(distances, "_DIFFERENCES_AT_ONCE", 2**16)
    inputs = case.tensors(lucid, "float32", seed=0)
    leaves = [each.requires_grad_() for each in inputs if each.is_floating_point()]
    lucid.eval(inputs)
    _, peak = with_peak(lambda: lucid.autograd.grad(case.call_with(lucid, inputs).sum(), leaves))
    assert peak < 6 * 2**20  # the product would take 7.5 MiB or more
    case.using(dtypes=("float32",), grad=1, variants=(), tolerance=10).check(device)
