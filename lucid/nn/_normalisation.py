"""Normalisation layers."""

from __future__ import annotations

from typing import ClassVar

from lucid._core.api.arguments import Size, as_shape
from lucid._core.api.promotion import widened
from lucid._core.base import dtypes
from lucid._core.base.devices import DeviceLike
from lucid._core.base.dtypes import DTypeLike
from lucid._core.base.errors import InvalidArgument, warn
from lucid._ops.basics.creation import ones, zeros
from lucid._tensor import Tensor
from lucid.nn import functional as F, init
from lucid.nn._layer import Layer
from lucid.nn._parameter import Parameter, new_parameter
from lucid.nn.functional._normalisation import check_group_count


class _Norm(Layer):
    weight: Parameter | None

    def __init__(
        self, size: Size, device: DeviceLike | None, dtype: DTypeLike | None, **wanted: bool
    ) -> None:
        super().__init__()
        for name, is_wanted in wanted.items():
            self.register_parameter(name, new_parameter(size, device, dtype) if is_wanted else None)

    def reset_parameters(self) -> None:
        """Set the weight to one and the bias to zero."""
        for name, value in (("weight", 1), ("bias", 0)):
            if (parameter := self._parameters.get(name)) is not None:
                init.constant_(parameter, value)


class LayerNorm(_Norm):
    """Give the last dimensions mean 0 and variance 1, then a trained scale and shift.

    Args:
        normalized_shape: The sizes of those dimensions.
        eps: Is added to the variance.
        elementwise_affine: Have a trained scale for each of their elements.
        bias: With the scale, have a trained shift too.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.LayerNorm(2, eps=0)(lucid.tensor([1.0, 5.0])).tolist()
        [-1.0, 1.0]
    """

    bias: Parameter | None

    def __init__(
        self,
        normalized_shape: Size,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        shape, scaled = as_shape(normalized_shape), elementwise_affine
        super().__init__(shape, device, dtype, weight=scaled, bias=scaled and bias)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, scaled
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    """Divide the last dimensions by their root mean square, then apply a trained scale.

    Args:
        normalized_shape: The sizes of those dimensions.
        eps: Is added to the mean square. By default it is the resolution of float32, or of float64
            for such an input.
        elementwise_affine: Have a trained scale for each of their elements.
        device: Where to make the parameters.
        dtype: Their dtype.

    Example:
        >>> lucid.nn.RMSNorm(2, eps=0)(lucid.tensor([-4.0, 4.0])).tolist()
        [-1.0, 1.0]
    """

    def __init__(
        self,
        normalized_shape: Size,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        shape = as_shape(normalized_shape)
        super().__init__(shape, device, dtype, weight=elementwise_affine)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """Standardise each sample's groups of channels, then scale and shift each channel.

    Args:
        num_groups: The number of runs of channels, which divides the channels.
        num_channels: The size of the input's dimension 1.
        eps: Is added to the variance.
        affine: Have a trained scale for each channel.
        device: Where to make the parameters.
        dtype: Their dtype.
        bias: With the scale, have a trained shift too.

    Example:
        >>> lucid.nn.GroupNorm(2, 4, eps=0)(lucid.tensor([[1.0, 5, 7, 9]])).tolist()
        [[-1.0, 1.0, -1.0, 1.0]]
    """

    bias: Parameter | None

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        check_group_count(num_groups, num_channels)
        super().__init__(num_channels, device, dtype, weight=affine, bias=affine and bias)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _NormBase(_Norm):
    """What batch and instance norms share: settings, and statistics for each channel."""

    _optional_state = ("num_batches_tracked",)  # many published checkpoints predate it
    _version = 2  # without which PyTorch would take the state for one of those
    _ranks: ClassVar[tuple[int, ...]]

    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, device, dtype, weight=affine, bias=affine and bias)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        statistics = {
            "running_mean": zeros(num_features, device=device, dtype=dtype),
            "running_var": ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": zeros((), device=device, dtype=dtypes.int64),
        }
        for name, start in statistics.items():
            self.register_buffer(name, start if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        for name, value in (("running_mean", 0), ("running_var", 1), ("num_batches_tracked", 0)):
            if (buffer := self._buffers[name]) is not None:
                init.constant_(buffer, value)

    def reset_parameters(self) -> None:
        """Reset the running statistics, the weight and the bias."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        """Refuse a wrong rank. Subclasses override it to take others, as in PyTorch."""
        if input.ndim not in self._ranks:
            raise InvalidArgument(
                f"{type(self).__name__}: expected {' or '.join(map(str, self._ranks))} "
                f"dimensions, got shape {input.shape}"
            )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        frozen = self.training and not self.track_running_stats
        mean, var = (None, None) if frozen else (self.running_mean, self.running_var)
        seen = self.num_batches_tracked if self.training and not frozen else None
        momentum: float | Tensor = self.momentum or 0.0
        if self.momentum is None and seen is not None:
            momentum = 1 / (seen + 1).to(widened(input.dtype))
        from_batch = self.training or mean is None
        result = F.batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if seen is not None:
            seen.add_(1)
        return result


class BatchNorm1d(_BatchNorm):
    """Like `BatchNorm2d`, for shape `(batch, channels)` or `(batch, channels, length)`."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardise each channel of shape `(batch, channels, height, width)`, then scale and shift.

    Training uses the batch's statistics and keeps running ones, which `eval()` switches to.

    Args:
        num_features: The number of channels.
        eps: Is added to the variance.
        momentum: The share of the way that the running statistics move towards those of a batch.
            With None, they are the plain average over all batches.
        affine: Have a trained scale for each channel.
        track_running_stats: If False, keep none, and always use the batch's.
        device: Where to make the parameters and statistics.
        dtype: Their dtype.
        bias: With the scale, have a trained shift too.

    Example:
        >>> norm = lucid.nn.BatchNorm2d(1, eps=0, momentum=0.5)
        >>> norm(lucid.tensor([[[[1.0, 5.0]]]])).tolist(), norm.running_mean.tolist()
        ([[[[-1.0, 1.0]]]], [1.5])
    """

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Like `BatchNorm2d`, for shape `(batch, channels, depth, height, width)`."""

    _ranks = (5,)


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats
        super().__init__(num_features, *settings, device, dtype, bias=bias)

    def _get_no_batch_dim(self) -> int:
        return self._ranks[0]

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batched = input.ndim != self._get_no_batch_dim()
        x = input if batched else input.unsqueeze(0)
        if x.shape[1] != self.num_features and not self.affine:
            warn(f"expected {self.num_features} channels, got {x.shape[1]} in shape {input.shape}")
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        from_input = self.training or not self.track_running_stats
        result = F.instance_norm(x, *tensors, from_input, self.momentum or 0.0, self.eps)
        return result if batched else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Like `InstanceNorm2d`, with its arguments, for shape `(batch, channels, length)`."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Give each channel of each image mean 0 and variance 1.

    The input is of shape `(batch, channels, height, width)`, or has no batch.

    Args:
        num_features: The number of channels.
        eps: Is added to the variance.
        momentum: The share of the way that running statistics move towards those of a batch.
        affine: Then apply a trained scale and shift to each channel.
        track_running_stats: Keep running statistics in training, and use them after `eval()`.
        device: Where to make the parameters and statistics.
        dtype: Their dtype.
        bias: With `affine`, have the shift as well as the scale.

    Example:
        >>> lucid.nn.InstanceNorm2d(1, eps=0)(lucid.tensor([[[1.0, 5.0]]])).tolist()
        [[[-1.0, 1.0]]]
    """

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Like `InstanceNorm2d`, for shape `(batch, channels, depth, height, width)`."""

    _ranks = (4, 5)


class LocalResponseNorm(Layer):
    """Apply `x / (k + alpha * m) ** beta`, where `m` is the mean square of nearby channels.

    Args:
        size: How many channels (dimension 1) the mean covers. Those past an end count as zeros.
        alpha: The factor of the mean.
        beta: The power.
        k: What is added before the power is taken.

    Example:
        >>> lucid.nn.LocalResponseNorm(1, alpha=3.0, beta=0.5)(lucid.ones(1, 1, 1)).item()
        0.5
    """

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
