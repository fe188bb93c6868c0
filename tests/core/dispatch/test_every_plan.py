"""Every case of the op tables gives by its plan, bit for bit, what the body of its op gives."""

import gc
import os
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import lucid
from lucid._core import memory_of
from lucid._core.dispatch.running import read
from tests.support.planning import contents, outcome, python_calls, without_plans
from tests.support.table import CHANGES_SHAPE, Data, DType, Fails, T, every_case, flat

pytestmark = pytest.mark.usefixtures("prompt_plans")

CASES = [case for case in every_case() if case.options.dtypes]
CASES = [case for case in CASES if "ignore_index" not in case.kwargs]
# Ops that run their body on every call: with any arguments, or with some of the table's.
GIVE_NO_TENSOR = """
    allclose dim element_size equal is_complex is_contiguous is_floating_point is_tensor item
    nn.init.calculate_gain numel result_type size stride tolist
"""
TAKE_HOST_DATA = """
    BoolTensor FloatTensor LongTensor as_tensor from_dlpack from_numpy new_tensor tensor
"""
LOOK_AT_VALUES = """
    __getitem__ argwhere bincount index_put linalg.lstsq masked_select narrow nn.functional.one_hot
    nonzero repeat_interleave tensor_split tensordot unique unique_consecutive
"""
GAIN_LITTLE = """
    detach nn.init.constant_ nn.init.eye_ nn.init.ones_ nn.init.zeros_ nn.utils.rnn.pad_sequence
"""
UNPLANNED = {*(GIVE_NO_TENSOR + TAKE_HOST_DATA + LOOK_AT_VALUES + GAIN_LITTLE).split()}
IS_THOROUGH = "LUCID_TEST_EXAMPLES" in os.environ


class Way(NamedTuple):
    """How a case is called."""

    history: bool = False
    grad_enabled: bool = True
    views: bool = False
    twice: bool = False  # arguments that are alike are one tensor in the first call
    form: str = "function"
    out: bool = False
    device: str = "cpu"


class Sample(NamedTuple):
    """The data of one call. The calls of a way share a signature."""

    seed: int  # also the offset of its views
    knows_ranges: bool = True
    last: int | None = None  # the last element of each tensor, which may well be invalid


ALWAYS = [Way(), Way(history=True, views=True)]
IN_TURN = [
    Way(history=True),
    Way(history=True, grad_enabled=False),
    Way(views=True, device="metal"),
    Way(history=True, twice=True),
    Way(views=True, form="in place"),
    Way(history=True, form="in place"),
    Way(views=True, out=True),
]
SAMPLES = [Sample(1), Sample(2, knows_ranges=False), Sample(0, last=-1)]


def make_tensors(case, dtype, way, sample):
    """Return the tensors of a call, and the leaves behind them."""
    rng, tensors, leaves, alike = np.random.default_rng(sample.seed), [], [], {}
    for spec in flat([case.args, list(case.kwargs.values())]):
        if not isinstance(spec, T | Data):
            continue
        name = spec.dtype or dtype
        data = np.array(spec.values(name, "plain", rng))
        if sample.last is not None and data.size and name[0] not in "ub":
            data.flat[-1] = sample.last
        if way.views:
            data = np.stack(
                [data if row == sample.seed else np.ones_like(data) for row in range(3)]
            )
        tensor = lucid.tensor(data, dtype=getattr(lucid, name), device=way.device)
        if not sample.knows_ranges:
            read(tensor).bounds = None
        if way.history and (tensor.is_floating_point() or tensor.is_complex()):
            leaves.append(tensor.requires_grad_())
            tensor = tensor.clone() if way.form == "in place" else tensor
        tensor = tensor[sample.seed] if way.views else tensor
        if way.twice and sample is not SAMPLES[1]:
            tensor = alike.setdefault((tensor.shape, name), tensor)
        tensors.append(tensor)
    return tensors, leaves


def empty_lists(tree):
    """A caller may do with its lists what it likes, so a plan must not have kept one."""
    for each in tree:
        if isinstance(each, list | tuple):
            empty_lists(each)
    if isinstance(tree, list):
        tree.clear()


