"""Stochastic gradient descent."""

from __future__ import annotations

from dataclasses import dataclass

import mlx.core as mx

from lucid._core.api.arguments import as_real
from lucid._core.base.errors import InvalidArgument
from lucid.optim._kernel_optimizer import (
    Arrays,
    KernelOptimizer,
    Rule,
    descent_gradient,
    hyperparameter,
)
from lucid.optim._optimizer import Group, Params


@dataclass(frozen=True)
class _SGDRule(Rule):
    maximize: bool
    decays: bool
    has_momentum: bool
    dampened: bool
    nesterov: bool

    @classmethod
    def of(cls, group: Group) -> Rule:
        keys = ("maximize", "weight_decay", "momentum", "dampening", "nesterov")
        return cls(*[bool(group[key]) for key in keys])

    def numbers(self, group: Group) -> dict[str, float]:
        numbers = {
            key: hyperparameter(group[key], key) for key in ("lr", "weight_decay", "momentum")
        }
        return {**numbers, "undamped": 1.0 - as_real(group["dampening"], "dampening")}

    def state_names(self) -> tuple[str, ...]:
        return ("momentum_buffer",) if self.has_momentum else ()

    def update(self, param: mx.array, grad: mx.array, state: Arrays, numbers: Arrays) -> mx.array:
        grad = descent_gradient(self, param, grad, numbers)
        if self.has_momentum:
            velocity = grad  # the first step is not dampened
            if state:
                push = numbers["undamped"] * grad if self.dampened else grad
                velocity = numbers["momentum"] * state["momentum_buffer"] + push
            state["momentum_buffer"] = velocity
            grad = grad + numbers["momentum"] * velocity if self.nesterov else velocity
        return param - numbers["lr"] * grad


class SGD(KernelOptimizer):
    """Gradient descent, with optional momentum.

    For a parameter `p` with the gradient `g`:

        v = momentum * v + (1 - dampening) * g    # the first v is g
        p -= lr * v

    Args:
        params: The tensors to update, or dicts that each hold `"params"` and any settings of their
            own.
        lr: The learning rate.
        momentum: How much of `v` each step keeps. With 0, the step is `lr * g` and there is no
            state.
        dampening: How much of the gradient is left out of `v`.
        weight_decay: Adds `weight_decay * p` to the gradient.
        nesterov: Step along `g + momentum * v`. It needs a momentum and no dampening.
        maximize: Climb the gradient instead of descending it.
        foreach: Changes nothing: a group is always updated at once.
        differentiable: Must be False.
        fused: Changes nothing: the update is fused on Metal and under `lucid.compile`.

    Raises:
        InvalidArgument: A number is negative, not finite or out of its range, now or at a step.

    Example:
        >>> p = lucid.tensor(1.0, requires_grad=True)
        >>> optimizer = lucid.optim.SGD([p], lr=0.1)
        >>> p.square().backward()
        >>> optimizer.step()
        >>> round(p.item(), 3)
        0.8
    """

    _rule = _SGDRule

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (not momentum or dampening):
            raise InvalidArgument(
                "nesterov needs a momentum and no dampening, "
                f"got momentum={momentum} and dampening={dampening}"
            )
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
