"""Functions that run when a backward pass goes through a module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lucid._core import attach, first_alike, snapshot
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.base.context import is_grad_enabled
from lucid._core.base.errors import AutogradError, warn
from lucid._ops.basics.creation import zeros
from lucid._tensor import Tensor
from lucid.nn._hook_handles import Hook, RemovableHandle, add_global_hook, add_hook, hooks_to_run

if TYPE_CHECKING:
    from lucid.nn._module import Module

Gradients = tuple[Tensor | None, ...]


@op(planned=False)
def register_full_backward_hook(
    self: Module, hook: Callable[..., Any], prepend: bool = False
) -> RemovableHandle:
    """Call `hook(module, grad_input, grad_output)` once the module's inputs have their gradients.

    The two tuples have an entry for each positional argument and each output, which is None for
    what is not a tensor and for an unused output. If no input needs a gradient, the hook runs once
    the outputs have theirs, and `grad_input` is all None.
    While it is there, `forward` must return a tensor or a tuple, and must not write to an input
    that requires grad.

    Args:
        hook: Returns None, or a tuple to use instead of `grad_input`.
        prepend: Run it before the hooks that are already there.

    Returns:
        A handle whose `remove()`, or the end of a `with` block on it, takes the hook off.

    Example:
        >>> layer, x = lucid.nn.Identity(), lucid.ones(2, requires_grad=True)
        >>> with layer.register_full_backward_hook(lambda module, inputs, outputs: (-inputs[0],)):
        ...     layer(x).sum().backward()
        >>> x.grad
        tensor([-1., -1.])
    """
    return add_hook(self, "_backward_hooks", Hook(hook), prepend)


@op(planned=False)
def register_full_backward_pre_hook(
    self: Module, hook: Callable[..., Any], prepend: bool = False
) -> RemovableHandle:
    """Call `hook(module, grad_output)` before a backward pass enters the module.

    `register_full_backward_hook` explains `grad_output`, and what `forward` may do.

    Args:
        hook: Returns None, or a tuple to use instead of `grad_output`.
        prepend: Run it before the hooks that are already there.

    Returns:
        A handle whose `remove()`, or the end of a `with` block on it, takes the hook off.
    """
    return add_hook(self, "_backward_pre_hooks", Hook(hook), prepend)


@op(planned=False)
def register_module_full_backward_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Do `register_full_backward_hook` for every module. It runs before a module's own."""
    return add_global_hook("_backward_hooks", Hook(hook))


@op(planned=False)
def register_module_full_backward_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Do `register_full_backward_pre_hook` for every module. It runs before a module's own."""
    return add_global_hook("_backward_pre_hooks", Hook(hook))


class BackwardHooks:
    """The hooks of one call. Its inputs and its outputs each pass through a node that runs them."""

    def __init__(self, module: Module, before: list[Hook], after: list[Hook]) -> None:
        self._module, self._before, self._after = module, before, after
        self._input_count = 0
        self._has_input_node = False
        self._passed: list[tuple[Tensor, Tensor]] = []  # each input, and a copy of it as it came
        self._grad_output: Gradients | None = None

    @classmethod
    def of(cls, module: Module) -> BackwardHooks | None:
        """Return the hooks for a call that starts now, if it has any to run."""
        before, after = (hooks_to_run(module, f"_backward{x}_hooks") for x in ("_pre", ""))
        return cls(module, before, after) if (before or after) and is_grad_enabled() else None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the arguments to give `forward`."""
        passed = _through_node(args, self._at_inputs, fills_gaps=True)
        self._passed = [(x, snapshot(x)) for x in passed if _needs_grad(x)]
        self._input_count, self._has_input_node = len(args), bool(self._passed)
        return passed

    def watch_outputs(self, result: Any) -> Any:
        """Return the result to give the caller."""
        passed, self._passed, name = self._passed, [], type(self._module).__name__
        if any(first_alike(pair) != [0, 0] for pair in passed):  # which the caller would not see
            raise AutogradError(
                f"{name} has a backward hook and writes to its input; use inplace=False, or clone"
            )
        if isinstance(result, Tensor):
            return _through_node((result,), self._at_outputs)[0]
        if not isinstance(result, tuple):
            warn(
                f"the backward hooks of {name} will not run: it must return a tensor or a tuple, "
                f"got {describe(result)}"
            )
            return result
        outputs = _through_node(result, self._at_outputs)
        if outputs is result or type(result) is tuple:
            return outputs
        return type(result)(*outputs)

    def _at_outputs(self, grads: Gradients) -> Gradients:
        for hook in self._before:
            grads = _replaced(grads, hook.function(self._module, grads))
        self._grad_output = grads
        if not self._has_input_node:
            self._at_inputs((None,) * self._input_count)
        return grads

    def _at_inputs(self, grads: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, None
        for hook in () if grad_output is None else self._after:  # as in a second derivative
            grads = _replaced(grads, hook.function(self._module, grads, grad_output))
        if not self._has_input_node and any(each is not None for each in grads):
            raise AutogradError("a backward hook returned a gradient, but no input needs one")
        return grads


def _needs_grad(item: object) -> bool:
    return isinstance(item, Tensor) and item.requires_grad


def _through_node(
    items: tuple[Any, ...], change: Callable[[Gradients], Gradients], fills_gaps: bool = False
) -> tuple[Any, ...]:
    """Return the same items, whose gradients go through `change` together.

    It gets None for a tensor that has no gradient, or with `fills_gaps` zeros.
    """
    places = [place for place, item in enumerate(items) if _needs_grad(item)]
    if not places:
        return items
    specs = [_spec_of(item) for item in items]

    def backward(grads: Sequence[Tensor | None]) -> list[Tensor | None]:
        arrived = dict(zip(places, grads, strict=True))
        given = [_for_hook(arrived.get(i), x if fills_gaps else None) for i, x in enumerate(specs)]
        changed = change(tuple(given))
        return [_checked(changed[place], specs[place]) for place in places]

    tensors = [items[place] for place in places]
    passed = dict(zip(places, attach(tensors, tensors, backward), strict=True))
    return tuple([passed.get(place, item) for place, item in enumerate(items)])


def _spec_of(item: object) -> Any:
    return (item.shape, item.dtype, item.device) if isinstance(item, Tensor) else None


def _for_hook(grad: Tensor | None, spec: Any) -> Tensor | None:
    if grad is not None:
        return grad.clone()  # a hook may write to it, and other edges may hold the same tensor
    return None if spec is None else zeros(spec[0], dtype=spec[1], device=spec[2])


def _checked(grad: Tensor | None, spec: Any) -> Tensor | None:
    if grad is not None and _spec_of(grad) != spec:
        raise AutogradError(
            "a backward hook must return None or a gradient of shape {} and {} on '{}', "
            "got {}".format(*spec, describe(grad))
        )
    return grad


def _replaced(grads: Gradients, returned: Any) -> Gradients:
    if returned is None:
        return grads
    if not isinstance(returned, tuple | list) or len(returned) != len(grads):
        raise AutogradError(
            f"a backward hook must return None or a tuple of {len(grads)} gradients, "
            f"got {describe(returned)}"
        )
    return tuple(returned)
