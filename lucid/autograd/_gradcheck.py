"""Testing derivatives against finite differences.

Jacobians are compared as real matrices on the host: a complex element counts as two real ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from lucid._core.api.arguments import as_real
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.errors import AutogradError, InvalidArgument, warn
from lucid._core.dispatch.casting import snapshot
from lucid._core.dispatch.constants import from_host
from lucid._core.dispatch.reading import host
from lucid._core.dispatch.writes import write
from lucid._core.tensor.base import Tensor
from lucid._ops.basics.creation import zeros_like
from lucid._ops.basics.gradients import gradients

Reals = npt.NDArray[np.float64]

_WEIGHT = -2.0  # not 1, so that a backward that ignores the incoming gradient is caught
_SMALLEST_SINGLE_STEP = 1e-4
_PRECISION_ADVICE = (
    "finite differences with so small an eps need float64, which only 'cpu' has: check "
    "x.detach().to('cpu', lucid.float64).requires_grad_(), or, for 'metal' and for complex "
    "input, pass eps=1e-2, atol=1e-2"
)


@op(planned=False)
def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Check the gradients of `func(*inputs)` against central differences, and return True.

    The defaults suit float64, and so `"cpu"`. In single precision, try `eps=1e-2, atol=1e-2`.

    Args:
        func: Returns a tensor or several. Those that require grad are checked.
        inputs: The arguments. Each tensor that requires grad is moved in place, an element at a
            time, and put back.
        eps: How far an element is moved to either side.
        atol: The absolute error allowed.
        rtol: The error allowed relative to the finite difference.
        raise_exception: Raise `AutogradError` at a mismatch. If not set, return False.

    Example:
        >>> x = lucid.tensor([0.5, 2.0], dtype=lucid.float64, requires_grad=True)
        >>> lucid.autograd.gradcheck(lucid.sin, x)
        True
    """
    args = _arguments(inputs)
    with GradMode(True):
        fault = _find_fault(lambda: _tensors(func(*args)), args, eps, atol, rtol, strict=False)
    return _verdict(fault, raise_exception)


