"""Backward passes from several results, or to chosen inputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

from lucid._core.api.decorators import op
from lucid._core.base.errors import AutogradError, InvalidArgument
from lucid._ops.basics.creation import zeros_like
from lucid._ops.basics.gradients import accumulate_gradients, gradients
from lucid._tensor import Tensor
from lucid.autograd._batches import batched_gradients


@op(planned=False)
def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensor | Sequence[Tensor] | None = None,
) -> None:
    """Like `Tensor.backward`, for the sum of several results, in one pass.

    Args:
        tensors: The results to differentiate.
        grad_tensors: For each result, the weight of each element. One real number needs none.
        retain_graph: Keep the saved values for another pass. Defaults to `create_graph`.
        create_graph: Record this pass, so that the gradients can be differentiated in turn.
        inputs: Fill in `.grad` for these tensors only.

    Raises:
        AutogradError: If a result does not require grad, or its graph was freed.

    Example:
        >>> x = lucid.tensor(3.0, requires_grad=True)
        >>> lucid.autograd.backward([x * x, 2 * x])
        >>> x.grad
        tensor(8.)
    """
    accumulate_gradients(tensors, grad_tensors, retain_graph, create_graph, inputs)


@op(planned=False)
def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """Return the gradient of `outputs` for each of `inputs`, and leave every `.grad` alone.

    Args:
        outputs: The results to differentiate.
        inputs: The tensors to differentiate by.
        grad_outputs: The weight of each element of each result.
        retain_graph: Keep the saved values for another pass. Defaults to `create_graph`.
        create_graph: Record this pass, so that the gradients can be differentiated in turn.
        only_inputs: Has no effect, as in PyTorch.
        allow_unused: Give None for an input that the outputs do not depend on, and do not raise.
        is_grads_batched: The weights have a further first dimension, and each row gives one row
            of the gradients. The pass then runs under `vmap`.
        materialize_grads: Give zeros for an input that the outputs do not depend on.

    Returns:
        A tuple with a gradient for each input, also for a single one.

    Raises:
        AutogradError: If an output or an input does not require grad, or an input is unused.

    Example:
        >>> x = lucid.tensor(2.0, requires_grad=True)
        >>> (slope,) = lucid.autograd.grad(x**3, x, create_graph=True)
        >>> slope.item(), lucid.autograd.grad(slope, x)
        (12.0, (tensor(12.),))
    """
    if materialize_grads and allow_unused is False:
        raise InvalidArgument("materialize_grads=True needs allow_unused to be True or unset")
    listed = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if is_grads_batched:
        roots = [outputs] if isinstance(outputs, Tensor) else outputs
        weights = grad_outputs if isinstance(grad_outputs, Sequence) else [grad_outputs]
        grads = batched_gradients(roots, listed, weights, retain_graph, create_graph)
    else:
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
