"""The older forms of weight norm and spectral norm, in which a pre-hook renews the weight."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._tensor import Tensor
from lucid.nn._hook_handles import hooks_in
from lucid.nn._module import Module
from lucid.nn._parameter import Parameter
from lucid.nn.utils import _weight_norms as norms

AnyModule = TypeVar("AnyModule", bound=Module)


@dataclass(eq=False)
class WeightNorm:
    """The hook that `weight_norm` adds."""

    name: str
    dim: int

    def __call__(self, module: Module, args: object) -> None:
        """Renew the weight."""
        setattr(module, self.name, self.compute_weight(module))

    def compute_weight(self, module: Module) -> Tensor:
        """Return the weight for the module's length and direction."""
        length, direction = (getattr(module, f"{self.name}_{part}") for part in "gv")
        return norms.with_length(direction, length, self.dim)


@dataclass(eq=False)
class SpectralNorm:
    """The hook that `spectral_norm` adds."""

    name: str
    n_power_iterations: int
    dim: int
    eps: float

    def __call__(self, module: Module, args: object) -> None:
        """Renew the weight."""
        setattr(module, self.name, self.compute_weight(module, module.training))

    def compute_weight(self, module: Module, do_power_iteration: bool = False) -> Tensor:
        """Return the module's original over the estimate of its largest singular value."""
        parts: list[Tensor] = [getattr(module, f"{self.name}_{x}") for x in ("orig", "u", "v")]
        weight, left, right = parts
        matrix = norms.as_matrix(weight, self.dim)
        if do_power_iteration:  # this form moves the right vector first
            norms.iterate(matrix.mH, right, left, self.n_power_iterations, self.eps)
        return weight / left.vdot(matrix.mv(right))


@op(planned=False)
def weight_norm(module: AnyModule, name: str = "weight", dim: int | None = 0) -> AnyModule:
    """Replace a weight by its length `weight_g` and its direction `weight_v`.

    Each call of the module first sets `weight = weight_g * weight_v / norm(weight_v)`. In new code
    use `parametrizations.weight_norm`, whose weight is never stale and which `compile` can replay.

    Args:
        module: Changed in place, and returned.
        name: The parameter to split.
        dim: Each slice along it has its own length. None, or -1, gives the whole tensor one.

    Raises:
        InvalidArgument: If the module has no such parameter, as after an earlier `weight_norm`.

    Example:
        >>> list(lucid.nn.utils.weight_norm(lucid.nn.Linear(4, 3)).state_dict())
        ['bias', 'weight_g', 'weight_v']
    """
    weight, hook = _parameter(module, name), WeightNorm(name, -1 if dim is None else dim)
    module.register_parameter(f"{name}_g", Parameter(norms.norm_except_dim(weight, hook.dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    delattr(module, name)
    hook(module, ())
    module.register_forward_pre_hook(hook)
    return module


@op(planned=False)
def spectral_norm(
    module: AnyModule,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> AnyModule:
    """Have each call of a module first set `weight` to `weight_orig` over its spectral norm.

    The buffers `weight_u` and `weight_v` hold the power iteration that estimates the norm, which
    goes on in training mode. In new code use `parametrizations.spectral_norm`, whose weight is
    never stale and which `compile` can replay.

    Args:
        module: Changed in place, and returned.
        name: The parameter to divide.
        n_power_iterations: How many iterations each call makes.
        eps: The least length that a vector is divided by.
        dim: The dimension that gives the matrix its rows; the others give the columns. By default
            0, or 1 for a transposed convolution.

    Raises:
        InvalidArgument: If the module has no such parameter, as after an earlier `spectral_norm`.

    Example:
        >>> list(lucid.nn.utils.spectral_norm(lucid.nn.Linear(4, 3)).state_dict())
        ['bias', 'weight_orig', 'weight_u', 'weight_v']
    """
    weight, count = _parameter(module, name), norms.checked_iterations(n_power_iterations)
    hook = SpectralNorm(name, count, norms.output_dim(module, weight, dim), eps)
    left, right = norms.random_directions(norms.as_matrix(weight, hook.dim), eps)
    module.register_parameter(f"{name}_orig", weight)
    module.register_buffer(f"{name}_u", left)
    module.register_buffer(f"{name}_v", right)
    delattr(module, name)
    setattr(module, name, weight.detach())  # an alias, so that initialising it still works
    module.register_forward_pre_hook(hook)
    return module


@op(planned=False)
def remove_weight_norm(module: AnyModule, name: str = "weight") -> AnyModule:
    """Undo `weight_norm`: make `name` a parameter with its present value, and return the module.

    Raises:
        InvalidArgument: If `weight_norm` was not applied to it.
    """
    return _remove(module, name, WeightNorm, ("g", "v"))


@op(planned=False)
def remove_spectral_norm(module: AnyModule, name: str = "weight") -> AnyModule:
    """Undo `spectral_norm`: make `name` a parameter with its present value, and return the module.

    Raises:
        InvalidArgument: If `spectral_norm` was not applied to it.
    """
    return _remove(module, name, SpectralNorm, ("orig", "u", "v"))


def _parameter(module: Module, name: str) -> Parameter:
    if (found := module._parameters.get(name)) is None:
        raise InvalidArgument(f"{type(module).__name__} has no parameter {name!r}")
    return found


def _remove(
    module: AnyModule, name: str, kind: type[WeightNorm | SpectralNorm], parts: tuple[str, ...]
) -> AnyModule:
    for key, hook in hooks_in(module, "_forward_pre_hooks").items():
        if isinstance(hook, kind) and hook.name == name:
            setattr(module, name, Parameter(hook.compute_weight(module)))
            for part in parts:
                delattr(module, f"{name}_{part}")
            del module._forward_pre_hooks[key]
            return module
    raise InvalidArgument(f"{type(module).__name__} has no {kind.__name__} hook for {name!r}")
