"""Recorded steps as one function of MLX arrays, plain, fused or batched."""

from __future__ import annotations

import io
import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import mlx.core as mx

from lucid._core.base.devices import CPU, device
from lucid._core.base.errors import warn
from lucid._core.base.limits import Shape
from lucid._core.base.streams import metal_is_emulated, on_stream, streams
from lucid._core.dispatch.ops import Kernel
from lucid._core.kernels.fusing import traced_arrays
from lucid._core.lazy.computing import BRIEF_WORK
from lucid._core.lazy.values import Value
from lucid._transforms.trace import TracedKernel

_FUSED_STEPS = 1000  # MLX's compiler recurses, and crashes on a graph that is too deep
_METAL_BUFFERS = 28  # a kernel has 31, and MLX takes up to three for strides and sizes


class Instruction(NamedTuple):
    """A kernel, and the slots that it reads and fills."""

    kernel: Kernel
    reads: tuple[int, ...]
    fills: tuple[int, ...]
    device: device
    results: tuple[tuple[Shape, mx.Dtype], ...]
    is_batchwise: bool = False
    work: int = 0


@dataclass(frozen=True)
class Program:
    """Instructions over numbered slots. Calling it adds them to MLX's graph."""

    instructions: Sequence[Instruction]
    constants: dict[int, mx.array]
    inputs: Sequence[int]
    outputs: Sequence[int]

    def __call__(self, *arrays: mx.array) -> list[mx.array]:
        """Return the outputs for these inputs."""
        slots = self.filled(arrays)
        return [slots[slot] for slot in self.outputs]

    def filled(self, arrays: Sequence[mx.array]) -> dict[int, mx.array]:
        """Return what each slot holds for these inputs."""
        slots = dict(zip(self.inputs, arrays, strict=True)) | self.constants
        for kernel, reads, fills, on, _, _, _ in self.instructions:
            with on_stream(on._name):
                results = kernel(*[slots[slot] for slot in reads])
            slots.update(zip(fills, listed(results), strict=True))
        return slots

    @property
    def device(self) -> device:
        """Metal if any instruction runs there."""
        return next((each.device for each in self.instructions if each.device is not CPU), CPU)

    @property
    def work(self) -> int:
        """About how many operations it takes on the CPU stream beside a GPU."""
        return sum(each.work for each in self.instructions)

    def keeps_gpu_waiting(self, runs: int = 1) -> bool:
        """Tell whether it mixes GPU work with more CPU work than one evaluation may hold."""
        return self.device is not CPU and self.work * runs > BRIEF_WORK

    def on_cpu(self) -> Program:
        """Return this program with every kernel on the CPU stream."""
        return replace(self, instructions=[x._replace(device=CPU) for x in self.instructions])

    def fused(self) -> Program:
        """Return this program under `mx.compile`. It evaluates on the way if the GPU would wait."""
        pieces: list[Instruction] = []
        needed_later = set(self.outputs)
        for part, must_finish in reversed(self._parts()):
            piece = _fused(part, needed_later)
            kernel = partial(_finishing, piece.kernel) if must_finish else piece.kernel
            pieces.append(piece._replace(kernel=kernel))
            needed_later.update(piece.reads)
        return replace(self, instructions=pieces[::-1])

    def _parts(self) -> list[tuple[list[Instruction], bool]]:
        """Cut it into runs, and tell of each whether it has to be done before the next starts."""
        parts: list[tuple[list[Instruction], bool]] = []
        run: list[Instruction] = []
        work, is_staged = 0, self.keeps_gpu_waiting()
        for each in self.instructions:
            work += each.work
            if is_staged and work > BRIEF_WORK:
                parts += (run, True), ([each], True)
                run, work = [], 0
                continue
            if len(run) == _FUSED_STEPS:
                parts.append((run, is_staged))
                run = []
            run.append(each)
        return [part for part in (*parts, (run, False)) if part[0]]


