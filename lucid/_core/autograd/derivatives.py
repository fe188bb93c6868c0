"""One step of the backward pass: from the gradients of a node's outputs to those of its inputs.

Each step goes through the dispatcher, so it can be recorded and differentiated in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import mlx.core as mx

from lucid._core.base.context import context
from lucid._core.base.errors import AutogradError
from lucid._core.base.layout import Layout
from lucid._core.dispatch.calls import apply, apply_many, read
from lucid._core.dispatch.casting import cast_and_move, convert, move
from lucid._core.kernels import strided
from lucid._core.kernels.summation import sum_to_shape
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import Tensor, wrap
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import (
    CustomNode,
    Edge,
    Kernel,
    KernelNode,
    Node,
    Spec,
    ViewNode,
    spec_of,
)


class Patch(NamedTuple):
    """A gradient that is zero outside a view. Adding one costs the view's size, not the base's."""

    whole: Spec
    layout: Layout
    shift: Tensor | None
    grad: Tensor


def pull_back(
    node: Node, grads: Sequence[Tensor | None], needed: Sequence[bool]
) -> Sequence[Tensor | Patch | None]:
    """Return a gradient for each needed input of a node."""
    if isinstance(node, KernelNode):
        return _through_kernel(node, grads, needed)
    if isinstance(node, CustomNode):
        return _through_custom(node, grads)
    assert isinstance(node, ViewNode) and node.edges[0] and grads[0] is not None
    return [Patch(_spec_at(node.edges[0]), node.layout, node.shift, grads[0])]


def accumulate(total: Tensor | None, grad: Tensor | Patch) -> Tensor:
    """Return `total + grad`, where a missing total is zero."""
    if isinstance(grad, Patch):
        inputs = [grad.grad] if grad.shift is None else [grad.grad, grad.shift]
        if total is None:
            return apply(partial(_spread, grad.layout, grad.whole), *inputs, linear=True)
        return apply(partial(_add_patch, grad.layout), total, *inputs, linear=True)
    return grad if total is None else apply(mx.add, total, grad, linear=True)


def conform(grad: Tensor, spec: Spec) -> Tensor:
    """Return a gradient in the shape, dtype and device of the input that it belongs to."""
    shape, dtype, device = spec
    if grad.shape != shape:
        pairs = zip(reversed(shape), reversed(grad.shape), strict=False)
        if len(shape) > grad.ndim or any(size not in (1, got) for size, got in pairs):
            raise AutogradError(f"a gradient of shape {grad.shape} does not fit shape {shape}")
        grad = apply(lambda array: sum_to_shape(array, shape), grad, linear=True)
    return cast_and_move(grad, dtype, device)


def attach(
    results: Sequence[Tensor],
    inputs: Sequence[Tensor],
    backward: Callable[..., Sequence[Tensor | None]],
    saved: Sequence[Tensor] = (),
) -> list[Tensor]:
    """Return `results`, which were computed under no_grad, with a derivative written in tensors.

    `backward(grads, *saved)` gets one gradient per result (None if it has none) and returns one
    per input. `saved` may list inputs and results; they arrive with the values they have now.
    """
    edges = [edge_of(each) if each.dtype._differentiable else None for each in inputs]
    if not context.grad_enabled or not any(edges):
        return list(results)
    position = {id(result): index for index, result in enumerate(results)}
    kept = [(read(each), position.get(id(each), edge_of(each))) for each in saved]
    node = CustomNode(edges, [spec_of(result) for result in results], backward, kept)
    return [
        wrap(read(result), (node, index) if result.dtype._differentiable else None)
        for index, result in enumerate(results)
    ]


def unshared(grad: Tensor) -> Tensor:
    """Return a gradient that the user may write to. Other edges may hold the same tensor."""
    return wrap(read(grad), edge_of(grad))


def zeros(spec: Spec) -> Tensor:
    """Return the gradient of something that was not used."""
    return apply(partial(_zeros, spec), device=spec[2])


def _saved(node: Node, value: Value, edge: Edge | None) -> Tensor:
    tensor = wrap(value, edge)
    tensor._storage.scope = node.scope  # to a trace that began later, it is an outside tensor
    return tensor


def _through_custom(node: CustomNode, grads: Sequence[Tensor | None]) -> list[Tensor | None]:
    if node.saved is None:
        raise freed_error()
    saved = [
        _saved(node, value, (node, at) if isinstance(at, int) else at) for value, at in node.saved
    ]
    own = [grad if grad is None else unshared(grad) for grad in grads]
    return [
        None if edge is None or grad is None else conform(grad, _spec_at(edge))
        for edge, grad in zip(node.edges, node.backward(own, *saved), strict=True)
    ]


def _through_kernel(
    node: KernelNode, grads: Sequence[Tensor | None], needed: Sequence[bool]
) -> list[Tensor | None]:
    if node.inputs is None:
        raise freed_error()
    cotangents = [
        zeros(spec) if grad is None else grad
        for grad, spec in zip(grads, node.outputs, strict=True)
        if spec[1]._differentiable
    ]
    results = [_saved(node, value, (node, index)) for index, value in enumerate(node.results)]
    pairs = list(zip(node.inputs, node.edges, strict=True))
    saved = [_saved(node, each, edge) for each, edge in pairs if isinstance(each, Value)]
    specs = [spec_of(each) if isinstance(each, Value) else each for each in node.inputs]
    is_saved = [isinstance(each, Value) for each in node.inputs]
    is_selection = any(is_saved) and not all(is_saved)
    varies = [edge is not None for edge in node.edges]  # needed or not: a later pass may need it
    wanted = [index for index, is_needed in enumerate(needed) if is_needed]
    kernel, rule, several = node.kernel, node.rule, len(node.outputs) > 1
    first_result, first_input = len(cotangents), len(cotangents) + len(results)

    def derivative(*arrays: mx.array) -> list[mx.array]:
        inputs = arrays[first_input:]
        parts: Sequence[mx.array | None]
        if rule is None:
            stored, seeds = iter(inputs), arrays[:first_result]
            primals = [
                next(stored) if is_saved[i] else _zeros(spec) for i, spec in enumerate(specs)
            ]
            if is_selection:  # repeated indices add up, which half precision stops doing at 256
                primals, seeds = [_widened(a) for a in primals], tuple(map(_widened, seeds))
            parts = _mlx_vjp(kernel, primals, seeds, varies)
        else:
            groups = filter(None, (arrays[:first_result], arrays[first_result:first_input]))
            given = rule(*[group if several else group[0] for group in groups], *inputs)
            parts = (given,) if isinstance(given, mx.array) else given
        return [_fitted(parts[index], specs[index]) for index in wanted]

    # A cast from float64 runs on the CPU, before any move, so this device can hold every part.
    device = node.outputs[0][2]
    pulled = iter(apply_many(derivative, *cotangents, *results, *saved, device=device))
    return [
        move(next(pulled), spec[2]) if is_needed else None
        for spec, is_needed in zip(specs, needed, strict=True)
    ]


def _mlx_vjp(
    kernel: Kernel, primals: list[mx.array], cotangents: Sequence[mx.array], varies: Sequence[bool]
) -> Sequence[mx.array]:
    # Constants are primals too: MLX would walk the whole graph behind one that was closed over.
    def floating_results(*arrays: mx.array) -> list[mx.array]:
        results = kernel(
            *[a if keep else mx.stop_gradient(a) for a, keep in zip(arrays, varies, strict=True)]
        )
        if isinstance(results, mx.array):
            return [results]
        floating = [result for result in results if mx.issubdtype(result.dtype, mx.inexact)]
        return [result[None] for result in floating] if several else floating

    # Of an array that is returned twice MLX drops one gradient, so each result gets its own node.
    several = len(cotangents) > 1
    return mx.vjp(floating_results, primals, [g[None] if several else g for g in cotangents])[1]


def _fitted(grad: mx.array | None, spec: Spec) -> mx.array:
    if grad is None:
        return _zeros(spec)
    if grad.shape != spec[0]:
        grad = mx.broadcast_to(grad, mx.broadcast_shapes(grad.shape, spec[0]))
        grad = sum_to_shape(grad, spec[0])
    return convert(grad, spec[1]._mlx)


def _spread(layout: Layout, whole: Spec, grad: mx.array, *shift: mx.array) -> mx.array:
    layout, grad = _without_broadcast(layout, grad)
    put = strided.add if layout.overlaps() else strided.write
    return put(layout, _zeros(whole), grad, *shift)


def _add_patch(layout: Layout, total: mx.array, grad: mx.array, *shift: mx.array) -> mx.array:
    layout, grad = _without_broadcast(layout, grad)
    return strided.add(layout, total, grad, *shift)


def _without_broadcast(layout: Layout, grad: mx.array) -> tuple[Layout, mx.array]:
    if 0 not in layout.strides:
        return layout, grad
    pairs = zip(layout.shape, layout.strides, strict=True)
    shape = tuple([size if stride else min(size, 1) for size, stride in pairs])
    return layout._replace(shape=shape), sum_to_shape(grad, shape)


def _widened(array: mx.array) -> mx.array:
    return array.astype(mx.float32) if array.dtype in (mx.float16, mx.bfloat16) else array


def _zeros(spec: Spec) -> mx.array:
    return mx.zeros(spec[0], spec[1]._mlx)


def _spec_at(edge: Edge) -> Spec:
    return edge[0].outputs[edge[1]]


def freed_error() -> AutogradError:
    """Return the error for a second backward pass."""
    return AutogradError(
        "an earlier backward pass through this graph freed the values it had saved; "
        "give that pass retain_graph=True, or compute the result again"
    )
