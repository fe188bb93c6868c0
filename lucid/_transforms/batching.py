"""Giving a program a batch dimension, one kernel at a time."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import mlx.core as mx

from lucid._transforms.program import Instruction, Program, listed

# Unless all their operands have the batch, MLX's rules for these are wrong or read out of bounds.
_NEED_FULL_BATCH = re.compile(r'"(NotEqual|Bitwise|LeftShift|RightShift)')


def batched(program: Program, size: int, has_batch: Sequence[bool]) -> tuple[Program, list[bool]]:
    """Return the program for inputs with a leading batch, and which outputs then have one."""
    slots = {slot for slot, flag in zip(program.inputs, has_batch, strict=True) if flag}
    instructions = []
    for each in program.instructions:
        flags = [slot in slots for slot in each.reads]
        if any(flags):
            slots.update(each.fills)
            each = each._replace(kernel=partial(_over_batch, each, size, flags))
        instructions.append(each)
    return replace(program, instructions=instructions), [slot in slots for slot in program.outputs]


def _over_batch(
    instruction: Instruction, size: int, has_batch: Sequence[bool], *arrays: mx.array
) -> Sequence[mx.array]:
    def kernel(*sample: mx.array) -> list[mx.array]:
        return list(listed(instruction.kernel(*sample)))

    if not size:
        return [mx.zeros((0, *shape), dtype) for shape, dtype in instruction.results]
    pairs = list(zip(arrays, has_batch, strict=True))
    empty = any(not a.size for a in arrays) or any(0 in shape for shape, _ in instruction.results)
    if not empty:
        sample = [mx.zeros(a.shape[flag:], a.dtype) for a, flag in pairs]
        if not all(has_batch) and _NEED_FULL_BATCH.search(_graph_text(kernel(*sample))):
            pairs = [
                (a if flag else mx.broadcast_to(a, (size, *a.shape)), True) for a, flag in pairs
            ]
        axes = tuple([0 if flag else None for _, flag in pairs])
        with suppress(ValueError, RuntimeError):  # some primitives have no rule, and get the loop
            return list(mx.vmap(kernel, axes)(*[array for array, _ in pairs]))
    samples = [kernel(*[a[i] if flag else a for a, flag in pairs]) for i in range(size)]
    return [mx.stack(list(results)) for results in zip(*samples, strict=True)]


def _graph_text(arrays: Sequence[mx.array]) -> str:
    text = io.StringIO()
    mx.export_to_dot(text, *arrays)
    return text.getvalue()
