"""Reading the graph that is pending behind an MLX array, without evaluating or changing it."""

from __future__ import annotations

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import mlx.core as mx

from lucid._core.kernels.fusing import traced_arrays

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
    address: str = ""  # of the primitive, which all calls of a compiled function share


def pending_steps(array: mx.array, in_use: Iterable[mx.array]) -> list[Step]:
    """Return the steps behind an array, in an order in which they can run.

    MLX tells sizes only as it exports, and it stops at a primitive that it cannot export, such as
    a fused kernel. Sizes then come from the graph's inputs, from the arrays `in_use`, and from the
    traces of compiled functions.
    """
    events: list[dict[str, Any]] = []
    # Exporting gives its result copies for inputs, which would then be computed a second time.
    spare = mx.expand_dims(array, 0)
    try:
        mx.export_function(events.append, lambda _: [spare], mx.array(0))
    except (ValueError, RuntimeError):
        inputs = [each for event in events for _, each in event.get("constants", ())]
        steps = _with_traced_sizes(drawn_steps(array, [*inputs, *in_use]))
        return _with_implied_sizes(_with_implied_sizes(steps, exact=True), exact=False)
    return [
        Step(
            event["name"],
            [sized_array(*each) for each in event["inputs"]],
            [sized_array(*each) for each in event["outputs"]],
        )
        for event in events
        if event["type"] == "primitive"
    ][:-1]


def drawn_steps(array: mx.array, others: Sequence[mx.array] = ()) -> list[Step]:
    """Read the steps from MLX's own drawing. Only the array and the `others` have sizes."""
    arrays = [array, *others, array]  # the first decides the order, and the last name counts
    needed, steps = {f"known{len(arrays) - 1}"}, []
    for step in reversed(_all_steps_behind(arrays)):
        if any(each.name in needed for each in step.outputs):
            needed.update(each.name for each in step.inputs)
            steps.append(step)
    return steps[::-1]


def _all_steps_behind(arrays: Sequence[mx.array]) -> list[Step]:
    named = {f"known{place}": each for place, each in enumerate(arrays)}
    sized = {name: sized_array(name, each.shape, each.dtype) for name, each in named.items()}
    drawing = io.StringIO()
    mx.export_to_dot(drawing, **named)
    _, *parts = re.split(r'(\d+) \[label ="(.*?)"', drawing.getvalue())
    steps = []
    for address, op, arrows in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        inputs, outputs = (
            [sized.get(name, Array(name)) for name in re.findall(arrow, arrows)]
            for arrow in (r'"(\w+)" ->', r'-> "(\w+)"')
        )
        steps.append(Step(op, inputs, outputs, address))
    return steps


def _with_traced_sizes(steps: list[Step]) -> list[Step]:
    """Take sizes from the traces of compiled functions, whose primitives each call uses again."""
    kept = [each for arrays in list(traced_arrays.values()) for each in arrays]
    twins = defaultdict(list)  # a trace holds a primitive before fusing, and perhaps after
    for step in _with_implied_sizes(_all_steps_behind(kept), exact=True):
        twins[step.address].append(step)
    sized: dict[str, Array] = {}
    for step in steps:
        for twin in twins[step.address]:
            pairs = zip(step.inputs + step.outputs, twin.inputs + twin.outputs, strict=True)
            sized |= {x.name: known._replace(name=x.name) for x, known in pairs if known.dtype}
    return _with_sizes(steps, sized)


def _with_implied_sizes(steps: list[Step], *, exact: bool) -> list[Step]:
    """Pass known sizes both ways through the steps that keep a shape, or else just its bytes."""
    alike = defaultdict(list)
    for op, inputs, outputs, _ in steps:
        keeps_first = op in _LIKE_FIRST_INPUT or (op in _REARRANGING and not exact)
        same = inputs if op in _LIKE_ALL_INPUTS else inputs[:keeps_first]
        for each in inputs[-1:] if op == "AddMM" else same:  # whose addend is broadcast already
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
    return _with_sizes(steps, sized)


def _with_sizes(steps: list[Step], sized: dict[str, Array]) -> list[Step]:
    def known(arrays: list[Array]) -> list[Array]:
        return [sized.get(each.name, each) for each in arrays]

    return [x._replace(inputs=known(x.inputs), outputs=known(x.outputs)) for x in steps]
