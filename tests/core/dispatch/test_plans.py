"""When an op has a plan, what following it costs, and how the cache of plans is kept."""

import gc
import itertools
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, strategies as st

import lucid
from lucid._core import constant_table, every_call
from lucid._core.api.decorators import op
from lucid._core.base.context import context
from lucid._core.base.streams import lock
from lucid._core.dispatch import plans
from lucid._core.dispatch.drafts import UNIT_BYTES
from lucid.nn import functional as F
from tests.support.planning import contents, outcome, python_calls, without_plans
from tests.support.processes import needs_fork, run_python

pytestmark = pytest.mark.usefixtures("prompt_plans")

OUTSIDE = lucid.ones(2, device="cpu")


def table(x):
    return constant_table(np.ones(2), x.dtype, x.device)


@lucid.no_grad()
def without_history(x):
    return x * 2


REPLAYED = {
    "one kernel": lambda x: x.exp(),
    "a chain": lambda x: (x * 2 + x.detach().sum()).exp(),
    "its argument": lambda x: x,
    "one tensor twice": lambda x: [x + 1] * 2,
    "a named tuple": lambda x: x.sort(),
    "a view of a result": lambda x: (y := x + 1, y[1:]),
    "a table": lambda x: x * table(x),
    "a write between reads": lambda x: ((y := x * 1) + 1, y[:1].mul_(3), y + 1),
    "a grad mode of its own": lambda x: (without_history(x), x * 2),
}
NOT_REPLAYED = {
    "reads a number": lambda x: x * x.sum().item(),
    "reads an array": lambda x: x * float(x.numpy()[0]),
    "branches": lambda x: x + 1 if x[0] > 1 else x - 1,
    "uses another tensor": lambda x: x + OUTSIDE,
    "returns another tensor": lambda x: OUTSIDE,
    "returns its constant": table,
    "returns a view of its constant": lambda x: table(x)[:1],
    "writes to its constant": lambda x: table(x).add_(x.detach()) * 1,
    "returns a number": lambda x: x.ndim,
    "makes a leaf": lambda x: (x.detach() + 1).requires_grad_(),
    "asks for a gradient": lambda x: x + 1 if x.grad is None else x,
}


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("name", REPLAYED | NOT_REPLAYED)
def test_a_body_runs_again_only_if_no_plan_can_stand_in(name, history):
    function, runs = (REPLAYED | NOT_REPLAYED)[name], []
    planned = op(lambda x: (runs.append(1), function(x))[1])
    for first in range(4):
        x = lucid.tensor([first, 1.5], requires_grad=history)
        with without_plans():
            expected = outcome(lambda x=x: function(x), [x])[1]
        assert outcome(lambda x=x: planned(x), [x])[1] == expected
    assert len(runs) == (1 if name in REPLAYED else 4)


def test_the_draft_of_one_tensor_twice_does_not_serve_two():
    x, y = lucid.tensor([5.0]), lucid.tensor([3.0])
    assert [(a - b).item() for a, b in [(x, x), (x, x), (x, y), (y, x), (y, y)]] == [0, 0, 2, -2, 0]


def test_a_call_that_raises_leaves_no_plan_and_a_plan_raises_as_the_body_does():
    x, messages = lucid.arange(3), []
    for position in [7, 1, 7, 2, 7]:
        try:
            assert x.index_select(0, lucid.tensor([position])).item() == position
        except lucid.InvalidIndex as error:
            messages.append(str(error))
    assert messages == [messages[0]] * 3
    assert messages[0].startswith("index_select: index 7 is out of range")


def test_an_action_for_every_call_may_look_at_values():
    seen = []
    look = every_call(lambda x, scale: seen.append(x.item() * scale))
    planned = op(lambda x: (seen.append("body"), look(x + 1, 10), x)[-1])
    for number in range(3):
        planned(lucid.tensor(number))
    assert seen == ["body", 10, 20, 30]


