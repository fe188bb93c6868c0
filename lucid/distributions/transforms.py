"""Invertible functions, for `TransformedDistribution`."""

# ruff: noqa: D102  (the base class documents each method)

from __future__ import annotations

import math
from collections.abc import Sequence

from lucid._core.api.arguments import broadcast_shapes
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.limits import Shape
from lucid._core.base.type_info import finfo
from lucid._ops.basics.creation import zeros_like
from lucid._tensor import Tensor
from lucid.distributions import constraints
from lucid.distributions._shared import sum_last
from lucid.distributions.utils import broadcast_all
from lucid.nn import functional as F

__all__ = [
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "SigmoidTransform",
    "TanhTransform",
    "Transform",
]


class Transform:
    """An invertible function of tensors. Call it, or its `inv`.

    A subclass sets `domain` and `codomain`, and defines `_call(x)`, `_inverse(y)` and
    `log_abs_det_jacobian`. For `cdf` it needs a `sign` too.

    Args:
        cache_size: With 1, the last result is remembered, and its inverse is then the very tensor
            that it came from. That helps where rounding loses it, as in the tails of `tanh`.

    Attributes:
        domain: The values that it takes.
        codomain: The values that it gives.
        bijective: Whether each value of the codomain comes from exactly one of the domain.

    Example:
        >>> lucid.distributions.ExpTransform().inv(lucid.tensor(1.0))
        tensor(0.)
    """

    bijective = False
    domain: constraints.Constraint
    codomain: constraints.Constraint

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise InvalidArgument(f"cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._last: tuple[Tensor, Tensor] | None = None

    @property
    def event_dim(self) -> int:
        """How many of the last dimensions it treats as one value."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise InvalidArgument("the event_dim of the domain and of the codomain differ")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse function."""
        return _Inverse(self)

    @property
    def sign(self) -> Tensor | int:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} defines no sign")

    def __call__(self, x: Tensor) -> Tensor:
        """Return the function's value at `x`."""
        if self._last is not None and self._last[0] is x:
            return self._last[1]
        return self._noted(x, self._call(x))[1]

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """Return `log(abs(det(dy / dx)))`, given `x` and the `y` that it leads to."""
        raise NotImplementedError(f"{type(self).__name__} defines no log_abs_det_jacobian")

    def forward_shape(self, shape: Shape) -> Shape:
        """Return the shape of the result for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """Return the shape of the input for a result of this shape."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no _inverse")

    def _undo(self, y: Tensor) -> Tensor:
        if self._last is not None and self._last[1] is y:
            return self._last[0]
        return self._noted(self._inverse(y), y)[0]

    def _noted(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        self._last = (x, y) if self._cache_size else None
        return x, y

    def _is_same(self, other: Transform) -> bool:
        """Tell whether this is known to be the same function as another."""
        return self is other


class _Inverse(Transform):
    def __init__(self, original: Transform) -> None:
        super().__init__()
        self._original, self.bijective = original, original.bijective
        self.domain, self.codomain = original.codomain, original.domain

    @property
    def inv(self) -> Transform:
        return self._original

    @property
    def sign(self) -> Tensor | int:
        return self._original.sign

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._original.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._original.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._original.forward_shape(shape)

    def _call(self, x: Tensor) -> Tensor:
        return self._original._undo(x)

    def _is_same(self, other: Transform) -> bool:
        return isinstance(other, _Inverse) and self.inv._is_same(other.inv)


class ComposeTransform(Transform):
    """Several transforms, applied one after another.

    Args:
        parts: The transforms, from first to last.
        cache_size: As in `Transform`.

    Example:
        >>> from lucid.distributions import AffineTransform, ComposeTransform, ExpTransform
        >>> scaled_exp = ComposeTransform([ExpTransform(), AffineTransform(1.0, 2.0)])
        >>> scaled_exp(lucid.tensor(0.0)), scaled_exp.inv(lucid.tensor(3.0))
        (tensor(3.), tensor(0.))
    """

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        self.bijective = all(part.bijective for part in parts)
        needed = added = 0  # the event dimensions of the input, and how many the parts add
        for part in parts:
            needed = max(needed, part.domain.event_dim - added)
            added += part.codomain.event_dim - part.domain.event_dim
        self.domain = _over(parts[0].domain if parts else constraints.real, needed)
        self.codomain = _over(parts[-1].codomain if parts else constraints.real, needed + added)

    @property
    def sign(self) -> Tensor | int:
        sign: Tensor | int = 1
        for part in self.parts:
            sign = sign * part.sign
        return sign

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        event_dim = self.domain.event_dim
        total = sum_last(zeros_like(x), event_dim)
        for position, part in enumerate(self.parts, 1):
            following = y if position == len(self.parts) else part(x)
            event_dim -= part.domain.event_dim
            total = total + sum_last(part.log_abs_det_jacobian(x, following), event_dim)
            x, event_dim = following, event_dim + part.codomain.event_dim
        return total

    def forward_shape(self, shape: Shape) -> Shape:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    def _is_same(self, other: Transform) -> bool:
        if not isinstance(other, ComposeTransform) or len(self.parts) != len(other.parts):
            return False
        return all(a._is_same(b) for a, b in zip(self.parts, other.parts, strict=True))


class AffineTransform(Transform):
    """The function `loc + scale * x`.

    Args:
        loc: The shift.
        scale: The factor, which must not be 0.
        event_dim: How many of the last dimensions make up one value.
        cache_size: As in `Transform`.

    Example:
        >>> lucid.distributions.AffineTransform(1, 2)(lucid.tensor(3.0))
        tensor(7.)
    """

    bijective = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = _over(constraints.real, event_dim)

    @property
    def sign(self) -> Tensor | int:
        scale = self.scale
        return scale.sign() if isinstance(scale, Tensor) else int(scale > 0) - int(scale < 0)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = broadcast_all(self.scale, x)[0]
        return sum_last(scale.abs().log(), self.event_dim)

    def forward_shape(self, shape: Shape) -> Shape:
        return broadcast_shapes(shape, *[getattr(x, "shape", ()) for x in (self.loc, self.scale)])

    inverse_shape = forward_shape

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _is_same(self, other: Transform) -> bool:
        if not isinstance(other, AffineTransform):
            return False
        pairs = broadcast_all(self.loc, other.loc), broadcast_all(self.scale, other.scale)
        return all(bool((a == b).all()) for a, b in pairs)


class _Fixed(Transform):
    """A rising function of one real number, without parameters."""

    bijective = True
    domain = constraints.real
    sign = 1

    def _is_same(self, other: Transform) -> bool:
        return type(self) is type(other)


class ExpTransform(_Fixed):
    """The function `exp(x)`."""

    codomain = constraints.positive

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class SigmoidTransform(_Fixed):
    """The function `sigmoid(x)`, kept just inside 0 and 1."""

    codomain = constraints.unit_interval

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit(y).logit()


class TanhTransform(_Fixed):
    """The function `tanh(x)`. Give it `cache_size=1`, since its results round to -1 and 1."""

    codomain = constraints.interval(-1.0, 1.0)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + F.logsigmoid(2 * x) + F.logsigmoid(-2 * x)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()


def _inside_unit(values: Tensor) -> Tensor:
    info = finfo(values.dtype)
    return values.clamp(info.tiny, 1 - info.eps)


def _over(constraint: constraints.Constraint, event_dim: int) -> constraints.Constraint:
    added = event_dim - constraint.event_dim
    return constraints.independent(constraint, added) if added else constraint
