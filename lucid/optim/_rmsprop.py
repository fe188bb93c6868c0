"""RMSprop."""

from __future__ import annotations

from dataclasses import dataclass

import mlx.core as mx

from lucid.optim._kernel_optimizer import (
    Arrays,
    KernelOptimizer,
    Rule,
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
        if self.maximize:
            grad = -grad
        if self.decays:
            grad = grad + numbers["weight_decay"] * param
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
    """Divides the gradient by its running root mean square or, if `centered`, its deviation.

    `capturable` and `foreach` are accepted and change nothing; `lucid.compile` fuses the update.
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
