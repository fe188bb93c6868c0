"""A function with effects in Python has them once for each call, or for each sample.

Each scene gives a function of one tensor whose results show all of its effects so far.
"""

import array
import contextlib
import contextvars
import functools
import io
import itertools
import logging
import os
import queue
import random
import threading
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.func import vmap
from lucid.optim.lr_scheduler import LambdaLR, StepLR
from lucid.utils.data import DataLoader

pytestmark = pytest.mark.usefixtures("unfused")

SCENES = []
COUNT = 0


def scene(reason):
    return lambda build: SCENES.append(pytest.param(build, reason, id=build.__name__))


def using(name, make, use, reason):
    """Add a scene in which `use` gives a number from what `make` gives."""

    def build():
        held = make()
        return lambda x: x + use(held)

    SCENES.append(pytest.param(build, reason, id=name))


def counted(holder):
    holder.count = getattr(holder, "count_", 0) + 1
    holder.count_ = holder.count
    return holder.count


def bumped(items):
    items[0] += 1
    return float(items[0])


def seeded(module):
    module.seed(0)
    return module


class Slotted:
    __slots__ = ("count", "count_")


def in_a_variable(variable):
    variable.set(variable.get() + 1)
    return variable.get()


def filled_queue():
    items = queue.SimpleQueue()
    for n in range(9):
        items.put(n)
    return items


using("attribute", SimpleNamespace, counted, "changes `held.count")
using("slot", Slotted, counted, "changes `held.count")
using("class attribute", lambda: type("Made", (), {}), counted, r"changes `\w+.count")
using("function attribute", lambda: lambda: None, counted, "changes `held.count")
using("tensor attribute", lambda: lucid.ones(1), counted, "changes `held.count")
using("module attribute", nn.Module, counted, "changes `held.count")
using("attribute of a result", SimpleNamespace, lambda h: counted(max([h])), "changes `held")
using("list item", lambda: [0], bumped, r"changes `held\[0\]`")
using("dict item", lambda: {0: 0}, bumped, r"changes `held\[0\]`")
using("array element", lambda: np.zeros(2), bumped, "changes `held`")
using("array by out", lambda: np.zeros(1), lambda h: np.add(h, 1, out=h)[0], "changes `held`")
using("append", list, lambda h: h.append(0) or len(h), "changes `held`")
using("pop", lambda: [*range(9)].pop, lambda h: h(), "changes `held`")
using("set", set, lambda h: h.add(len(h)) or len(h), "changes `held`")
using("iterator", lambda: iter(range(9)), next, "consumes the iterator `held`")
using("generator", lambda: (n for n in range(9)), next, "consumes the iterator `held`")
using("bound next", lambda: itertools.count().__next__, lambda h: h(), "consumes the iterator")
using("partial", lambda: functools.partial(next, itertools.count()), lambda h: h(), "consumes")
using("loader", lambda: iter(DataLoader(range(9))), lambda h: next(h)[0], "`held")
using("random", lambda: seeded(random), lambda h: h.random(), "draws from `held.random`")
using("random method", lambda: random.Random(0), lambda h: h.randint(0, 99), "draws from `held`")
using("numpy random", lambda: seeded(np.random), lambda h: h.rand(), "draws from `held.rand`")
using("numpy generator", lambda: np.random.default_rng(0), lambda h: h.random(), "draws from")
using("bytearray", lambda: bytearray(1), bumped, "uses `held`")
using("typed array", lambda: array.array("d", [0]), bumped, "uses `held`")
using("queue", filled_queue, lambda h: h.get(), "uses `held`")
using("file", lambda: io.BytesIO(bytes(range(9))), lambda h: h.read(1)[0], "uses `held`")
using("thread's own", threading.local, counted, "uses `held`")
using("context", lambda: contextvars.ContextVar("n", default=0), in_a_variable, "uses `held`")


@scene("changes `count`")
def closure_variable():
    count = 0

    def function(x):
        nonlocal count
        count += 1
        return x * count

    return function


@scene("changes `COUNT`")
def global_variable():
    globals().update(COUNT=0)

    def function(x):
        global COUNT
        COUNT += 1
        return x * COUNT

    return function


@scene("changes `function.__defaults__")
def mutable_default():
    def function(x, calls=[]):  # noqa: B006
        calls.append(None)
        return x * len(calls)

    return function


@scene("changes `total`")
def rebound_tensor():
    total = lucid.zeros(())

    def function(x):
        nonlocal total
        total = total + x
        return total * 1

    return function


@scene("consumes the iterator `numbers`")
def changes_before_and_after_the_obstacle():
    numbers, log, holder = itertools.count(), [], SimpleNamespace(exits=0)

    @contextlib.contextmanager
    def counting():
        try:
            yield
        finally:
            holder.exits += 1

    def function(x):
        log.append("before")
        try:
            with counting():
                x = x + next(numbers)
        except BaseException:
            log.append("caught")
        finally:
            log.append("after")
        return x + 10 * len(log) + 100 * holder.exits

    return function


