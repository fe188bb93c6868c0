"""What a deferred value's plan holds, and about how much it would read, without running any."""

from __future__ import annotations

from collections import defaultdict

from lucid._core.deferred.recipes import (
    Folded,
    Picked,
    Read,
    Recipe,
    pending_folds,
    recipe_of,
)
from lucid._core.lazy.values import Value

Demand = dict[tuple[object, object], float]  # rows, by the pass and by the selection that asks


def recipes_below(value: Value) -> dict[Value, Recipe]:
    """Return the deferred values of a plan with their recipes, each after its inputs."""
    found: dict[Value, Recipe] = {}
    stack = [value]
    while stack:
        each = stack.pop()
        if each not in found and (recipe := recipe_of(each)):
            found[each] = recipe
            stack += recipe.inputs
    return dict(sorted(found.items(), key=lambda pair: pair[1].height))


def bytes_to_read(plan: dict[Value, Recipe]) -> int:
    """Return the bytes that loading the last value would read, if no row is picked twice."""
    passes = _passes(plan)
    demands: dict[Value, Demand] = defaultdict(dict)
    total = 0.0
    for value, recipe in reversed(plan.items()):
        demand = demands[value] or {(value, None): recipe.length}
        if isinstance(recipe, Folded):
            demand = {(passes[value], None): recipe.rows}
        if isinstance(recipe, Read):
            by_pass: dict[object, float] = defaultdict(float)
            for (visit, _), count in demand.items():
                by_pass[visit] += count
            total += sum(min(x / recipe.length, 1) for x in by_pass.values()) * recipe.spec.nbytes
        for (visit, chooser), count in demand.items():
            for each, share in zip(recipe.inputs, recipe.shares(count), strict=True):
                if (below := plan.get(each)) is None:
                    continue
                if share is None:
                    demands[each][each, None] = below.length
                else:
                    keeps_rows = share == count and not isinstance(recipe, Picked)
                    is_same = keeps_rows and below.length == recipe.length
                    demands[each][visit, chooser if is_same else (chooser, value)] = share
    return round(total)


def _passes(plan: dict[Value, Recipe]) -> dict[Value, tuple[int, int]]:
    """Return for each fold how many passes come before its own, and the length of that."""
    passes: dict[Value, tuple[int, int]] = {}
    for value, recipe in plan.items():
        if isinstance(recipe, Folded):
            earlier = [passes[fold][0] for each in recipe.inputs for fold in pending_folds(each)]
            passes[value] = 1 + max(earlier, default=0), recipe.rows
    return passes
