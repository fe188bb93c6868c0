"""Switching autocast on and off, for one thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from lucid._core import Autocast, Tensor, cast
from lucid._core.api.arguments import describe
from lucid._core.api.trees import map_leaves
from lucid._core.base import dtypes
from lucid._core.base.context import Function, context, running_in
from lucid._core.base.devices import DeviceLike, device, get_default_device
from lucid._core.base.errors import InvalidArgument, InvalidType, warn
from lucid._core.base.interrupts import exit_doing

_DEVICE_TYPES = {"cpu": "cpu", "metal": "metal", "mps": "metal"}
_DEFAULT_DTYPES = (("cpu", dtypes.bfloat16), ("metal", dtypes.float16))


class autocast:
    """Run each op in the precision that suits it, in a `with` block or a decorated function.

    Matrix products, convolutions and attention cast their floating inputs down. Losses, and other
    ops that need range or accuracy, cast them to float32. The lists are PyTorch's. float64,
    in-place ops and calls with `out=` are left alone. Keep the parameters in float32. `backward`
    runs in the dtypes of the forward pass. The setting is per thread.

    Args:
        device_type: `"cpu"`, or `"metal"` (also `"mps"`). Only tensors on that device are cast.
        dtype: `lucid.bfloat16` or `lucid.float16`. By default that of the block around this one,
            or else bfloat16 on the CPU and float16 on Metal. To train in float16, use `GradScaler`.
        enabled: False switches autocast off, also inside another block.
        cache_enabled: Cast a parameter once, and keep the copy until the parameter is written or
            the outermost block ends. By default as in the block around this one, or else True.

    Example:
        >>> import lucid
        >>> layer, x = lucid.nn.Linear(4, 2), lucid.ones(3, 4)
        >>> with lucid.amp.autocast(x.device.type, lucid.bfloat16):
        ...     y = layer(x)
        ...     loss = lucid.nn.functional.mse_loss(y, lucid.zeros(3, 2))
        >>> y.dtype, loss.dtype
        (lucid.bfloat16, lucid.float32)
    """

    def __init__(
        self,
        device_type: DeviceLike,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self._device_type, outer = _type_of(device_type), _settings()
        if dtype is not None and not isinstance(dtype, dtypes.dtype):
            raise InvalidType(
                f"autocast: dtype must be lucid.bfloat16 or lucid.float16, got {describe(dtype)}"
            )
        self._dtype = dtype or outer.dtype_on(self._device_type)
        if enabled and self._dtype not in (dtypes.bfloat16, dtypes.float16):
            warn(f"autocast casts to bfloat16 or float16, so with {self._dtype} it is switched off")
            enabled = False
        self._enabled = bool(enabled)
        self._caches = outer.caches if cache_enabled is None else bool(cache_enabled)

    def __enter__(self) -> Self:
        outer, own = _settings(), {self._device_type}
        inner = replace(
            outer,
            enabled=outer.enabled | own if self._enabled else outer.enabled - own,
            chosen=tuple((dict(outer.chosen) | {self._device_type: self._dtype}).items()),
            caches=self._caches,
        )
        context.outer_autocasts += [context.autocast]  # Ctrl-C can strike after a call
        context.autocast = inner
        return self

    __exit__ = exit_doing(context, "restore_autocast")

    def __call__(self, function: Function) -> Function:
        """Return a function that runs `function` in this block."""
        return running_in(self, function)


def is_autocast_available(device_type: DeviceLike) -> bool:
    """Tell whether `autocast` takes this type of device."""
    return str(device_type) in _DEVICE_TYPES


def is_autocast_enabled(device_type: DeviceLike | None = None) -> bool:
    """Tell whether this thread has autocast on for a type of device, by default the default one."""
    return _type_of(device_type or get_default_device()) in _settings().enabled


def get_autocast_dtype(device_type: DeviceLike) -> dtypes.dtype:
    """Return the lower precision that autocast uses on a type of device, or would use."""
    return _settings().dtype_on(_type_of(device_type))


def custom_fwd(
    fwd: Callable[..., Any] | None = None,
    *,
    device_type: DeviceLike,
    cast_inputs: dtypes.dtype | None = None,
) -> Any:
    """Decorate the `forward(ctx, ...)` of an `autograd.Function`, for use under autocast.

    Args:
        fwd: The method. Leave it out to get a decorator.
        device_type: The type of device whose setting counts.
        cast_inputs: Under autocast, cast the floating arguments to this dtype, and run `forward`
            with autocast off. By default it runs with the caller's setting.

    Example:
        >>> class Square(lucid.autograd.Function):
        ...     @staticmethod
        ...     @lucid.amp.custom_fwd(device_type="cpu", cast_inputs=lucid.float32)
        ...     def forward(ctx, x):
        ...         return x @ x
        >>> with lucid.amp.autocast("cpu"):
        ...     Square.apply(lucid.eye(2, dtype=lucid.bfloat16, device="cpu")).dtype
        lucid.float32
    """
    name = _type_of(device_type)
    if fwd is None:
        return functools.partial(custom_fwd, device_type=name, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        settings = replace(_settings(), enabled=_settings().enabled & {name})
        dtype, enabled = settings.dtype_on(name), bool(settings.enabled)
        ctx._autocast = dtype, enabled and cast_inputs is None
        if cast_inputs is None or not enabled:
            return fwd(ctx, *args, **kwargs)

        def converted(leaf: Any) -> Any:
            is_cast = isinstance(leaf, Tensor) and settings.applies_to(leaf)
            return cast(leaf, cast_inputs) if is_cast else leaf

        with autocast(name, enabled=False):
            return fwd(ctx, *map_leaves(converted, args), **map_leaves(converted, kwargs))

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: DeviceLike) -> Any:
    """Decorate the `backward` of an `autograd.Function`, to run with the setting of its `forward`.

    That `forward` must have `custom_fwd`. Without these two, `backward` runs with autocast off.

    Args:
        bwd: The method. Leave it out to get a decorator.
        device_type: The type of device whose setting counts.
    """
    name = _type_of(device_type)
    if bwd is None:
        return functools.partial(custom_bwd, device_type=name)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        if not hasattr(ctx, "_autocast"):
            raise InvalidArgument("custom_bwd: decorate the function's forward with custom_fwd too")
        with autocast(name, *ctx._autocast):
            return bwd(ctx, *grads)

    return backward


def _settings() -> Autocast:
    return context.autocast or Autocast(frozenset(), _DEFAULT_DTYPES, True)


def _type_of(device_type: DeviceLike) -> str:
    """Return the name of a type of device, which this machine need not have."""
    name = str(device(device_type) if device_type == "auto" else device_type)
    if name not in _DEVICE_TYPES:
        raise InvalidArgument(
            f"autocast: unknown device type {device_type!r}; use 'cpu', 'metal' or x.device.type"
        )
    return _DEVICE_TYPES[name]
