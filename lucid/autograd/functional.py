"""Jacobians, Hessians and their products with vectors, computed at once for given inputs.

Here `inputs` is a tensor or a tuple of them, and `func` takes them by position. `lucid.func` has
the same derivatives as functions that compose.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lucid._core.api.arguments import describe
from lucid._core.base.context import GradMode
from lucid._core.base.errors import AutogradError, InvalidArgument, InvalidType
from lucid._ops.basics.creation import arange, eye, ones_like, zeros_like
from lucid._ops.basics.gradients import gradients
from lucid._ops.shapes.join import stack
from lucid._tensor import Tensor
from lucid.autograd._batches import batched_gradients

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]


def vjp(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    v: Tensor | tuple[Tensor, ...] | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return a function's value, and the product of a vector with its Jacobian.

    Args:
        func: Returns a tensor or a tuple of them.
        inputs: Where to differentiate.
        v: A tensor for each output, of its shape. A single number needs none.
        create_graph: Record the computation, so that the results can be differentiated.
        strict: Raise where an output does not depend on an input, and do not give zeros.

    Returns:
        What `func` returns, and the product, which is shaped like the inputs.

    Example:
        >>> x = lucid.tensor([1.0, 2.0])
        >>> lucid.autograd.functional.vjp(lucid.square, x, lucid.ones(2))[1]
        tensor([2., 4.])
    """
    call = _Call(func, inputs, create_graph, strict)
    pulled = call.pull(call.outputs, call.inputs, _vectors(v, call.outputs), create_graph)
    return call.value(), _like(inputs, pulled)


