"""Rescaling activations by their own statistics."""

from __future__ import annotations

import math
from functools import partial
from itertools import compress

import mlx.core as mx

from lucid._core import LANEWISE, ArrayKernel, Op, Tensor, apply, apply_many, cast, cast_weight
from lucid._core.api.arguments import (
    Dims,
    Size,
    as_int,
    as_ints,
    as_real,
    broadcast_shapes,
    resolve_dim,
)
from lucid._core.api.decorators import op
from lucid._core.api.promotion import common_dtype, floating, widened
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.errors import InvalidArgument, mixed_devices_error
from lucid._core.base.situations import ON_GPU
from lucid._core.base.type_info import finfo
from lucid._core.kernels.summation import accurate_sum, divided
from lucid._ops.linalg.norms import vector_norm
from lucid._ops.reductions.axes import fractional
from lucid.nn.functional._arguments import (
    at_least,
    check_shape_of,
    on_gpu,
    per_axis,
    present,
    wide,
    working_dtype,
)
from lucid.nn.functional._windows import Sliding

Axes = tuple[int, ...]

# MLX's own norms add plainly along a row, and across the rows for a weight's gradient. Up to these
# sizes that is accurate: the CPU keeps one running sum, and Metal shares it among 1,024 threads.
_FUSED_LENGTH, _FUSED_ROWS = 2**10, 2**13
_GPU_FUSED_LENGTH, _GPU_FUSED_ROWS = 2**14, 2**18


