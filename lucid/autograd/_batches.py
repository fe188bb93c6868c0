"""One backward pass for a batch of weights."""

from __future__ import annotations

from collections.abc import Sequence

from lucid._core.api.arguments import describe
from lucid._core.autograd.backward import backpropagate
from lucid._core.autograd.derivatives import conform
from lucid._core.base.context import GradMode
from lucid._core.base.errors import AutogradError
from lucid._core.tensor.base import Tensor, spec_of
from lucid._ops.basics.gradients import required_edge
from lucid._transforms.vmap import vmap


def batched_gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    weights: Sequence[Tensor | None],
    retain_graph: bool | None,
    create_graph: bool,
) -> list[Tensor | None]:
    """Like `gradients`, for each row of the weights."""
    shapes = [each.shape[1:] if isinstance(each, Tensor) else None for each in weights]
    if shapes != [each.shape for each in outputs]:
        raise AutogradError(
            "expected for each output a batch of gradients of its shape, got "
            + ", ".join(map(describe, weights))
        )
    # Inside `vmap` these tensors would be stand-ins, which have no history.
    roots = [(required_edge(each, "the result"), spec_of(each)) for each in outputs]
    edges = [required_edge(each, f"input {i}") for i, each in enumerate(inputs)]
    retain = create_graph if retain_graph is None else retain_graph

    def pull(*rows: Tensor) -> dict[int, Tensor]:
        seeds = [(edge, conform(row, spec)) for (edge, spec), row in zip(roots, rows, strict=True)]
        found = backpropagate(seeds, set(edges), retain, create_graph)
        return {position: found[edge] for position, edge in enumerate(edges) if edge in found}

    with GradMode(create_graph):
        grads = vmap(pull)(*weights)
    return [grads.get(position) for position in range(len(inputs))]
