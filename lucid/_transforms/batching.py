"""Giving a program a batch dimension, one kernel at a time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import mlx.core as mx

from lucid._core.dispatch.ops import Kernel
from lucid._transforms.program import Instruction, Program, listed

_BITWISE = ("Bitwise", "LeftShift", "RightShift")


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
        with suppress(ValueError, RuntimeError):  # some primitives have no rule, and get the loop
            if _has_sound_rules(kernel, pairs):
                return list(
                    mx.vmap(kernel, tuple([0 if flag else None for flag in has_batch]))(*arrays)
                )
            full = [a if flag else mx.broadcast_to(a, (size, *a.shape)) for a, flag in pairs]
            if _has_sound_rules(kernel, [(array, True) for array in full]):
                return list(mx.vmap(kernel)(*full))
    samples = [kernel(*[a[i] if flag else a for a, flag in pairs]) for i in range(size)]
    return [mx.stack(list(results)) for results in zip(*samples, strict=True)]


def _has_sound_rules(kernel: Kernel, pairs: Sequence[tuple[mx.array, bool]]) -> bool:
    """Tell whether MLX batches this kernel correctly.

    Its bitwise ops read out of bounds unless both operands have the batch, `!=` is wrong unless
    the first one has, and a convolution in groups is wrong if the filters have.
    """
    events: list[dict[str, Any]] = []
    mx.export_function(
        events.append, kernel, *[mx.zeros(a.shape[flag:], a.dtype) for a, flag in pairs]
    )
    names = next(event["inputs"] for event in events if event["type"] == "inputs")
    batched = {name for (name, _, _), (_, flag) in zip(names, pairs, strict=True) if flag}
    for event in events:
        if event["type"] == "primitive":
            flags = [name in batched for name, _, _ in event["inputs"]]
            if any(flags):
                batched.update(name for name, _, _ in event["outputs"])
                if event["name"].startswith(_BITWISE) and not all(flags):
                    return False
                if event["name"] == "NotEqual" and not flags[0]:
                    return False
                if event["name"] == "Convolution" and flags[1] and event["arguments"][-2] > 1:
                    return False
    return True
