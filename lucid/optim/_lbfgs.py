"""L-BFGS. Its state has PyTorch's names, and belongs to the first parameter."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from lucid._core import Tensor, snapshot
from lucid._core.api.arguments import as_int, describe
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics.creation import zeros_like
from lucid._ops.shapes.join import cat, stack
from lucid.optim._kernel_optimizer import hyperparameter
from lucid.optim._line_search import Trial, WolfeSearch
from lucid.optim._optimizer import Group, Optimizer, Params

_LEAST_CURVATURE = 1e-10  # a change that shows less would spoil the estimate


class LBFGS(Optimizer):
    """A quasi-Newton method, for smooth losses that are computed on all the data.

    It estimates the curvature from the latest changes of the parameters and of the gradient. One
    `step` makes several iterations and reads the loss after each, so it cannot be compiled. All
    the parameters form one group, on one device.

    Args:
        params: The tensors to update.
        lr: The length of a step, or the first that a line search tries.
        max_iter: The most iterations in one `step`.
        max_eval: The calls of the closure after which a `step` ends; by default `max_iter * 5 //
            4`.
        tolerance_grad: Stop once no element of the gradient is larger.
        tolerance_change: Stop once the loss or the parameters change by less.
        history_size: How many changes to keep. Each takes twice the memory of the parameters.
        line_search_fn: None for steps of a fixed length, or `"strong_wolfe"`.

    Raises:
        InvalidArgument: There are several groups, or a setting is out of its range.

    Example:
        >>> p = lucid.zeros(2, requires_grad=True)
        >>> optimizer = lucid.optim.LBFGS([p], line_search_fn="strong_wolfe")
        >>> def closure():
        ...     optimizer.zero_grad()
        ...     loss = (p - lucid.tensor([3.0, -1.0])).square().sum()
        ...     loss.backward()
        ...     return loss
        >>> first_loss = optimizer.step(closure)
        >>> p.detach().round(decimals=3)
        tensor([ 3., -1.])
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": as_int(max_iter, "max_iter") * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        """Take the one group. A second one raises."""
        if self.param_groups:
            raise InvalidArgument("LBFGS treats its parameters as one vector, so give it one group")
        super().add_param_group(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Make up to `max_iter` iterations.

        Args:
            closure: Clears the gradients, computes the loss, calls `backward` and returns the loss.

        Returns:
            What the first call of `closure` returned.
        """
        if not callable(closure):
            raise InvalidType(
                f"LBFGS.step needs a closure that computes the loss again, got {describe(closure)}"
            )
        (group,) = self.param_groups
        self._check_group(group)
        problem, state = _Problem(group["params"], closure), self.state[group["params"][0]]
        state.update({key: state.get(key, 0) for key in ("func_evals", "n_iter")})
        try:
            with GradMode(False):
                first_loss, grad = problem.evaluate()
                _minimise(problem, float(first_loss), grad, group, state)
        finally:
            state["func_evals"] += problem.evaluations
        return first_loss

    def _check_group(self, group: Group) -> None:
        hyperparameter(group["lr"], "lr")
        if as_int(group["history_size"], "history_size") < 1:
            raise InvalidArgument(f"history_size must be at least 1, got {group['history_size']}")
        if (search := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise InvalidArgument(f"line_search_fn must be None or 'strong_wolfe', got {search!r}")


class _Problem:
    """The parameters as one real vector, and the loss as a function of that."""

    def __init__(self, params: list[Tensor], closure: Callable[[], Any]) -> None:
        self._params, self._closure = params, closure
        self.evaluations = 0

    def evaluate(self) -> tuple[Any, Tensor]:
        self.evaluations += 1
        with GradMode(True):
            loss = self._closure()
        grads = [zeros_like(each) if each.grad is None else each.grad for each in self._params]
        real = [stack([each.real, each.imag], -1) if each.is_complex() else each for each in grads]
        return loss, cat([each.reshape(-1) for each in real])

    def move(self, direction: Tensor, length: float) -> None:
        sizes = [each.numel() * (1 + each.is_complex()) for each in self._params]
        for param, part in zip(self._params, direction.split(sizes), strict=True):
            change = part[::2] + 1j * part[1::2] if param.is_complex() else part
            param.add_(length * change.reshape(param.shape))

    def attempt(self, direction: Tensor, length: float) -> Trial:
        before = [snapshot(each) for each in self._params]
        self.move(direction, length)
        try:
            loss, grad = self.evaluate()
        finally:
            for param, old in zip(self._params, before, strict=True):
                param.copy_(old)
        return Trial(length, float(loss), grad, float(grad.dot(direction)))


def _minimise(
    problem: _Problem, loss: float, grad: Tensor, group: Group, state: dict[str, Any]
) -> None:
    tolerance = group["tolerance_change"]
    for remaining in reversed(range(group["max_iter"])):
        if _largest(grad) <= group["tolerance_grad"]:
            return
        length = float(group["lr"])
        if state["n_iter"]:
            _remember(state, grad, group["history_size"])
            direction = _direction(state, grad)
        else:  # nothing is known of the scale yet
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
            direction, length = -grad, length / max(1.0, float(grad.abs().sum()))
        state.update(n_iter=state["n_iter"] + 1, prev_flat_grad=grad, prev_loss=loss)
        state.update(d=direction, t=length)
        if (slope := float(grad.dot(direction))) > -tolerance:
            return
        reach = _largest(direction)
        if group["line_search_fn"]:
            search = WolfeSearch(
                partial(problem.attempt, direction),
                Trial(0.0, loss, grad, slope),
                reach,
                retries=group["max_eval"] - problem.evaluations,
            )
            state["t"], loss, grad, _ = search.run(length)
        problem.move(direction, state["t"])
        if remaining and not group["line_search_fn"]:
            result, grad = problem.evaluate()
            loss = float(result)
        has_stalled = reach * state["t"] <= tolerance or abs(loss - state["prev_loss"]) < tolerance
        if has_stalled or problem.evaluations >= group["max_eval"]:
            return


def _remember(state: dict[str, Any], grad: Tensor, history_size: int) -> None:
    """Add the latest changes of the gradient and of the parameters to the history."""
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    if float(curvature := change.dot(move)) > _LEAST_CURVATURE:
        for key, latest in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[key] = [*state[key], latest][-history_size:]
        state["H_diag"] = curvature / change.dot(change)
    state["al"] = [None] * history_size  # PyTorch's scratch space, which its checkpoints hold


def _direction(state: dict[str, Any], grad: Tensor) -> Tensor:
    """Return the estimated inverse Hessian times `-grad`, by the two-loop recursion."""
    columns: list[list[Tensor]] = [state[key] for key in ("old_dirs", "old_stps", "ro")]
    history = list(zip(*columns, strict=True))
    direction = grad.neg()
    shares: list[Tensor] = []
    for change, move, weight in reversed(history):
        shares.append(move.dot(direction) * weight)
        direction = direction.sub(shares[-1] * change)
    direction = direction.mul(state["H_diag"])
    for change, move, weight in history:
        direction = direction.add((shares.pop() - change.dot(direction) * weight) * move)
    return direction


def _largest(vector: Tensor) -> float:
    return float(vector.abs().amax())
