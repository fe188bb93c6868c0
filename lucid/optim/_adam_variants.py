"""Adamax, NAdam and RAdam."""

from __future__ import annotations

import math
from dataclasses import dataclass

import mlx.core as mx

from lucid.optim._adam import AdamRule
from lucid.optim._kernel_optimizer import Arrays, KernelOptimizer, hyperparameter, move_average
from lucid.optim._optimizer import Group, Params

# Of x**2, x**4 and so on in `1 - x / expm1(x) - x / 2`; exact in float64 up to the limit.
_SERIES, _SERIES_LIMIT = (-1 / 12, 1 / 720, -1 / 30240, 1 / 1209600, -1 / 47900160), 0.25


@dataclass(frozen=True)
class _AdamaxRule(AdamRule):
    def numbers(self, group: Group) -> dict[str, float]:
        numbers = super().numbers(group)
        return numbers | {"beta2": 1 - numbers["weight2"]}

    def state_names(self) -> tuple[str, ...]:
        return ("step", "exp_avg", "exp_inf")

    def at_step(self, step: mx.array, numbers: Arrays) -> Arrays:
        return numbers | _kept_apart(step_size=numbers["lr"] / _correction(step, numbers, 1))

    def update(self, param: mx.array, grad: mx.array, state: Arrays, numbers: Arrays) -> mx.array:
        param, grad = self.decayed(param, grad, numbers)
        mean = move_average(state, "exp_avg", grad, numbers["weight1"])
        peak = mx.abs(grad) + numbers["eps"]
        if "exp_inf" in state:
            peak = mx.maximum(numbers["beta2"] * state["exp_inf"], peak)
        state["exp_inf"] = peak
        return param - numbers["step_size"] * mean / peak


@dataclass(frozen=True)
class _NAdamRule(AdamRule):
    def numbers(self, group: Group) -> dict[str, float]:
        numbers = super().numbers(group)
        rate = math.log(0.96) * hyperparameter(group["momentum_decay"], "momentum_decay")
        return numbers | {"beta1": 1 - numbers["weight1"], "warming": rate}

    def state_names(self) -> tuple[str, ...]:
        return ("step", "mu_product", "exp_avg", "exp_avg_sq")

    def at_step(self, step: mx.array, numbers: Arrays) -> Arrays:
        def momentum(step: mx.array) -> mx.array:
            return numbers["beta1"] * (1 - mx.expm1(step * numbers["warming"])) / 2

        root2 = mx.sqrt(_correction(step, numbers, 2))
        return numbers | _kept_apart(mu=momentum(step), next_mu=momentum(step + 1), root2=root2)

    def update(self, param: mx.array, grad: mx.array, state: Arrays, numbers: Arrays) -> mx.array:
        param, grad = self.decayed(param, grad, numbers)
        mu, next_mu = numbers["mu"], numbers["next_mu"]
        state["mu_product"] = state.get("mu_product", 1) * mu.astype(mx.float32)
        product = state["mu_product"].astype(mu.dtype)
        mean = move_average(state, "exp_avg", grad, numbers["weight1"])
        square = move_average(state, "exp_avg_sq", mx.square(grad), numbers["weight2"])
        ahead = (1 - mu) / (1 - product) * grad + next_mu / (1 - product * next_mu) * mean
        return param - numbers["lr"] * ahead / (mx.sqrt(square) / numbers["root2"] + numbers["eps"])


@dataclass(frozen=True)
class _RAdamRule(AdamRule):
    def numbers(self, group: Group) -> dict[str, float]:
        numbers = super().numbers(group)
        longest, span = 2 / numbers["weight2"] - 1, -2 / numbers["log_beta2"]
        return numbers | {"longest": longest, "span": span, "offset": longest - span}

    def state_names(self) -> tuple[str, ...]:
        return ("step", "exp_avg", "exp_avg_sq")

    def at_step(self, step: mx.array, numbers: Arrays) -> Arrays:
        # The usual form of this length subtracts two large numbers, which float32 cannot afford.
        x, longest = -step * numbers["log_beta2"], numbers["longest"]
        series = mx.zeros_like(x)
        for coefficient in reversed(_SERIES):
            series = (series + mx.array(coefficient, x.dtype)) * mx.square(x)
        filled = mx.where(x < _SERIES_LIMIT, x / 2 + series, 1 - x / mx.expm1(x))
        length = numbers["offset"] + numbers["span"] * filled
        trust = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
        return numbers | _kept_apart(
            step_size=numbers["lr"] / _correction(step, numbers, 1),
            adapts=length > 5,
            rectifier=mx.sqrt(trust * _correction(step, numbers, 2)),
        )

    def update(self, param: mx.array, grad: mx.array, state: Arrays, numbers: Arrays) -> mx.array:
        param, grad = self.decayed(param, grad, numbers)
        mean = move_average(state, "exp_avg", grad, numbers["weight1"])
        square = move_average(state, "exp_avg_sq", mx.square(grad), numbers["weight2"])
        scaled = mean * numbers["rectifier"] / (mx.sqrt(square) + numbers["eps"])
        return param - numbers["step_size"] * mx.where(numbers["adapts"], scaled, mean)


