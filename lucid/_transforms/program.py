"""Recorded steps as one function of MLX arrays, plain, fused or batched."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import mlx.core as mx

from lucid._core.base.devices import CPU, device
from lucid._core.base.limits import Shape
from lucid._core.base.streams import metal_is_emulated, streams
from lucid._core.dispatch.ops import Kernel
from lucid._core.lazy.values import Value
from lucid._transforms.trace import TracedKernel

_FUSED_STEPS = 1000  # MLX's compiler recurses, and crashes on a graph that is too deep


class Instruction(NamedTuple):
    """A kernel, and the slots that it reads and fills."""

    kernel: Kernel
    reads: tuple[int, ...]
    fills: tuple[int, ...]
    device: device
    results: tuple[tuple[Shape, mx.Dtype], ...]
    is_batchwise: bool = False


@dataclass(frozen=True)
class Program:
    """Instructions over numbered slots. Calling it adds them to MLX's graph."""

    instructions: Sequence[Instruction]
    constants: dict[int, mx.array]
    inputs: Sequence[int]
    outputs: Sequence[int]

    def __call__(self, *arrays: mx.array) -> list[mx.array]:
        """Return the outputs for these inputs."""
        slots = dict(zip(self.inputs, arrays, strict=True)) | self.constants
        for kernel, reads, fills, on, _, _ in self.instructions:
            with mx.stream(streams[on.type]):
                results = kernel(*[slots[slot] for slot in reads])
            slots.update(zip(fills, listed(results), strict=True))
        return [slots[slot] for slot in self.outputs]

    @property
    def device(self) -> device:
        """Metal if any instruction runs there."""
        return next((each.device for each in self.instructions if each.device is not CPU), CPU)

    def fused(self, uses_cpu: bool) -> Program:
        """Return this program under `mx.compile`, which needs a C++ compiler for CPU kernels."""
        devices = {each.device for each in self.instructions}
        if (uses_cpu or CPU in devices or metal_is_emulated()) and not has_compiler():
            return self
        pieces, needed_later = [], set(self.outputs)
        for start in reversed(range(0, len(self.instructions), _FUSED_STEPS)):
            part = self.instructions[start : start + _FUSED_STEPS]
            filled = {slot for each in part for slot in each.fills}
            # Constants stay inputs: written into a kernel's source, -0.0 would lose its sign.
            reads = tuple(sorted({slot for each in part for slot in each.reads} - filled))
            fills = tuple(sorted(filled & needed_later))
            piece = Program([_fenced(each) for each in part], {}, reads, fills)
            pieces.append(Instruction(mx.compile(piece.__call__), reads, fills, piece.device, ()))
            needed_later.update(reads)
        return replace(self, instructions=pieces[::-1])


def assemble(
    steps: Sequence[TracedKernel], outputs: Sequence[Value]
) -> tuple[Program, list[Value]]:
    """Return the program of the steps that the outputs need, and the values that it takes."""
    slots: dict[Value, int] = {}

    def slots_of(values: Sequence[Value]) -> tuple[int, ...]:
        return tuple([slots.setdefault(value, len(slots)) for value in values])

    output_slots, instructions = slots_of(outputs), []
    computed: set[Value] = set()
    for kernel, inputs, results, on, is_batchwise in reversed(steps):
        if any(result in slots for result in results):
            specs = tuple([(result.spec.shape, result.spec.dtype._mlx) for result in results])
            reads, fills = slots_of(inputs), slots_of(results)
            instructions.append(Instruction(kernel, reads, fills, on, specs, is_batchwise))
            computed.update(results)
    given = [value for value in slots if value.scope and value not in computed]
    constants = {slot: value.array for value, slot in slots.items() if not value.scope}
    return Program(instructions[::-1], constants, slots_of(given), output_slots), given


@cache
def has_compiler() -> bool:
    """Tell whether g++ runs. A Mac without developer tools has a stub of that name."""
    try:
        return subprocess.run(["g++", "--version"], capture_output=True).returncode == 0
    except OSError:
        return False


def listed(results: mx.array | Sequence[mx.array]) -> Sequence[mx.array]:
    """Return a kernel's result, or results, as a sequence."""
    return [results] if isinstance(results, mx.array) else results


def _fenced(instruction: Instruction) -> Instruction:
    """Keep wide signed integers out of longer kernels, where C++ assumes that they never wrap."""
    if not any(dtype in (mx.int32, mx.int64) for _, dtype in instruction.results):
        return instruction

    def kernel(*arrays: mx.array) -> list[mx.array]:
        results = listed(instruction.kernel(*arrays))
        return [mx.contiguous(each, allow_col_major=True) for each in results]

    return instruction._replace(kernel=kernel)