def assemble(
    steps: Sequence[TracedKernel], outputs: Sequence[Value]
) -> tuple[Program, list[Value]]:
    """Return the program of the steps that the outputs need, and the values that it takes."""
    slots: dict[Value, int] = {}

    def slots_of(values: Sequence[Value]) -> tuple[int, ...]:
        return tuple([slots.setdefault(value, len(slots)) for value in values])

    output_slots, instructions = slots_of(outputs), []
    computed: set[Value] = set()
    for kernel, inputs, results, on, is_batchwise, work in reversed(steps):
        if any(result in slots for result in results):
            specs = tuple([(result.spec.shape, result.spec.dtype._mlx) for result in results])
            reads, fills = slots_of(inputs), slots_of(results)
            instructions.append(Instruction(kernel, reads, fills, on, specs, is_batchwise, work))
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


def _fused(part: Sequence[Instruction], needed_later: set[int]) -> Instruction:
    filled = {slot for each in part for slot in each.fills}
    # Constants stay inputs: written into a kernel's source, -0.0 would lose its sign.
    reads = tuple(sorted({slot for each in part for slot in each.reads} - filled))
    fills = tuple(sorted(filled & needed_later))
    piece = Program(part, {}, reads, fills)
    needs_compiler = metal_is_emulated() or any(each.device is CPU for each in part)
    if needs_compiler and not has_compiler():
        _warn_of_no_compiler()
        return Instruction(piece, reads, fills, piece.device, ())
    return Instruction(_Fused(piece), reads, fills, piece.device, ())


@cache  # once for the process
def _warn_of_no_compiler() -> None:
    warn("g++ was not found, so compiled functions run unfused on the CPU; install it to fuse them")


class _Recorder:
    """A program that keeps the arrays of its first run, for `explain`. Give that run blanks."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def __call__(self, *arrays: mx.array) -> list[mx.array]:
        slots = self._program.filled(arrays)
        traced_arrays.setdefault(self, [*slots.values()])
        return [slots[slot] for slot in self._program.outputs]


class _Fused:
    """A program under `mx.compile`, cut in two wherever Metal would refuse a kernel of it."""

    def __init__(self, program: Program) -> None:
        self._program = program
        fenced = replace(program, instructions=[_fenced(each) for each in program.instructions])
        self._kernel: Kernel = mx.compile(_Recorder(fenced).__call__)
        self._is_traced = False

    def __call__(self, *arrays: mx.array) -> Any:
        if not self._is_traced:
            blanks = [mx.zeros(x.shape, x.dtype, stream=streams["cpu"]) for x in arrays]
            results = self._kernel(*blanks)
            if self._program.device is not CPU and _most_buffers(results) > _METAL_BUFFERS:
                self._kernel = self._halved()
            self._is_traced = True
        return self._kernel(*arrays)

    def _halved(self) -> Program:
        program, middle = self._program, len(self._program.instructions) // 2
        if not middle:
            return program
        second = _fused(program.instructions[middle:], set(program.outputs))
        first = _fused(program.instructions[:middle], {*program.outputs, *second.reads})
        return replace(program, instructions=[first, second])


def _most_buffers(results: Sequence[mx.array]) -> int:
    """Return the most inputs and outputs that a fused kernel behind these arrays has."""
    drawing = io.StringIO()
    mx.export_to_dot(drawing, *results)
    kernels = re.findall(r'(\d+) \[label ="Compiled', drawing.getvalue())
    ends = Counter(re.findall(r"(?m)-> (\d+)$|^(\d+) ->", drawing.getvalue()))
    return max([ends[each, ""] + ends["", each] for each in kernels], default=0)


def _finishing(kernel: Kernel, *arrays: mx.array) -> Any:
    results = kernel(*arrays)
    with suppress(ValueError):  # under an outer transform, nothing can be evaluated
        mx.eval(results)
    return results


def _fenced(instruction: Instruction) -> Instruction:
    """Keep wide signed integers out of longer kernels, where C++ assumes that they never wrap."""
    if not any(dtype in (mx.int32, mx.int64) for _, dtype in instruction.results):
        return instruction

    def kernel(*arrays: mx.array) -> list[mx.array]:
        results = listed(instruction.kernel(*arrays))
        return [mx.contiguous(each, allow_col_major=True) for each in results]

    return instruction._replace(kernel=kernel)