def jvp(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    v: Tensor | tuple[Tensor, ...] | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return a function's value, and its derivative in a direction.

    Args:
        func: Returns a tensor or a tuple of them.
        inputs: Where to differentiate.
        v: A tensor for each input, of its shape. A single number needs none.
        create_graph: Record the computation, so that the results can be differentiated.
        strict: Raise where an output does not depend on an input, and do not give zeros.

    Returns:
        What `func` returns, and the product, which is shaped like the outputs.

    Example:
        >>> x = lucid.tensor([1.0, 2.0])
        >>> lucid.autograd.functional.jvp(lucid.square, x, lucid.ones(2))[1]
        tensor([2., 4.])
    """
    call = _Call(func, inputs, create_graph, strict)
    return call.value(), _like(call.returned, call.push(call.outputs, _vectors(v, call.inputs)))


def vhp(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    v: Tensor | tuple[Tensor, ...] | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Return a scalar function's value, and the product of a vector with its Hessian.

    Args:
        func: Returns a tensor of one element.
        inputs: Where to differentiate.
        v: A tensor for each input, of its shape. A single number needs none.
        create_graph: Record the computation, so that the results can be differentiated.
        strict: Raise where an output does not depend on an input, and do not give zeros.

    Returns:
        What `func` returns, and the product, which is shaped like the inputs.

    Example:
        >>> x = lucid.tensor([1.0, 2.0])
        >>> lucid.autograd.functional.vhp(lambda x: (x**3).sum(), x, lucid.ones(2))[1]
        tensor([ 6., 12.])
    """
    call = _Call(func, inputs, create_graph, strict)
    pulled = call.pull(call.gradient(), call.inputs, _vectors(v, call.inputs), create_graph)
    return call.value(), _like(inputs, pulled)


def hvp(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    v: Tensor | tuple[Tensor, ...] | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Like `vhp`, with the vector on the right. For a smooth function `vhp` is equal and faster.

    Args:
        func: Returns a tensor of one element.
        inputs: Where to differentiate.
        v: A tensor for each input, of its shape. A single number needs none.
        create_graph: Record the computation, so that the results can be differentiated.
        strict: Raise where an output does not depend on an input, and do not give zeros.

    Returns:
        What `func` returns, and the product, which is shaped like the inputs.

    Example:
        >>> x = lucid.tensor([1.0, 2.0])
        >>> lucid.autograd.functional.hvp(lambda x: (x**3).sum(), x, lucid.ones(2))[1]
        tensor([ 6., 12.])
    """
    call = _Call(func, inputs, create_graph, strict)
    return call.value(), _like(inputs, call.push(call.gradient(), _vectors(v, call.inputs)))


def jacobian(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Return the derivative of each element of the outputs by each element of the inputs.

    Args:
        func: Returns a tensor or a tuple of them.
        inputs: Where to differentiate.
        create_graph: Record the computation, so that the results can be differentiated.
        strict: Raise where an output does not depend on an input, and do not give zeros.
        vectorize: Do all the rows in one pass under `vmap`, and not in one pass each.
        strategy: `"reverse-mode"` or `"forward-mode"`. Both compute in reverse mode.

    Returns:
        A tensor of shape `output.shape + input.shape`. For tuples, entry `[i][j]` is that of
        output `i` and input `j`.

    Example:
        >>> lucid.autograd.functional.jacobian(lucid.square, lucid.tensor([1.0, 2.0])).tolist()
        [[2.0, 0.0], [0.0, 4.0]]
    """
    _check_strategy(strategy)
    call = _Call(func, inputs, create_graph, strict)
    return _like(call.returned, [_like(inputs, call.rows(y, vectorize)) for y in call.outputs])


def hessian(
    func: Callable[..., Any],
    inputs: Tensor | tuple[Tensor, ...],
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """Return the second derivatives of a scalar function.

    Args:
        func: Returns a tensor of one element.
        inputs: Where to differentiate.
        create_graph: Record the computation, so that the results can be differentiated.
        strict: Raise where an output does not depend on an input, and do not give zeros.
        vectorize: Do all the rows in one pass under `vmap`, and not in one pass each.
        outer_jacobian_strategy: As `strategy` in `jacobian`.

    Returns:
        A tensor of shape `input.shape + input.shape`. For a tuple, entry `[i][j]` is that of
        inputs `i` and `j`.

    Example:
        >>> lucid.autograd.functional.hessian(lucid.prod, lucid.tensor([2.0, 3.0])).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
    """
    _check_strategy(outer_jacobian_strategy)
    call = _Call(func, inputs, create_graph, strict)
    return _like(inputs, [_like(inputs, call.rows(y, vectorize)) for y in call.gradient()])


class _Call:
    """One recorded run of a function, on inputs that have places of their own on the tape."""

    def __init__(
        self, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool
    ) -> None:
        self._create_graph, self._strict = create_graph, strict
        with GradMode(True):
            self.inputs = [
                x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
                for x in _listed(inputs, "inputs")
            ]
            self.returned = func(*self.inputs)
        self.outputs = _listed(self.returned, "the function's result")

    def value(self) -> Any:
        """Return what the function returned, with its history only under `create_graph`."""
        return _like(self.returned, [y if self._create_graph else y.detach() for y in self.outputs])

    def pull(
        self, outputs: list[Tensor], inputs: list[Tensor], weights: Sequence[Tensor], record: bool
    ) -> list[Tensor]:
        """Return the gradient of the weighted outputs for each input."""
        kept = [i for i, output in enumerate(outputs) if output.requires_grad]
        found: Sequence[Tensor | None] = [None] * len(inputs)
        if kept:
            found = gradients(
                [outputs[i] for i in kept], inputs, [weights[i] for i in kept], True, record
            )
        if self._strict and (len(kept) < len(outputs) or any(each is None for each in found)):
            raise AutogradError(
                "an output, or a derivative, does not depend on an input; "
                "pass strict=False to get zeros for it"
            )
        return [
            zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found, strict=True)
        ]

    def push(self, outputs: list[Tensor], directions: list[Tensor]) -> list[Tensor]:
        """Return the derivative of each output in a direction."""
        # Pulling back is linear in the weights, so pulling back through it pushes forward.
        weights = [zeros_like(y, requires_grad=True) for y in outputs]
        pulled = self.pull(outputs, self.inputs, weights, True)
        return self.pull(pulled, weights, directions, self._create_graph)

    def gradient(self) -> list[Tensor]:
        """Return the recorded gradient of a scalar function."""
        if not isinstance(self.returned, Tensor) or self.returned.numel() != 1:
            raise AutogradError(
                f"the function must return one number, got {describe(self.returned)}"
            )
        return self.pull(self.outputs, self.inputs, [ones_like(self.returned)], True)

    def rows(self, output: Tensor, vectorize: bool) -> list[Tensor]:
        """Return the Jacobian of one output for each input."""
        count, inputs, record = output.numel(), self.inputs, self._create_graph
        found: Sequence[Tensor | None] = [None] * len(inputs)
        with GradMode(record):
            if count and vectorize and output.requires_grad and not self._strict:
                basis = eye(count, dtype=output.dtype, device=output.device).view(
                    count, *output.shape
                )
                found = batched_gradients([output], inputs, [basis], True, record)
            elif count:
                positions = arange(count, device=output.device).view(output.shape)
                rows = [self.pull([output], inputs, [positions == i], record) for i in range(count)]
                found = [stack(column) for column in zip(*rows, strict=True)]
            return [
                (x.new_zeros(count, *x.shape) if each is None else each).reshape(
                    output.shape + x.shape
                )
                for x, each in zip(inputs, found, strict=True)
            ]


def _listed(tensors: Any, name: str) -> list[Tensor]:
    listed = list(tensors) if isinstance(tensors, tuple) else [tensors]
    for each in listed:
        if not isinstance(each, Tensor):
            raise InvalidType(f"{name} must be a tensor or a tuple of them, got {describe(each)}")
    return listed


def _like(template: object, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(template, tuple) else items[0]


def _vectors(given: Any, tensors: list[Tensor]) -> list[Tensor]:
    if given is None and len(tensors) == 1 and tensors[0].numel() == 1:
        return [ones_like(tensors[0])]
    vectors = [] if given is None else _listed(given, "v")
    expected, shapes = [x.shape for x in tensors], [x.shape for x in vectors]
    if shapes != expected:
        raise InvalidArgument(f"expected v to have the shapes {expected}, got {shapes}")
    return vectors


def _check_strategy(strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise InvalidArgument(f"expected 'reverse-mode' or 'forward-mode', got {strategy!r}")
