"""Scaling the loss, so that small float16 gradients do not vanish."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, partial, reduce
from operator import or_
from typing import Any

import mlx.core as mx

from lucid._core import GENERAL, Op, Tensor, apply_recurring, is_unexpectedly_true, move, write
from lucid._core.api.arguments import as_int, as_real, describe
from lucid._core.base import devices, dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError
from lucid._core.base.situations import EAGER, ON_GPU
from lucid._ops.basics.creation import full
from lucid.optim import Optimizer
from lucid.optim._kernel_optimizer import KernelOptimizer

_SAVED = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")


class GradScaler:
    """Multiplies the loss by a large factor, and skips a step whose gradients then overflow.

    The factor shrinks after each overflow, and grows after a run of good steps. A skipped step
    leaves the parameters and the optimiser's state exactly as they were. With Lucid's optimisers
    nothing waits for the device once they have their state. To compile a step, list the scaler in
    `state=`. bfloat16 has the range of float32, and needs no scaler.

    Args:
        device: Where to keep the factor. By default, the default device. It serves any device.
        init_scale: The first factor.
        growth_factor: What the factor is multiplied by after `growth_interval` good steps.
        backoff_factor: What it is multiplied by after an overflow.
        growth_interval: How many good steps in a row make it grow.
        enabled: With False, `step` is the optimiser's own and the other methods do nothing.

    Example:
        >>> import lucid
        >>> model, x = lucid.nn.Linear(4, 1), lucid.ones(2, 4)
        >>> optimizer, scaler = lucid.optim.SGD(model.parameters()), lucid.amp.GradScaler()
        >>> with lucid.amp.autocast(x.device.type, lucid.float16):
        ...     loss = model(x).float().sum()
        >>> scaler.scale(loss).backward()
        >>> scaler.step(optimizer)  # skipped, since 65536 is too much for float16
        >>> scaler.update()
        >>> scaler.get_scale()
        32768.0
    """

    def __init__(
        self,
        device: devices.DeviceLike | None = None,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = bool(enabled)
        on = devices.as_device(device) if enabled else devices.CPU
        self._scale = full((), _as_scale(init_scale, "init_scale"), dtype=dtypes.float32, device=on)
        self._good_steps = full((), 0, dtype=dtypes.int32, device=on)
        self._growth_factor = _as_growth_factor(growth_factor)
        self._backoff_factor = _as_backoff_factor(backoff_factor)
        self._growth_interval = _as_growth_interval(growth_interval)
        # Since the last update: whether an optimiser's gradients overflowed, and it has stepped.
        self._unscaled: dict[Optimizer, tuple[Tensor | None, bool]] = {}

    def scale(self, outputs: Any) -> Any:
        """Return a loss, or each in a list, tuple or iterator, times the factor."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return outputs * move(self._scale, outputs.device)
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise InvalidType(f"GradScaler.scale: expected tensors, got {describe(outputs)}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients of an optimiser's parameters by the factor, as for clipping them.

        Call it at most once for each step, when the gradients are complete. Otherwise `step` does.
        """
        if not self._enabled:
            return
        if optimizer in self._unscaled:
            earlier = "step()" if self._unscaled[optimizer][1] else "unscale_()"
            raise LucidError(
                f"GradScaler.unscale_: {earlier} has already been called for this optimiser; "
                "call update() at the end of each step"
            )
        by_device: defaultdict[devices.device, list[Tensor]] = defaultdict(list)
        for param in Optimizer._params(optimizer):
            if (grad := param.grad) is not None:
                if grad.dtype is dtypes.float16:
                    raise InvalidArgument(
                        "GradScaler: float16 gradients would vanish when they are unscaled; keep "
                        "the parameters in float32, and let autocast cast them"
                    )
                by_device[grad.device].append(grad)
        flags = []
        with GradMode(False):
            for on, grads in by_device.items():
                flag, *unscaled = apply_recurring(_unscaling, (), move(self._scale, on), *grads)
                flags.append(flag)
                for grad, new in zip(grads, unscaled, strict=True):
                    write(grad, new)
        self._unscaled[optimizer] = reduce(or_, flags) if flags else None, False

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients and call `optimizer.step`, unless one of them is not finite.

        Args:
            optimizer: The optimiser to step.
            *args: Passed on to its `step`, but a closure raises.
            **kwargs: Likewise.

        Returns:
            What its `step` gave, or None if that was skipped.

        Raises:
            LucidError: No parameter has a gradient, or `update` has not followed the last step.
        """
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if kwargs.get("closure") is not None or (args and callable(args[0])):
            raise InvalidArgument(
                "GradScaler.step: a closure would make gradients that are not checked; "
                "call backward before step"
            )
        if optimizer not in self._unscaled:
            self.unscale_(optimizer)
        overflowed, has_stepped = self._unscaled[optimizer]
        if has_stepped:
            raise LucidError(
                "GradScaler.step: it has already been called for this optimiser; "
                "call update() at the end of each step"
            )
        if overflowed is None:
            del self._unscaled[optimizer]
            raise LucidError(
                "GradScaler.step: none of this optimiser's parameters has a gradient; "
                "call scaler.scale(loss).backward() first"
            )
        outcome = None
        if (
            isinstance(optimizer, KernelOptimizer)
            and not (args or kwargs)
            and optimizer._can_skip()
        ):
            optimizer._step_unless(overflowed)
        elif not is_unexpectedly_true(overflowed, "skips a step whose gradients overflowed"):
            outcome = optimizer.step(*args, **kwargs)
        self._unscaled[optimizer] = overflowed, True
        return outcome

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End a step, after every optimiser's: shrink the factor after an overflow, or let it grow.

        Args:
            new_scale: Set the factor to this number, or tensor of one element, instead.
        """
        if not self._enabled:
            return
        flags = [flag for flag, _ in self._unscaled.values() if flag is not None]
        with GradMode(False):
            if isinstance(new_scale, Tensor) and new_scale.numel() == 1:
                write(self._scale, new_scale.reshape(()))
            elif new_scale is not None:
                self._scale.fill_(_as_scale(new_scale, "new_scale"))
            elif flags:
                self._adapt(reduce(or_, flags))
            else:
                raise LucidError("GradScaler.update: no gradients were checked; call step first")
        self._unscaled.clear()

    def is_enabled(self) -> bool:
        """Tell whether this scaler does anything."""
        return self._enabled

    def get_scale(self) -> float:
        """Return the present factor, or 1 if the scaler is not enabled. This waits for it."""
        return float(self._scale.item()) if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """Return what the factor is multiplied by after a run of good steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Set what the factor is multiplied by after a run of good steps: more than 1."""
        self._growth_factor = _as_growth_factor(new_factor)

    def get_backoff_factor(self) -> float:
        """Return what the factor is multiplied by after an overflow."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Set what the factor is multiplied by after an overflow: between 0 and 1."""
        self._backoff_factor = _as_backoff_factor(new_factor)

    def get_growth_interval(self) -> int:
        """Return how many good steps in a row make the factor grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Set how many good steps in a row make the factor grow."""
        self._growth_interval = _as_growth_interval(new_interval)

    def state_dict(self) -> dict[str, Any]:
        """Return the factor and the settings, in PyTorch's layout. Call it after `update`."""
        if not self._enabled:
            return {}
        settings = self._growth_factor, self._backoff_factor, self._growth_interval
        values = self.get_scale(), *settings, self._good_steps.item()
        return dict(zip(_SAVED, values, strict=True))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from where `state_dict` was called. If that does not fit, nothing changes."""
        if not self._enabled:
            return
        if not isinstance(state_dict, Mapping) or not set(_SAVED) <= set(state_dict):
            raise InvalidArgument(
                f"GradScaler.load_state_dict: expected a dict with {', '.join(_SAVED)}, as from "
                f"a scaler that is enabled, got {describe(state_dict)}"
            )
        scale, growth, backoff, interval, good_steps = [state_dict[key] for key in _SAVED]
        scale = _as_scale(scale, "scale")
        settings = (
            _as_growth_factor(growth),
            _as_backoff_factor(backoff),
            _as_growth_interval(interval),
        )
        self._good_steps.fill_(as_int(good_steps, "_growth_tracker"))
        self._scale.fill_(scale)
        self._growth_factor, self._backoff_factor, self._growth_interval = settings

    def __lucid_tensors__(self) -> list[Any]:
        """Tell `compile` what a step changes."""
        return [self._scale, self._good_steps, self._unscaled]

    def _adapt(self, overflowed: Tensor) -> None:
        state = self._scale, self._good_steps
        settings = self._growth_factor, self._backoff_factor, self._growth_interval
        beside = [move(each, overflowed.device) for each in state]
        results = apply_recurring(_adapting, settings, overflowed, *beside)
        for target, new in zip(state, results, strict=True):
            write(target, new)


def _unscaling() -> Op:
    def kernel(unscale: Any, scale: mx.array, *grads: mx.array) -> list[mx.array]:
        inverse = 1 / scale
        unscaled, finite = zip(*[unscale(grad, inverse) for grad in grads], strict=True)
        return [~mx.stack([each.all() for each in finite]).all(), *unscaled]

    return Op(GENERAL, partial(kernel, _unscaled), routes={ON_GPU | EAGER: partial(kernel, _fused)})


def _unscaled(grad: mx.array, inverse: mx.array) -> tuple[mx.array, mx.array]:
    """Return a gradient in its true size, and where that is finite."""
    unscaled = (grad * inverse).astype(grad.dtype)
    return unscaled, mx.abs(unscaled).real < math.inf


def _fused(grad: mx.array, inverse: mx.array) -> tuple[mx.array, mx.array]:
    fuses = grad.size and grad.dtype != mx.complex64
    return (_compiled() if fuses else _unscaled)(grad, inverse)


@cache
def _compiled() -> Any:
    return mx.compile(_unscaled)


def _adapting(growth: float, backoff: float, interval: int) -> Op:
    def kernel(overflowed: mx.array, scale: mx.array, good_steps: mx.array) -> list[mx.array]:
        is_due, grown = good_steps + 1 >= interval, scale * growth
        if_good = mx.where(is_due & (grown < math.inf), grown, scale)
        return [
            mx.where(overflowed, scale * backoff, if_good),
            mx.where(overflowed | is_due, 0, good_steps + 1),
        ]

    return Op(GENERAL, kernel)


def _as_scale(value: Any, name: str) -> float:
    return _between(value, name, 0, mx.finfo(mx.float32).max)


def _as_growth_factor(value: Any) -> float:
    return _between(value, "growth_factor", 1, math.inf)


def _as_backoff_factor(value: Any) -> float:
    return _between(value, "backoff_factor", 0, 1)


def _as_growth_interval(value: Any) -> int:
    return int(_between(as_int(value, "growth_interval"), "growth_interval", 0, 2**31))


def _between(value: Any, name: str, low: float, high: float) -> float:
    number = as_real(value, name)
    if not low < number < high:
        raise InvalidArgument(
            f"GradScaler: {name} must be above {low} and below {high:.10g}, got {number}"
        )
    return float(number)
