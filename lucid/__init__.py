"""Lucid: PyTorch-style tensors on MLX, with the right answer or a clear exception."""

import builtins as _builtins
import importlib as _importlib
import math as _math
from typing import TYPE_CHECKING

from lucid import (
    _C as _C,
    _old_paths,
    _pickling as _pickling,
    _public_names,
    amp as amp,
    array_api as array_api,
    autograd as autograd,
    backends as backends,
    cuda as cuda,
    distributed as distributed,
    fft as fft,
    func as func,
    labeled as labeled,
    linalg as linalg,
    nn as nn,
    optim as optim,
    testing as testing,
    utils as utils,
)
from lucid._core.api.arguments import broadcast_shapes as broadcast_shapes
from lucid._core.api.generator import Generator as Generator, default_generator as default_generator
from lucid._core.api.promotion import can_cast as can_cast, promote_types as promote_types
from lucid._core.base import dtypes as _dtypes
from lucid._core.base.context import is_grad_enabled as is_grad_enabled
from lucid._core.base.devices import (
    device as device,
    get_default_device as get_default_device,
    set_default_device as set_default_device,
)
from lucid._core.base.dtypes import (
    bfloat16 as bfloat16,
    complex64 as complex64,
    dtype as dtype,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    get_default_dtype as get_default_dtype,
    int4 as int4,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    set_default_dtype as set_default_dtype,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from lucid._core.base.errors import (
    AutogradError as AutogradError,
    DeviceUnavailable as DeviceUnavailable,
    DivisionByZero as DivisionByZero,
    GatherWarning as GatherWarning,
    InvalidArgument as InvalidArgument,
    InvalidDimension as InvalidDimension,
    InvalidIndex as InvalidIndex,
    InvalidType as InvalidType,
    LucidError as LucidError,
    LucidWarning as LucidWarning,
    MissingAttribute as MissingAttribute,
    OutOfMemory as OutOfMemory,
    TraceError as TraceError,
    Unsupported as Unsupported,
)
from lucid._core.base.type_info import finfo as finfo, iinfo as iinfo
from lucid._core.lazy import process as _lifecycle
from lucid._files.save_load import load as load, open as open, save as save
from lucid._ops.basics.conversion import (
    clone as clone,
    is_complex as is_complex,
    is_floating_point as is_floating_point,
    is_tensor as is_tensor,
    result_type as result_type,
)
from lucid._ops.basics.creation import (
    arange as arange,
    empty as empty,
    empty_like as empty_like,
    eye as eye,
    full as full,
    full_like as full_like,
    iota as iota,
    linspace as linspace,
    logspace as logspace,
    ones as ones,
    ones_like as ones_like,
    zeros as zeros,
    zeros_like as zeros_like,
)
from lucid._ops.basics.deferring import (
    get_bytes_read as get_bytes_read,
    set_progress_enabled as set_progress_enabled,
)
from lucid._ops.basics.evaluation import (
    async_eval as async_eval,
    eval as eval,
    get_active_memory as get_active_memory,
    get_peak_memory as get_peak_memory,
    reset_peak_memory as reset_peak_memory,
    synchronize as synchronize,
)
from lucid._ops.basics.explain import explain as explain
from lucid._ops.basics.from_data import (
    as_tensor as as_tensor,
    from_numpy as from_numpy,
    tensor as tensor,
)
from lucid._ops.basics.gradients import detach as detach
from lucid._ops.basics.interchange import (
    CannotShare as CannotShare,
    from_dlpack as from_dlpack,
    from_mlx as from_mlx,
)
from lucid._ops.basics.legacy import (
    BoolTensor as BoolTensor,
    FloatTensor as FloatTensor,
    LongTensor as LongTensor,
)
from lucid._ops.basics.scalars import scalar_tensor as scalar_tensor
from lucid._ops.basics.storage_views import (
    as_strided as as_strided,
    view_as_complex as view_as_complex,
    view_as_real as view_as_real,
)
from lucid._ops.custom import custom_op as custom_op
from lucid._ops.linalg.diagonals import (
    block_diag as block_diag,
    diag as diag,
    diag_embed as diag_embed,
    diagflat as diagflat,
    tril as tril,
    tril_indices as tril_indices,
    triu as triu,
    triu_indices as triu_indices,
)
from lucid._ops.linalg.distances import cdist as cdist
from lucid._ops.linalg.einsum import einsum as einsum, inner as inner, tensordot as tensordot
from lucid._ops.linalg.low_rank import svd_lowrank as svd_lowrank
from lucid._ops.linalg.matmul import (
    addmm as addmm,
    addmv as addmv,
    baddbmm as baddbmm,
    bmm as bmm,
    dot as dot,
    kron as kron,
    matmul as matmul,
    mm as mm,
    mv as mv,
    outer as outer,
    trace as trace,
    vdot as vdot,
)
from lucid._ops.linalg.quantized import (
    dequantize as dequantize,
    quantize as quantize,
    quantized_matmul as quantized_matmul,
)
from lucid._ops.linalg.top_level import (
    cholesky as cholesky,
    cholesky_solve as cholesky_solve,
    cross as cross,
    det as det,
    dist as dist,
    inverse as inverse,
    logdet as logdet,
    matrix_power as matrix_power,
    norm as norm,
    pinverse as pinverse,
    qr as qr,
    slogdet as slogdet,
    svd as svd,
)
from lucid._ops.pointwise.arithmetic import (
    add as add,
    addcdiv as addcdiv,
    addcmul as addcmul,
    div as div,
    divide as divide,
    lerp as lerp,
    mul as mul,
    multiply as multiply,
    neg as neg,
    negative as negative,
    positive as positive,
    rsub as rsub,
    sub as sub,
    subtract as subtract,
    true_divide as true_divide,
)
from lucid._ops.pointwise.clamping import (
    clamp as clamp,
    clamp_max as clamp_max,
    clamp_min as clamp_min,
    clip as clip,
    fmax as fmax,
    fmin as fmin,
    maximum as maximum,
    minimum as minimum,
    nan_to_num as nan_to_num,
    relu as relu,
)
from lucid._ops.pointwise.comparison import (
    allclose as allclose,
    eq as eq,
    equal as equal,
    ge as ge,
    greater as greater,
    greater_equal as greater_equal,
    gt as gt,
    isclose as isclose,
    isfinite as isfinite,
    isin as isin,
    isinf as isinf,
    isnan as isnan,
    isneginf as isneginf,
    isposinf as isposinf,
    isreal as isreal,
    le as le,
    less as less,
    less_equal as less_equal,
    lt as lt,
    ne as ne,
    not_equal as not_equal,
)
from lucid._ops.pointwise.complex_numbers import (
    angle as angle,
    complex as complex,
    conj as conj,
    conj_physical as conj_physical,
    polar as polar,
    resolve_conj as resolve_conj,
)
from lucid._ops.pointwise.digamma_bessel import digamma as digamma, i0 as i0
from lucid._ops.pointwise.division import (
    floor_divide as floor_divide,
    fmod as fmod,
    remainder as remainder,
)
from lucid._ops.pointwise.exponential import (
    exp as exp,
    exp2 as exp2,
    expm1 as expm1,
    log as log,
    log1p as log1p,
    log2 as log2,
    log10 as log10,
    logaddexp as logaddexp,
    logaddexp2 as logaddexp2,
    logit as logit,
    sigmoid as sigmoid,
    xlogy as xlogy,
)
from lucid._ops.pointwise.exponents import ldexp as ldexp
from lucid._ops.pointwise.logic import (
    bitwise_and as bitwise_and,
    bitwise_left_shift as bitwise_left_shift,
    bitwise_not as bitwise_not,
    bitwise_or as bitwise_or,
    bitwise_right_shift as bitwise_right_shift,
    bitwise_xor as bitwise_xor,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    logical_xor as logical_xor,
)
from lucid._ops.pointwise.powers import (
    hypot as hypot,
    pow as pow,
    reciprocal as reciprocal,
    rsqrt as rsqrt,
    sqrt as sqrt,
    square as square,
)
from lucid._ops.pointwise.rounding import (
    ceil as ceil,
    fix as fix,
    floor as floor,
    frac as frac,
    round as round,
    trunc as trunc,
)
from lucid._ops.pointwise.signs import (
    abs as abs,
    absolute as absolute,
    copysign as copysign,
    heaviside as heaviside,
    nextafter as nextafter,
    sgn as sgn,
    sign as sign,
    signbit as signbit,
)
from lucid._ops.pointwise.special import (
    erf as erf,
    erfc as erfc,
    erfinv as erfinv,
    lgamma as lgamma,
)
from lucid._ops.pointwise.trigonometry import (
    acos as acos,
    acosh as acosh,
    arccos as arccos,
    arccosh as arccosh,
    arcsin as arcsin,
    arcsinh as arcsinh,
    arctan as arctan,
    arctan2 as arctan2,
    arctanh as arctanh,
    asin as asin,
    asinh as asinh,
    atan as atan,
    atan2 as atan2,
    atanh as atanh,
    cos as cos,
    cosh as cosh,
    deg2rad as deg2rad,
    rad2deg as rad2deg,
    sin as sin,
    sinc as sinc,
    sinh as sinh,
    tan as tan,
    tanh as tanh,
)
from lucid._ops.printing import set_printoptions as set_printoptions
from lucid._ops.random import (
    bernoulli as bernoulli,
    get_rng_state as get_rng_state,
    initial_seed as initial_seed,
    manual_seed as manual_seed,
    multinomial as multinomial,
    normal as normal,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randint_like as randint_like,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
    seed as seed,
    set_rng_state as set_rng_state,
)
from lucid._ops.reductions.counting import (
    bincount as bincount,
    histc as histc,
    unique as unique,
    unique_consecutive as unique_consecutive,
)
from lucid._ops.reductions.cumulative import (
    cummax as cummax,
    cummin as cummin,
    cumprod as cumprod,
    cumsum as cumsum,
    diff as diff,
    logcumsumexp as logcumsumexp,
)
from lucid._ops.reductions.extrema import (
    amax as amax,
    amin as amin,
    aminmax as aminmax,
    argmax as argmax,
    argmin as argmin,
    max as max,
    min as min,
)
from lucid._ops.reductions.moments import (
    corrcoef as corrcoef,
    cov as cov,
    std as std,
    std_mean as std_mean,
    var as var,
    var_mean as var_mean,
)
from lucid._ops.reductions.quantiles import (
    median as median,
    nanmedian as nanmedian,
    nanquantile as nanquantile,
    quantile as quantile,
)
from lucid._ops.reductions.searching import (
    argwhere as argwhere,
    bucketize as bucketize,
    nonzero as nonzero,
    searchsorted as searchsorted,
)
from lucid._ops.reductions.softmax import (
    log_softmax as log_softmax,
    logsumexp as logsumexp,
    softmax as softmax,
)
from lucid._ops.reductions.sorting import (
    argsort as argsort,
    kthvalue as kthvalue,
    mode as mode,
    msort as msort,
    sort as sort,
    topk as topk,
)
from lucid._ops.reductions.sums import (
    all as all,
    any as any,
    count_nonzero as count_nonzero,
    mean as mean,
    nanmean as nanmean,
    nansum as nansum,
    prod as prod,
    sum as sum,
)
from lucid._ops.selection.coordinates import unravel_index as unravel_index
from lucid._ops.selection.fill_where import masked_fill as masked_fill, where as where
from lucid._ops.selection.gather import (
    gather as gather,
    index_select as index_select,
    take as take,
    take_along_dim as take_along_dim,
)
from lucid._ops.selection.repeat import (
    cartesian_prod as cartesian_prod,
    meshgrid as meshgrid,
    repeat_interleave as repeat_interleave,
    tile as tile,
)
from lucid._ops.selection.scatter import (
    index_add as index_add,
    index_copy as index_copy,
    index_fill as index_fill,
    index_put as index_put,
    index_put_ as index_put_,
    masked_scatter as masked_scatter,
    masked_select as masked_select,
    scatter as scatter,
    scatter_add as scatter_add,
    scatter_reduce as scatter_reduce,
)
from lucid._ops.shapes.flip_roll import (
    flip as flip,
    fliplr as fliplr,
    flipud as flipud,
    roll as roll,
    rot90 as rot90,
)
from lucid._ops.shapes.join import (
    atleast_1d as atleast_1d,
    atleast_2d as atleast_2d,
    atleast_3d as atleast_3d,
    cat as cat,
    column_stack as column_stack,
    concat as concat,
    concatenate as concatenate,
    dstack as dstack,
    hstack as hstack,
    row_stack as row_stack,
    stack as stack,
    vstack as vstack,
)
from lucid._ops.shapes.sized_split import split_with_sizes as split_with_sizes
from lucid._ops.shapes.split import (
    chunk as chunk,
    dsplit as dsplit,
    hsplit as hsplit,
    narrow as narrow,
    select as select,
    split as split,
    tensor_split as tensor_split,
    unbind as unbind,
    vsplit as vsplit,
)
from lucid._ops.shapes.views import (
    broadcast_tensors as broadcast_tensors,
    broadcast_to as broadcast_to,
    diagonal as diagonal,
    flatten as flatten,
    imag as imag,
    moveaxis as moveaxis,
    movedim as movedim,
    numel as numel,
    permute as permute,
    ravel as ravel,
    real as real,
    reshape as reshape,
    squeeze as squeeze,
    swapaxes as swapaxes,
    swapdims as swapdims,
    t as t,
    transpose as transpose,
    unflatten as unflatten,
    unsqueeze as unsqueeze,
)
from lucid._ops.signal.short_time import istft as istft, stft as stft
from lucid._ops.signal.windows import (
    bartlett_window as bartlett_window,
    blackman_window as blackman_window,
    hamming_window as hamming_window,
    hann_window as hann_window,
    kaiser_window as kaiser_window,
)
from lucid._tensor import Tensor as Tensor
from lucid._transforms.compile import compile as compile
from lucid._transforms.export import export as export, load_exported as load_exported
from lucid.amp import (
    autocast as autocast,
    get_autocast_dtype as get_autocast_dtype,
    is_autocast_enabled as is_autocast_enabled,
)
from lucid.autograd._modes import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from lucid.labeled import (
    Labels as Labels,
    TensorBlock as TensorBlock,
    TensorMap as TensorMap,
    slice as slice,
    slice_block as slice_block,
)

if TYPE_CHECKING:
    from lucid import distributions as distributions, special as special, torch as torch
else:
    _ON_FIRST_USE = "distributions", "special", "torch"  # so that importing is quick

    def __dir__() -> list[str]:
        return sorted({*globals(), *_ON_FIRST_USE})

    def __getattr__(name: str) -> object:
        if name in _ON_FIRST_USE:
            return _importlib.import_module(f"lucid.{name}")
        raise AttributeError(f"module 'lucid' has no attribute {name!r}")


del TYPE_CHECKING

_lifecycle.install()

__version__ = "0.2.0"

bool = _dtypes.bool_
short, int, long = int16, int32, int64
half, float, double, cfloat = float16, float32, float64, complex64
e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
newaxis = None
Size = tuple  # type: ignore[type-arg]
vmap = func.vmap

# `from lucid import *` must not replace `sum`, `slice`, `eval` and the like.
__all__ = [name for name in dir() if not name.startswith("_") and not hasattr(_builtins, name)]

_public_names.install()
_old_paths.install()
