"""Applying an op to tensors: read their values, run a step, and put it on the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from lucid._core.base.devices import device
from lucid._core.dispatch.across import Across
from lucid._core.dispatch.drafts import as_action
from lucid._core.dispatch.ops import ArrayKernel, Op, Routes, Rule, selection
from lucid._core.dispatch.running import perform, perform_once
from lucid._core.dispatch.steps import Step, recurring_step
from lucid._core.tensor.base import Tensor

_spec_of = attrgetter("_spec")


def apply(op: Op, *tensors: Tensor, device: device | None = None) -> Tensor:
    """Return the result of an op.

    Args:
        op: Its kernel gets one MLX array per tensor.
        tensors: The inputs. They share a device, except for 0-d CPU tensors.
        device: The device of the result, for a kernel without inputs or for a move.
    """
    return as_action(perform, Step(op, [*map(_spec_of, tensors)], device), tensors)[0]


def apply_many(op: Op, *tensors: Tensor, device: device | None = None) -> tuple[Tensor, ...]:
    """Like `apply`, for a kernel that returns a list."""
    return tuple(as_action(perform, Step(op, [*map(_spec_of, tensors)], device), tensors))


def apply_recurring(
    build: Callable[..., Op],
    settings: tuple[Any, ...],
    *tensors: Tensor,
    device: device | None = None,
) -> Sequence[Tensor]:
    """Apply `build(*settings)` in code that no plan covers, at nearly the cost of a planned call.

    Settings are told apart by equality, so they should be names, integers and shapes.
    """
    specs = tuple(map(_spec_of, tensors))
    return as_action(perform, recurring_step(build, settings, specs, device), tensors)


def apply_remembered(build: Callable[..., Op], settings: tuple[Any, ...], tensor: Tensor) -> Tensor:
    """Like `apply_recurring`, for a weight: the result serves until the tensor is written.

    This is for calls that autograd ignores. The result must only be read, and it should be small or
    share the memory of the weight.
    """
    step = recurring_step(build, settings, (tensor._spec,))
    return as_action(perform if step.trace else perform_once, step, (tensor,))[0]


def rearrange(
    kernel: ArrayKernel,
    *sources: Tensor,
    by: Sequence[Tensor] = (),
    vjp: Rule | None = None,
    axes: tuple[int, ...] | None = None,
    routes: Routes | None = None,
    across: Across | None = None,
    device: device | None = None,
) -> Tensor:
    """Apply the `selection` whose kernel takes the sources, then the indices or masks in `by`."""
    op = selection(kernel, len(sources), vjp=vjp, axes=axes, routes=routes, across=across)
    return apply(op, *sources, *by, device=device)
