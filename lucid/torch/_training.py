"""PyTorch's meaning where Lucid's optimisers, loaders and mixed precision have their own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from contextlib import ContextDecorator
from typing import Any, Self

import lucid
from lucid import amp
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, warn
from lucid._core.base.streams import metal_is_usable
from lucid._tensor import Tensor
from lucid.nn import utils
from lucid.nn._normalisation import _BatchNorm, _InstanceNorm
from lucid.optim import _kernel_optimizer, _optimizer
from lucid.torch import _checkpoint, _kinds, _serialization, _workers
from lucid.torch._refusing import refused
from lucid.utils import data


def _is_absent(device_type: object) -> bool:
    return _kinds.device(device_type).type not in ("cpu", "mps", "metal")


class autocast(ContextDecorator):
    """Lucid's `autocast`, except that for absent hardware it warns and does nothing."""

    def __init__(
        self,
        device_type: str,
        dtype: lucid.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self._block = None
        if not _is_absent(device_type):
            self._block = amp.autocast(
                _kinds.device(device_type).type, dtype, enabled, cache_enabled
            )
        elif enabled:
            warn(f"this machine has no {device_type!r}, so autocast is switched off")

    def __enter__(self) -> Self:
        if self._block is not None:
            self._block.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._block is not None:
            self._block.__exit__(*exception)


class GradScaler(amp.GradScaler):
    """Lucid's `GradScaler`, except that for CUDA, the default, it warns and is disabled."""

    def __init__(
        self,
        device: Any = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and _kinds.device(device).type == "cuda":
            warn("this machine has no CUDA, so GradScaler is disabled")
            enabled = False
        # The factor serves any device, and PyTorch accepts the name of one that is absent.
        on = "metal" if metal_is_usable() and _kinds.device(device).type == "mps" else "cpu"
        super().__init__(on, init_scale, growth_factor, backoff_factor, growth_interval, enabled)


def _on(device_type: str, base: Any) -> type:
    """Return the older form of a class, which has the type of device in its module's name."""

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if base is autocast:  # whose older form has `enabled` first
            kwargs, args = (
                dict(zip(("enabled", "dtype", "cache_enabled"), args, strict=False)) | kwargs,
                (),
            )
        base.__init__(self, device_type, *args, **kwargs)

    return type(
        base.__name__, (base,), {"__init__": __init__, "__module__": f"torch.{device_type}.amp"}
    )


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Tell whether autocast is on for a type of device."""
    return not _is_absent(device_type) and amp.is_autocast_enabled(device_type)


def get_autocast_dtype(device_type: str) -> lucid.dtype:
    """Return the lower precision that autocast uses on a type of device, or would use."""
    return lucid.float16 if _is_absent(device_type) else amp.get_autocast_dtype(device_type)


def _where_present(decorator: Callable[..., Any]) -> Callable[..., Any]:
    """Make `custom_fwd` or `custom_bwd` leave a method alone for a device that no tensor is on."""

    @functools.wraps(decorator)
    def decorate(method: Any = None, *, device_type: str, **options: Any) -> Any:
        if not _is_absent(device_type):
            return decorator(method, device_type=device_type, **options)
        return method or (lambda method: method)

    return decorate


def _clipping(clip: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse a repeated parameter, which Lucid would count once and PyTorch twice."""

    @functools.wraps(clip)
    def checked(parameters: Tensor | Iterable[Tensor], *args: Any, **kwargs: Any) -> Any:
        listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
        with_grad = [id(each) for each in listed if getattr(each, "grad", None) is not None]
        if len(set(with_grad)) < len(with_grad):
            raise InvalidArgument(f"{clip.__name__}: a parameter is listed twice; list it once")
        return clip(listed, *args, **kwargs)

    return checked


def _use_grad_for_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def in_its_mode(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        with GradMode(bool(optimizer.defaults.get("differentiable"))):
            return step(optimizer, *args, **kwargs)

    return in_its_mode


def _in(modules: str, **members: object) -> dict[str, Any]:
    return {f"{path}.{name}": each for path in modules.split() for name, each in members.items()}


_custom = {
    "custom_fwd": _where_present(amp.custom_fwd),
    "custom_bwd": _where_present(amp.custom_bwd),
}

REPLACEMENTS: dict[str, Any] = {
    **_in("torch torch.amp torch.amp.autocast_mode", autocast=autocast),
    **_in("torch torch.amp torch.amp.grad_scaler", GradScaler=GradScaler),
    **_in(
        "torch.amp torch.amp.autocast_mode",
        is_autocast_available=lambda device_type: str(device_type) != "meta",
        **_custom,
    ),
    **_in("torch.cpu.amp", autocast=_on("cpu", autocast), GradScaler=_on("cpu", GradScaler)),
    **_in("torch.cuda.amp torch.cuda.amp.autocast_mode", autocast=_on("cuda", autocast)),
    **_in("torch.cuda.amp torch.cuda.amp.grad_scaler", GradScaler=_on("cuda", GradScaler)),
    **_in(
        "torch.cuda.amp",
        **{name: functools.partial(each, device_type="cuda") for name, each in _custom.items()},
    ),
    **_in(
        "torch",
        get_autocast_cpu_dtype=functools.partial(get_autocast_dtype, "cpu"),
        get_autocast_dtype=get_autocast_dtype,
        get_autocast_gpu_dtype=functools.partial(get_autocast_dtype, "cuda"),
        is_autocast_cpu_enabled=functools.partial(is_autocast_enabled, "cpu"),
        is_autocast_enabled=is_autocast_enabled,
    ),
    **_in(
        "torch.utils.checkpoint",
        checkpoint=_checkpoint.checkpoint,
        checkpoint_sequential=_checkpoint.checkpoint_sequential,
        noop_context_fn=_checkpoint.noop_context_fn,
    ),
    "torch.nn.functional.batch_norm": _checkpoint.batch_norm,
    **{
        path: refused(path, "has no DataPipes; use an IterableDataset")
        for path in (
            "torch.utils.data.IterDataPipe",
            "torch.utils.data.MapDataPipe",
            "torch.utils.data.datapipes.iter.combinatorics.ShufflerIterDataPipe",
        )
    },
    **_in("torch torch.serialization", save=_serialization.save, load=_serialization.load),
    **_in(
        "torch.serialization",
        add_safe_globals=_serialization.add_safe_globals,
        clear_safe_globals=_serialization.clear_safe_globals,
        get_safe_globals=_serialization.get_safe_globals,
        safe_globals=_serialization.safe_globals,
    ),
    **_in(
        "torch.nn.utils torch.nn.utils.clip_grad",
        clip_grad_norm_=_clipping(utils.clip_grad_norm_),
        clip_grad_value_=utils.clip_grad_value_,
    ),
    **_in(
        "torch.optim.optimizer",
        _default_to_fused_or_foreach=lambda *args, **kwargs: (False, False),  # as on the CPU
        _use_grad_for_differentiable=_use_grad_for_differentiable,
        required=_optimizer.REQUIRED,
    ),
    **_in(
        "torch.utils.data.dataloader torch.utils.data._utils.collate",
        default_collate=data.default_collate,
        default_convert=data.default_convert,
    ),
}

_WITH_STATISTICS = [
    each for base in (_BatchNorm, _InstanceNorm) for each in (base, *base.__subclasses__())
]

PATCHES: list[tuple[Any, str, Any]] = [
    (_kernel_optimizer, "moment_dtype", lambda dtype: dtype),  # so half precision stays half
    *[(each, "forward", _checkpoint.counting_layer(each.forward)) for each in _WITH_STATISTICS],
    (data.DataLoader, "_new_workers", _workers.new_workers),
    (data.DataLoader, "_plan_epoch", _workers.plan_in_turns),
    # Optimisers written for PyTorch ask these whether a CUDA graph is being captured.
    (_optimizer.Optimizer, "_accelerator_graph_capture_health_check", lambda optimizer: None),
    (_optimizer.Optimizer, "_cuda_graph_capture_health_check", lambda optimizer: None),
]
