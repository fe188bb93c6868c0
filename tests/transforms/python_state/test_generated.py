"""Generated functions over every kind of place give compiled what they give plain.

A program is source text. Each side runs it in a world of its own, and makes the same changes to
that world between calls.
"""

import collections
import dataclasses
import functools
import itertools
import random
import textwrap
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import lucid
from lucid import nn

pytestmark = pytest.mark.usefixtures("unfused")

WORLD = """
number = 1

class Settings:
    shared = 1

    def __init__(self):
        self.own, self.items = 1, [1]

    @property
    def total(self):
        return self.own + self.shared

@dataclasses.dataclass(slots=True)
class Slotted:
    field: int = 1

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.inner = 1, nn.LeakyReLU(1)
        self.register_buffer("offset", lucid.zeros(()))

    def forward(self, x):
        return self.inner(x) * self.gain + self.offset + self.training

def helper(x, by=[1]):
    return x + by[0]

def make():
    free, settings, slotted, space = 1, Settings(), Slotted(), SimpleNamespace(name=1)
    table, queue, tags = {{"key": 1}}, collections.deque([1], 2), set()
    array, net, tensor, extras = np.ones(2, np.float32), Net(), lucid.ones(2), []
    counter, draws, given = itertools.count(), random.Random(0), Settings()
    activation, added = lucid.abs, functools.partial(lucid.add, other=1)

    def function(x, argument):
        global number
        nonlocal free, tensor, activation, settings, given
{body}
        return x * 1

    def change(step):
        global number
        nonlocal free, tensor, activation, settings, given
        argument = given
{changes}

    return function, change, lambda: given, [net]
"""

PLACES = [
    "number", "free", "settings.own", "Settings.shared", "settings.shared", "settings.items[0]",
    "slotted.field", "space.name", "table['key']", "queue[-1]", "array[0]", "net.gain",
    "net.inner.negative_slope", "argument.own", "argument.items[-1]", "helper.__defaults__[0][0]",
    "added.keywords['other']", "vars(settings)['own']",
]  # fmt: skip
NUMBERS = [
    *[f"float({place})" for place in PLACES], "settings.total", "table.get('late', 0)",
    "getattr(space, 'late', 0)", "sum(table.values())", "len(tags)", "len(tensor)",
    "int(net.training)", "int(argument is settings)", "max([settings], key=bool).own",
    "sum(n for n in queue)", "(lambda: free)()", "float(array.sum())",
]  # fmt: skip
OPS = [
    "net(x)", "net.inner(-x)", "helper(x)", "added(x)", "activation(x)", "x + tensor.sum()",
    "sum(extras, x)", "x + lucid.tensor(array)",
]  # fmt: skip
EFFECTS = [
    "net.eval()", "net.train()", "net.offset = net.offset + 1", "tags.add(len(tags))",
    "table['late'] = 2", "table.pop('late', 0)", "space.late = 2", "queue.append(3)",
    "extras.append(lucid.ones(()))", "extras.clear()", "tensor = lucid.ones(3)",
    "tensor = tensor + 1", "activation = lucid.neg", "settings = Settings()", "given = settings",
]  # fmt: skip
DRAWS = ["x = x + next(counter)", "x = x + draws.randrange(4)"]

places, numbers, ops = map(st.sampled_from, (PLACES, NUMBERS, OPS))
changes = st.one_of(
    st.builds("{} {} {}".format, places, st.sampled_from(["=", "+="]), st.integers(-1, 2)),
    st.sampled_from(EFFECTS),
)
reads = st.one_of(
    st.builds("x = x * 2 + {}".format, numbers),
    st.builds("x = {}".format, ops),
    st.builds("if {} > 1: x = {}".format, numbers, ops),
    st.builds("for each in [{}, {}]: x = x - each".format, numbers, numbers),
)
writes = st.one_of(
    changes, st.sampled_from(DRAWS), st.builds("if {} > 1: {}".format, numbers, changes)
)
bodies = st.builds(
    list.__add__, st.lists(reads, min_size=4, max_size=10), st.lists(writes, max_size=1)
).flatmap(st.permutations)
histories = st.lists(st.lists(changes, max_size=3), min_size=4, max_size=6)


def outcomes(body, history, transform):
    """Return what each call gives, and each number in the world after it."""
    steps = [f"if step == {n}: {line}" for n, lines in enumerate(history) for line in lines]
    steps.append(f"return [{', '.join(NUMBERS)}, net.offset.item()]")
    body, steps = (textwrap.indent("\n".join(lines), " " * 8) for lines in (body, steps))
    modules = collections, dataclasses, functools, itertools, lucid, random
    world = {each.__name__: each for each in modules}
    world |= {"__name__": __name__, "nn": nn, "np": np, "SimpleNamespace": SimpleNamespace}
    exec(WORLD.format(body=body, changes=steps), world)
    function, change, argument, state = world["make"]()
    function, found = transform(function, state), []
    for step in range(len(history)):
        change(step)
        found += [function(lucid.tensor([[1.0, -2.0]] * 2), argument()).tolist(), change(None)]
    return found


@settings(max_examples=settings.default.max_examples // 2)
@given(bodies, histories)
def test_compiled_equals_plain(body, history):
    with warnings.catch_warnings(record=True, action="always") as caught:
        compiled = outcomes(body, history, lucid.compile)
    assert compiled == outcomes(body, history, lambda function, state: function)
    only_reads = all(line.startswith(("x = x * 2", "for")) or line[4:] in OPS for line in body)
    assert len(caught) <= (0 if only_reads else 1)


@settings(max_examples=settings.default.max_examples // 5)
@given(bodies, histories)
def test_vmap_equals_a_loop(body, history):
    def mapped(function, state):
        return lucid.func.vmap(function, (0, None))

    def looped(function, state):
        return lambda rows, argument: lucid.stack([function(row, argument) for row in rows])

    with warnings.catch_warnings(action="ignore"):
        assert outcomes(body, history, mapped) == outcomes(body, history, looped)
