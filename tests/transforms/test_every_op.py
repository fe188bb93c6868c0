"""Every case of the op tables gives under `compile` and `vmap` what it gives on its own."""

import numpy as np
import pytest

import lucid
from tests.support.table import TOLERANCE, Data, Fails, T, every_case, flat

pytestmark = pytest.mark.usefixtures("unfused")

READS_VALUES = """
    __getitem__ __setitem__ allclose argwhere bincount equal item tolist masked_select nonzero
    unique unique_consecutive where repeat_interleave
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


def as_function(case, dtype):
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


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_transforms_change_nothing(case):
    dtype = case.options.dtypes[0]
    function = as_function(case, dtype)
    first, second = (case.tensors(lucid, dtype, seed) for seed in (0, 1))
    try:
        expected = function(*first)
    except lucid.LucidError:
        dtype = case.options.dtypes[-2 if len(case.options.dtypes) > 1 else 0]
        first, second = (case.tensors(lucid, dtype, seed) for seed in (0, 1))
        expected = function(*first)
    try:
        assert_same(lucid.compile(function)(*first), expected)
    except lucid.TraceError as error:
        assert "needs the values" in str(error) and case.op in READS_VALUES
        return
    if not expected:
        return
    count = len(first)
    for mapped in {
        (True,) * count,
        *[tuple(i == only for i in range(count)) for only in range(count)],
    }:
        other = [b if flag else a for a, b, flag in zip(first, second, mapped, strict=True)]
        batch = [
            lucid.stack([a, b]) if flag else a
            for a, b, flag in zip(first, second, mapped, strict=True)
        ]
        dims = tuple(0 if flag else None for flag in mapped)
        stacked = [lucid.stack(pair) for pair in zip(expected, function(*other), strict=True)]
        assert_same(lucid.func.vmap(function, dims, randomness="same")(*batch), stacked)
