"""Steps on the "meta" device, which give the specs of their results and compute nothing."""

from __future__ import annotations

import mlx.core as mx

from lucid._core.base.devices import META
from lucid._core.base.errors import LucidError, kernel_error, no_values_error
from lucid._core.base.limits import allocations
from lucid._core.base.streams import lock, streams
from lucid._core.dispatch.steps import Step
from lucid._core.lazy.values import Value, meta_value


def results_on_meta(step: Step) -> list[Value]:
    """Return the results of a step. Its first run builds the kernel's graph, and drops that."""
    if step.device is not META:
        raise no_values_error()
    if not step.outputs:
        with lock:
            try:
                allocations.are_real = False
                cpu = streams["cpu"]
                step.run_first([mx.zeros(x.shape, x.dtype._mlx, stream=cpu) for x in step.inputs])
            except LucidError:
                raise
            except (ValueError, IndexError, OverflowError, RuntimeError) as error:
                raise kernel_error(error) from error
            finally:
                allocations.are_real = True
    return [*map(meta_value, step.outputs)]
