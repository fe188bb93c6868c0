"""What a few steps need beyond the hot path: memory for large results, and care for CPU work.

Call these under the lock, once the step is in the graph.
"""

from __future__ import annotations

from collections.abc import Sequence

from lucid._core.base.devices import CPU
from lucid._core.base.limits import no_room_error
from lucid._core.dispatch.ops import POINTWISE, SELECTION
from lucid._core.dispatch.steps import Step
from lucid._core.lazy.computing import handovers
from lucid._core.lazy.ledger import ledger
from lucid._core.lazy.values import SET_ASIDE, CpuWork, Value


def follow_cpu_work(step: Step, inputs: Sequence[Value], results: Sequence[Value]) -> None:
    """Add up the work that is pending on the CPU stream, until a result goes to the GPU.

    On a Mac every op on "cpu" comes here, so that case makes no further Python call.
    """
    if step.stream != "cpu":
        handovers.add(inputs)
        if not step.work:
            return
    work: CpuWork = [step.work]
    for value in inputs:
        if value.depth and hasattr(value, "cpu_work"):
            work.append(value.cpu_work)
    goes_to_gpu = step.stream != "cpu"
    for value in results:
        value.cpu_work = work
        if value.spec.device is not CPU:
            goes_to_gpu = True
    if goes_to_gpu:
        handovers.add(results)


def reserve_memory(step: Step, results: Sequence[Value]) -> None:
    """Raise unless there is room for the results, or a chance that they need none."""
    nbytes = sum(value.spec.nbytes for value in results)
    if ledger.reserve(nbytes, results):
        return
    for value in results:  # only later is it known whether the input is still in use
        value.depth, value.must_reuse_memory = SET_ASIDE, True
    if step.op.kind not in (POINTWISE, SELECTION) or results[0].spec not in step.inputs:
        raise no_room_error(nbytes)
