"""RMSprop."""

from __future__ import annotations

from dataclasses import dataclass

import mlx.core as mx

from lucid.optim._kernel_optimizer import (
    Arrays,
    KernelOptimizer,
    Rule,
    descent_gradient,
    hyperparameter,
    move_average,
)
from lucid.optim._optimizer import Group, Params


@dataclass(frozen=True)
class _RMSpropRule(Rule):
    maximize: bool
    decays: bool
    has_momentum: bool
    centered: bool

    @classmethod
    def of(cls, group: Group) -> Rule:
        keys = ("maximize", "weight_decay", "momentum", "centered")
        return cls(*[bool(group[key]) for key in keys])

    def numbers(self, group: Group) -> dict[str, float]:
        keys = ("lr", "eps", "weight_decay", "momentum")
        numbers = {key: hyperparameter(group[key], key) for key in keys}
        return {**numbers, "weight": 1 - hyperparameter(group["alpha"], "alpha")}

    def state_names(self) -> tuple[str, ...]:
        names = ("step", "square_avg")
        return names + ("momentum_buffer",) * self.has_momentum + ("grad_avg",) * self.centered

    def update(self, param: mx.array, grad: mx.array, state: Arrays, numbers: Arrays) -> mx.array:
        grad = descent_gradient(self, param, grad, numbers)
        spread = move_average(state, "square_avg", mx.square(grad), numbers["weight"])
        if self.centered:  # under a steady gradient, rounding can make the difference negative
            mean = move_average(state, "grad_avg", grad, numbers["weight"])
            spread = mx.maximum(spread - mx.square(mean), 0)
        direction = grad / (mx.sqrt(spread) + numbers["eps"])
        if self.has_momentum:
            if "momentum_buffer" in state:
                direction = numbers["momentum"] * state["momentum_buffer"] + direction
            state["momentum_buffer"] = direction
        return param - numbers["lr"] * direction


class RMSprop(KernelOptimizer):
    """Divides the gradient by its running root mean square.

    For a parameter `p` with the gradient `g`:

        v = alpha * v + (1 - alpha) * g**2
        b = momentum * b + g / (sqrt(v) + eps)
        p -= lr * b

    Args:
        params: The tensors to update, or dicts that each hold `"params"` and any settings of their
            own.
        lr: The learning rate.
        alpha: How much of `v` each step keeps.
        eps: Keeps the divisor above zero.
        weight_decay: Adds `weight_decay * p` to the gradient.
        momentum: How much of `b` each step keeps.
        centered: Take the square of the running mean of `g` from `v`, which gives a variance.
        capturable: Changes nothing: `lucid.compile` can always trace a step.
        foreach: Changes nothing: a group is always updated at once.
        maximize: Climb the gradient instead of descending it.
        differentiable: Must be False.

    Raises:
        InvalidArgument: A number is negative, not finite or out of its range, now or at a step.

    Example:
        >>> p = lucid.tensor(1.0, requires_grad=True)
        >>> optimizer = lucid.optim.RMSprop([p])
        >>> p.square().backward()
        >>> optimizer.step()
        >>> round(p.item(), 3)
        0.9
    """

    _rule = _RMSpropRule

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)
