"""Activation functions as layers. `lucid.nn.functional` defines each of them."""

from __future__ import annotations

from lucid._core.base.errors import InvalidArgument
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layer import Layer


class _InPlace(Layer):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class ReLU(_InPlace):
    """Apply `max(x, 0)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.relu(input, self.inplace)


class ReLU6(_InPlace):
    """Clamp to the range from 0 to 6."""

    min_val, max_val = 0.0, 6.0

    def forward(self, input: Tensor) -> Tensor:
        return F.relu6(input, self.inplace)


class SiLU(_InPlace):
    """Apply `x * sigmoid(x)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.silu(input, self.inplace)


class Mish(_InPlace):
    """Apply `x * tanh(softplus(x))`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.mish(input, self.inplace)


class LeakyReLU(_InPlace):
    """Scale negative elements by `negative_slope`.

    Args:
        negative_slope: The factor.
        inplace: Write the result into the input.

    Example:
        >>> lucid.nn.LeakyReLU(0.25)(lucid.tensor([-4.0, 4.0])).tolist()
        [-1.0, 4.0]
    """

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(_InPlace):
    """Replace negative elements by `alpha * (exp(x) - 1)`.

    Args:
        alpha: Very negative elements approach `-alpha`.
        inplace: Write the result into the input.

    Example:
        >>> lucid.nn.ELU()(lucid.tensor([-100.0, 3.0])).tolist()
        [-1.0, 3.0]
    """

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)


class CELU(_InPlace):
    """Replace negative elements by `alpha * (exp(x / alpha) - 1)`."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return F.celu(input, self.alpha, self.inplace)


class SELU(_InPlace):
    """Apply about `1.0507 * elu(x, 1.6733)`, which keeps mean 0 and variance 1."""

    def forward(self, input: Tensor) -> Tensor:
        return F.selu(input, self.inplace)


class GLU(Layer):
    """Split `dim`, whose size must be even, in halves `a` and `b`, and give `a * sigmoid(b)`."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return F.glu(input, self.dim)


class GELU(Layer):
    """Multiply by the normal distribution function, or its `"tanh"` approximation.

    Args:
        approximate: `"none"` or `"tanh"`. `functional.gelu` gives the formulas.

    Example:
        >>> lucid.nn.GELU()(lucid.tensor(1.0))
        tensor(0.8413)
    """

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, self.approximate)


class Softplus(Layer):
    """Apply `log(1 + exp(beta * x)) / beta`.

    Args:
        beta: The larger it is, the nearer this is to `ReLU`.
        threshold: Where `beta * x` exceeds this, the result is `x` itself.

    Example:
        >>> lucid.nn.Softplus()(lucid.tensor(0.0))
        tensor(0.6931)
    """

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Tensor) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)


class Sigmoid(Layer):
    """Apply the logistic function."""

    def forward(self, input: Tensor) -> Tensor:
        return F.sigmoid(input)


class LogSigmoid(Layer):
    """Apply the logarithm of the logistic function."""

    def forward(self, input: Tensor) -> Tensor:
        return F.logsigmoid(input)


class Tanh(Layer):
    """Apply the hyperbolic tangent."""

    def forward(self, input: Tensor) -> Tensor:
        return F.tanh(input)


class Tanhshrink(Layer):
    """Apply `x - tanh(x)`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.tanhshrink(input)


class Softsign(Layer):
    """Apply `x / (1 + abs(x))`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.softsign(input)


class _AlongDim(Layer):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class Softmax(_AlongDim):
    """Turn scores along `dim` into probabilities.

    Args:
        dim: The dimension that is to sum to 1. Without it, each call warns, and takes 0 for an
            input of 0, 1 or 3 dimensions and otherwise 1.

    Example:
        >>> lucid.nn.Softmax(dim=1)(lucid.zeros(1, 2)).tolist()
        [[0.5, 0.5]]
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.softmax(input, self.dim)


class LogSoftmax(_AlongDim):
    """Turn scores along `dim` into the logarithms of probabilities."""

    def forward(self, input: Tensor) -> Tensor:
        return F.log_softmax(input, self.dim)


class Softmin(_AlongDim):
    """Like `Softmax`, but the lowest score gets the greatest probability."""

    def forward(self, input: Tensor) -> Tensor:
        return F.softmin(input, self.dim)


class Softmax2d(Layer):
    """Apply `Softmax` across the channels of each pixel of an image, or of a batch of images."""

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (3, 4):
            raise InvalidArgument(f"Softmax2d: expected 3 or 4 dimensions, got shape {input.shape}")
        return F.softmax(input, -3)
