"""Trees come apart and go together again, and each walk keeps its own idea of a leaf."""

from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import lucid
from lucid._core.api.trees import Builder, Flattener, flatten, map_leaves, tensors_in, unflatten

Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True)
class Box:
    item: Any


class Holder:
    def __init__(self, *held):
        self.held = held

    def __lucid_tensors__(self):
        yield from self.held


def ids(objects):
    return [id(each) for each in objects]


def nest(a, b, c):
    counts = defaultdict(list, {0: [b], "empty": {}})
    return [Pair(a, "a"), OrderedDict(z=counts, y=()), Box({c: None}), 1, True, 2.5, b"", a]


def test_a_tree_is_rebuilt_around_other_things():
    a, b, c = lucid.ones(3).unbind()
    tensors, form = flatten(nest(a, b, c))
    assert ids(tensors) == ids([a, b, c, a])
    rebuilt = unflatten(form, ["x", "y", "z", "x"])
    assert repr(rebuilt) == repr(nest("x", "y", "z"))  # which shows the types too


def test_forms_are_equal_only_where_a_function_could_not_tell():
    def forms():
        x, y, shared = lucid.ones(1), lucid.ones(1), []
        leaves = [x, 0, "0", b"0", False, 0.0, -0.0, float("nan"), None, slice(1), Box(x)]
        empty = [[], (), {}, OrderedDict(), defaultdict(list), defaultdict(int)]
        pairs = [(x, y), (x, x), Pair(x, y), ["a", x], {"a": x}, {"b": x}, {x: "a"}, ("value", 0)]
        others = [{"a": x, "b": y}, {"b": x, "a": y}, [shared, shared], [[], []]]
        return [Flattener().form(tree) for tree in leaves + empty + pairs + others]

    assert forms() == forms()
    assert len(set(forms())) == len(forms())


def test_sharing_and_cycles_survive():
    x = lucid.ones(1)
    shared = {"x": x}
    tree = [shared, shared, x]
    tree.append(tree)
    flattener = Flattener()
    form = flattener.form(tree)
    assert ids(flattener.tensors) == ids([x])
    assert ids(flattener.containers) == ids([tree, shared])
    rebuilt = Builder(["new"]).build(form)
    assert rebuilt[:3] == [{"x": "new"}, {"x": "new"}, "new"]
    assert rebuilt[0] is rebuilt[1]
    assert rebuilt[3] is rebuilt


def test_adopted_containers_are_referred_to_and_refilled():
    inner, flattener = [lucid.ones(1)], Flattener()
    flattener.adopt([inner])
    contents = flattener.contents({"inner": inner, 3: lucid.ones(1)})
    assert len(flattener.tensors) == 1
    own, target = [], {"stale": 1}
    Builder(["new"], [own]).refill(target, contents)
    assert target == {"inner": [], 3: "new"}
    assert target["inner"] is own


def test_other_objects_are_noted_and_not_entered():
    holder, other, flattener = Holder(lucid.ones(1)), object(), Flattener()
    flattener.form([holder, other, 1.5, "text", 1])
    assert (flattener.tensors, flattener.holders) == ([], [holder])
    assert flattener.objects == [holder, other]
    with pytest.raises(lucid.InvalidType, match="NumPy array"):
        flatten({"x": np.ones(1)})


def test_tensors_in_enters_holders_and_iterators_but_not_keys():
    a, b, c, key = lucid.ones(4).unbind()
    cycle = [c, None, "text", 1, 2.0, 3j]
    cycle.append(cycle)
    found = tensors_in(Holder({key: a}), ([each] for each in [b, b]), Pair(cycle, cycle))
    assert sorted(ids(found)) == sorted(ids([a, b, b, c]))


@pytest.mark.parametrize("stranger", [object(), {1}, b"", np.ones(1), Box(1)])
def test_tensors_in_refuses_what_might_hide_a_tensor(stranger):
    with pytest.raises(lucid.InvalidType, match="expected tensors or containers"):
        tensors_in([stranger])


def test_map_leaves():
    tree = [1, (2, OrderedDict({3: [4]})), Pair(5, 6)]
    mapped = map_leaves(str, tree)
    assert mapped == ["1", ("2", {3: ["4"]}), "Pair(first=5, second=6)"]
    assert type(mapped[1][1]) is dict
    assert map_leaves(type, tree, enter_dicts=False) == [int, (int, OrderedDict), Pair]
