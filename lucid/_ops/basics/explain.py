"""`lucid.explain`: the work that is pending behind a tensor."""

from __future__ import annotations

import io
import math
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import mlx.core as mx

from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import META
from lucid._core.base.errors import no_values_error, unreadable_error
from lucid._core.base.streams import lock, on_cpu
from lucid._core.deferred.deferring import shortened
from lucid._core.deferred.folding import in_one_piece
from lucid._core.deferred.outlining import bytes_to_read, recipes_below
from lucid._core.deferred.recipes import Folded, Recipe, RowWise
from lucid._core.dispatch.running import read
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import Tensor

_MAX_LINES = 60
_MAX_NAMED = 3  # MLX ops in the name of a deferred step
_MAX_DRAWN = 300  # Graphviz takes minutes over larger graphs
_SHARES_MEMORY = frozenset(
    {"Broadcast", "ExpandDims", "Slice", "Split", "Squeeze", "StopGradient", "Transpose"}
)


class _Array(NamedTuple):
    name: str
    shape: tuple[int, ...] | None = None
    dtype: mx.Dtype | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape or ()) * self.dtype.size if self.dtype else 0

    def __str__(self) -> str:
        if self.dtype is None:
            return "?"
        return f"{dtypes.FROM_MLX[self.dtype].name}{list(self.shape or ())}, {_size(self.nbytes)}"


class _Step(NamedTuple):
    op: str
    inputs: list[_Array]
    outputs: list[_Array]


