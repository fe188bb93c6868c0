"""Every case of the op tables gives under `compile` and `vmap` what it gives on its own."""

import os

import numpy as np
import pytest

import lucid
from tests.support.table import TOLERANCE, Data, Fails, T, every_case, flat

pytestmark = pytest.mark.usefixtures("unfused")

# With some arguments these look at values or write to a shared tensor, so a trace must raise.
MAY_REFUSE = """
    __getitem__ __setitem__ allclose argwhere bincount equal index_put item linalg.lstsq
    masked_select narrow nn.functional.embedding nn.functional.one_hot nonzero repeat_interleave
    tensor_split tensordot tolist unique unique_consecutive where
""".split()  # noqa: SIM905
# These are about a tensor's history or identity.
NOT_REPLAYED = {"backward", "retain_grad", "register_hook", "detach_", "requires_grad_", "tensor"}
CASES = [
    case
    for case in every_case()
    if not isinstance(case, Fails)
    and case.op not in NOT_REPLAYED
    and case.options.dtypes
    and any(isinstance(spec, T | Data) for spec in flat([case.args, list(case.kwargs.values())]))
]


def as_function(case):
    """Return the case as a function of its tensors, with its gradients among the results."""

    def function(*tensors):
        leaves = [
            x.detach().requires_grad_(x.dtype.is_floating_point and bool(case.options.grad))
            for x in tensors
        ]
        lucid.manual_seed(0)
        results = [y for y in flat(case.call_with(lucid, leaves)) if isinstance(y, lucid.Tensor)]
        outputs = [y for y in results if y.requires_grad]
        grads = []
        if outputs:
            wanted = [x for x in leaves if x.requires_grad]
            weights = [y.detach() * 0.5 + 1 for y in outputs]
            grads = lucid.autograd.grad(outputs, wanted, weights, materialize_grads=True)
        return [y.detach().clone() for y in (*results, *grads)]

    return function


def assert_same(results, expected):
    for got, want in zip(results, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        limit = 20 * TOLERANCE.get(want.dtype.name, 0)
        got, want = (x.float() if x.dtype is lucid.bfloat16 else x for x in (got, want))
        np.testing.assert_allclose(got.numpy() * 1, want.numpy() * 1, limit, limit)


def check(case, dtype):
    function = as_function(case)
    samples = [case.tensors(lucid, dtype, seed) for seed in range(3)]
    try:
        expected = function(*samples[0])
    except lucid.LucidError:  # the op does not take this dtype
        return False
    assert_same(lucid.compile(function)(*samples[0]), expected)
    count = len(samples[0])
    patterns = {(0,) * count} | {
        tuple(0 if i == k else None for i in range(count)) for k in range(count)
    }
    for dims in patterns if expected else ():
        columns = [
            column if dim == 0 else [column[0]] * 3
            for column, dim in zip(zip(*samples, strict=True), dims, strict=True)
        ]
        batch = [lucid.stack(x) if dim == 0 else x[0] for x, dim in zip(columns, dims, strict=True)]
        try:
            one_by_one = [function(*sample) for sample in zip(*columns, strict=True)]
        except (
            ZeroDivisionError,
            lucid.linalg.LinAlgError,
        ):  # a later sample happens to be invalid
            continue
        stacked = [lucid.stack(results) for results in zip(*one_by_one, strict=True)]
        assert_same(lucid.func.vmap(function, dims, randomness="same")(*batch), stacked)
    return True


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_transforms_change_nothing(case):
    """The first dtype that the op takes is checked; LUCID_TEST_EXAMPLES asks for all of them."""
    outcomes = (check(case, dtype) for dtype in case.options.dtypes)
    try:
        assert any(list(outcomes) if "LUCID_TEST_EXAMPLES" in os.environ else outcomes)
    except lucid.TraceError:
        assert case.op in MAY_REFUSE
