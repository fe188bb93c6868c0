"""Reading the graph that is pending behind an MLX array, without evaluating or changing it."""

from __future__ import annotations

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import mlx.core as mx

# The result of each of these has the shape and dtype of all its inputs, since MLX broadcasts and
# casts in steps of their own.
_LIKE_ALL_INPUTS = frozenset(
    """
    Add Ceil Contiguous Copy Cos Divide Erf Exp Expm1 Floor Log Log1p LogAddExp Maximum Minimum
    Multiply Negative Power Remainder Rsqrt Sigmoid Sin Softmax Sqrt Square StopGradient Subtract
    Tanh
    """.split()  # noqa: SIM905
)
_LIKE_FIRST_INPUT = frozenset({"LayerNorm", "RMSNorm", "RoPE", "SliceUpdate"})
_REARRANGING = frozenset({"ExpandDims", "Flatten", "Reshape", "Squeeze", "Transpose", "Unflatten"})


class Array(NamedTuple):
    """An array in a graph. What is not known of it is None, or 0 bytes."""

    name: str
    shape: tuple[int, ...] | None = None
    dtype: mx.Dtype | None = None
    nbytes: int = 0


def sized_array(name: str, shape: tuple[int, ...], dtype: mx.Dtype) -> Array:
    """Return an array of which all is known."""
    return Array(name, shape, dtype, math.prod(shape) * dtype.size)


class Step(NamedTuple):
    """One of MLX's primitives in a graph."""

    op: str
    inputs: list[Array]
    outputs: list[Array]


def pending_steps(array: mx.array, in_use: Iterable[mx.array]) -> list[Step]:
    """Return the steps behind an array, in an order in which they can run.

    MLX tells sizes only as it exports, and it stops at a primitive that it cannot export, such as
    a fused kernel. Sizes then come from the graph's inputs and from the arrays `in_use`.
    """
    events: list[dict[str, Any]] = []
    # Exporting gives its result copies for inputs, which would then be computed a second time.
    spare = mx.expand_dims(array, 0)
    try:
        mx.export_function(events.append, lambda _: [spare], mx.array(0))
    except (ValueError, RuntimeError):
        inputs = [each for event in events for _, each in event.get("constants", ())]
        steps = drawn_steps(array, [*inputs, *in_use])
        return _with_implied_sizes(_with_implied_sizes(steps, exact=True), exact=False)
    sides = ("inputs", "outputs")
    return [
        Step(event["name"], *[[sized_array(*x) for x in event[side]] for side in sides])
        for event in events
        if event["type"] == "primitive"
    ][:-1]


def drawn_steps(array: mx.array, others: Sequence[mx.array] = ()) -> list[Step]:
    """Read the steps from MLX's own drawing. Only the array and the `others` have sizes."""
    named = {f"known{place}": each for place, each in enumerate([*others, array])}
    sized = {name: sized_array(name, each.shape, each.dtype) for name, each in named.items()}
    drawing = _drawing(array)
    steps = {key: Step(op, [], []) for key, op in re.findall(r'(\d+) \[label ="(.*?)"', drawing)}
    drawing = _drawing(**named)  # which also has the graphs of the others
    for name, key in re.findall(r'"(\w+)" -> (\d+)', drawing):
        if key in steps:
            steps[key].inputs.append(sized.get(name, Array(name)))
    for key, name in re.findall(r'(\d+) -> "(\w+)"', drawing):
        if key in steps:
            steps[key].outputs.append(sized.get(name, Array(name)))
    return list(steps.values())


def _drawing(*arrays: mx.array, **named: mx.array) -> str:
    text = io.StringIO()
    mx.export_to_dot(text, *arrays, **named)
    return text.getvalue()


def _with_implied_sizes(steps: list[Step], *, exact: bool) -> list[Step]:
    """Pass known sizes both ways through the steps that keep a shape, or else just its bytes."""
    alike = defaultdict(list)
    for op, inputs, outputs in steps:
        keeps_first = op in _LIKE_FIRST_INPUT or (op in _REARRANGING and not exact)
        for each in inputs if op in _LIKE_ALL_INPUTS else inputs[:keeps_first]:
            alike[each.name].append(outputs[0].name)
            alike[outputs[0].name].append(each.name)
    sized = {x.name: x for step in steps for x in (*step.inputs, *step.outputs) if x.dtype}
    unvisited = list(sized.values())
    while unvisited:
        known = unvisited.pop()
        for name in alike[known.name]:
            if name not in sized:
                sized[name] = known._replace(name=name, shape=known.shape if exact else None)
                unvisited.append(sized[name])
    return [
        Step(op, *[[sized.get(each.name, each) for each in side] for side in sides])
        for op, *sides in steps
    ]