def _correction(step: mx.array, numbers: Arrays, which: int) -> mx.array:
    """Return `1 - beta**step` for the first or second beta, without cancellation."""
    return -mx.expm1(step * numbers[f"log_beta{which}"])


def _kept_apart(**scalars: mx.array) -> Arrays:
    """Keep scalars out of a fused kernel, which would work them out again for each element."""
    return {name: mx.contiguous(each) for name, each in scalars.items()}


class Adamax(KernelOptimizer):
    """Adam with a fading maximum in place of the root mean square.

    For a parameter `p` with the gradient `g`, at step `t`:

        m = beta1 * m + (1 - beta1) * g
        v = max(beta2 * v, abs(g) + eps)
        p -= lr * m / (1 - beta1**t) / v

    Args:
        params: The tensors to update, or dicts that each hold `"params"` and any settings of their
            own.
        lr: The learning rate.
        betas: How much of `m`, and of `v`, each step keeps: at least 0 and below 1.
        eps: Keeps the divisor above zero.
        weight_decay: Adds `weight_decay * p` to the gradient.
        foreach: Changes nothing: a group is always updated at once.
        maximize: Climb the gradient instead of descending it.
        differentiable: Must be False.
        capturable: Changes nothing: `lucid.compile` can always trace a step.

    Raises:
        InvalidArgument: A number is negative, not finite or out of its range, now or at a step.

    Example:
        >>> p = lucid.tensor(1.0, requires_grad=True)
        >>> optimizer = lucid.optim.Adamax([p], lr=0.1)
        >>> p.square().backward()
        >>> optimizer.step()
        >>> round(p.item(), 3)
        0.9
    """

    _rule = _AdamaxRule

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)


class NAdam(KernelOptimizer):
    """Adam with Nesterov's momentum, which warms up.

    For a parameter `p` with the gradient `g`, at step `t`:

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        mu[t] = beta1 * (1 - 0.96 ** (t * momentum_decay) / 2)
        c[t] = 1 - mu[1] * ... * mu[t]
        ahead = (1 - mu[t]) * g / c[t] + mu[t + 1] * m / c[t + 1]
        p -= lr * ahead / (sqrt(v / (1 - beta2**t)) + eps)

    Args:
        params: The tensors to update, or dicts that each hold `"params"` and any settings of their
            own.
        lr: The learning rate.
        betas: How much of `m`, and of `v`, each step keeps: at least 0 and below 1.
        eps: Keeps the divisor above zero.
        weight_decay: Adds `weight_decay * p` to the gradient.
        momentum_decay: How fast `mu` rises from half of `beta1` to all of it.
        decoupled_weight_decay: Multiply `p` by `1 - lr * weight_decay` instead, as `AdamW` does.
        foreach: Changes nothing: a group is always updated at once.
        maximize: Climb the gradient instead of descending it.
        capturable: Changes nothing: `lucid.compile` can always trace a step.
        differentiable: Must be False.

    Raises:
        InvalidArgument: A number is negative, not finite or out of its range, now or at a step.

    Example:
        >>> p = lucid.tensor(1.0, requires_grad=True)
        >>> optimizer = lucid.optim.NAdam([p], lr=0.1)
        >>> p.square().backward()
        >>> optimizer.step()
        >>> round(p.item(), 3)
        0.894
    """

    _rule = _NAdamRule

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)


class RAdam(KernelOptimizer):
    """Adam that uses plain momentum until `v` has seen enough gradients, and so needs no warm-up.

    For a parameter `p` with the gradient `g`, at step `t`:

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        N = 2 / (1 - beta2) - 1
        n = N - 2 * t * beta2**t / (1 - beta2**t)
        r = sqrt((n - 4) * (n - 2) * N / ((N - 4) * (N - 2) * n) * (1 - beta2**t))
        p -= lr * m / (1 - beta1**t) * (r / (sqrt(v) + eps) if n > 5 else 1)

    Args:
        params: The tensors to update, or dicts that each hold `"params"` and any settings of their
            own.
        lr: The learning rate.
        betas: How much of `m`, and of `v`, each step keeps: at least 0 and below 1.
        eps: Keeps the divisor above zero.
        weight_decay: Adds `weight_decay * p` to the gradient.
        decoupled_weight_decay: Multiply `p` by `1 - lr * weight_decay` instead, as `AdamW` does.
        foreach: Changes nothing: a group is always updated at once.
        maximize: Climb the gradient instead of descending it.
        capturable: Changes nothing: `lucid.compile` can always trace a step.
        differentiable: Must be False.

    Raises:
        InvalidArgument: A number is negative, not finite or out of its range, now or at a step.

    Example:
        >>> p = lucid.tensor(1.0, requires_grad=True)
        >>> optimizer = lucid.optim.RAdam([p], lr=0.1)
        >>> p.square().backward()
        >>> optimizer.step()
        >>> round(p.item(), 3)
        0.8
    """

    _rule = _RAdamRule

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)
