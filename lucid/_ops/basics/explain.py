"""`lucid.explain`: the work that is pending behind a tensor."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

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
from lucid._core.lazy.ledger import ledger
from lucid._core.lazy.values import DEFERRED, Value
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.pending_graph import Array, Step, drawn_steps, pending_steps, sized_array

_MAX_LINES = 60
_MAX_NAMED = 3  # MLX ops in the name of a deferred step
_MAX_DRAWN = 300  # Graphviz takes minutes over larger graphs
_SHARES_MEMORY = frozenset(
    {"Broadcast", "ExpandDims", "Slice", "Split", "Squeeze", "StopGradient", "Transpose"}
)


@dataclass(frozen=True, repr=False)
class Explanation:
    """A pending graph. It prints as text, and a notebook draws it if Graphviz is installed."""

    _steps: Sequence[Step]
    _result: Array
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
        """The bytes that the steps are known to produce. Fewer are alive at any one time."""
        return sum(array.nbytes for array in self._produced())

    @property
    def dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        names, lines = self._names(), ['node [fontname="Helvetica", fontsize=10, shape=box]']
        for array in self._ready():
            lines.append(f'{names[array.name]} [label="{_text(array)}", shape=ellipse]')
        for step in self._steps:
            for output in step.outputs:
                lines.append(
                    f'{names[output.name]} [label="{_quoted(_brief(step.op))}\\n{_text(output)}"]'
                )
                lines += [f"{names[x.name]} -> {names[output.name]}" for x in step.inputs]
        return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"

    def __repr__(self) -> str:
        if not self._steps:
            return f"nothing is pending: {_text(self._result)}"
        names = self._names()
        rows = [(f"{names[array.name]} = evaluated", _text(array)) for array in self._ready()]
        for step in self._steps:
            targets, sources = (", ".join(names[x.name] for x in xs) for xs in (step[2], step[1]))
            call = step.op if step.op.startswith("Read ") else f"{_brief(step.op)}({sources})"
            rows.append((f"{targets} = {call}", "; ".join(map(_text, step.outputs))))
        if len(rows) > _MAX_LINES:
            hidden = (f"... {len(rows) - _MAX_LINES} more", "")
            rows = [*rows[: _MAX_LINES // 2], hidden, *rows[-_MAX_LINES // 2 :]]
        width = min(max(len(left) for left, _ in rows), 48)
        table = [f"  {left:<{width}}  {right}".rstrip() for left, right in rows]
        sized = all(array.dtype for array in self._produced())
        total = f"{'' if sized else 'at least '}{_size(self.nbytes)}"
        heading = f"{len(self._steps)} pending ops, producing {total}"
        if self._to_read is not None:
            heading = f"{len(self._steps)} deferred steps, which would read {_size(self._to_read)}"
        return "\n".join([heading, *table])

    def _repr_svg_(self) -> str | None:
        program = shutil.which("dot")
        if program is None or not 0 < len(self._steps) <= _MAX_DRAWN:
            return None
        drawn = subprocess.run([program, "-Tsvg"], input=self.dot, capture_output=True, text=True)
        return drawn.stdout or None

    def _produced(self) -> list[Array]:
        return [x for step in self._steps if step.op not in _SHARES_MEMORY for x in step.outputs]

    def _ready(self) -> list[Array]:
        made = {array.name for step in self._steps for array in step.outputs}
        used = {array.name: array for step in self._steps for array in step.inputs}
        return [array for name, array in used.items() if name not in made]

    def _names(self) -> dict[str, str]:
        arrays = [*self._ready(), *[array for step in self._steps for array in step.outputs]]
        return {array.name: f"v{number}" for number, array in enumerate(arrays)}


@op(planned=False)
def explain(input: Tensor) -> Explanation:
    """Show the MLX ops that are pending behind a tensor, with shapes, dtypes and bytes.

    Nothing is evaluated. For a deferred tensor it shows the plan, in which each step has the shape
    of all its rows.

    MLX reports no sizes for a graph that holds a fused kernel, a compacting copy or an LU
    factorisation. Sizes then come from the traces of `compile` and from the tensors that are still
    in use. The rest show as `?`, and the total is a lower bound.

    Args:
        input: A tensor with values, pending or not.

    Returns:
        An object that prints as a table. Its `ops` are the names of the steps, `nbytes` is what
        they produce, `bytes_to_read` is what loading a deferred tensor would read, and `dot` is the
        graph as Graphviz source.

    Raises:
        InvalidArgument: If the tensor is on `"meta"`.
        TraceError: If it is called inside `compile`, `export` or `vmap`.

    Example:
        >>> x = lucid.tensor([1.0, 2.0])
        >>> lucid.explain(x * x + x)
        2 pending ops, producing 16 B
          v0 = evaluated         float32[2], 8 B
          v1 = Multiply(v0, v0)  float32[2], 8 B
          v2 = Add(v1, v0)       float32[2], 8 B
    """
    value = read(input)
    if value.scope:
        raise unreadable_error()
    if value.spec.device is META:
        raise no_values_error()
    result = sized_array("", value.spec.shape, value.spec.dtype._mlx)
    if plan := recipes_below(value):
        steps = [
            Step(_label(recipe), [*map(_described, recipe.inputs)], [_described(each)])
            for each, recipe in plan.items()
        ]
        return Explanation(steps, result, bytes_to_read(plan))
    with lock, on_cpu():
        in_use = (each.array for each in ledger.live() if each.depth < DEFERRED)
        return Explanation(pending_steps(value.array, in_use), result)


def _described(value: Value) -> Array:
    return sized_array(str(id(value)), value.spec.shape, value.spec.dtype._mlx)


def _label(recipe: Recipe) -> str:
    """Name a step by the MLX ops of its kernel, where it has one."""
    if not isinstance(recipe, RowWise | Folded):
        return recipe.label
    specs = shortened([each.spec for each in recipe.inputs], recipe.cuts, 3)
    op = in_one_piece(recipe.op, recipe.fold) if isinstance(recipe, Folded) else recipe.op
    with lock, on_cpu():
        blanks = [mx.zeros(spec.shape, spec.dtype._mlx) for spec in specs]
        drawn = [drawn_steps(each) for each in blanks]
        made = op.kernel(*blanks)
        steps = drawn_steps(made if isinstance(made, mx.array) else made[0])
    ignored = _SHARES_MEMORY | {step.op for each in drawn for step in each}
    names = [*dict.fromkeys(step.op for step in steps if step.op not in ignored)]
    text = "+".join(names) if 0 < len(names) <= _MAX_NAMED else recipe.label
    return f"Streamed {text}" if isinstance(recipe, Folded) else text


def _brief(name: str) -> str:
    """MLX names a fused kernel by all the ops in it, which can take several lines."""
    return "Compiled" if name.startswith("Compiled") else name


def _quoted(text: str) -> str:
    """Return the name of a file as the inside of a string in DOT, where it can only be text."""
    return re.sub(r'(["\\])', r"\\\1", text).replace("&", "&amp;").replace("\n", "\\n")


def _text(array: Array) -> str:
    if array.dtype is None:
        return "?"
    shape = "[?]" if array.shape is None else list(array.shape)
    return f"{dtypes.FROM_MLX[array.dtype].name}{shape}, {_size(array.nbytes)}"


def _size(nbytes: float) -> str:
    for unit in ("B", "kB", "MB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} GB"
