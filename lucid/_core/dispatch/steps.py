"""A step: an op made ready for inputs of given specs. Every kernel reaches MLX through one.

Making a step does what depends on the specs alone: it checks devices and dtypes, and chooses the
route. Its first run learns the specs of the results. `running.py` has what is left for each run.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.devices import CPU, META, device, is_gpu, is_metal
from lucid._core.base.errors import (
    TraceError,
    float64_on_metal_error,
    mixed_devices_error,
    no_values_error,
    storage_only_error,
)
from lucid._core.base.layout import Layout
from lucid._core.base.situations import EAGER, MAY_COMPACT, ON_CPU, ON_GPU, UNTRACED, Situation
from lucid._core.base.specs import Spec
from lucid._core.base.streams import stream_contexts, streams
from lucid._core.dispatch.gaps import joined, may_hold_ignored
from lucid._core.dispatch.ops import GENERAL, LANEWISE, PRODUCT, SELECTION, Op, selection
from lucid._core.kernels import strided
from lucid._core.lazy.evaluation import allowed_spec
from lucid._core.lazy.ledger import LARGE_BYTES, NODE_BYTES
from lucid._core.lazy.values import NO_VALUES, Bounds, Value
from lucid._core.tensor.base import Part, Tensor
from lucid._core.tensor.tape import Edge, Node

_INTEGER = dtypes.Kind.INTEGER


class Step:
    """An op for inputs of these specs, on the device that they share or on the one given."""

    __slots__ = (
        "_derivatives", "apart", "blanks", "bounds", "device", "find_bounds", "inputs",
        "is_differentiable", "kernel", "largest", "least_depth", "length", "meets_cpu",
        "needs_precautions", "op", "outputs", "stream", "trace", "weight", "work",
    )  # fmt: skip

    def __init__(self, op: Op, inputs: Sequence[Spec], device: device | None = None) -> None:
        self.op, self.inputs = op, inputs
        if device is None:
            device = inputs[0].device
            for spec in inputs:
                if spec.device is not device:
                    device = _common_device(inputs)
                    break
        self.device, self.stream = device, device._name
        for spec in inputs:
            if spec.dtype is dtypes.int4 and not op.sources and op.dtype is None:
                raise storage_only_error()
            if spec.dtype is dtypes.float64 and is_metal(device):
                raise float64_on_metal_error()
            if spec.device is META and device is not META:
                raise no_values_error()
        self.trace = context.trace  # a step that is made under one serves no later call
        self.kernel = op.route(situation_on(device)) if op.routes else op.kernel
        self.least_depth = 0  # that its inputs count for
        if device is META:
            if self.trace is not None:
                raise TraceError(
                    f"{self.trace.name} cannot record work on 'meta', where tensors have no "
                    "values; call the function itself to learn its shapes"
                )
            self.stream, self.least_depth = "cpu", NO_VALUES
        self.bounds: Bounds | None = None
        self.find_bounds: Callable[[Sequence[Value]], Bounds | None] | None = None
        if op.bounds is None:
            if op.sources and inputs[0].dtype._kind is _INTEGER:
                self.find_bounds = _of_sources(inputs[: op.sources])
        elif callable(op.bounds):
            self.find_bounds = _by_rule(op.bounds)
        else:
            self.bounds = op.bounds
        self.outputs: Sequence[Spec] = ()
        self.is_differentiable = True  # False keeps it off the tape
        self.length = 1  # how many ops in a row it stands for
        self.apart: Callable[..., list[Value]] | None = None  # does those one by one
        self.weight = 0  # the bytes that a run adds to the pending graph
        self.largest = 0  # of its results, in bytes
        self.meets_cpu = self.needs_precautions = False
        self.work = 0  # about how many operations it takes on the CPU stream beside a GPU
        self.blanks: dict[object, Sequence[Value | None] | None] = {}  # for `trimming.py`
        self._derivatives: dict[object, Step] = {}

    def derivative(self, build: Callable[..., Step], *settings: object) -> Step:
        """Return `build(self, *settings)`, which is made once for equal settings."""
        if context.trace is not None:
            return build(self, *settings)
        if settings not in self._derivatives:
            self._derivatives[settings] = build(self, *settings)
        return self._derivatives[settings]

    def expect(self, outputs: Sequence[Spec], length: int = 1, weight: int = 0) -> None:
        """Set the specs of the results. A kernel of several ops adds their `weight`."""
        for spec in outputs:
            weight += spec.nbytes + NODE_BYTES
            if spec.nbytes > self.largest:
                self.largest = spec.nbytes
        self.length, self.weight, self.outputs = length, weight, outputs
        if "metal" in streams:
            if self.stream == "cpu" and not self.work:
                self.work = self._estimated_work()
            self.meets_cpu = self.work > 0 or CPU._name in [x.device._name for x in self.inputs]
        self.needs_precautions = self.meets_cpu or self.largest >= LARGE_BYTES

    def run_first(self, arrays: Sequence[mx.array]) -> Any:
        """Call the kernel, and learn its stream and its results. Hold the lock."""
        detours = streams.cpu_detours
        with stream_contexts[self.stream]:
            made = self.kernel(*arrays)
        if streams.cpu_detours != detours and self.stream != "cpu":
            self.stream = "cpu"  # all of it, so that no GPU work waits inside the step
            with stream_contexts["cpu"]:
                made = self.kernel(*arrays)
        self._learn_outputs((made,) if type(made) is mx.array else made)
        return made

    def _estimated_work(self) -> int:
        kind = self.op.kind
        specs = self.outputs if kind is SELECTION else (*self.inputs, *self.outputs)
        elements = sum([math.prod(spec.shape) for spec in specs])
        return int(elements**1.5) if kind in (PRODUCT, LANEWISE, GENERAL) else elements

    def _learn_outputs(self, made: Sequence[mx.array]) -> None:
        dtype = self.op.dtype or (self.inputs[0].dtype if self.op.sources else None)
        outputs = []
        for array in made:
            outputs.append(
                allowed_spec(array.shape, dtype or dtypes.FROM_MLX[array.dtype], self.device)
            )
        self.expect(outputs)


class KernelNode(Node):
    """A step on the tape, with the inputs and results that its derivative reads."""

    __slots__ = ("results", "saved", "step")
    trim: Callable[[KernelNode], None]  # from `autograd/trimming.py`, which knows derivatives

    def __init__(
        self, step: Step, edges: Sequence[Edge | None], inputs: list[Value], results: list[Tensor]
    ) -> None:
        Node.__init__(self, edges, step.outputs)
        self.step = step
        op = step.op
        if op.linear:
            inputs = [value for value in inputs if not value.spec.dtype._differentiable]
        self.saved: Sequence[Value] | None = inputs
        self.results: Sequence[Value] = ()
        if op.vjp is not None and not op.linear:
            self.results = [result._storage.value for result in results]

    def release(self) -> None:
        if self.saved or self.results:
            self.saved, self.results = None, ()

    def is_released(self) -> bool:
        return self.saved is None


def situation_on(device: device) -> Situation:
    """Return the conditions that hold for a kernel that is now added on a device."""
    situation = UNTRACED if context.trace is None else context.trace.situation
    if device is CPU:
        return situation | ON_CPU
    if device is META:
        return situation - EAGER
    return situation | ON_GPU if is_gpu(device) else situation


def recurring_step(
    build: Callable[..., Op],
    settings: tuple[Any, ...],
    inputs: tuple[Spec, ...],
    device: device | None = None,
) -> Step:
    """Return the step of `build(*settings)`, which is made once for equal settings and inputs."""
    make = _kept_step if context.trace is None else _new_step
    return make(build, settings, inputs, device)


def reading_step(layout: Layout, part: Part | None, base: Spec, *shift: Spec) -> Step:
    """Return the step that reads a view from its base, and from any pending offset."""
    make = _kept_reading_step if context.trace is None else _new_reading_step
    return make(layout, part, base, *shift)


def forget_steps() -> None:
    """Drop the steps that are kept for use again."""
    _kept_step.cache_clear()
    _kept_reading_step.cache_clear()


def _new_reading_step(layout: Layout, part: Part | None, base: Spec, *shift: Spec) -> Step:
    kernel, compacting = strided.readers(base.shape, base.nbytes, layout, bool(shift))
    if part is None:
        op = selection(kernel, routes=compacting and {MAY_COMPACT: compacting})
    else:
        op = Op(GENERAL, lambda *arrays: getattr(kernel(*arrays), part))
    step = Step(op, (base, *shift))
    step.is_differentiable = False  # a view has a node of its own
    return step


def _new_step(
    build: Callable[..., Op],
    settings: tuple[Any, ...],
    inputs: tuple[Spec, ...],
    device: device | None,
) -> Step:
    return Step(build(*settings), inputs, device)


_kept_step = lru_cache(maxsize=1024)(_new_step)
_kept_reading_step = lru_cache(maxsize=1024)(_new_reading_step)


def _common_device(inputs: Sequence[Spec]) -> device:
    """Return the device for inputs on several. All but 0-d CPU tensors must share one."""
    devices = [*dict.fromkeys(spec.device for spec in inputs)]
    binding = [each for each in devices if each is not CPU]
    if len(binding) > 1:
        raise mixed_devices_error(*binding)
    if any(spec.device is CPU and spec.shape for spec in inputs):
        raise mixed_devices_error(*devices)
    return binding[0]


def _by_rule(rule: Callable[..., Bounds | None]) -> Callable[[Sequence[Value]], Bounds | None]:
    return lambda values: rule(*[value.bounds or value.spec.dtype._limits for value in values])


def _of_first(values: Sequence[Value]) -> Bounds | None:
    return values[0].bounds


def _of_sources(sources: Sequence[Spec]) -> Callable[[Sequence[Value]], Bounds | None]:
    """Return the function that joins the known ranges of a selection's sources."""
    filled = [position for position, spec in enumerate(sources) if 0 not in spec.shape]
    if filled == [0]:
        return _of_first

    def union(values: Sequence[Value]) -> Bounds | None:
        both = None
        for position in filled:
            known = values[position].bounds
            if known is None:
                return None
            if both is None:
                both = known
            else:
                plain = min(both[0], known[0]), max(both[1], known[1])
                both = joined(both, known) if may_hold_ignored(plain) else plain
        return both

    return union
