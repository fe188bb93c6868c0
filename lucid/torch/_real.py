"""The first table: names that do what PyTorch's do."""

from __future__ import annotations

import multiprocessing
import re
from collections.abc import Iterable
from functools import partial
from pkgutil import iter_modules
from types import ModuleType
from typing import Any
from urllib.parse import urlparse

import mlx.core as mx
from tqdm import tqdm  # type: ignore[import-untyped]

import lucid
import lucid.torch
from lucid import autograd, distributions, nn, optim, special
from lucid._core.base.streams import metal_is_usable
from lucid.nn import (
    _backward_hooks,
    _convolution,
    _dropout,
    _hooks,
    _losses,
    _normalisation,
    _state,
    functional as F,
)
from lucid.nn._hook_handles import RemovableHandle
from lucid.nn.utils import parametrizations, parametrize
from lucid.torch import (
    _arrays,
    _compiling,
    _constructors,
    _downloads,
    _functions,
    _kinds,
    _machine,
    _memory,
    _python_ops,
    _tensorboard,
    _training,
    _trees,
)
from lucid.torch._size import Size
from lucid.torch._version import VERSION, TorchVersion
from lucid.utils import checkpoint, data


def _named(owner: object, names: str) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names.split()}


def _all_of(module: ModuleType, but: str = "") -> dict[str, Any]:
    """Return a public module's names, without its submodules and those that PyTorch lacks."""
    members = {name: getattr(module, name) for name in {*module.__all__} - {*but.split()}}
    return {name: each for name, each in members.items() if not isinstance(each, ModuleType)}


def _submodules(package: str, owner: object, **names: str) -> dict[str, dict[str, Any]]:
    return {f"{package}.{module}": _named(owner, each) for module, each in names.items()}


def _repeating(count: int) -> Any:
    return lambda value: tuple(value) if isinstance(value, Iterable) else (value,) * count


_LUCIDS_OWN = """
    AutogradError CannotShare DeviceUnavailable DivisionByZero GatherWarning InvalidArgument
    InvalidDimension InvalidIndex InvalidType Labels LucidError LucidWarning MissingAttribute
    OutOfMemory TensorBlock TensorMap TraceError Unsupported async_eval custom_op dequantize explain
    export from_mlx get_active_memory get_bytes_read get_peak_memory iota load_exported quantize
    quantized_matmul reset_peak_memory set_progress_enabled slice_block synchronize
"""
_LIKE_BUILTINS = "abs all any bool complex float int max min pow round sum"
_FACTORIES = """
    arange bartlett_window blackman_window empty empty_like eye full full_like hamming_window
    hann_window kaiser_window linspace logspace ones ones_like rand rand_like randint randint_like
    randn randn_like randperm scalar_tensor tensor zeros zeros_like
"""
_IN_PLACE = """
    abs_ ceil_ clamp_ clamp_max_ clamp_min_ clip_ cos_ detach_ erf_ exp_ fill_ floor_ log_ log1p_
    nan_to_num_ neg_ reciprocal_ relu_ round_ rsqrt_ sigmoid_ sin_ sqrt_ square_ tanh_ zero_
"""
_FROM_FUNCTIONAL = """
    adaptive_avg_pool1d avg_pool1d bilinear celu channel_shuffle conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity dropout group_norm
    hardshrink layer_norm max_pool1d max_pool2d max_pool3d pairwise_distance pixel_shuffle
    pixel_unshuffle prelu rms_norm selu threshold
"""
_FOR_EACH = """
    abs add addcdiv addcmul clamp_max clamp_min div exp lerp maximum minimum mul neg pow reciprocal
    sign sqrt sub
"""
_RANDOM = "get_rng_state initial_seed manual_seed seed set_rng_state"
SPLITS = "chunk dsplit hsplit split split_with_sizes tensor_split unbind vsplit"

# Libraries replace the functions of `nn.init`, and Lucid's layers must see that.
SHARED_MODULES = {"torch.nn.init": nn.init}
_DISTRIBUTIONS = [each.name for each in iter_modules(distributions.__path__) if each.name[0] != "_"]
SHARED_MODULES |= {
    f"torch.distributions.{name}": getattr(distributions, name) for name in _DISTRIBUTIONS
}

