"""A flag in the place of a dimension raises, in every op of the tables that has one."""

import copy
import functools
import inspect
import re

import pytest

import lucid
from tests.support.table import Fails, every_case

DIMENSION = re.compile(r"(start_|end_|more_)?(dims?|axis|axes)\d?|source|destination|which|order")


def as_flag(value):
    if type(value) in (list, tuple) and value:
        flag = as_flag(value[-1])
        return flag and type(value)([*value[:-1], flag])
    return True if type(value) is int else None


def with_flags(case):
    """Yield the case with True for each of its dimensions in turn, given or not."""
    owner = lucid if hasattr(lucid, case.op.split(".")[0]) else lucid.Tensor
    function = functools.reduce(getattr, case.op.split("."), owner)
    if not inspect.isfunction(function) or case.options.call or isinstance(case, Fails):
        return
    if case.op in ("std", "var", "std_mean", "var_mean"):  # there a bool is `unbiased`
        return
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*case.args, **case.kwargs)
    except TypeError:  # it has a keyword that all ops share
        return
    for name, parameter in signature.parameters.items():
        is_optional = parameter.kind is not parameter.VAR_POSITIONAL and name in ("dim", "dim1")
        flag = as_flag(bound.arguments.get(name, 0 if is_optional else None))
        if DIMENSION.fullmatch(name) and flag:
            changed = inspect.BoundArguments(signature, bound.arguments | {name: flag})
            flagged = copy.copy(case)
            flagged.args, flagged.kwargs = changed.args, changed.kwargs
            yield f"{case.op}-{name}-{type(flag).__name__}", flagged


FLAGGED = dict(pair for case in reversed(every_case()) for pair in with_flags(case))


@pytest.mark.parametrize("case", FLAGGED.values(), ids=FLAGGED)
def test_a_flag_is_no_dimension(case):
    tensors = case.tensors(lucid, case.options.dtypes[0], 0)
    with pytest.raises(lucid.InvalidType, match="bool"):
        case.call_with(lucid, tensors)


def test_the_sweep_finds_ops():
    assert {"sort-dim-bool", "transpose-dim1-bool", "fft.fftn-dim-tuple"} <= FLAGGED.keys()


def test_a_bool_tensor_is_no_dimension_either():
    with pytest.raises(TypeError, match="bool"):
        lucid.ones(2, 2).softmax(lucid.tensor(True))
