"""Adam, with weight decay in the gradient or apart from it."""

from __future__ import annotations

import math
from collections.abc import Sized
from dataclasses import dataclass

import mlx.core as mx

from lucid._core.api.arguments import describe
from lucid._core.base.errors import InvalidArgument
from lucid.optim._kernel_optimizer import (
    Arrays,
    KernelOptimizer,
    Rule,
    hyperparameter,
    move_average,
)
from lucid.optim._optimizer import Group, Params


@dataclass(frozen=True)
class AdamRule(Rule):
    """Adam's arithmetic. Its variants share the switches, the numbers and the weight decay."""

    maximize: bool
    decays: bool
    decoupled: bool
    amsgrad: bool

    @classmethod
    def of(cls, group: Group) -> Rule:
        keys = ("maximize", "weight_decay", "decoupled_weight_decay", "amsgrad")
        return cls(*[bool(group.get(key)) for key in keys])

    def numbers(self, group: Group) -> dict[str, float]:
        lr, eps, decay = [hyperparameter(group[key], key) for key in ("lr", "eps", "weight_decay")]
        betas = group["betas"]
        if not isinstance(betas, Sized) or len(betas) != 2:
            raise InvalidArgument(f"betas must be two numbers, got {describe(betas)}")
        beta1, beta2 = [hyperparameter(beta, "each of betas", below=1) for beta in group["betas"]]
        return {
            "lr": lr,
            "eps": eps,
            "decay": 1 - lr * decay if self.decoupled else decay,
            "weight1": 1 - beta1,
            "weight2": 1 - beta2,
            "log_beta1": math.log(beta1) if beta1 else -math.inf,
            "log_beta2": math.log(beta2) if beta2 else -math.inf,
        }

    def state_names(self) -> tuple[str, ...]:
        names = ("step", "exp_avg", "exp_avg_sq")
        return (*names, "max_exp_avg_sq") if self.amsgrad else names

    def at_step(self, step: mx.array, numbers: Arrays) -> Arrays:
        # `1 - beta**step` would cancel to three or four good digits in float32.
        correction1 = -mx.expm1(step * numbers["log_beta1"])
        root2 = mx.sqrt(-mx.expm1(step * numbers["log_beta2"]))
        # The corrections are folded into the scalars, which saves passes over the parameter.
        # `contiguous` keeps them out of a fused kernel, which would redo them for each element.
        return numbers | {
            "step_size": mx.contiguous(numbers["lr"] * root2 / correction1),
            "eps": mx.contiguous(numbers["eps"] * root2),
        }

    def decayed(self, param: mx.array, grad: mx.array, numbers: Arrays) -> tuple[mx.array, ...]:
        """Return the parameter and the gradient to descend, after weight decay."""
        if self.maximize:
            grad = -grad
        if self.decays and self.decoupled:
            param = numbers["decay"] * param
        elif self.decays:
            grad = grad + numbers["decay"] * param
        return param, grad

    def update(self, param: mx.array, grad: mx.array, state: Arrays, numbers: Arrays) -> mx.array:
        param, grad = self.decayed(param, grad, numbers)
        mean = move_average(state, "exp_avg", grad, numbers["weight1"])
        square = move_average(state, "exp_avg_sq", mx.square(grad), numbers["weight2"])
        if self.amsgrad:
            square = mx.maximum(state.get("max_exp_avg_sq", square), square)
            state["max_exp_avg_sq"] = square
        return param - numbers["step_size"] * mean / (mx.sqrt(square) + numbers["eps"])


class Adam(KernelOptimizer):
    """Steps along the running mean of the gradient, scaled by its running root mean square.

    For a parameter `p` with the gradient `g`, at step `t`:

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        p -= lr * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t)) + eps)

    Args:
        params: The tensors to update, or dicts that each hold `"params"` and any settings of their
            own.
        lr: The learning rate.
        betas: How much of `m`, and of `v`, each step keeps: at least 0 and below 1.
        eps: Keeps the divisor above zero.
        weight_decay: Adds `weight_decay * p` to the gradient.
        amsgrad: Divide by the largest `v` so far.
        foreach: Changes nothing: a group is always updated at once.
        maximize: Climb the gradient instead of descending it.
        capturable: Changes nothing: `lucid.compile` can always trace a step.
        differentiable: Must be False.
        fused: Changes nothing: the update is fused on Metal and under `lucid.compile`.
        decoupled_weight_decay: Multiply `p` by `1 - lr * weight_decay` instead, as `AdamW` does.

    Raises:
        InvalidArgument: A number is negative, not finite or out of its range, now or at a step.

    Example:
        >>> p = lucid.tensor(1.0, requires_grad=True)
        >>> optimizer = lucid.optim.Adam([p], lr=0.1)
        >>> p.square().backward()
        >>> optimizer.step()
        >>> round(p.item(), 3)
        0.9
    """

    _rule = AdamRule

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, and stays out of the averages.

    For a parameter `p` with the gradient `g`, at step `t`:

        p *= 1 - lr * weight_decay
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        p -= lr * m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t)) + eps)

    Args:
        params: The tensors to update, or dicts that each hold `"params"` and any settings of their
            own.
        lr: The learning rate.
        betas: How much of `m`, and of `v`, each step keeps: at least 0 and below 1.
        eps: Keeps the divisor above zero.
        weight_decay: How fast the parameters shrink.
        amsgrad: Divide by the largest `v` so far.
        maximize: Climb the gradient instead of descending it.
        foreach: Changes nothing: a group is always updated at once.
        capturable: Changes nothing: `lucid.compile` can always trace a step.
        differentiable: Must be False.
        fused: Changes nothing: the update is fused on Metal and under `lucid.compile`.

    Raises:
        InvalidArgument: A number is negative, not finite or out of its range, now or at a step.

    Example:
        >>> p = lucid.tensor(1.0, requires_grad=True)
        >>> optimizer = lucid.optim.AdamW([p], lr=0.1)
        >>> p.square().backward()
        >>> optimizer.step()
        >>> round(p.item(), 3)
        0.899
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def _loaded_group(self, own: Group, saved: Group) -> Group:
        return super()._loaded_group(own, {**saved, "decoupled_weight_decay": True})