def run(case, dtype, way, sample, like=()):
    """Return what can be seen of one call, its results' memory, and weak references to the rest."""
    tensors, leaves = make_tensors(case, dtype, way, sample)
    args, kwargs = case.arguments(lucid, tensors)
    held = [weakref.ref(each) for x in tensors for each in (x, memory_of(x).value)]
    if outs := [lucid.zeros(2, *shape, dtype=dtype)[sample.seed % 2] for shape, dtype, *_ in like]:
        tensors, kwargs["out"] = tensors + outs, outs[0] if len(outs) == 1 else tuple(outs)
    lucid.manual_seed(sample.seed)
    with lucid.device(way.device), lucid.set_grad_enabled(way.grad_enabled):
        results, seen = outcome(lambda: case.call_on(lucid, args, kwargs, way.form), tensors)
    seen["results"] = seen["contents"][len(tensors) :]
    seen["generator"] = lucid.default_generator._state
    empty_lists([args, [*kwargs.values()]])
    if leaves and (outputs := [each for each in results if each.requires_grad]):
        weights = [each.detach() for each in outputs]
        try:
            grads = lucid.autograd.grad(outputs, leaves, weights, allow_unused=True)
            seen["gradients"] = [each if each is None else contents(each) for each in grads]
        except lucid.LucidError as error:
            seen["gradients"] = str(error)
    own = {*map(memory_of, results)} - {*map(memory_of, tensors)}
    return seen, own, held


def are_freed(references):
    if any(each() is not None for each in references):
        gc.collect()  # an exception leaves a cycle
    return all(each() is None for each in references)


def check(case, dtype, way):
    like = ()
    if way.out:
        with without_plans():
            like = run(case, dtype, way, SAMPLES[0])[0]["results"]
    held, memories = run(case, dtype, way, SAMPLES[0], like)[2], set()
    assert are_freed(held), "the draft keeps an argument or its value alive"
    for sample in SAMPLES[1:]:
        seen, own, held = run(case, dtype, way, sample, like)
        assert memories.isdisjoint(own), "the results of two calls share memory"
        memories |= own
        with without_plans():
            assert seen == run(case, dtype, way, sample, like)[0], (dtype, way, sample)
    del memories, own
    assert are_freed(held), "the plan keeps an argument or its value alive"


def fits(way, case, dtype):
    is_plain = not case.options.call and case.args and isinstance(case.args[0], T | Data)
    if way.form == "in place":
        return is_plain and hasattr(lucid.Tensor, f"{case.op}_") and case.op not in CHANGES_SHAPE
    if way.twice:
        return sum(isinstance(each, T | Data) for each in flat(case.args)) > 1
    if way.out:
        return is_plain and callable(getattr(lucid, case.op, None))
    return way.device == "cpu" or "float64" not in f"{dtype}{case}"


@pytest.mark.parametrize(("turn", "case"), [*enumerate(CASES)], ids=[*map(repr, CASES)])
def test_a_plan_gives_what_the_body_gives(turn, case):
    """A case gets one of its other dtypes and ways; LUCID_TEST_EXAMPLES asks for all of them."""
    others = [
        (dtype, way) for dtype in case.options.dtypes for way in IN_TURN if fits(way, case, dtype)
    ]
    for way in ALWAYS:
        check(case, case.options.dtypes[0], way)
    for dtype, way in others if IS_THOROUGH else [others[turn % len(others)]]:
        check(case, dtype, way)


def is_view_as_dtype(case):
    """Whether that is possible depends on a view's offset, which no signature holds."""
    arguments = (*case.args, *case.kwargs.values())
    return case.op == "view" and any(isinstance(each, DType) for each in arguments)


def test_only_the_listed_ops_run_their_body_again():
    unplanned = set()
    for case in CASES:
        if isinstance(case, Fails) or case.options.call or is_view_as_dtype(case):
            continue
        tensors = case.tensors(lucid, case.options.dtypes[0], 0)
        try:
            case.call_with(lucid, tensors)
        except (lucid.LucidError, lucid.LucidWarning):
            continue
        with python_calls() as calls:
            case.call_with(lucid, tensors)
        if any(code.co_qualname == "op.<locals>.body" for code in calls):
            unplanned.add(case.op)
    assert unplanned == UNPLANNED