@pytest.mark.parametrize(
    "call",
    [
        lambda: lucid.gather(lucid.ones(2, 2), 0, lucid.zeros(2, 2, dtype=lucid.int64)),
        lambda: F.mse_loss(lucid.ones(2, 1), lucid.ones(2)),
    ],
)
def test_each_call_warns_at_its_own_line(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(), call(), call()
    assert [each.filename for each in caught] == [__file__] * 3


DRAWS = [
    lambda g: lucid.rand(3, generator=g),
    lambda g: lucid.randn(2, dtype=lucid.complex64, generator=g),
    lambda g: lucid.randperm(9, generator=g),
    lambda g: lucid.randint(2, 99, (3,), generator=g),
    lambda g: lucid.normal(lucid.zeros(2), lucid.ones(2), generator=g),
    lambda g: lucid.zeros(2, 3)[1].uniform_(generator=g),
    lambda g: lucid.bernoulli(lucid.rand(9, generator=g), generator=g),
    lambda g: lucid.multinomial(lucid.rand(2, generator=g) - 0.2, 1, generator=g),  # fails at times
    lambda g: lucid.rand(1, dtype=lucid.float64, device="metal", generator=g),  # always fails
    lambda g: lucid.rand(0, generator=g),
    lambda g: F.dropout(lucid.ones(9)),
]


def test_generators_advance_as_without_plans():
    def draw_all():
        generators = None, lucid.Generator().manual_seed(1), lucid.Generator().manual_seed(2)
        lucid.manual_seed(3)
        return [
            (outcome(lambda d=draw, g=each: d(g), [])[1], each and each.get_state().tolist())
            for _, draw, each in itertools.product(range(4), DRAWS, generators)
        ]

    with without_plans():
        expected = draw_all()
    assert draw_all() == expected


# With two to spare. A first call makes from 30 to 180.
PYTHON_CALLS = {
    "x + y": 4,
    "x * 2": 4,
    "half.sigmoid()": 6,
    "leaf * y": 8,
    "x.sum(1)": 4,
    "x[1]": 4,
    "x.view(2, 2, 4).transpose(1, 2) + 1": 15,
    "x.add_(y)": 10,
    "x[1] = y[0]": 24,
    "x[index]": 9,
    "F.linear(x, y)": 6,
    "F.scaled_dot_product_attention(heads, heads, heads)": 8,
}


@pytest.mark.parametrize("statement", PYTHON_CALLS)
def test_a_repeated_call_makes_few_python_calls(statement):
    x, y, leaf = lucid.ones(4, 4), lucid.ones(4, 4), lucid.ones(4, 4, requires_grad=True)
    scope = {"F": F, "x": x, "y": y, "leaf": leaf, "half": x.half(), "index": lucid.arange(2)}
    scope["heads"], code, counts = lucid.ones(1, 2, 4, 8), compile(statement, "", "exec"), []
    for _ in range(5):  # one of them may meet a sweep or the garbage collector
        with python_calls() as calls:
            exec(code, scope)
        calls = [each for each in calls if each.co_name != "follow_cpu_work"]  # only beside a GPU
        counts.append(len(calls) - 3)  # less the statement, and leaving the `with`
    assert min(counts) <= PYTHON_CALLS[statement]


def test_an_op_with_ever_new_signatures_stops_drafting_until_one_comes_back(monkeypatch):
    monkeypatch.setattr(plans, "_PATIENCE", 8)
    runs = []
    planned, x = op(lambda x, n: (runs.append(n), x)[1]), lucid.zeros(1)
    for number in [*range(50), 49, 49, 49]:
        assert planned(x, number) is x
    assert len(plans.plans) < 12
    assert runs.count(49) == 2


def test_the_cache_holds_a_bounded_number_of_entries_and_bytes(monkeypatch):
    monkeypatch.setattr(plans, "CAPACITY", 2048)
    x, sizes = lucid.ones(2), []
    tracemalloc.start()
    try:
        for number in range(300):
            x[number:], x[number:], x[number:], x.split([1, 1] + [0] * (number % 60))
            sizes.append((len(plans.plans), tracemalloc.get_traced_memory()[0]))
    finally:
        tracemalloc.stop()
    assert 10 < max(entries for entries, _ in sizes) < 100
    assert max(nbytes for _, nbytes in sizes) < 4 * 2048 * UNIT_BYTES


@pytest.mark.parametrize("length", [2**15, 2**19])
def test_large_tables_count_against_the_cache(length):
    gc.collect()
    x, start = lucid.ones(1, 1, 4).eval(), mx.get_active_memory()
    for extra in range(40):
        F.pad(x, (0, length + extra), mode="replicate")
        assert mx.get_active_memory() - start <= plans.CAPACITY * UNIT_BYTES


def test_threads_share_a_cache_that_keeps_filling_up(monkeypatch):
    monkeypatch.setattr(plans, "CAPACITY", 400)
    rows, interval = lucid.arange(24.0).view(8, 3), sys.getswitchinterval()

    def work(thread):
        device, weight = ["cpu", "metal"][thread // 2], lucid.ones((), requires_grad=True)
        with lucid.set_grad_enabled(thread % 2 == 1), lucid.device(device):
            for turn in range(100):
                row = rows[(turn + thread) % 8].to(device)
                total = (row[1:] * weight + lucid.full((2,), turn % 3)).sum()
                assert total.item() == 6 * ((turn + thread) % 8) + 3 + 2 * (turn % 3)
                assert (total.requires_grad, total.device) == (thread % 2 == 1, device)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert plans.plans.weight <= 400


@pytest.mark.parametrize("earlier_calls", [0, 1, 2])
def test_ctrl_c_at_any_python_call_leaves_no_half_made_plan(earlier_calls):
    def work(number):
        x = lucid.full((2, 2), 1.0).half()
        x[1][lucid.tensor([number % 2])] += 2
        return x.sqrt().tolist()

    def interrupt(frame, event, _):
        if event == "call" and next(countdown) == 0:
            raise KeyboardInterrupt

    expected = work(1)
    for start in itertools.count(0, 3):
        plans.plans.reset()
        [work(0) for _ in range(earlier_calls)]
        countdown = itertools.count(start, -1)
        try:
            sys.setprofile(interrupt)
            work(0)
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        assert context.draft is None and not lock._is_owned()
        assert work(1) == work(1) == expected
        if next(countdown) >= 0:
            break


@needs_fork
def test_a_forked_child_uses_what_its_parent_planned_and_remembered():
    program = """
        import os
        x, weight = lucid.arange(4.0).view(2, 2), lucid.eye(2) * 2
        work = lambda: lucid.nn.functional.linear(x[1] + 1, weight)
        work(), work(), work()
        if (child := os.fork()) == 0:
            print([work().tolist() for _ in range(3)], flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1], work().tolist())
    """
    assert run_python(program) == f"{[[6.0, 8.0]] * 3}\n0 [6.0, 8.0]"


STATEMENTS = [
    "c = a[1]", "c = a[-1]", "c = a[:2]", "c = a[1:]", "c = a[::-1]", "c = a.t()", "c = a[None][0]",
    "c = a.reshape(-1)[:3]", "c = a.expand(3, 3)", "c = a.diagonal()", "c = a.unbind()[1]",
    "c = a.detach()", "c = a.contiguous()", "c = a.clone()", "c = a[a.argmax() % 2]",
    "c = a[index]",
    "c = a * b", "c = a - 0.5", "c = a.half().tanh().float()", "c = a.sum(0)", "c = a * leaf",
    "c = F.linear(a, b)", "c = F.rms_norm(a, (3,), b.half())", "c = lucid.where(a > 0, a, b)",
    "c = (a * 1j + b).imag", "c = a * lucid.rand(3)", "a.mul_(b)", "a.add_(1)", "a.copy_(b)",
    "a.mul_(leaf)", "a[1] = b[0]", "a[index] = b[1:]", "a[1:] += b[:2]", "a[a > 0] = -1.0",
    "lucid.sub(b, 1, out=a)", "a.t_()", "a.data = b * 1", "a.eval()", "index.sub_(1)",
    "a.sum().backward(retain_graph=True)",
]  # fmt: skip
PICKS = st.integers(0, 7)
LINES = st.tuples(st.sampled_from(STATEMENTS), PICKS, PICKS, st.sampled_from([True, True, False]))


def run_program(lines, seed):
    """Run statements on tensors that are picked from those so far, and return all that is seen."""
    lucid.manual_seed(seed)
    leaf, index = lucid.randn(3, requires_grad=True), lucid.randperm(3)[:2]
    tensors, seen = [lucid.randn(3, 3), lucid.randn(4, 3, 3)[seed], lucid.randn(3, 3) * leaf], []
    for statement, first, second, grad_enabled in lines:
        a, b = (tensors[-1 - pick % len(tensors)] for pick in (first, second))
        scope = {"lucid": lucid, "F": F, "a": a, "b": b, "leaf": leaf, "index": index}
        try:
            with lucid.set_grad_enabled(grad_enabled):
                exec(statement, scope)
        except lucid.LucidError as error:
            seen.append(str(error))
        tensors += [scope["c"]] if "c" in scope else []
    return seen, outcome(list, tensors)[1], leaf.grad is not None and contents(leaf.grad)


@given(lines=st.lists(LINES, min_size=10, max_size=30))
def test_random_programs_give_what_they_give_without_plans(lines):
    for seed in range(3):
        with without_plans():
            expected = run_program(lines, seed)
        assert run_program(lines, seed) == expected


def test_a_loop_with_more_signatures_than_fit_drafts_few_of_them(fresh_plans, monkeypatch):
    monkeypatch.setattr(plans, "_PATIENCE", 8)
    x, row, drafts, keep = lucid.zeros(1000, 2), lucid.ones(2), [], fresh_plans.keep
    monkeypatch.setattr(fresh_plans, "keep", lambda *entry: (drafts.append(1), keep(*entry))[1])
    for turn in range(6):
        if turn == 3:
            drafts.clear()
        for i in range(len(x)):
            x[i] = row
    assert len(drafts) < 100 and x.all()