@dataclass(frozen=True, repr=False)
class Explanation:
    """A pending graph. It prints as text, and a notebook draws it if Graphviz is installed."""

    _steps: Sequence[_Step]
    _result: _Array
    _to_read: int | None = None

    @property
    def bytes_to_read(self) -> int:
        """About how many bytes a deferred tensor would read, with any passes for its statistics."""
        return self._to_read or 0

    @property
    def ops(self) -> list[str]:
        """The pending MLX primitives, in an order in which they can run."""
        return [step.op for step in self._steps]

    @property
    def nbytes(self) -> int:
        """The bytes that the steps produce in all. Fewer are alive at any one time."""
        copying = [step for step in self._steps if step.op not in _SHARES_MEMORY]
        return sum(array.nbytes for step in copying for array in step.outputs)

    @property
    def dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        names, lines = self._names(), ['node [fontname="Helvetica", fontsize=10, shape=box]']
        for array in self._ready():
            lines.append(f'{names[array.name]} [label="{array}", shape=ellipse]')
        for step in self._steps:
            for output in step.outputs:
                lines.append(f'{names[output.name]} [label="{_quoted(step.op)}\\n{output}"]')
                lines += [f"{names[x.name]} -> {names[output.name]}" for x in step.inputs]
        return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"

    def __repr__(self) -> str:
        if not self._steps:
            return f"nothing is pending: {self._result}"
        names = self._names()
        rows = [(f"{names[array.name]} = evaluated", str(array)) for array in self._ready()]
        for step in self._steps:
            targets, sources = (", ".join(names[x.name] for x in xs) for xs in (step[2], step[1]))
            call = step.op if step.op.startswith("Read ") else f"{step.op}({sources})"
            rows.append((f"{targets} = {call}", "; ".join(map(str, step.outputs))))
        if len(rows) > _MAX_LINES:
            hidden = (f"... {len(rows) - _MAX_LINES} more", "")
            rows = [*rows[: _MAX_LINES // 2], hidden, *rows[-_MAX_LINES // 2 :]]
        width = min(max(len(left) for left, _ in rows), 48)
        table = [f"  {left:<{width}}  {right}".rstrip() for left, right in rows]
        sized = all(array.dtype for step in self._steps for array in step.outputs)
        total = f"producing {_size(self.nbytes)}" if sized else "of sizes that MLX does not report"
        heading = f"{len(self._steps)} pending ops, {total}"
        if self._to_read is not None:
            heading = f"{len(self._steps)} deferred steps, which would read {_size(self._to_read)}"
        return "\n".join([heading, *table])

    def _repr_svg_(self) -> str | None:
        program = shutil.which("dot")
        if program is None or not 0 < len(self._steps) <= _MAX_DRAWN:
            return None
        drawn = subprocess.run([program, "-Tsvg"], input=self.dot, capture_output=True, text=True)
        return drawn.stdout or None

    def _ready(self) -> list[_Array]:
        made = {array.name for step in self._steps for array in step.outputs}
        used = {array.name: array for step in self._steps for array in step.inputs}
        return [array for name, array in used.items() if name not in made]

    def _names(self) -> dict[str, str]:
        arrays = [*self._ready(), *[array for step in self._steps for array in step.outputs]]
        return {array.name: f"v{number}" for number, array in enumerate(arrays)}


@op(planned=False)
def explain(input: Tensor) -> Explanation:
    """Show the MLX ops that are pending behind a tensor, with shapes, dtypes and bytes.

    Nothing is evaluated. The result prints as text; `.dot` is Graphviz source, `.ops` the names
    of the ops and `.nbytes` what they produce. For a deferred tensor it shows the plan, in which
    each step has the shape of all its rows, and `.bytes_to_read` is what loading it would read.
    """
    value = read(input)
    if value.scope:
        raise unreadable_error()
    if value.spec.device is META:
        raise no_values_error()
    result = _Array("", value.spec.shape, value.spec.dtype._mlx)
    if plan := recipes_below(value):
        steps = [
            _Step(_label(recipe), [*map(_described, recipe.inputs)], [_described(each)])
            for each, recipe in plan.items()
        ]
        return Explanation(steps, result, bytes_to_read(plan))
    with lock, on_cpu():
        try:
            steps = _exported_steps(value.array)
        except (ValueError, RuntimeError):  # MLX cannot export fused kernels or LU
            steps = _drawn_steps(value.array, result)
    return Explanation(steps, result)


def _described(value: Value) -> _Array:
    return _Array(str(id(value)), value.spec.shape, value.spec.dtype._mlx)


def _label(recipe: Recipe) -> str:
    """Name a step by the MLX ops of its kernel, where it has one."""
    if not isinstance(recipe, RowWise | Folded):
        return recipe.label
    specs = shortened([each.spec for each in recipe.inputs], recipe.cuts, 3)
    op = in_one_piece(recipe.op, recipe.fold) if isinstance(recipe, Folded) else recipe.op
    with lock, on_cpu():
        blanks = [mx.zeros(spec.shape, spec.dtype._mlx) for spec in specs]
        drawn = [_drawn_steps(each, _Array("")) for each in blanks]
        made = op.kernel(*blanks)
        steps = _drawn_steps(made if isinstance(made, mx.array) else made[0], _Array(""))
    ignored = _SHARES_MEMORY | {step.op for each in drawn for step in each}
    names = [*dict.fromkeys(step.op for step in steps if step.op not in ignored)]
    text = "+".join(names) if 0 < len(names) <= _MAX_NAMED else recipe.label
    return f"Streamed {text}" if isinstance(recipe, Folded) else text


def _quoted(text: str) -> str:
    """Return the name of a file as the inside of a string in DOT, where it can only be text."""
    return re.sub(r'(["\\])', r"\\\1", text).replace("&", "&amp;").replace("\n", "\\n")


def _exported_steps(array: mx.array) -> list[_Step]:
    events: list[dict[str, Any]] = []
    mx.export_function(events.append, lambda _: [array], mx.array(0))
    return [
        _Step(event["name"], *[[_Array(*x) for x in event[side]] for side in ("inputs", "outputs")])
        for event in events
        if event["type"] == "primitive"
    ]


def _drawn_steps(array: mx.array, result: _Array) -> list[_Step]:
    """Read the ops from MLX's own drawing, which has no shapes."""
    text = io.StringIO()
    mx.export_to_dot(text, array)
    drawing = text.getvalue()
    steps = {key: _Step(op, [], []) for key, op in re.findall(r'(\d+) \[label ="(.*?)"', drawing)}
    for name, key in re.findall(r'"(\w+)" -> (\d+)', drawing):
        steps[key].inputs.append(_Array(name))
    last = re.findall(r'rank=sink; "(\w+)"', drawing)
    for key, name in re.findall(r'(\d+) -> "(\w+)"', drawing):
        steps[key].outputs.append(result._replace(name=name) if name in last else _Array(name))
    return list(steps.values())


def _size(nbytes: float) -> str:
    for unit in ("B", "kB", "MB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} GB"
