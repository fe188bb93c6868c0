"""Every case of the op tables gives for deferred input what it gives for loaded input."""

import itertools
import os

import pytest

import lucid
from tests.support import replayed
from tests.support.deferred import deferred_along, shrink_pieces
from tests.support.replayed import as_function, assert_same, shape_of, tensor_specs
from tests.support.table import Fails, every_case


def preparations(case, defer):
    """Yield functions that defer all inputs along one dimension, or one input along its first."""
    specs = tensor_specs(case)
    for dim in range(max(len(shape_of(spec)) for spec in specs)):
        yield lambda x, dim=dim: deferred_along(x, dim, defer)
    for chosen in range(len(specs) if len(specs) > 1 else 0):
        turns = itertools.count()
        yield lambda x, n=chosen, turns=turns: defer(x) if next(turns) == n else x.clone()


def fails_when_deferred(case):
    """A deferred view may have a dimension that is too long for a loaded one."""
    is_too_long = case.op == "expand" and case.args[1] == 2**31
    return isinstance(case, Fails) and tensor_specs(case) and not is_too_long


def outcome(function, tensors):
    lucid.manual_seed(0)
    try:
        results = function(*tensors)
        lucid.eval(results)
    except lucid.LucidError as error:
        return error
    return results


def check(case, dtype):
    tensors = case.tensors(lucid, dtype, 0)
    twins = preparations(case, lucid.clone), preparations(case, lucid.Tensor.defer)
    for pair in zip(*twins, strict=True):
        expected, found = (outcome(as_function(case, prepare), tensors) for prepare in pair)
        if isinstance(expected, Exception):
            assert repr(found) == repr(expected)
        else:
            assert not isinstance(found, Exception), found
            assert_same(found, expected)


@pytest.mark.parametrize("case", [x for x in replayed.CASES if tensor_specs(x)], ids=repr)
def test_values_and_gradients(case, monkeypatch):
    """The first dtype is checked; LUCID_TEST_EXAMPLES asks for all of them."""
    shrink_pieces(monkeypatch, 16)
    for dtype in case.options.dtypes[: None if "LUCID_TEST_EXAMPLES" in os.environ else 1]:
        check(case, dtype)


@pytest.mark.parametrize("case", [*filter(fails_when_deferred, every_case())], ids=repr)
def test_errors(case):
    tensors = case.tensors(lucid, case.options.dtypes[0], 0)
    errors = []
    for prepare in (lucid.clone, lucid.Tensor.defer):
        with pytest.raises((lucid.LucidError, TypeError)) as caught:
            case.call_with(lucid, [*map(prepare, tensors)])
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]
