"""What a tensor offers of autograd: asking for gradients, getting them and opting out."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence

from lucid._core.api.arguments import as_tensors, describe
from lucid._core.api.decorators import op
from lucid._core.autograd.backward import backpropagate, deposit
from lucid._core.base import dtypes
from lucid._core.base.context import GradMode, context
from lucid._core.base.errors import AutogradError, InvalidArgument, InvalidType
from lucid._core.dispatch.calls import rearrange
from lucid._core.dispatch.casting import cast, move
from lucid._core.dispatch.constants import constant
from lucid._core.dispatch.views import make_alias, make_leaf, rebind, replace_data, retire
from lucid._core.tensor.base import Tensor, spec_of
from lucid._core.tensor.history import edge_of, is_leaf
from lucid._core.tensor.tape import AFTER_ACCUMULATION, Edge, Hook, Node
from lucid._core.tensor.trace_hooks import assign_grad, local

Tensors = Tensor | Sequence[Tensor]
Gradients = Tensor | Sequence[Tensor | None] | None


@op(planned=False)
def requires_grad_(input: Tensor, requires_grad: bool = True) -> Tensor:
    """Choose whether this leaf tensor collects a gradient, and return it.

    Raises:
        InvalidType: If the tensor is neither floating nor complex.
        AutogradError: If a recorded result is to stop requiring grad. Use `detach` for that.

    Example:
        >>> lucid.ones(2).requires_grad_()
        tensor([1., 1.], requires_grad=True)
    """
    if bool(requires_grad) == (edge_of(input) is not None):
        return input
    if not is_leaf(input):
        raise AutogradError("only a leaf can stop requiring grad; use detach() on a result")
    if requires_grad and not input.dtype._differentiable:
        raise InvalidType(f"only floating and complex tensors can require grad, got {input.dtype}")
    make_leaf(input, bool(requires_grad))
    return input


@op(planned=False)
def detach(input: Tensor) -> Tensor:
    """Return a tensor that shares the values of `input` and takes no part in its gradients.

    A write to either shows in both. For a copy, use `detach().clone()`.

    Example:
        >>> x = lucid.tensor(3.0, requires_grad=True)
        >>> (x * x.detach()).backward()
        >>> x.grad
        tensor(3.)
    """
    return make_alias(input)


@op(planned=False)
def detach_(input: Tensor) -> Tensor:
    """Make this tensor a leaf that needs no gradient, and return it."""
    make_leaf(input, False)
    return input


@op(planned=False)
def retain_grad(input: Tensor) -> None:
    """Have `backward` fill in `.grad` for this tensor although it is not a leaf.

    Example:
        >>> hidden = 2 * lucid.tensor(3.0, requires_grad=True)
        >>> hidden.retain_grad()
        >>> hidden.square().backward()
        >>> hidden.grad
        tensor(12.)
    """
    node, index = required_edge(input, "the tensor")
    node.keepers = {**(node.keepers or {}), index: weakref.ref(local(input))}


class HookHandle:
    """What `register_hook` returns."""

    def __init__(self, hooks: dict[object, Hook], hook: Hook) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)


@op(planned=False)
def register_hook(input: Tensor, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
    """Call `hook(grad)` whenever a backward pass has this tensor's gradient.

    Args:
        input: A tensor that requires grad.
        hook: Returns None, or a gradient of the same shape, dtype and device to use instead.

    Returns:
        A handle, whose `remove()` ends the calls.

    Example:
        >>> x = lucid.tensor(1.0, requires_grad=True)
        >>> handle = x.register_hook(lambda grad: grad.clamp(max=1))
        >>> (5 * x).backward()
        >>> x.grad
        tensor(1.)
    """
    return _hooked(*required_edge(input, "the tensor"), hook)


def register_post_accumulate_grad_hook(input: Tensor, hook: Callable[[Tensor], None]) -> HookHandle:
    """Call `hook(tensor)` after each `backward` that has added to this leaf's `.grad`.

    These hooks run once the whole pass has succeeded and every `.grad` is up to date.

    Args:
        input: A leaf that requires grad.
        hook: May change the tensor and its `.grad`, and returns None.

    Returns:
        A handle, whose `remove()` ends the calls.

    Example:
        >>> x = lucid.tensor(1.0, requires_grad=True)
        >>> handle = x.register_post_accumulate_grad_hook(lambda leaf: print(leaf.grad))
        >>> (5 * x).backward()
        tensor(5.)
    """
    if not is_leaf(input):
        raise AutogradError("only a leaf accumulates a gradient; use register_hook on a result")
    return _hooked(required_edge(input, "the tensor")[0], AFTER_ACCUMULATION, hook)


def _hooked(node: Node, key: int, hook: Hook) -> HookHandle:
    if not callable(hook):
        raise InvalidType(f"hook must be callable, got {describe(hook)}")
    node.hooks = node.hooks or {}
    return HookHandle(node.hooks.setdefault(key, {}), hook)


@op(planned=False)
def backward(
    input: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Sequence[Tensor] | None = None,
) -> None:
    """Add the gradient of this tensor to the `.grad` of every leaf that it was computed from.

    Args:
        input: The result to differentiate.
        gradient: The weight of each element. A real tensor of one element needs none.
        retain_graph: Keep the saved values for another pass. Defaults to `create_graph`.
        create_graph: Record this pass, so that the gradients can be differentiated in turn.
        inputs: Fill in `.grad` for these tensors only.

    Raises:
        AutogradError: If this tensor does not require grad, if it needs a `gradient` and has none,
            or if an earlier pass freed its graph. Every `.grad` then stays as it was.

    Example:
        >>> x = lucid.tensor([1.0, 2.0], requires_grad=True)
        >>> (x * x).sum().backward()
        >>> x.grad
        tensor([2., 4.])
    """
    accumulate_gradients(input, gradient, retain_graph, create_graph, inputs)


def accumulate_gradients(
    outputs: Tensors,
    weights: Gradients,
    retain_graph: bool | None,
    create_graph: bool,
    inputs: Tensors | None,
) -> None:
    """Run a backward pass, and add to each `.grad` only once all of it has succeeded."""
    if inputs is None:
        found = _differentiate(outputs, weights, None, retain_graph, create_graph)
        keepers = [node.keepers[index]() if node.keepers else None for node, index in found]
        pairs = list(zip(keepers, found.values(), strict=True))
    else:
        distinct = list({id(each): each for each in _listed(inputs)}.values())
        grads = gradients(outputs, distinct, weights, retain_graph, create_graph)
        pairs = [(x, grad) for x, grad in zip(distinct, grads, strict=True) if grad is not None]
    calls: list[tuple[Hook, Tensor]] = []
    for keeper, grad in pairs:
        if keeper is not None and (edge := edge_of(keeper)) is not None:
            deposit(keeper, grad, create_graph)
            if edge[0].hooks and AFTER_ACCUMULATION in edge[0].hooks:
                calls += [(hook, keeper) for hook in edge[0].hooks[AFTER_ACCUMULATION].values()]
    for hook, leaf in calls:
        with GradMode(create_graph):
            if hook(leaf) is not None:
                raise AutogradError("a post-accumulate hook must return None; change .grad in it")


def gradients(
    outputs: Tensors,
    inputs: Tensors,
    weights: Gradients,
    retain_graph: bool | None,
    create_graph: bool,
) -> list[Tensor | None]:
    """Return the gradient of each input, or None for one that the outputs do not depend on."""
    edges = [required_edge(each, f"input {i}") for i, each in enumerate(_listed(inputs))]
    found = _differentiate(outputs, weights, set(edges), retain_graph, create_graph)
    return [found.get(edge) for edge in edges]


def set_grad(input: Tensor, grad: Tensor | None) -> None:
    """Assign `input.grad`."""
    if grad is not None and (not isinstance(grad, Tensor) or spec_of(grad) != spec_of(input)):
        raise InvalidArgument(
            f"grad: expected None or a tensor with shape, dtype and device {spec_of(input)}, "
            f"got {spec_of(grad) if isinstance(grad, Tensor) else describe(grad)}"
        )
    assign_grad(input, grad)


def set_data(input: Tensor, data: Tensor) -> None:
    """Assign `input.data`: share the values of `data`, and stay a leaf with the same hooks."""
    if not isinstance(data, Tensor):
        raise InvalidType(f"data: expected a Tensor, got {describe(data)}")
    if edge_of(input) is not None and not data.dtype._differentiable:
        raise InvalidType(f"data: a tensor that requires grad cannot become {data.dtype}")
    if not is_leaf(input) and spec_of(data) is not spec_of(local(input)):
        raise AutogradError("data: only a leaf can change its shape, dtype or device")
    replace_data(input, data)


def become(input: Tensor, view: Callable[[Tensor], Tensor]) -> Tensor:
    """Turn a tensor itself into `view(input)`, as `t_` does, and return it."""
    result = view(retire(input))
    if edge_of(input) is not None and not context.grad_enabled:
        set_data(input, result)
    elif edge_of(input) is not None and input.is_leaf:
        raise AutogradError("a leaf that requires grad can change its shape only under no_grad")
    else:
        rebind(input, result)
    return input


def _differentiate(
    outputs: Tensors,
    weights: Gradients,
    wanted: set[Edge] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> dict[Edge, Tensor]:
    roots = _listed(outputs)
    if weights is None or not isinstance(weights, Iterable) or isinstance(weights, Tensor):
        weights = [None] * len(roots) if weights is None else [weights]
    if len(weights) != len(roots):
        raise InvalidArgument(f"got {len(weights)} gradients for {len(roots)} outputs")
    with GradMode(create_graph):
        seeds = [
            (required_edge(root, "the result"), _seed(root, weight))
            for root, weight in zip(roots, weights, strict=True)
        ]
    retain = create_graph if retain_graph is None else retain_graph
    return backpropagate(seeds, wanted, retain, create_graph)


def _seed(root: Tensor, weight: Tensor | None) -> Tensor:
    shape = root.shape
    if weight is None:
        if any(size != 1 for size in shape) or root.dtype._kind is not dtypes.Kind.FLOAT:
            raise AutogradError(
                f"a result of shape {shape} and dtype {root.dtype} is not one real number; "
                "reduce it first, as with .sum(), or pass a gradient of that shape"
            )
        one = constant(1, root.dtype)
        return rearrange(lambda array: array.reshape(shape), one, device=root.device)
    if not isinstance(weight, Tensor) or weight.shape != shape:
        raise AutogradError(f"expected a gradient of shape {shape}, got {describe(weight)}")
    if weight.device is not root.device and weight.shape:
        raise AutogradError(f"expected a gradient on '{root.device}', got '{weight.device}'")
    return move(cast(weight, root.dtype), root.device)


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else as_tensors(tensors)


def required_edge(tensor: Tensor, name: str) -> Edge:
    """Return a tensor's place on the tape, or raise an error that calls it `name`."""
    edge = edge_of(tensor)
    if edge is None:
        raise AutogradError(
            f"{name} does not require grad; give requires_grad=True to a tensor that it is "
            "computed from, and compute it outside no_grad"
        )
    return edge
