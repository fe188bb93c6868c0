"""Giving a program a batch dimension, one kernel at a time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import mlx.core as mx

from lucid._core.base.limits import Shape
from lucid._core.dispatch.ops import Kernel
from lucid._transforms.program import Instruction, Program, listed

Pairs = Sequence[tuple[mx.array, bool]]  # each input, and whether it has the batch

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
    # MLX's rules are not safe with empty arrays, so these stay out of the batch.
    is_filled = [size > 0 and 0 not in shape for shape, _ in instruction.results]
    pairs = [
        (mx.zeros(a.shape[1:], a.dtype), False) if flag and not a.size else (a, flag)
        for a, flag in zip(arrays, has_batch, strict=True)
    ]

    def kernel(*sample: mx.array) -> list[mx.array]:
        return list(compress(listed(instruction.kernel(*sample)), is_filled))

    if not any(is_filled):
        made = []
    elif instruction.is_batchwise or not any(flag for _, flag in pairs):
        shapes = [shape for shape, _ in compress(instruction.results, is_filled)]
        made = _at_once(kernel, size, pairs, shapes)
    else:
        made = _by_rules(kernel, size, pairs) or _one_by_one(kernel, size, pairs)
    remaining = iter(made)
    return [
        next(remaining) if flag else mx.zeros((size, *shape), dtype)
        for flag, (shape, dtype) in zip(is_filled, instruction.results, strict=True)
    ]


def _at_once(kernel: Kernel, size: int, pairs: Pairs, shapes: Sequence[Shape]) -> list[mx.array]:
    """Run a kernel that broadcasts leading dimensions, or whose samples are all the same."""
    rank = max(array.ndim - flag for array, flag in pairs)
    lined_up = [
        a.reshape(size, *[1] * (rank + 1 - a.ndim), *a.shape[1:]) if flag else a
        for a, flag in pairs
    ]
    return [
        mx.broadcast_to(result.reshape(-1, *shape), (size, *shape))
        for result, shape in zip(kernel(*lined_up), shapes, strict=True)
    ]


def _by_rules(kernel: Kernel, size: int, pairs: Pairs) -> list[mx.array] | None:
    """Use `mx.vmap`, unless a primitive has no rule or a faulty one."""
    full = [
        (mx.broadcast_to(a, (size, *a.shape)), True) if a.size and not flag else (a, flag)
        for a, flag in pairs
    ]
    with suppress(ValueError, RuntimeError):
        for tried in (pairs, full):
            if _has_sound_rules(kernel, tried):
                axes = tuple([0 if flag else None for _, flag in tried])
                return list(mx.vmap(kernel, axes)(*[array for array, _ in tried]))
    return None


def _one_by_one(kernel: Kernel, size: int, pairs: Pairs) -> list[mx.array]:
    samples = [kernel(*[a[i] if flag else a for a, flag in pairs]) for i in range(size)]
    return [mx.stack(list(results)) for results in zip(*samples, strict=True)]


def _has_sound_rules(kernel: Kernel, pairs: Pairs) -> bool:
    """Tell whether MLX batches this kernel correctly.

    Its bitwise ops read out of bounds unless both operands have the batch, `!=` is wrong unless
    the first one has, and so is a convolution in groups. Nor is it trusted to give the batch to an
    empty input.
    """
    events: list[dict[str, Any]] = []
    mx.export_function(
        events.append, kernel, *[mx.zeros(a.shape[flag:], a.dtype) for a, flag in pairs]
    )
    names = next(event["inputs"] for event in events if event["type"] == "inputs")
    batched = {name for (name, _, _), (_, flag) in zip(names, pairs, strict=True) if flag}
    takes_empty = any(not array.size for array, _ in pairs)
    for event in events:
        if event["type"] == "primitive":
            flags = [name in batched for name, _, _ in event["inputs"]]
            if any(flags):
                batched.update(name for name, _, _ in event["outputs"])
                if takes_empty and any(0 in shape for _, shape, _ in event["outputs"]):
                    return False
                if event["name"].startswith(_BITWISE) and not all(flags):
                    return False
                if event["name"] == "NotEqual" and not flags[0]:
                    return False
                if event["name"] == "Convolution" and not flags[0] and event["arguments"][-2] > 1:
                    return False
    return True
