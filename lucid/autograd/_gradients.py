"""Backward passes from several results, or to chosen inputs."""

from __future__ import annotations

from typing import cast

from lucid._core.api.decorators import op
from lucid._core.base.errors import AutogradError, InvalidArgument
from lucid._ops.basics.creation import zeros_like
from lucid._ops.basics.gradients import Gradients, Tensors, accumulate_gradients, gradients
from lucid._tensor import Tensor


@op(planned=False)
def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Like `Tensor.backward`, for the sum of several results."""
    accumulate_gradients(tensors, grad_tensors, retain_graph, create_graph, inputs)


@op(planned=False)
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """Return the gradient of `outputs` for each of `inputs`, and leave every `.grad` alone.

    Args:
        outputs: The results to differentiate.
        inputs: The tensors to differentiate by.
        grad_outputs: The weight of each element of each result.
        retain_graph: Keep the saved values for another pass. Defaults to `create_graph`.
        create_graph: Record this pass, so that the gradients can be differentiated in turn.
        allow_unused: Give None for an input that the outputs do not depend on, and do not raise.
        materialize_grads: Give zeros for such an input.
    """
    if materialize_grads and allow_unused is False:
        raise InvalidArgument("materialize_grads=True needs allow_unused to be True or unset")
    listed = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    grads = gradients(outputs, listed, grad_outputs, retain_graph, create_graph)
    for position, (input, each) in enumerate(zip(listed, grads, strict=True)):
        if each is None and materialize_grads:
            grads[position] = zeros_like(input, requires_grad=create_graph)
        elif each is None and not allow_unused:
            raise AutogradError(
                f"the outputs do not depend on input {position}; "
                "pass allow_unused=True to get None for it"
            )
    return cast(tuple[Tensor, ...], tuple(grads))
