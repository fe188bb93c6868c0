"""Weight norm and spectral norm, built on `parametrize`."""

from __future__ import annotations

from functools import partial
from typing import Any, TypeVar

from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._tensor import Tensor
from lucid.nn._module import Module
from lucid.nn.functional import normalize
from lucid.nn.utils import _weight_norms as norms
from lucid.nn.utils.parametrize import register_parametrization

__all__ = ["spectral_norm", "weight_norm"]

_AnyModule = TypeVar("_AnyModule", bound=Module)


@op(planned=False)
def weight_norm(module: _AnyModule, name: str = "weight", dim: int | None = 0) -> _AnyModule:
    """Train a weight's length `g` and its direction `v` apart: `weight = g * v / norm(v)`.

    The two are `original0` and `original1` of `module.parametrizations[name]`. A state from the
    older `nn.utils.weight_norm`, with keys such as `weight_g` and `weight_v`, loads too.

    Args:
        module: Changed in place, and returned. It computes what it did before.
        name: The parameter to split.
        dim: Each slice along it has its own length. None, or -1, gives the whole tensor one.

    Example:
        >>> layer = lucid.nn.utils.parametrizations.weight_norm(lucid.nn.Linear(4, 3))
        >>> layer.parametrizations.weight.original0.shape
        (3, 1)
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(partial(_rename_older_keys, name))
    return module


@op(planned=False)
def spectral_norm(
    module: _AnyModule,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _AnyModule:
    """Divide a weight by its largest singular value, as the discriminator of a GAN often does.

    That value is estimated by power iteration, which goes on each time that the weight is read in
    training mode. A vector is simply divided by its length.

    Args:
        module: Changed in place, and returned.
        name: The parameter or buffer to divide.
        n_power_iterations: How many iterations each read makes.
        eps: The least length that a vector is divided by.
        dim: The dimension that gives the matrix its rows; the others give the columns. By default
            0, or 1 for a transposed convolution.

    Example:
        >>> layer = lucid.nn.utils.parametrizations.spectral_norm(lucid.nn.Linear(4, 1))
        >>> round(layer.weight.norm().item(), 4)
        1.0
    """
    if not isinstance(weight := getattr(module, name, None), Tensor):
        raise InvalidArgument(f"{type(module).__name__} has no parameter or buffer {name!r}")
    step = _SpectralNorm(weight, n_power_iterations, norms.output_dim(module, weight, dim), eps)
    return register_parametrization(module, name, step)


# Saved pickles name what follows.


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return norms.with_length(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return norms.norm_except_dim(weight, self.dim), weight


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        self.n_power_iterations = norms.checked_iterations(n_power_iterations)
        self.dim, self.eps = dim, eps
        if weight.ndim > 1:
            matrix = norms.as_matrix(weight.detach(), dim)
            left, right = norms.random_directions(matrix, eps)
            norms.iterate(matrix, left, right, 15, eps)  # so that the first estimate is good
            self.register_buffer("_u", left)
            self.register_buffer("_v", right)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return normalize(weight, dim=0, eps=self.eps)
        matrix = norms.as_matrix(weight, self.dim)
        left: Tensor = self._u
        if self.training:
            norms.iterate(matrix, left, self._v, self.n_power_iterations, self.eps)
        return weight / left.vdot(matrix.mv(self._v))

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def _rename_older_keys(name: str, state: dict[str, Any], prefix: str, *rest: object) -> None:
    older = f"{prefix}{name}_g", f"{prefix}{name}_v"
    if all(key in state for key in older):
        for number, key in enumerate(older):
            state[f"{prefix}parametrizations.{name}.original{number}"] = state.pop(key)
