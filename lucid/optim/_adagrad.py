"""Adagrad, and Adadelta, which grew out of it."""

from __future__ import annotations

from dataclasses import dataclass

import mlx.core as mx

from lucid._core import snapshot
from lucid._core.base import dtypes
from lucid._core.base.errors import InvalidArgument
from lucid._ops.basics.creation import full
from lucid.optim._kernel_optimizer import (
    Arrays,
    KernelOptimizer,
    Rule,
    descent_gradient,
    hyperparameter,
    move_average,
    state_dtype,
)
from lucid.optim._optimizer import Group, Params


@dataclass(frozen=True)
class _AdagradRule(Rule):
    maximize: bool
    decays: bool

    @classmethod
    def of(cls, group: Group) -> Rule:
        return cls(bool(group["maximize"]), bool(group["weight_decay"]))

    def numbers(self, group: Group) -> dict[str, float]:
        keys = ("lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps")
        return {key: hyperparameter(group[key], key) for key in keys}

    def state_names(self) -> tuple[str, ...]:
        return ("step", "sum")

    def at_step(self, step: mx.array, numbers: Arrays) -> Arrays:
        lr = numbers["lr"] / (1 + (step - 1) * numbers["lr_decay"])
        return numbers | {"lr": mx.contiguous(lr)}  # which keeps it out of a fused kernel

    def update(self, param: mx.array, grad: mx.array, state: Arrays, numbers: Arrays) -> mx.array:
        grad = descent_gradient(self, param, grad, numbers)
        state["sum"] = state.get("sum", numbers["initial_accumulator_value"]) + mx.square(grad)
        return param - numbers["lr"] * grad / (mx.sqrt(state["sum"]) + numbers["eps"])


@dataclass(frozen=True)
class _AdadeltaRule(Rule):
    maximize: bool
    decays: bool

    @classmethod
    def of(cls, group: Group) -> Rule:
        return cls(bool(group["maximize"]), bool(group["weight_decay"]))

    def numbers(self, group: Group) -> dict[str, float]:
        if (rho := hyperparameter(group["rho"], "rho")) > 1:
            raise InvalidArgument(f"rho must be at most 1, got {rho}")
        numbers = {key: hyperparameter(group[key], key) for key in ("lr", "eps", "weight_decay")}
        return numbers | {"weight": 1 - rho}

    def state_names(self) -> tuple[str, ...]:
        return ("step", "square_avg", "acc_delta")

    def update(self, param: mx.array, grad: mx.array, state: Arrays, numbers: Arrays) -> mx.array:
        grad, eps = descent_gradient(self, param, grad, numbers), numbers["eps"]
        square = move_average(state, "square_avg", mx.square(grad), numbers["weight"])
        delta = mx.sqrt(state.get("acc_delta", 0) + eps) / mx.sqrt(square + eps) * grad
        move_average(state, "acc_delta", mx.square(delta), numbers["weight"])
        return param - numbers["lr"] * delta


class Adagrad(KernelOptimizer):
    """Gives each element a rate that falls with the sum of its squared gradients.

    For a parameter `p` with the gradient `g`, at step `t`:

        s += g**2
        p -= lr / (1 + (t - 1) * lr_decay) * g / (sqrt(s) + eps)

    Args:
        params: The tensors to update, or dicts that each hold `"params"` and any settings of their
            own.
        lr: The learning rate.
        lr_decay: How fast the learning rate falls with the number of steps.
        weight_decay: Adds `weight_decay * p` to the gradient.
        initial_accumulator_value: What `s` starts from.
        eps: Keeps the divisor above zero.
        foreach: Changes nothing: a group is always updated at once.
        maximize: Climb the gradient instead of descending it.
        differentiable: Must be False.
        fused: Changes nothing: the update is fused on Metal and under `lucid.compile`.

    Raises:
        InvalidArgument: A number is negative, not finite or out of its range, now or at a step.

    Example:
        >>> p = lucid.tensor(1.0, requires_grad=True)
        >>> optimizer = lucid.optim.Adagrad([p], lr=0.1)
        >>> p.square().backward()
        >>> optimizer.step()
        >>> round(p.item(), 3)
        0.9
    """

    _rule = _AdagradRule

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        """Optimise more parameters, and start their sums."""
        super().add_param_group(param_group)
        start, params = self.defaults["initial_accumulator_value"], param_group["params"]
        zeros = {
            each.device: full((), 0, dtype=dtypes.float32, device=each.device) for each in params
        }
        for param in params:
            value = complex(start, start) if param.is_complex() else start
            self.state[param] = {
                "step": snapshot(zeros[param.device]),  # one value, so that they share the counting
                "sum": full(
                    param.shape, value, dtype=state_dtype("sum", param), device=param.device
                ),
            }


class Adadelta(KernelOptimizer):
    """Scales the gradient by the ratio of recent steps to recent gradients.

    For a parameter `p` with the gradient `g`:

        v = rho * v + (1 - rho) * g**2
        d = g * sqrt(u + eps) / sqrt(v + eps)
        u = rho * u + (1 - rho) * d**2
        p -= lr * d

    Args:
        params: The tensors to update, or dicts that each hold `"params"` and any settings of their
            own.
        lr: The learning rate.
        rho: How much of `v` and `u` each step keeps, from 0 to 1.
        eps: Keeps the divisor above zero, and sets the size of the first steps.
        weight_decay: Adds `weight_decay * p` to the gradient.
        foreach: Changes nothing: a group is always updated at once.
        capturable: Changes nothing: `lucid.compile` can always trace a step.
        maximize: Climb the gradient instead of descending it.
        differentiable: Must be False.

    Raises:
        InvalidArgument: A number is negative, not finite or out of its range, now or at a step.

    Example:
        >>> p = lucid.tensor(1.0, requires_grad=True)
        >>> optimizer = lucid.optim.Adadelta([p])
        >>> p.square().backward()
        >>> optimizer.step()
        >>> round(p.item(), 3)
        0.997
    """

    _rule = _AdadeltaRule

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "capturable": capturable,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)