_TOP_LEVEL = {
    **_all_of(lucid, but=_LUCIDS_OWN),
    **_named(lucid, _LIKE_BUILTINS),
    **_named(lucid.Tensor, _IN_PLACE),
    **_named(F, _FROM_FUNCTIONAL),
    **_named(_functions, "constant_pad_nd gather get_device typename"),
    **_named(_arrays, "as_tensor from_numpy"),
    **_named(_constructors, "asarray set_default_tensor_type"),
    **_named(_kinds, "device finfo layout memory_format strided"),
    **_named(_memory, "UntypedStorage frombuffer"),
    **_named(_machine, "Event get_device_module"),
    **_constructors.TENSOR_TYPES,
    **{name: _constructors.factory(each) for name, each in _named(lucid, _FACTORIES).items()},
    **{name: _functions.giving_a_tuple(each) for name, each in _named(lucid, SPLITS).items()},
    **{
        f"_foreach_{name}": _functions.for_each(name)
        for stem in _FOR_EACH.split()
        for name in (stem, f"{stem}_")
    },
    **{f"_foreach_{name}": _functions.for_each(name) for name in ("copy_", "norm", "zero_")},
    "__version__": VERSION,
    "_assert": _functions.require_true,
    "_assert_async": _functions.require_true,
    "_check": _functions.require_true,
    "_check_tensor_all": _functions.require_true,
    "_check_tensor_all_with": _functions.require_with,
    "_check_with": _functions.require_with,
    "_softmax_backward_data": _functions.softmax_backward,
    "OutOfMemoryError": lucid.OutOfMemory,
    "Size": Size,
    "broadcast_shapes": lambda *shapes: Size(lucid.broadcast_shapes(*shapes)),
    "clone": _functions.in_any_memory_format(lucid.clone),
    "compile": _compiling.compile,
    "ops": _python_ops.Ops(),
    "torch": lucid.torch,
    "sym_float": float,
    "sym_int": int,
    "sym_max": max,
    "sym_min": min,
}

_LAYERS = _all_of(nn, but="KVCache QuantizedEmbedding QuantizedLinear quantize")
# PyTorch's module for each layer, by a pattern of its name. Imports and pickles use these paths.
_LAYER_HOMES = {
    "activation": r"LU6?$|Sigmoid|Tanh|^Hard|Soft[mps]|Mish|Threshold|MultiheadAttention",
    "batchnorm": "BatchNorm",
    "channelshuffle": "ChannelShuffle",
    "container": "Sequential|List|Dict",
    "conv": "Conv",
    "distance": "Similarity|Distance$",
    "dropout": "Dropout",
    "flatten": "Flatten|Unflatten",
    "fold": "Fold|Unfold",
    "instancenorm": "InstanceNorm",
    "linear": "^Linear|^Bilinear|Identity",
    "loss": "Loss",
    "normalization": "(Layer|Group|RMS|Response)Norm",
    "padding": "Pad",
    "pixelshuffle": "Pixel",
    "pooling": "Pool|Unpool",
    "rnn": "RNN|LSTM|GRU",
    "sparse": "^Embedding",
    "transformer": "Transformer",
    "upsampling": "Upsampl",
}
_BASE_CLASSES = {
    "batchnorm": _named(_normalisation, "_BatchNorm _NormBase"),
    "conv": _named(_convolution, "_ConvNd"),
    "dropout": {"_DropoutNd": _dropout._Dropout},
    "instancenorm": _named(_normalisation, "_InstanceNorm"),
    "linear": {"NonDynamicallyQuantizableLinear": nn.Linear},
    "loss": _named(_losses, "_Loss _WeightedLoss"),
}


def _layers(pattern: str) -> dict[str, Any]:
    return {name: layer for name, layer in _LAYERS.items() if re.search(pattern, name)}


