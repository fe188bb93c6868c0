"""The third table: names that libraries import or test for, and that raise when they are used."""

from __future__ import annotations

from typing import Any

from lucid._core.base.dtypes import Kind
from lucid.torch import _kinds
from lucid.torch._refusing import refused, refused_method

_CUDA = "has no CUDA; its GPU is 'mps'"
_SPARSE = "has no sparse tensors"
_SHARING = "cannot share a tensor between processes; send it through a queue"

# By the reason, which completes "... cannot be used on Lucid, which", and then by module.
_LEFT_OUT = {
    _CUDA: {
        "torch": "Stream",
        "torch.cuda": """
            CUDAGraph DoubleTensor Event FloatTensor HalfTensor LongTensor Stream StreamContext
            current_device current_stream device get_device_capability get_device_name
            get_device_properties get_rng_state graph mem_get_info reset_peak_memory_stats
            set_device set_rng_state stream synchronize
        """,
    },
    _SPARSE: {
        "torch": "sparse_coo_tensor sparse_csr_tensor spmm",
        "torch.sparse": "FloatTensor mm softmax sum",
    },
    "has no nested tensors; pad them, and pass a mask": {
        "torch.nested": "as_nested_tensor nested_tensor",
    },
    "has no fx, TorchScript files or torch.export; see lucid.compile and lucid.export": {
        "torch": "SymBool SymFloat SymInt",
        "torch._C": "Graph Value",
        "torch.export": "Dim ExportedProgram export load save",
        "torch.fx": "Graph GraphModule Interpreter Node Proxy Tracer symbolic_trace",
        "torch.fx.graph_module": "_CodeOnlyModule _USER_PRESERVED_ATTRIBUTES_KEY _copy_attr",
        "torch.fx.node": "Argument Node Target map_arg",
        "torch.fx.proxy": "Proxy TraceError",
        "torch.jit": "ScriptFunction ScriptModule freeze load save trace",
    },
    "does not write ONNX; see lucid.export": {
        "torch.onnx": "export",
        "torch.onnx.symbolic_opset11": "add select squeeze unsqueeze",
    },
    "runs no compiled extensions; see lucid.custom_op": {
        "torch._custom_ops": "custom_op impl impl_abstract",
        "torch.library": "Library define impl triton_op",
        "torch.utils.cpp_extension": "BuildExtension CUDAExtension CppExtension load load_inline",
    },
    "has no RPC": {"torch.distributed.rpc": "RRef init_rpc remote rpc_async rpc_sync shutdown"},
    "runs PyTorch programs in one process; see lucid.distributed": {
        "torch.distributed": """
            ProcessGroup ReduceOp all_gather all_reduce barrier broadcast destroy_process_group
            get_rank get_world_size init_process_group new_group
            all_gather_object broadcast_object_list
        """,
        "torch.distributed.algorithms.join": "Join",
        "torch.distributed.device_mesh": "DeviceMesh init_device_mesh",
        "torch.distributed.fsdp": "FSDPModule FullyShardedDataParallel fully_shard",
        "torch.distributed.tensor": "DTensor Partial Replicate Shard distribute_tensor",
        "torch.nn": "SyncBatchNorm",
        "torch.nn.modules": "SyncBatchNorm",
        "torch.nn.modules.batchnorm": "SyncBatchNorm",
        "torch.nn.parallel": "DistributedDataParallel",
        "torch.nn.parallel.distributed": "DistributedDataParallel",
    },
    "has no flex attention; use scaled_dot_product_attention, or attn_implementation='sdpa'": {
        "torch.nn.attention.flex_attention": """
            AuxRequest BlockMask _DEFAULT_SPARSE_BLOCK_SIZE create_block_mask flex_attention
        """,
    },
    "quantises with lucid.nn.quantize": {
        "torch": "quantize_per_channel quantize_per_tensor",
        "torch.ao.quantization": "DeQuantStub QuantStub convert prepare quantize_dynamic",
        "torch.quantization": "DeQuantStub QuantStub convert prepare quantize_dynamic",
    },
    "has no profiler; see lucid.explain and cProfile": {
        "torch.autograd.profiler": "profile",
        "torch.profiler": "ProfilerActivity profile schedule tensorboard_trace_handler",
    },
    "does not let Python intercept its ops or what they save": {
        "torch.autograd.graph": "save_on_cpu saved_tensors_hooks",
        "torch.overrides": "TorchFunctionMode handle_torch_function",
        "torch.utils._python_dispatch": "TorchDispatchMode",
    },
    "fetches weights, but no code; install the repository": {"torch.hub": "help list load"},
    "lacks it": {
        "torch": "_sample_dirichlet empty_strided",
        "torch._higher_order_ops.associative_scan": "associative_scan",
        "torch.masked": "mean var",
        "torch.nn": "AdaptiveLogSoftmaxWithLoss",
        "torch.nn.utils.fusion": "fuse_conv_bn_eval",
        "torch.utils._pytree": "_dict_flatten_with_keys",
    },
}
_DTYPES = {
    (1, Kind.FLOAT): """
        float4_e2m1fn_x2 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu
    """,
    (1, Kind.INTEGER): "qint8 quint8",
    (4, Kind.INTEGER): "qint32",
    (4, Kind.COMPLEX): "complex32",
    (16, Kind.COMPLEX): "complex128",
}


def _names() -> dict[str, dict[str, Any]]:
    top: dict[str, Any] = {
        name: _kinds.AbsentDType(name, *traits)
        for traits, names in _DTYPES.items()
        for name in names.split()
    }
    top.update(chalf=top["complex32"], cdouble=top["complex128"])
    top.update({name: _kinds.layout(name) for name in ("jagged", "sparse_coo", "sparse_csr")})
    modules = {"torch": top}
    for reason, by_module in _LEFT_OUT.items():
        for path, names in by_module.items():
            stand_ins = {name: refused(f"{path}.{name}", reason) for name in names.split()}
            modules.setdefault(path, {}).update(stand_ins)
    return modules


NAMES = _names()
TENSOR_MEMBERS = {
    name: refused_method(f"Tensor.{name}", reason)
    for name, reason in [("cuda", _CUDA), ("to_sparse_csr", _SPARSE), ("share_memory_", _SHARING)]
}