@op(planned=False)
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Like `gradcheck`, for the second derivatives.

    Args:
        func: Returns a tensor or several.
        inputs: The arguments, as in `gradcheck`.
        grad_outputs: The weights of the outputs that require grad. By default they are fixed
            random numbers, and the derivatives by them are checked too.
        eps: How far an element is moved to either side.
        atol: The absolute error allowed.
        rtol: The error allowed relative to the finite difference.
        raise_exception: Raise `AutogradError` at a mismatch. If not set, return False.

    Example:
        >>> x = lucid.tensor([0.5, 2.0], dtype=lucid.float64, requires_grad=True)
        >>> lucid.autograd.gradgradcheck(lucid.sin, x)
        True
    """
    args = _arguments(inputs)
    variables = list(_variables(args).values())

    def outputs() -> list[Tensor]:
        return [each for each in _tensors(func(*args)) if each.requires_grad]

    def first_derivatives() -> list[Tensor]:
        grads = gradients(outputs(), variables, weights, retain_graph=True, create_graph=True)
        return [zeros_like(x) if g is None else g for x, g in zip(variables, grads, strict=True)]

    with GradMode(True):
        weights = _random_weights(outputs()) if grad_outputs is None else _tensors(grad_outputs)
        fault = _find_fault(first_derivatives, (*args, *weights), eps, atol, rtol, strict=True)
    return _verdict(fault and f"taking the gradients as outputs, {fault}", raise_exception)


def _find_fault(
    compute: Callable[[], list[Tensor]],
    args: Sequence[Any],
    eps: float,
    atol: float,
    rtol: float,
    strict: bool,
) -> str | None:
    """Describe the first wrong derivative. If `strict`, an output without history claims zero."""
    if not as_real(eps, "eps") > 0:
        raise InvalidArgument(f"eps must be positive, got {eps}")
    variables, advice = _variables(args), ""
    if eps < _SMALLEST_SINGLE_STEP and {x.dtype for x in variables.values()} != {dtypes.float64}:
        warn(f"gradcheck: {_PRECISION_ADVICE}")
        advice = f"; {_PRECISION_ADVICE}"
    outputs = compute()
    checked = [i for i, y in enumerate(outputs) if y.requires_grad and not strict]
    checked = checked or [i for i, y in enumerate(outputs) if y.dtype._differentiable]
    claims = {i: _claimed_jacobians(outputs[i], list(variables.values())) for i in checked}
    for nth, (position, variable) in enumerate(variables.items()):
        for column, slopes in enumerate(_differences(compute, variable, eps)):
            for i in checked:
                claimed, measured = claims[i][nth][:, column], slopes[i]
                with np.errstate(invalid="ignore"):
                    close = np.abs(claimed - measured) <= atol + rtol * np.abs(measured)
                for row in np.flatnonzero(~(close & np.isfinite(measured))):
                    return (
                        f"the derivative of output {i}{_place(outputs[i], int(row))} by input "
                        f"{position}{_place(variable, column)} is {claimed[row] + 0:.6g}, but "
                        f"finite differences give {measured[row]:.6g}{advice}"
                    )
    return None


def _claimed_jacobians(output: Tensor, variables: list[Tensor]) -> list[Reals]:
    rows = _count(output)
    jacobians = [np.zeros((rows, _count(each))) for each in variables]
    for row in range(rows if output.requires_grad else 0):
        weight = _like(output, np.where(np.arange(rows) == row, _WEIGHT, 0))
        grads = gradients(output, variables, weight, retain_graph=True, create_graph=False)
        for jacobian, grad in zip(jacobians, grads, strict=True):
            if grad is not None:
                jacobian[row] = _reals(grad) / _WEIGHT
    return jacobians


def _differences(
    compute: Callable[[], list[Tensor]], variable: Tensor, eps: float
) -> list[list[Reals]]:
    """Return the slope of every output, for each element of `variable`."""
    original, start = snapshot(variable), _reals(variable)
    put = GradMode(False)(write)

    def moved(column: int, step: float) -> tuple[float, list[Reals]]:
        put(
            variable,
            _like(variable, np.where(np.arange(start.size) == column, start + step, start)),
        )
        return _reals(variable)[column], [_reals(each) for each in compute()]

    slopes = []
    try:
        for column in range(start.size):
            (right, above), (left, below) = moved(column, eps), moved(column, -eps)
            with np.errstate(all="ignore"):  # the step as it was rounded, which may be zero
                slopes.append([(a - b) / (right - left) for a, b in zip(above, below, strict=True)])
    finally:
        put(variable, original)
    return slopes


def _arguments(inputs: Tensor | Sequence[Any]) -> Sequence[Any]:
    return inputs if isinstance(inputs, tuple | list) else (inputs,)


def _tensors(outputs: Any) -> list[Tensor]:
    tensors = [each for each in _arguments(outputs) if isinstance(each, Tensor)]
    if not tensors:
        raise InvalidArgument(f"expected a tensor or a tuple of them, got {type(outputs).__name__}")
    return tensors


def _variables(args: Sequence[Any]) -> dict[int, Tensor]:
    found = {i: x for i, x in enumerate(args) if isinstance(x, Tensor) and x.requires_grad}
    if not found:
        raise InvalidArgument("no input requires grad, so there is nothing to check")
    return found


def _random_weights(outputs: list[Tensor]) -> list[Tensor]:
    rng = np.random.default_rng(0)
    return [_like(each, rng.uniform(-1, 1, _count(each))).requires_grad_() for each in outputs]


def _verdict(fault: str | None, raise_exception: bool) -> bool:
    if fault and raise_exception:
        raise AutogradError(fault)
    return not fault


def _count(tensor: Tensor) -> int:
    return math.prod(tensor.shape) * (2 if tensor.dtype.is_complex else 1)


def _reals(tensor: Tensor) -> Reals:
    wide = np.complex128 if tensor.dtype.is_complex else np.float64
    return host(tensor).astype(wide).ravel().view(np.float64)


def _like(tensor: Tensor, reals: Reals) -> Tensor:
    """Undo `_reals`."""
    data = reals.view(np.complex128) if tensor.dtype.is_complex else reals
    return from_host(data.reshape(tensor.shape), tensor.dtype, tensor.device)


def _place(tensor: Tensor, position: int) -> str:
    part = ""
    if tensor.dtype.is_complex:
        position, part = position // 2, (".real", ".imag")[position % 2]
    index = [int(each) for each in np.unravel_index(position, tensor.shape)]
    return f"{index or ''}{part}"