@scene("consumes the iterator `numbers`")
def changes_by_a_helper_after_the_obstacle():
    numbers, log = itertools.count(), []

    def note():
        log.append(None)
        return len(log)

    def function(x):
        try:
            x = x + next(numbers)
        finally:
            notes = note()
        return x + 10 * notes

    return function


@scene("cannot be watched|reads the time")
def logs():
    logger, stream = logging.Logger("scene"), io.StringIO()
    logger.addHandler(logging.StreamHandler(stream))
    logger.isEnabledFor(logging.WARNING)

    def function(x):
        logger.warning("called")
        return x + stream.tell()

    return function


@scene("changes `(calls|.*calls)`")
def in_a_hook():
    layer, calls = nn.ReLU(), []
    layer.register_forward_hook(lambda *args: calls.append(None) or args[-1] * len(calls))
    return layer


@scene("catches the error")
def caught_read():
    def function(x):
        try:
            return x * x.item()
        except RuntimeError:
            return x

    return function


def the_one_warning(caught):
    (warning,) = caught
    assert (warning.category, warning.filename) == (lucid.LucidWarning, __file__)
    return str(warning.message)


@pytest.mark.parametrize(("build", "reason"), SCENES)
def test_compile_runs_it_uncompiled_and_warns_once(build, reason):
    plain, samples = build(), lucid.arange(6.0)
    expected = [plain(x).item() for x in samples]
    compiled = lucid.compile(build())
    with pytest.warns(lucid.LucidWarning, match=reason) as caught:
        assert [compiled(x).item() for x in samples] == expected
    assert "runs uncompiled; to compile it" in the_one_warning(caught)


@pytest.mark.parametrize(("build", "reason"), SCENES)
def test_vmap_loops_and_warns_once(build, reason):
    plain, samples = build(), lucid.arange(6.0)
    expected = [plain(x).item() for x in samples]
    mapped = vmap(build())
    with pytest.warns(lucid.LucidWarning, match=reason) as caught:
        assert mapped(samples[:3]).tolist() + mapped(samples[3:]).tolist() == expected
    assert "once for each sample" in the_one_warning(caught)


@pytest.mark.parametrize(("build", "reason"), SCENES)
def test_export_raises_and_leaves_no_effect(build, reason, tmp_path):
    x = lucid.ones(())
    expected, function = build()(x).item(), build()
    with pytest.raises(lucid.TraceError, match=reason):
        lucid.export(function, x, tmp_path / "function")
    assert (function(x).item(), os.listdir(tmp_path)) == (expected, [])


@pytest.mark.parametrize("outer", [lucid.compile, vmap])
@pytest.mark.parametrize("advance", [lambda seen, numbers: next(numbers), lambda s, _: s.pop()])
def test_vmap_inside_another_transform_sees_that_ones_locals(outer, advance):
    def function(x):
        seen, numbers = [2, 1, 0], itertools.count()
        return vmap(lambda each: each + advance(seen, numbers))(x.expand(3))

    with pytest.warns(lucid.LucidWarning):
        assert outer(function)(lucid.ones(1)).flatten().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("effect", "reason"),
    [
        (lambda: time.perf_counter_ns(), "reads the time"),
        (lambda: os.urandom(8), "draws from"),
        (lambda: np.random.default_rng().random(), "draws from"),
        (lambda: lucid.Generator().seed(), "seeds a generator"),
    ],
)
def test_what_differs_each_time_still_does(effect, reason):
    compiled = lucid.compile(lambda: effect())
    with pytest.warns(lucid.LucidWarning, match=reason):
        assert len({compiled() for _ in range(3)}) == 3


def test_every_call_prints(capsys):
    compiled = lucid.compile(lambda x: print(x.sum().item()))
    with pytest.warns(lucid.LucidWarning, match="uses `print`"):
        compiled(lucid.ones(1)), compiled(lucid.ones(2))
    assert capsys.readouterr().out == "1.0\n2.0\n"


@pytest.mark.parametrize("transform", [lambda f: lambda x: lucid.compile(f)(x[0])[None], vmap])
def test_a_failed_check_reaches_the_handler_that_waits_for_it(transform):
    def factor(matrix):
        try:
            return lucid.linalg.cholesky(matrix)
        except lucid.linalg.LinAlgError:
            return matrix * 0

    assert transform(factor)(lucid.full((1, 1, 1), 4.0)).item() == 2
    with pytest.warns(lucid.LucidWarning, match="may catch the error"):
        assert transform(factor)(lucid.full((1, 1, 1), -4.0)).item() == 0


def test_gradient_accumulation_trains(device):
    weight, count = lucid.ones(1, requires_grad=True), 0
    optimizer = lucid.optim.SGD([weight], 0.25)

    @lucid.compile(state=[optimizer])
    def step():
        nonlocal count
        weight.sum().backward()
        count += 1
        if count % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()

    with pytest.warns(lucid.LucidWarning, match=r"changes `count`.*state=\["):
        for _ in range(7):
            step()
    assert (weight.item(), weight.grad.item(), count) == (-0.5, 1, 7)


