"""A step: an op made ready for inputs of given specs. Every kernel reaches MLX through one.

Making a step does what depends on the specs alone: it checks devices and dtypes, and chooses the
route. Its first run learns the specs of the results. What is left for each run is to enter the
device's stream, call the kernel, account for the pending work and record it for autograd.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any
from weakref import ref

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.devices import CPU, device, is_gpu
from lucid._core.base.errors import (
    InvalidArgument,
    LucidError,
    escaped_error,
    float64_on_metal_error,
    mixed_devices_error,
    storage_only_error,
)
from lucid._core.base.situations import ON_CPU, ON_GPU, UNTRACED, Situation
from lucid._core.base.specs import Spec
from lucid._core.base.streams import lock, stream_contexts
from lucid._core.dispatch.ops import Op
from lucid._core.lazy.evaluation import MAX_DEPTH, NODE_BYTES, allowed_spec, ledger
from lucid._core.lazy.values import STAND_IN_DEPTH, Bounds, Value
from lucid._core.tensor.trace_hooks import Tracer

_Array, _blank = mx.array, object.__new__


class Step:
    """An op for inputs of these specs, on the device that they share or on the one given."""

    __slots__ = (
        "_derivatives", "bounds", "device", "find_bounds", "inputs", "is_differentiable",
        "kernel", "largest", "length", "op", "outputs", "trace", "weight",
    )  # fmt: skip

    def __init__(self, op: Op, inputs: Sequence[Spec], device: device | None = None) -> None:
        self.op, self.inputs = op, inputs
        self.device = device = device or _common_device(inputs)
        for spec in inputs:
            if spec.dtype is dtypes.int4 and not op.sources and op.dtype is None:
                raise storage_only_error()
            if spec.dtype is dtypes.float64 and device is not CPU:
                raise float64_on_metal_error()
        self.trace = context.trace  # a step that is made under one serves no later call
        self.kernel = op.route(situation_on(device)) if op.routes else op.kernel
        self.bounds: Bounds | None = None
        self.find_bounds: Callable[[Sequence[Value]], Bounds | None] | None = None
        if callable(op.bounds):
            self.find_bounds = _by_rule(op.bounds)
        elif op.bounds is not None:
            self.bounds = op.bounds
        elif op.sources and inputs[0].dtype._kind is dtypes.Kind.INTEGER:
            self.find_bounds = _of_sources(inputs[: op.sources])
        self.outputs: Sequence[Spec] = ()
        self.is_differentiable = False  # some result is floating or complex
        self.length = 1  # how many ops in a row it stands for
        self.weight = 0  # the bytes that a run adds to the pending graph
        self.largest = 0  # of its results, in bytes
        self._derivatives: dict[object, Step] = {}

    def run(self, values: Sequence[Value]) -> list[Value]:
        """Add the kernel to MLX's graph, and return its results. This takes no part in autograd.

        Even one Python call shows in the time of a small op, so this makes none that it can avoid.
        """
        arrays, depth, now = [], 0, ledger.round
        for value in values:
            arrays.append(value.array)
            value.read_in = now
            if value.depth > depth:
                depth = value.depth
        bounds = self.bounds if self.find_bounds is None else self.find_bounds(values)
        results: list[Value] = []
        with lock:
            if depth >= MAX_DEPTH or ledger.until_sweep < 0:
                depth = self._make_room(values, depth)
            try:
                with stream_contexts[self.device.type]:
                    made = self.kernel(*arrays)
            except LucidError:
                raise
            except (ValueError, IndexError, OverflowError, RuntimeError) as error:
                raise InvalidArgument(re.sub(r"^\[.*?\] ", "", str(error))) from error
            if type(made) is _Array:
                made = (made,)
            depth += self.length
            for spec in self.outputs or self._learn_outputs(made):
                value = _blank(Value)
                value.array = made[len(results)]
                value.spec = spec
                value.depth = depth
                value.bounds = bounds
                value.scope = 0
                value.read_in = -1
                value.parts = None
                results.append(value)
                if self.trace is None:
                    ledger.recent.append(ref(value))
            if self.trace is not None:
                self._record(self.trace, values, results)
            else:
                ledger.until_sweep -= self.weight
                if self.largest > ledger.largest:
                    ledger.largest = self.largest
        return results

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
            self.largest = max(self.largest, spec.nbytes)
            self.is_differentiable |= spec.dtype._differentiable
        self.length, self.weight, self.outputs = length, weight, outputs

    def _learn_outputs(self, made: Sequence[mx.array]) -> Sequence[Spec]:
        dtype = self.op.dtype or (self.inputs[0].dtype if self.op.sources else None)
        outputs = []
        for array in made:
            outputs.append(
                allowed_spec(array.shape, dtype or dtypes.FROM_MLX[array.dtype], self.device)
            )
        self.expect(outputs)
        return outputs

    def _record(self, trace: Tracer, values: Sequence[Value], results: Sequence[Value]) -> None:
        for result in results:
            result.scope, result.depth = trace.scope, STAND_IN_DEPTH
        trace.record(self, values, results)

    def _make_room(self, values: Sequence[Value], depth: int) -> int:
        for value in values:
            if value.scope and value.scope != context.scope:
                raise escaped_error()
        return depth if context.scope else ledger.make_room(values, depth)


def situation_on(device: device) -> Situation:
    """Return the conditions that hold for a kernel that is now added on a device."""
    situation = UNTRACED if context.trace is None else context.trace.situation
    if device is CPU:
        return situation | ON_CPU
    return situation | ON_GPU if is_gpu(device) else situation


def recurring_step(
    build: Callable[..., Op],
    settings: tuple[Any, ...],
    inputs: tuple[Spec, ...],
    device: device | None = None,
) -> Step:
    """Return the step of `build(*settings)`, which is made once for equal settings and inputs."""
    if context.trace is None:
        return _kept_step(build, settings, inputs, device)
    return Step(build(*settings), inputs, device)


@lru_cache(maxsize=2048)
def _kept_step(
    build: Callable[..., Op],
    settings: tuple[Any, ...],
    inputs: tuple[Spec, ...],
    device: device | None,
) -> Step:
    return Step(build(*settings), inputs, device)


def _common_device(inputs: Sequence[Spec]) -> device:
    """Only 0-d tensors may be on the CPU beside tensors that are not."""
    device = inputs[0].device
    for spec in inputs:
        if spec.device is not device:
            if any(each.device is CPU and each.shape for each in inputs):
                raise mixed_devices_error(device, spec.device)
            return spec.device if device is CPU else device
    return device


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
        joined = None
        for position in filled:
            known = values[position].bounds
            if known is None:
                return None
            joined = (min(joined[0], known[0]), max(joined[1], known[1])) if joined else known
        return joined

    return union