@op
def layer_norm(
    input: Tensor,
    normalized_shape: Size,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last dimensions mean 0 and variance 1, then scale and shift each element.

    Args:
        input: A floating tensor.
        normalized_shape: The sizes of those dimensions.
        weight: Factors of that shape.
        bias: Shifts of that shape.
        eps: Is added to the variance.

    Example:
        >>> lucid.nn.functional.layer_norm(lucid.tensor([1.0, 5.0]), 2, eps=0).tolist()
        [-1.0, 1.0]
    """
    fractional(input.dtype, or_complex=False)
    eps, axes = _as_eps(eps), _last_axes(input, normalized_shape, weight, bias)
    if not _fuses(input, axes) or (weight is None and bias is not None):
        return cast(_affine(_standardise(wide(input), axes, eps)[0], weight, bias), input.dtype)
    length = input.shape[-1]

    def portable(x: mx.array, w: mx.array | None = None, b: mx.array | None = None) -> mx.array:
        centred = x - mx.stop_gradient(x.mean(-1, keepdims=True))
        centred = centred - centred.sum(-1, keepdims=True) / length  # what the first mean missed
        scaled = mx.fast.rms_norm(centred, w, eps)
        return scaled if b is None else scaled + b

    def fused(x: mx.array, w: mx.array | None = None, b: mx.array | None = None) -> mx.array:
        # Metal takes the mean once, in float32. That has digits to spare for half precision, but
        # its rounding would swamp the spread of a float32 row that lies far from zero.
        if x.dtype == mx.float32:
            x = x - mx.stop_gradient(x[..., :1])
        return mx.fast.layer_norm(x, w, b, eps)

    return _along_rows(portable, fused, input, present(weight, bias))


@op
def rms_norm(
    input: Tensor, normalized_shape: Size, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divide the last dimensions by their root mean square, then scale each element.

    Args:
        input: A floating tensor.
        normalized_shape: The sizes of those dimensions.
        weight: Factors of that shape.
        eps: Is added to the mean square. By default it is the resolution of float32, or of float64
            for such an input.

    Example:
        >>> lucid.nn.functional.rms_norm(lucid.tensor([-4.0, 4.0]), 2, eps=0).tolist()
        [-1.0, 1.0]
    """
    dtype = working_dtype(input)
    least = finfo(dtype).eps if eps is None else _as_eps(eps)
    axes = _last_axes(input, normalized_shape, weight, None)
    if not _fuses(input, axes):
        x = wide(input)
        result = x * (x.square().mean(axes, keepdim=True) + least).rsqrt()
        return cast(_affine(result, weight, None), input.dtype)

    def kernel(x: mx.array, w: mx.array | None = None) -> mx.array:
        return mx.fast.rms_norm(x, w, least)

    return _along_rows(kernel, kernel, input, present(weight))


@op
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Give each channel mean 0 and variance 1 over the whole batch, then scale and shift it.

    Args:
        input: Of shape `(batch, channels, ...)`.
        running_mean: A mean for each channel. In training it may be None.
        running_var: A variance for each channel, or None with the mean.
        weight: A factor for each channel.
        bias: A shift for each channel.
        training: Use the batch's own statistics, and move the running ones towards them, in place.
            Otherwise use the running ones.
        momentum: The share of the way that they move.
        eps: Is added to the variance.

    Raises:
        InvalidArgument: In training, if a channel has a single element.

    Example:
        >>> x = lucid.tensor([[1.0], [5.0]])
        >>> lucid.nn.functional.batch_norm(x, None, None, training=True, eps=0).tolist()
        [[-1.0], [1.0]]
    """
    x, eps = wide(input), _as_eps(eps)
    momentum = momentum if isinstance(momentum, Tensor) else as_real(momentum, "momentum")
    running, scale, shift = _per_channel(x, running_mean, running_var, weight, bias, training)
    axes, upright = (0, *range(2, x.ndim)), (x.shape[1],) + (1,) * (x.ndim - 2)
    count = math.prod([x.shape[axis] for axis in axes])
    if not training:
        mean, var = (cast(each.detach(), x.dtype).reshape(upright) for each in running)
        result = _affine(x - mean, _affine((var + eps).rsqrt(), scale, None), shift)
    elif count == 1:
        raise InvalidArgument(
            f"training needs more than one value per channel, got shape {x.shape}; "
            "use a larger batch (drop_last=True), or eval()"
        )
    else:
        result, mean, var = _standardise(x, axes, eps, scale, shift)
    if training and running and count:
        _track(running, mean, var, count, momentum)
    return cast(result, input.dtype)


@op
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Give each channel of each sample mean 0 and variance 1, then scale and shift it.

    Args:
        input: Of shape `(batch, channels, ...)`.
        running_mean: A mean for each channel, or None.
        running_var: A variance for each channel, or None.
        weight: A factor for each channel.
        bias: A shift for each channel.
        use_input_stats: Use each sample's own statistics, and move any running ones, in place,
            towards their average over the batch. Otherwise use the running ones.
        momentum: The share of the way that they move.
        eps: Is added to the variance.

    Raises:
        InvalidArgument: If statistics are to be taken of a single element.

    Example:
        >>> lucid.nn.functional.instance_norm(lucid.tensor([[[1.0, 5.0]]]), eps=0).tolist()
        [[[-1.0, 1.0]]]
    """
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    x, eps, momentum = wide(input), _as_eps(eps), as_real(momentum, "momentum")
    running, scale, shift = _per_channel(x, running_mean, running_var, weight, bias, True)
    if (count := math.prod(x.shape[2:])) == 1:
        raise InvalidArgument(f"expected more than one value per channel, got shape {x.shape}")
    result, mean, var = _standardise(x, tuple(range(2, x.ndim)), eps, scale, shift)
    if running and x.numel():
        _track(running, mean.mean(0), var.mean(0), count, momentum)
    return cast(result, input.dtype)


@op
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Return `x / (k + alpha * m) ** beta`, where `m` is the mean square of nearby channels.

    Args:
        input: Of shape `(batch, channels, ...)`, with at least one more dimension.
        size: How many channels the mean covers. Those past either end count as zeros.
        alpha: The factor of the mean.
        beta: The power.
        k: What is added before the power is taken.

    Example:
        >>> lucid.nn.functional.local_response_norm(lucid.ones(1, 1, 1), 1, 3.0, 0.5).item()
        0.5
    """
    x, (size,) = wide(input), per_axis(size, 1, "size", 1)
    if x.ndim < 3:
        raise InvalidArgument(f"expected shape (batch, channels, length, ...), got {x.shape}")
    if not x.numel():
        return input.clone()
    channels = x.shape[1]
    means = Sliding(1, channels, channels, size, 1, size // 2).sum(x.square()) / size
    divisors = (means * as_real(alpha, "alpha") + as_real(k, "k")) ** as_real(beta, "beta")
    return cast(x / divisors, input.dtype)


@op
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give each sample's groups of channels mean 0 and variance 1; scale and shift each channel.

    Args:
        input: Of shape `(batch, channels, ...)`.
        num_groups: The number of runs of channels, which divides the channels.
        weight: A factor for each channel.
        bias: A shift for each channel.
        eps: Is added to the variance.

    Example:
        >>> lucid.nn.functional.group_norm(lucid.tensor([[1.0, 5, 7, 9]]), 2, eps=0).tolist()
        [[-1.0, 1.0, -1.0, 1.0]]
    """
    x, eps = wide(input), _as_eps(eps)
    if x.ndim < 2:
        raise InvalidArgument(f"expected shape (batch, channels, ...), got {x.shape}")
    batch, channels = x.shape[:2]
    check_group_count(num_groups, channels)
    check_shape_of("weight", weight, (channels,))
    check_shape_of("bias", bias, (channels,))
    grouped = x.reshape(batch, num_groups, math.prod(x.shape[1:]) // num_groups)
    scores, upright = _standardise(grouped, (2,), eps)[0], (channels,) + (1,) * (x.ndim - 2)
    scale, shift = (None if each is None else each.reshape(upright) for each in (weight, bias))
    return cast(_affine(scores.reshape(x.shape), scale, shift), input.dtype)


def check_group_count(num_groups: int, channels: int) -> None:
    """Raise unless the channels divide into that many groups."""
    if as_int(num_groups, "num_groups") < 1 or channels % num_groups:
        raise InvalidArgument(
            f"num_groups must be positive and divide the {channels} channels, got {num_groups}"
        )


@op
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Divide by the `p`-norm along `dim`, or by `eps` where that is larger.

    Args:
        input: A floating or complex tensor.
        p: The order of the norm.
        dim: The dimension, or dimensions, of a vector.
        eps: The least divisor.

    Example:
        >>> lucid.nn.functional.normalize(lucid.tensor([[1.0, 3.0]]), p=1).tolist()
        [[0.25, 0.75]]
    """
    x = cast(input, widened(input.dtype))
    return cast(x / vector_norm(x, p, dim, keepdim=True).clamp_min(eps), input.dtype)


@op
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between vectors along `dim`. No norm is below `eps`.

    Args:
        x1: Vectors.
        x2: The vectors to compare them with. The two broadcast together.
        dim: The dimension that they lie along, which the result lacks.
        eps: The least norm to divide by. A smaller one gets the gradient of this.

    Example:
        >>> lucid.nn.functional.cosine_similarity(lucid.eye(2), lucid.tensor([[3.0, 0]])).tolist()
        [1.0, 0.0]
    """
    dtype = fractional(common_dtype(x1, x2), or_complex=False)
    shape, eps = broadcast_shapes(x1.shape, x2.shape), _as_eps(eps)
    axis, units = resolve_dim(dim, len(shape)), []
    for each in (x1, x2):
        x = cast(each, widened(dtype))
        # Only `dim` is broadcast first, so comparing all pairs takes each norm once.
        sizes = [1] * (len(shape) - x.ndim) + list(x.shape)
        sizes[axis : axis + 1] = shape[axis : axis + 1]
        x = x.expand(sizes)
        units.append(x / at_least(vector_norm(x, 2.0, dim, keepdim=True), eps))
    return cast((units[0] * units[1]).sum(dim), dtype)


@op
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """Return the `p`-norm of `x1 - x2 + eps` along the last dimension.

    Args:
        x1: Vectors.
        x2: The vectors to compare them with, one for one. The two broadcast together.
        p: The order of the norm.
        eps: Is added to each difference.
        keepdim: Keep the last dimension, with size 1.

    Example:
        >>> lucid.nn.functional.pairwise_distance(lucid.tensor([3.0, 4]), lucid.zeros(2), eps=0)
        tensor(5.)
    """
    dtype = floating(common_dtype(x1, x2))
    differences = cast(x1, widened(dtype)) - cast(x2, widened(dtype)) + as_real(eps, "eps")
    norms = vector_norm(differences, p, -1, keepdim)
    return norms if dtype.is_complex else cast(norms, dtype)


def _as_eps(eps: float) -> float:
    if not (number := float(as_real(eps, "eps"))) >= 0:
        raise InvalidArgument(f"eps must not be negative, got {eps}")
    return number


def _per_channel(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
) -> tuple[list[Tensor], Tensor | None, Tensor | None]:
    """Return any running statistics, and the weight and bias shaped to broadcast against `x`."""
    if x.ndim < 2:
        raise InvalidArgument(f"expected shape (batch, channels, ...), got {x.shape}")
    named = {"running_mean": running_mean, "running_var": running_var}
    for name, given in {**named, "weight": weight, "bias": bias}.items():
        check_shape_of(name, given, x.shape[1:2])
        if given is not None and wide(given).device is not x.device:
            raise mixed_devices_error(x.device, given.device)
    running = present(running_mean, running_var)
    if len(running) == 1 or not (running or training):
        raise InvalidArgument("expected running_mean and running_var, or in training neither")
    upright = (x.shape[1],) + (1,) * (x.ndim - 2)
    scale, shift = (None if each is None else each.reshape(upright) for each in (weight, bias))
    return running, scale, shift


def _track(
    running: list[Tensor], mean: Tensor, var: Tensor, count: int, momentum: float | Tensor
) -> None:
    """Move the running statistics towards those of `count` values, whose `var` is biased."""
    with GradMode(False):
        for old, new in zip(running, (mean, var * (count / (count - 1))), strict=True):
            old.copy_(wide(old) * (1 - momentum) + new.reshape(old.shape) * momentum)


def _last_axes(x: Tensor, size: Size, weight: Tensor | None, bias: Tensor | None) -> Axes:
    shape = as_ints(size, "normalized_shape")
    if not shape or x.shape[-len(shape) :] != shape:
        raise InvalidArgument(f"expected an input whose shape ends in {shape}, got {x.shape}")
    check_shape_of("weight", weight, shape)
    check_shape_of("bias", bias, shape)
    return tuple(range(x.ndim - len(shape), x.ndim))


def _fuses(x: Tensor, axes: Axes) -> bool:
    """Tell whether `mx.fast` is accurate here. It computes float64 in float32."""
    if x.dtype is dtypes.float64 or len(axes) > 1 or 0 in x.shape:
        return False
    length, rows = x.shape[-1], math.prod(x.shape[:-1])
    if on_gpu(x):
        return length <= _GPU_FUSED_LENGTH and rows <= _GPU_FUSED_ROWS
    return length <= _FUSED_LENGTH and rows <= _FUSED_ROWS


def _along_rows(
    portable: ArrayKernel, fused: ArrayKernel, input: Tensor, weights: list[Tensor]
) -> Tensor:
    """Apply a norm of the last axis in float32, or in half precision where a GPU fuses it."""
    axes, dtype = (input.ndim - 1,), working_dtype(input)
    all_half = input.dtype is not dtype and all(each.dtype is input.dtype for each in weights)
    if all_half and on_gpu(input):
        vjp = partial(_widened_vjp, fused)
        return apply(Op(LANEWISE, fused, vjp=vjp, axes=axes), input, *weights)
    norm = Op(LANEWISE, portable, axes=axes, routes={ON_GPU: fused})
    result = apply(norm, wide(input), *[cast_weight(each, dtype) for each in weights])
    return cast(result, input.dtype)


def _widened_vjp(
    kernel: ArrayKernel, grad: mx.array, _: mx.array, *arrays: mx.array
) -> list[mx.array]:
    """Differentiate in float32, since Metal would sum a weight's gradient in half precision."""
    primals = [array.astype(mx.float32) for array in arrays]
    return mx.vjp(kernel, primals, [grad.astype(mx.float32)])[1]


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _standardise(
    x: Tensor, axes: Axes, eps: float, weight: Tensor | None = None, bias: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the standard scores, and the mean and biased variance as constants.

    The scores are scaled and shifted by a `weight` and a `bias` that do not vary along `axes`.
    """
    count = math.prod([x.shape[axis] for axis in axes])
    total = partial(accurate_sum, axes=axes, keepdims=True)
    is_scaled, is_shifted = weight is not None, bias is not None

    def kernel(array: mx.array, *affine: mx.array) -> tuple[mx.array, ...]:
        rough = divided(total(array), count)
        centred = array - rough
        rest = divided(total(centred), count)  # the rounding of a mean that dwarfs the spread
        centred = centred - rest
        var = divided(total(mx.square(centred)), count)
        scale = mx.rsqrt(var + eps)
        result = centred * (scale * affine[0] if is_scaled else scale)
        return result + affine[-1] if is_shifted else result, rest, scale, rough, var

    def vjp(
        grads: list[mx.array], results: list[mx.array], array: mx.array, *affine: mx.array
    ) -> list[mx.array]:
        # `rest` and `scale` get a gradient only when this rule is differentiated in turn.
        (grad, rest_grad, scale_grad, *_), (_, rest, scale, rough, _) = grads, results
        centred, gain = array - rough - rest, scale * affine[0] if is_scaled else scale
        plain, weighted = total(grad), total(grad * centred)
        level = divided(plain * gain - rest_grad, count)
        slope = divided(weighted * gain + scale_grad * scale, count) * scale * scale
        affine_grads = compress([weighted * scale, plain], [is_scaled, is_shifted])
        return [grad * gain - level - centred * slope, *affine_grads]

    given = [cast(each, x.dtype) for each in present(weight, bias)]
    given = [each.reshape((1,) * (x.ndim - each.ndim) + each.shape) for each in given]
    result, rest, _, rough, var = apply_many(Op(LANEWISE, kernel, vjp=vjp, axes=axes), x, *given)
    return result, rough.detach() + rest.detach(), var.detach()