@pytest.mark.parametrize("rates", [(0.5, 0.25, 0.5, 0.125), (0.5, 0.5, 0.25, 0.5)])
def test_a_rate_that_the_step_assigns_takes_effect(device, rates):
    weight = lucid.zeros(1, requires_grad=True)
    optimizer = lucid.optim.SGD([weight], 0.5)

    @lucid.compile(state=[optimizer])
    def step(rate):
        for group in optimizer.param_groups:
            group["lr"] = rate
        weight.sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    with pytest.warns(lucid.LucidWarning, match="'lr'"):
        for rate in rates:
            step(rate)
    assert (weight.item(), optimizer.param_groups[0]["lr"]) == (-sum(rates), rates[-1])


def test_a_number_that_moves_on_in_listed_state_warns_at_once():
    state = {"calls": 0}
    counting = lucid.compile(lambda: state.update(calls=state["calls"] + 1), state=[state])
    with pytest.warns(lucid.LucidWarning, match=r"changes `state\['calls'\]`"):
        counting()
    assert state == {"calls": 1}


@pytest.mark.parametrize("is_argument", [False, True])
def test_the_advice_works_for_a_cache_that_counts_its_position(device, traces, is_argument):
    class Cache:
        def __init__(self):
            self.keys, self.offset = lucid.zeros(4), lucid.tensor(0)

        def update(self, key):
            self.keys[self.offset] = key
            self.offset += 1
            return self.keys.sum()

    cache = Cache()
    if is_argument:
        step = functools.partial(lucid.compile(Cache.update), cache)
    else:
        step = lucid.compile(lambda key: cache.update(key), state=[cache])
    assert [step(key).item() for key in lucid.tensor([1.0, 2.0, 3.0]).unbind()] == [1, 3, 6]
    assert len(traces) == 1


def with_a_schedule_that_remembers(weight):
    steps, optimizer = [], lucid.optim.SGD([weight], 1.0)
    schedule = LambdaLR(optimizer, lambda _: steps.append(None) or len(steps))
    return lambda: (optimizer.step(), schedule.step())


def with_a_schedule_that_iterates(weight):
    factors, optimizer = itertools.count(1), lucid.optim.SGD([weight], 1.0)
    schedule = LambdaLR(optimizer, lambda _: next(factors))
    return lambda: (optimizer.step(), schedule.step())


def with_its_own_optimizer(weight):
    def step():
        optimizer = lucid.optim.SGD([weight], 1.0)
        optimizer.step()
        optimizer.param_groups[0]["lr"] = 2.0

    return step


def with_its_own_schedule(weight):
    def step():
        optimizer = lucid.optim.SGD([weight], 1.0)
        StepLR(optimizer, 1, 0.5).step()
        optimizer.step()

    return step


@pytest.mark.parametrize(
    ("build", "expected", "reason"),
    [
        (with_a_schedule_that_remembers, -6, None),
        (with_a_schedule_that_iterates, -6, "consumes the iterator `factors`"),
        (with_its_own_optimizer, -3, "makes an optimiser"),
        (with_its_own_schedule, -1.5, "makes an optimiser"),
    ],
)
def test_each_step_uses_its_own_rate(build, expected, reason):
    weight = lucid.zeros(1, requires_grad=True)
    weight.grad = lucid.ones(1)
    step = lucid.compile(build(weight), state=[weight])
    with pytest.warns(lucid.LucidWarning, match=reason) if reason else contextlib.nullcontext():
        step(), step(), step()
    assert weight.item() == expected


def test_a_function_that_keeps_retracing_stops_and_names_the_cause(traces):
    shifted = lucid.compile(lambda x, position: x + position)
    with pytest.warns(lucid.LucidWarning, match="`position` keeps changing") as caught:
        assert [shifted(lucid.zeros(1), n).item() for n in range(60)] == [*range(60)]
    assert (len(caught), len(traces)) == (1, 12)


def test_a_function_that_only_prepares_on_its_first_call_is_compiled_afterwards(traces):
    holder = SimpleNamespace(table=None)

    @lucid.compile
    def shifted(x):
        if holder.table is None:
            holder.table = lucid.arange(2)
        return x + holder.table

    with pytest.warns(lucid.LucidWarning, match="changes `holder.table`"):
        shifted(lucid.ones(2))
    assert ([shifted(lucid.ones(2)).tolist() for _ in range(3)], len(traces)) == ([[1, 2]] * 3, 2)


def test_an_error_comes_after_the_effects_before_it():
    calls = []

    def fail(x):
        calls.append(None)
        raise LookupError

    with warnings.catch_warnings(action="ignore"), pytest.raises(LookupError):
        lucid.compile(fail)(lucid.ones(1))
    assert len(calls) == 1
