"""What a few steps need beyond the hot path: memory for large results, and care for CPU work."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._core.base.devices import CPU
from lucid._core.base.limits import no_room_error
from lucid._core.dispatch.ops import POINTWISE, SELECTION
from lucid._core.dispatch.steps import Step
from lucid._core.lazy.computing import handovers
from lucid._core.lazy.ledger import LARGE_BYTES, ledger
from lucid._core.lazy.values import SET_ASIDE, CpuWork, Value


def take_precautions(step: Step, inputs: Sequence[Value], results: Sequence[Value]) -> None:
    """Look after a step that has just been added to the graph. Hold the lock."""
    if step.largest >= LARGE_BYTES:
        _reserve_memory(step, results)
    if step.meets_cpu:
        follow_cpu_work(step, inputs, results)


def follow_cpu_work(step: Step, inputs: Sequence[Value], results: Sequence[Value]) -> None:
    """Add up the work that is pending on the CPU stream, until a result goes to the GPU."""
    if step.stream != "cpu":
        handovers.add(inputs)
        if not step.work:
            return
    earlier = [value.cpu_work for value in inputs if value.depth and hasattr(value, "cpu_work")]
    work = CpuWork(step.work, earlier)
    for value in results:
        value.cpu_work = work
    if step.stream != "cpu" or any(value.spec.device is not CPU for value in results):
        handovers.add(results)


def _reserve_memory(step: Step, results: Sequence[Value]) -> None:
    nbytes = sum(value.spec.nbytes for value in results)
    if ledger.reserve(nbytes, results):
        return
    for value in results:  # only later is it known whether the input is still in use
        value.depth, value.must_reuse_memory = SET_ASIDE, True
    if step.op.kind not in (POINTWISE, SELECTION) or results[0].spec not in step.inputs:
        raise no_room_error(nbytes)
