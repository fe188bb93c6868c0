"""Filling parameters with starting values. Each function writes in place and returns its tensor."""

from __future__ import annotations

import math

from lucid._core.api.arguments import as_int, as_real
from lucid._core.api.decorators import op
from lucid._core.api.generator import Generator
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode
from lucid._core.base.devices import float64_home
from lucid._core.base.errors import InvalidArgument
from lucid._ops.basics.creation import eye
from lucid._ops.linalg.orthogonal import qr
from lucid._ops.random import rand, randn
from lucid._ops.reductions.axes import fractional
from lucid._ops.selection.fill_where import where
from lucid._tensor import Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_LINEAR = ["linear", "sigmoid"]
_LINEAR += [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
_GAINS = {**dict.fromkeys(_LINEAR, 1.0), "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}
_FARTHEST_TAIL = 5.0  # in standard deviations; past it, erfinv runs out of float64 digits

_no_grad = GradMode(False)


@op(planned=False)
def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor for starting weights that keeps the variance through a nonlinearity.

    Args:
        nonlinearity: `"relu"` gives `sqrt(2)`, `"leaky_relu"` `sqrt(2 / (1 + param**2))`, `"tanh"`
            5/3 and `"selu"` 3/4. `"linear"`, `"sigmoid"` and names such as `"conv2d"` give 1.
        param: The negative slope of `"leaky_relu"`; by default 0.01.

    Raises:
        InvalidArgument: For any other name.

    Example:
        >>> lucid.nn.init.calculate_gain("leaky_relu", 1)
        1.0
    """
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else as_real(param, "param")) ** 2))
    if nonlinearity not in _GAINS:
        raise InvalidArgument(
            f"unknown nonlinearity {nonlinearity!r}; use leaky_relu, {', '.join(_GAINS)}"
        )
    return _GAINS[nonlinearity]


@op(planned=False)
@_no_grad
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    return tensor.fill_(val)


@op(planned=False)
def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


@op(planned=False)
def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


@op(planned=False)
@_no_grad
def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with ones on the diagonal and zeros elsewhere."""
    if tensor.ndim != 2:
        raise InvalidArgument(f"expected a matrix, got shape {tensor.shape}")
    return tensor.copy_(eye(*tensor.shape, dtype=tensor.dtype, device=tensor.device))


@op(planned=False)
@_no_grad
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly from `[a, b)`.

    Args:
        tensor: The tensor to fill.
        a: The least value.
        b: The upper bound.
        generator: Where to draw from, if not the default generator.

    Example:
        >>> weight = lucid.nn.init.uniform_(lucid.empty(4), 2, 3)
        >>> weight.floor().tolist()
        [2.0, 2.0, 2.0, 2.0]
    """
    return tensor.uniform_(a, b, generator=generator)


@op(planned=False)
@_no_grad
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from a normal distribution.

    Args:
        tensor: The tensor to fill.
        mean: The mean of the normal distribution.
        std: Its standard deviation.
        generator: Where to draw from, if not the default generator.

    Example:
        >>> weight = lucid.nn.init.normal_(lucid.empty(10_000), std=0.02)
        >>> round(weight.std().item(), 2)
        0.02
    """
    return tensor.normal_(mean, std, generator=generator)


@op(planned=False)
@_no_grad
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies from `a` to `b`.

    Args:
        tensor: The tensor to fill.
        mean: The mean of the normal distribution.
        std: Its standard deviation.
        a: The least value; not a number of standard deviations.
        b: The greatest value.
        generator: Where to draw from, if not the default generator.

    Raises:
        InvalidArgument: Unless `std > 0` and `a < b`, and part of the range lies within five
            standard deviations of the mean.

    Example:
        >>> weight = lucid.nn.init.trunc_normal_(lucid.empty(100), a=-1, b=1)
        >>> bool(weight.abs().max() <= 1)
        True
    """
    fractional(tensor.dtype, or_complex=False)
    if not (std > 0 and a < b):
        raise InvalidArgument(f"expected std > 0 and a < b, got std={std}, a={a} and b={b}")
    low, high = (a - mean) / std, (b - mean) / std
    if not (low <= _FARTHEST_TAIL and high >= -_FARTHEST_TAIL):
        raise InvalidArgument(
            f"[{a}, {b}] lies more than {_FARTHEST_TAIL} standard deviations from the mean {mean}"
        )
    first, last = (math.erf(end / math.sqrt(2)) for end in (low, high))
    home = float64_home(tensor.device)
    shares = rand(tensor.shape, generator=generator, dtype=dtypes.float64, device=home)
    scores = (first + shares * (last - first)).erfinv() * math.sqrt(2)
    return tensor.copy_((mean + std * scores).clamp(a, b))


@op(planned=False)
def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly from within `gain * sqrt(6 / (fan_in + fan_out))` of zero.

    Args:
        tensor: A weight of shape `(outputs, inputs, *kernel)`. Its fan-in is `inputs` times the
            size of the kernel, and its fan-out `outputs` times that size.
        gain: A factor, as from `calculate_gain`.
        generator: Where to draw from, if not the default generator.

    Example:
        >>> weight = lucid.nn.init.xavier_uniform_(lucid.empty(8, 16))
        >>> bool(weight.abs().max() <= 0.5)
        True
    """
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


@op(planned=False)
def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw normally, with mean zero and deviation `gain * sqrt(2 / (fan_in + fan_out))`.

    Args:
        tensor: A weight of shape `(outputs, inputs, *kernel)`. Its fan-in is `inputs` times the
            size of the kernel, and its fan-out `outputs` times that size.
        gain: A factor, as from `calculate_gain`.
        generator: Where to draw from, if not the default generator.

    Example:
        >>> weight = lucid.nn.init.xavier_normal_(lucid.empty(100, 100))
        >>> round(weight.std().item(), 2)
        0.1
    """
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


@op(planned=False)
def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw uniformly from within `gain * sqrt(3 / fan)` of zero.

    Args:
        tensor: A weight of shape `(outputs, inputs, *kernel)`. Its fan-in is `inputs` times the
            size of the kernel, and its fan-out `outputs` times that size.
        a: The negative slope, if `nonlinearity` is `"leaky_relu"`.
        mode: Which fan: `"fan_in"` keeps the variance of the forward pass, and `"fan_out"` that of
            the backward pass.
        nonlinearity: What follows the layer. The gain is `calculate_gain(nonlinearity, a)`.
        generator: Where to draw from, if not the default generator.

    Example:
        >>> weight = lucid.nn.init.kaiming_uniform_(lucid.empty(8, 24))
        >>> bool(weight.abs().max() <= 0.5)
        True
    """
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


@op(planned=False)
def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw normally, with mean zero and deviation `gain / sqrt(fan)`.

    Args:
        tensor: A weight of shape `(outputs, inputs, *kernel)`. Its fan-in is `inputs` times the
            size of the kernel, and its fan-out `outputs` times that size.
        a: The negative slope, if `nonlinearity` is `"leaky_relu"`.
        mode: Which fan: `"fan_in"` keeps the variance of the forward pass, and `"fan_out"` that of
            the backward pass.
        nonlinearity: What follows the layer. The gain is `calculate_gain(nonlinearity, a)`.
        generator: Where to draw from, if not the default generator.

    Example:
        >>> weight = lucid.nn.init.kaiming_normal_(lucid.empty(50, 200))
        >>> round(weight.std().item(), 2)
        0.1
    """
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@op(planned=False)
@_no_grad
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Draw orthonormal rows, or columns if there are fewer of those, and multiply by `gain`.

    Args:
        tensor: A matrix. Any dimensions after the first count as one.
        gain: A factor, as from `calculate_gain`.
        generator: Where to draw from, if not the default generator.

    Example:
        >>> weight = lucid.nn.init.orthogonal_(lucid.empty(2, 5))
        >>> lucid.allclose(weight @ weight.T, lucid.eye(2), atol=1e-5)
        True
    """
    if tensor.ndim < 2:
        raise InvalidArgument(f"expected at least two dimensions, got shape {tensor.shape}")
    dtype = widened(fractional(tensor.dtype, or_complex=False))
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    tall = max(rows, columns), min(rows, columns)
    q, r = qr(randn(tall, generator=generator, dtype=dtype, device=tensor.device))
    q = where(r.diagonal() < 0, -q, q) * gain  # the signs that QR picks would bias the draw
    return tensor.copy_((q.t() if rows < columns else q).reshape(tensor.shape))


@op(planned=False)
@_no_grad
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that it passes on as many channels as it can, unchanged.

    Args:
        tensor: A weight of shape `(out_channels, in_channels / groups, *kernel)`, with one to three
            kernel dimensions.
        groups: The convolution's `groups`, each of which gets an identity of its own.

    Raises:
        InvalidArgument: If `tensor` has another rank, or `groups` does not divide `out_channels`.

    Example:
        >>> lucid.nn.init.dirac_(lucid.empty(2, 2, 3)).tolist()
        [[[0.0, 1.0, 0.0], [0.0, 0.0, 0.0]], [[0.0, 0.0, 0.0], [0.0, 1.0, 0.0]]]
    """
    if tensor.ndim not in (3, 4, 5):
        raise InvalidArgument(f"expected 3, 4 or 5 dimensions, got shape {tensor.shape}")
    outputs, inputs, *window = tensor.shape
    if as_int(groups, "groups") < 1 or outputs % groups:
        raise InvalidArgument(f"groups must divide the {outputs} output channels, got {groups}")
    identity = eye(outputs // groups, inputs, dtype=tensor.dtype, device=tensor.device)
    tensor.zero_()[:, :, *[size // 2 for size in window]] = identity.repeat(groups, 1)
    return tensor


@op(planned=False)
@_no_grad
def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Draw a matrix from a normal distribution, with zeros at random places in each column.

    Args:
        tensor: The matrix to fill.
        sparsity: The share of each column that is zero, rounded up to whole elements.
        std: The standard deviation of the other elements, whose mean is zero.
        generator: Where to draw from, if not the default generator.

    Raises:
        InvalidArgument: If `tensor` is not a matrix.

    Example:
        >>> (lucid.nn.init.sparse_(lucid.empty(10, 2), 0.3) == 0).sum(0).tolist()
        [3, 3]
    """
    if tensor.ndim != 2:
        raise InvalidArgument(f"expected a matrix, got shape {tensor.shape}")
    zeros = math.ceil(as_real(sparsity, "sparsity") * tensor.shape[0])
    order = rand(tensor.shape, generator=generator, device=tensor.device).argsort(0)
    return normal_(tensor, 0, std, generator).masked_fill_(order < zeros, 0)


# Libraries call these two by PyTorch's private names.


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise InvalidArgument(f"fans need at least two dimensions, got shape {tensor.shape}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    if str(mode).lower() not in ("fan_in", "fan_out"):
        raise InvalidArgument(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return fan_in if mode.lower() == "fan_in" else fan_out


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode)
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))
