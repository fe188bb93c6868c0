"""The second table: names that honestly do nothing.

Each is a hint to a compiler that Lucid does not have, a setting that changes no result, or a
question about absent hardware, to which the answer is no.
"""

from __future__ import annotations

import contextlib
import enum
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from lucid._core.base.errors import warn
from lucid._core.base.streams import metal_is_usable
from lucid.torch import _kinds


def _each(names: str, member: object) -> dict[str, Any]:
    return dict.fromkeys(names.split(), member)


def _giving(answer: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


_nothing, _no, _zero = _giving(None), _giving(False), _giving(0)


def _itself(given: Any, *args: object, **kwargs: object) -> Any:
    return given


def _decorator(function: Any = None, *args: object, **kwargs: object) -> Any:
    """Serve as `@hint` and as `@hint(settings)`."""
    return function if callable(function) else _itself


class _Block(contextlib.ContextDecorator, contextlib.nullcontext[None]):
    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()


def _detect_anomaly(mode: bool = True, check_nan: bool = True) -> _Block:
    if mode:
        warn("Lucid does not look for NaN in backward; check .grad, or use register_hook")
    return _Block()


def _use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    if mode and metal_is_usable():
        warn("on Metal, scatters and the gradients of gathers add in an order that can vary")


_ABSENT_HARDWARE = {
    **_each("is_available is_initialized is_bf16_supported is_current_stream_capturing", _no),
    **_each("device_count memory_allocated memory_reserved max_memory_allocated", _zero),
    **_each("empty_cache manual_seed manual_seed_all seed seed_all set_rng_state_all", _nothing),
    "get_rng_state_all": list,
}
_SDP_BACKENDS = "MATH FLASH_ATTENTION EFFICIENT_ATTENTION CUDNN_ATTENTION OVERRIDEABLE"

NAMES: dict[str, dict[str, Any]] = {
    "torch": {
        **_each("set_num_threads set_num_interop_threads set_float32_matmul_precision", _nothing),
        **_each("_check_is_size clear_autocast_cache set_warn_always", _nothing),
        **_each("get_num_threads get_num_interop_threads", _giving(1)),
        **_each("are_deterministic_algorithms_enabled is_anomaly_enabled is_storage", _no),
        **_each("set_flush_denormal is_autocast_cache_enabled", _no),
        "get_float32_matmul_precision": _giving("highest"),
        "use_deterministic_algorithms": _use_deterministic_algorithms,
        "channels_last": _kinds.channels_last,
        "channels_last_3d": _kinds.channels_last_3d,
        **{
            name: _kinds.memory_format(name)
            for name in ("contiguous_format", "legacy_contiguous_format", "preserve_format")
        },
    },
    "torch._C": {
        **_each("_get_tracing_state _log_api_usage_once", _nothing),
        **_each("DisableTorchFunction DisableTorchFunctionSubclass", _Block),
        **_each("_dispatch_has_kernel_for_dispatch_key _are_functorch_transforms_active", _no),
        "_disabled_torch_function_impl": None,
        "DispatchKey": enum.Enum("DispatchKey", "AutocastCPU AutocastCUDA AutocastXPU"),
        "DispatchKeySet": lambda key: frozenset([key]),
    },
    "torch._dynamo": {
        **_each("allow_in_graph assume_constant_result disable", _decorator),
        **_each("graph_break mark_dynamic mark_static mark_static_address", _nothing),
        **_each("maybe_mark_dynamic reset", _nothing),
        "is_compiling": _no,
        "config": SimpleNamespace(cache_size_limit=8, recompile_limit=8, suppress_errors=False),
    },
    "torch._dynamo._trace_wrapped_higher_order_op": {"TransformGetItemToIndex": _Block},
    "torch._dynamo.utils": {"is_compile_supported": _no},
    "torch._inductor.config": {"fx_graph_cache": False, "triton": SimpleNamespace()},
    "torch.accelerator": {
        **_each("empty_cache set_device_index", _nothing),
        "device_index": _Block,
    },
    "torch.autograd": _each("detect_anomaly set_detect_anomaly", _detect_anomaly),
    "torch.autograd.profiler": {"record_function": _Block},
    "torch.backends.cuda": {
        **_each("is_built flash_sdp_enabled mem_efficient_sdp_enabled", _no),
        **_each("enable_cudnn_sdp enable_flash_sdp enable_math_sdp", _nothing),
        "enable_mem_efficient_sdp": _nothing,
        "matmul": SimpleNamespace(allow_tf32=False, fp32_precision="none"),
        "sdp_kernel": _Block,
    },
    "torch.backends.cudnn": {
        **_each("allow_tf32 benchmark deterministic enabled", False),
        "flags": _Block,
        "is_available": _no,
        "version": _nothing,
    },
    "torch.backends.mkldnn": {"is_available": _no, "enabled": False},
    "torch.backends.opt_einsum": {"is_available": _no, "enabled": False},
    "torch.compiler": {
        **_each("allow_in_graph assume_constant_result disable", _decorator),
        **_each("is_compiling is_dynamo_compiling is_exporting", _no),
        **_each("cudagraph_mark_step_begin reset", _nothing),
        "set_stance": _Block,
    },
    "torch.cpu": {"set_device": _nothing},
    "torch.cuda": _ABSENT_HARDWARE,
    "torch.distributed": _each(
        """is_available is_initialized is_gloo_available is_mpi_available is_nccl_available
        is_torchelastic_launched is_xccl_available""",
        _no,
    ),
    "torch.fx": {"wrap": _itself},
    "torch.fx._symbolic_trace": _each("is_fx_tracing is_fx_symbolic_tracing", _no),
    "torch.jit": {
        **_each("export ignore interface script script_if_tracing unused", _decorator),
        **_each("_overload _overload_method _script_if_tracing", _decorator),
        **_each("is_scripting is_tracing", _no),
        "annotate": lambda the_type, the_value: the_value,
        "Final": typing.Final,
        "TracerWarning": type("TracerWarning", (Warning,), {}),
    },
    "torch.jit.annotations": {
        **{name: getattr(typing, name) for name in ("Dict", "List", "Optional", "Tuple")},
        **_each("BroadcastingList2 BroadcastingList3", list),
    },
    "torch.library": {"register_fake": lambda op, func=None, **kwargs: func or _itself},
    "torch.mps": {"empty_cache": _nothing},
    "torch.mtia": {"is_available": _no},
    "torch.multiprocessing": {"set_sharing_strategy": _nothing},
    "torch.nn.attention": {
        "SDPBackend": enum.Enum("SDPBackend", _SDP_BACKENDS),
        "sdpa_kernel": _Block,
    },
    "torch.onnx": {"is_in_onnx_export": _no, "register_custom_op_symbolic": _nothing},
    "torch.onnx.symbolic_helper": {"parse_args": _giving(_itself)},
    "torch.overrides": _each(
        "has_torch_function has_torch_function_unary has_torch_function_variadic", _no
    ),
    "torch.profiler": {"record_function": _Block},
    "torch.version": _each("cuda hip xpu", None),
    "torch.xpu": _ABSENT_HARDWARE,
}

TENSOR_MEMBERS = {
    **_each("is_mkldnn is_nested is_quantized is_sparse_csr is_xla is_xpu", False),
    **_each("is_conj is_inference is_neg is_pinned is_shared", _no),
    **_each("pin_memory resolve_neg to_dense", _itself),
}