NAMES: dict[str, dict[str, Any]] = {
    "torch": _TOP_LEVEL,
    "torch._dynamo.eval_frame": _named(_compiling, "OptimizedModule"),
    "torch.accelerator": {
        **_named(_machine, "current_accelerator device_count synchronize"),
        "is_available": metal_is_usable,
    },
    "torch.autograd": {
        **_all_of(autograd, but="FunctionCtx once_differentiable"),
        "Variable": _constructors.variable,
    },
    "torch.autograd.function": _all_of(autograd.function),
    "torch.autograd.functional": _all_of(autograd.functional),
    "torch.autograd.grad_mode": _named(lucid, "enable_grad inference_mode no_grad"),
    "torch.backends.mps": {
        "is_available": metal_is_usable,
        "is_built": metal_is_usable,
        "is_macos_or_newer": _machine.is_macos_or_newer,
    },
    "torch.cpu": {"is_available": lambda: True, "synchronize": _machine.synchronize},
    "torch.cuda": {"OutOfMemoryError": lucid.OutOfMemory},
    "torch.distributions": _all_of(distributions),
    **{f"torch.distributions.{name}": {} for name in _DISTRIBUTIONS},
    "torch.special": _all_of(special),
    "torch.fft": _all_of(lucid.fft),
    "torch.func": _all_of(lucid.func),
    "torch.hub": {
        **_named(_downloads, "HASH_REGEX download_url_to_file get_dir set_dir"),
        "_get_torch_home": _downloads.torch_home,
        "load_state_dict_from_url": _downloads.load_state_dict_from_url,
        "tqdm": tqdm,
        "urlparse": urlparse,
    },
    "torch.library": _named(_python_ops, "custom_op register_autograd"),
    "torch.linalg": _all_of(lucid.linalg),
    "torch.mps": {
        **_named(lucid, "get_rng_state manual_seed seed set_rng_state"),
        **_named(_machine, "Event device_count synchronize"),
        "current_allocated_memory": lucid.get_active_memory,
        "driver_allocated_memory": lambda: lucid.get_active_memory() + mx.get_cache_memory(),
        "is_available": metal_is_usable,
    },
    "torch.multiprocessing": {**_all_of(multiprocessing), "spawn": _machine.spawn},
    "torch.nn": {**_LAYERS, "DataParallel": _machine.DataParallel},
    "torch.nn.functional": {
        **_all_of(F, but="rope"),
        **{
            name: _functions.with_a_stack_level(each)
            for name, each in _named(F, "log_softmax softmax softmin").items()
        },
        "upsample": F.interpolate,
        "upsample_bilinear": partial(F.interpolate, mode="bilinear", align_corners=True),
        "upsample_nearest": partial(F.interpolate, mode="nearest"),
    },
    "torch.nn.init": {},
    "torch.nn.modules": _layers("^(?!Buffer$|Parameter$)"),
    "torch.nn.modules.utils": {
        "_ntuple": _repeating,
        "_single": _repeating(1),
        "_pair": _repeating(2),
        "_triple": _repeating(3),
        "_quadruple": _repeating(4),
    },
    "torch.nn.parallel": {"DataParallel": _machine.DataParallel},
    "torch.nn.parameter": _named(nn, "Buffer Parameter"),
    "torch.nn.utils": {**_all_of(nn.utils), "clip_grad_norm": nn.utils.clip_grad_norm_},
    "torch.nn.utils.parametrizations": _all_of(parametrizations),
    "torch.nn.utils.parametrize": _all_of(parametrize),
    "torch.nn.utils.rnn": _all_of(nn.utils.rnn),
    "torch.optim": _all_of(optim),
    "torch.optim.lr_scheduler": {
        **_all_of(optim.lr_scheduler),
        "_LRScheduler": optim.lr_scheduler.LRScheduler,
    },
    "torch.optim.optimizer": {"Optimizer": optim.Optimizer, "ParamsT": Iterable[Any]},
    "torch.random": {**_named(lucid, _RANDOM), "fork_rng": _machine.fork_rng},
    "torch.testing": _all_of(lucid.testing),
    "torch.torch_version": {"TorchVersion": TorchVersion},
    "torch.types": {
        "Device": lucid.device | str | int | None,
        "Number": int | float | bool,
        "_device": _kinds.device,
        "_dtype": lucid.dtype,
        "_size": Size | list[int] | tuple[int, ...],
    },
    "torch.utils._pytree": {
        **_named(_trees, "SUPPORTED_NODES TreeSpec register_pytree_node tree_flatten tree_leaves"),
        **_named(_trees, "tree_map tree_map_only tree_unflatten"),
        "Context": Any,
        "_dict_flatten": _trees.dict_flatten,
        "_dict_unflatten": _trees.dict_unflatten,
    },
    "torch.utils.checkpoint": _all_of(checkpoint),
    "torch.utils.data": _all_of(data, but="kfold"),
    "torch.utils.hooks": {"RemovableHandle": RemovableHandle},
    "torch.utils.model_zoo": {"load_url": _downloads.load_state_dict_from_url, "tqdm": tqdm},
    "torch.utils.tensorboard": _named(_tensorboard, "SummaryWriter"),
    "torch.version": {"__version__": VERSION},
    **_submodules(
        "torch.utils.data",
        data,
        dataloader="DataLoader default_collate get_worker_info",
        dataset="ChainDataset ConcatDataset Dataset IterableDataset Subset TensorDataset "
        "random_split",
        distributed="DistributedSampler",
        sampler="BatchSampler RandomSampler Sampler SequentialSampler SubsetRandomSampler "
        "WeightedRandomSampler",
    ),
    "torch.nn.modules.module": {
        **_named(_hooks, "register_module_forward_hook register_module_forward_pre_hook"),
        **_named(_backward_hooks, "register_module_full_backward_hook"),
        **_named(_backward_hooks, "register_module_full_backward_pre_hook"),
        "Module": nn.Module,
        "_EXTRA_STATE_KEY_SUFFIX": _state.EXTRA_STATE,
        "_IncompatibleKeys": _state.IncompatibleKeys,
    },
    **{
        f"torch.nn.modules.{home}": _layers(pattern) | _BASE_CLASSES.get(home, {})
        for home, pattern in _LAYER_HOMES.items()
    },
}
for _dotted, _member in _training.REPLACEMENTS.items():
    _path, _, _name = _dotted.rpartition(".")
    NAMES.setdefault(_path, {})[_name] = _member
