"""One step of the backward pass: from the gradients of a node's outputs to those of its inputs.

Each step goes through the dispatcher, so it can be recorded and differentiated in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, repeat
from typing import Any, NamedTuple

import mlx.core as mx

from lucid._core.autograd.recomputing import Forgotten, Recall
from lucid._core.base.context import context
from lucid._core.base.errors import AutogradError
from lucid._core.base.layout import Layout
from lucid._core.base.situations import EAGER, Situation
from lucid._core.base.specs import Spec, spec_for
from lucid._core.dispatch.calls import apply, apply_recurring
from lucid._core.dispatch.casting import cast_and_move, move
from lucid._core.dispatch.drafts import every_call
from lucid._core.dispatch.journal import read_noted
from lucid._core.dispatch.ops import CREATION, GENERAL, POINTWISE, ArrayKernel, Kernel, Op, Rule
from lucid._core.dispatch.reinterpreting import in_pieces, rescaling
from lucid._core.dispatch.running import perform, read
from lucid._core.dispatch.steps import KernelNode, Step, situation_on
from lucid._core.kernels import strided
from lucid._core.kernels.conversion import convert, make_complex
from lucid._core.kernels.fusing import widen
from lucid._core.kernels.summation import sum_to_shape
from lucid._core.lazy.values import Value
from lucid._core.tensor.base import Tensor, spec_of, wrap
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import CustomNode, Edge, Node, PartNode, ViewNode


class Patch(NamedTuple):
    """A gradient that is zero outside a view. Adding one costs the view's size, not the base's."""

    whole: Spec
    layout: Layout
    shift: Tensor | None
    grad: Tensor


@dataclass(frozen=True, slots=True)
class RoutedRule:
    """A `vjp` with faster routes, as an op has. Only the portable rule is differentiated again."""

    portable: Rule
    routes: Mapping[Situation, Rule]

    def __call__(self, *arrays: Any) -> Any:
        """Apply the portable rule."""
        return self.portable(*arrays)


class _Derivative(Op):
    """The op of a derivative. Its routes need not be differentiable."""

    __slots__ = ()


def pull_back(
    node: Node, grads: Sequence[Tensor | None], needed: tuple[bool, ...], recall: Recall
) -> Sequence[Tensor | Patch | None]:
    """Return a gradient for each needed input of a node."""
    if isinstance(node, KernelNode):
        return _through_kernel(node, grads, needed, recall)
    if isinstance(node, CustomNode):
        return _through_custom(node, grads, recall)
    assert node.edges[0] and grads[0] is not None
    if isinstance(node, PartNode):
        return apply_recurring(_from_part, (node.part,), grads[0])
    assert isinstance(node, ViewNode)
    patch = Patch(_spec_at(node.edges[0]), node.layout, node.shift, grads[0])
    return [patch if patch.grad._spec.dtype is patch.whole.dtype else _regrouped(patch)]


def _regrouped(patch: Patch) -> Tensor | Patch:
    """Return the gradient of a base from that of a `view_as_real` or a `view_as_complex`."""
    whole, layout, shift, grad = patch
    if whole.dtype.is_complex:
        pairs = patch._replace(whole=spec_for((*whole.shape, 2), grad.dtype, whole.device))
        return apply_recurring(_from_pairs, (), accumulate(None, pairs))[0]
    doubled = None if shift is None else apply(rescaling(2), shift)
    return Patch(whole, in_pieces(layout, 2), doubled, apply_recurring(_to_pairs, (), grad)[0])


def accumulate(total: Tensor | None, grad: Tensor | Patch) -> Tensor:
    """Return `total + grad`, where a missing total is zero."""
    if isinstance(grad, Patch):
        inputs = [grad.grad] if grad.shift is None else [grad.grad, grad.shift]
        if total is None:
            settings = grad.layout, grad.whole, grad.shift is not None
            return apply_recurring(_spreading, settings, *inputs)[0]
        return apply_recurring(_patching, (grad.layout,), total, *inputs)[0]
    return grad if total is None else apply_recurring(_adding, (), total, grad)[0]


def conform(grad: Tensor, spec: Spec) -> Tensor:
    """Return a gradient in the shape, dtype and device of the input that it belongs to."""
    if grad._spec is spec:
        return grad
    shape = spec.shape
    if grad.shape != shape:
        pairs = zip(reversed(shape), reversed(grad.shape), strict=False)
        if len(shape) > grad.ndim or any(size not in (1, got) for size, got in pairs):
            raise AutogradError(f"a gradient of shape {grad.shape} does not fit shape {shape}")
        grad = apply(Op(GENERAL, lambda array: sum_to_shape(array, shape), linear=True), grad)
    return cast_and_move(grad, spec.dtype, spec.device)


def attach(
    results: Sequence[Tensor],
    inputs: Sequence[Tensor],
    backward: Callable[..., Sequence[Tensor | None]],
    saved: Sequence[Tensor] = (),
) -> list[Tensor]:
    """Return `results`, which were computed under no_grad, with a derivative written in tensors.

    `backward(grads, *saved)` gets one gradient per result (None if it has none) and returns one
    per input. It must close over no tensor: `saved` may list inputs and results, which arrive with
    the values that they have now.
    """
    counts = len(results), len(inputs)
    return _attached(*results, *inputs, *saved, counts=counts, backward=backward)


@every_call
def _attached(
    *tensors: Tensor, counts: tuple[int, int], backward: Callable[..., Sequence[Tensor | None]]
) -> list[Tensor]:
    results, inputs, saved = (
        tensors[: counts[0]],
        tensors[counts[0] : sum(counts)],
        tensors[sum(counts) :],
    )
    edges = [edge_of(each) if each.dtype._differentiable else None for each in inputs]
    if not context.grad_enabled or not any(edges):
        return list(results)
    position = {id(result): index for index, result in enumerate(results)}
    kept = [(read_noted(each), position.get(id(each), edge_of(each))) for each in saved]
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
    return apply_recurring(_zeroing, (spec,), device=spec.device)[0]


def _saved(node: Node, value: Value, edge: Edge | None, recall: Recall) -> Tensor:
    tensor = wrap(recall[value] if type(value) is Forgotten else value, edge)
    tensor._storage.scope = node.scope  # to a trace that began later, it is an outside tensor
    return tensor


def _through_custom(
    node: CustomNode, grads: Sequence[Tensor | None], recall: Recall
) -> list[Tensor | None]:
    if node.saved is None:
        raise freed_error()
    saved = [
        _saved(node, value, (node, at) if isinstance(at, int) else at, recall)
        for value, at in node.saved
    ]
    own = [grad if grad is None else unshared(grad) for grad in grads]
    return [
        None if edge is None or grad is None else conform(grad, _spec_at(edge))
        for edge, grad in zip(node.edges, node.backward(own, *saved), strict=True)
    ]


def _through_kernel(
    node: KernelNode, grads: Sequence[Tensor | None], needed: tuple[bool, ...], recall: Recall
) -> list[Tensor | None]:
    if node.saved is None:
        raise freed_error()
    step, operands = node.step, []
    for grad, spec in zip(grads, node.outputs, strict=True):
        if spec.dtype._differentiable:
            operands.append(zeros(spec) if grad is None else grad)
    for index, value in enumerate(node.results):
        operands.append(_saved(node, value, (node, index), recall))
    edges = repeat(None) if step.op.linear else node.edges
    for value, edge in zip(node.saved, edges, strict=False):
        operands.append(_saved(node, value, edge, recall))
    varies = tuple(map(bool, node.edges))  # needed or not: a later pass may need it
    pulled = iter(perform(derivative_of(step, needed, varies), operands))
    return [
        move(next(pulled), spec.device) if is_needed else None
        for spec, is_needed in zip(step.inputs, needed, strict=True)
    ]


def derivative_of(step: Step, needed: tuple[bool, ...], varies: tuple[bool, ...]) -> Step:
    """Return the step that gives the needed gradients. The inputs in `varies` have history."""
    return step.derivative(_derivative, needed, varies)


def _derivative(step: Step, needed: Sequence[bool], varies: Sequence[bool]) -> Step:
    """Return the step from a step's gradients, results and saved inputs to the needed gradients."""
    op, specs, several = step.op, step.inputs, len(step.outputs) > 1
    seeds = [spec for spec in step.outputs if spec.dtype._differentiable]
    results = () if op.linear or op.vjp is None else step.outputs
    is_saved = [not (op.linear and spec.dtype._differentiable) for spec in specs]
    first_result, first_input = len(seeds), len(seeds) + len(results)
    wanted = [(index, spec) for index, spec in enumerate(specs) if needed[index]]
    situation = situation_on(step.device) - EAGER
    kernel = op.kernel if isinstance(op, _Derivative) else op.route(situation)
    is_selection = any(is_saved) and not all(is_saved)

    def by_mlx(*arrays: mx.array) -> Sequence[mx.array]:
        stored, grads = iter(arrays[first_input:]), arrays[:first_result]
        primals = [next(stored) if is_saved[i] else _zeros(spec) for i, spec in enumerate(specs)]
        if is_selection:  # repeated indices add up, which half precision stops doing at 256
            primals, grads = [widen(a) for a in primals], tuple(map(widen, grads))
        return _mlx_vjp(kernel, primals, grads, varies)

    def by_groups(rule: Rule, *arrays: mx.array) -> Any:
        groups = filter(None, (arrays[:first_result], arrays[first_result:first_input]))
        return rule(*groups, *arrays[first_input:])

    def following(rule: Rule) -> Kernel:
        rule = partial(by_groups, rule) if several and op.vjp else rule

        def derivative(*arrays: mx.array) -> list[mx.array]:
            given = rule(*arrays)
            parts = (given,) if isinstance(given, mx.array) else given
            return [_fitted(parts[index], spec) for index, spec in wanted]

        return derivative

    faster = op.vjp.routes if isinstance(op.vjp, RoutedRule) else {}
    portable = op.vjp.portable if isinstance(op.vjp, RoutedRule) else op.vjp or by_mlx
    routes = {conditions: following(rule) for conditions, rule in faster.items()}
    inputs = [*seeds, *results, *compress(specs, is_saved)]
    # A cast from float64 runs on the CPU, before any move, so this device can hold every part.
    return Step(_Derivative(GENERAL, following(portable), routes=routes), inputs, step.device)


def _mlx_vjp(
    kernel: Kernel, primals: list[mx.array], cotangents: Sequence[mx.array], varies: Sequence[bool]
) -> Sequence[mx.array]:
    several = len(cotangents) > 1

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
    return mx.vjp(floating_results, primals, [g[None] if several else g for g in cotangents])[1]


def _fitted(grad: mx.array | None, spec: Spec) -> mx.array:
    if grad is None:
        return _zeros(spec)
    if grad.shape != spec.shape:
        grad = mx.broadcast_to(grad, mx.broadcast_shapes(grad.shape, spec.shape))
        grad = sum_to_shape(grad, spec.shape)
    return grad if grad.dtype == spec.dtype._mlx else convert(grad, spec.dtype._mlx)


def _adding() -> Op:
    return Op(POINTWISE, mx.add, vjp=lambda grad: (grad, grad), linear=True)


def _zeroing(spec: Spec) -> Op:
    return Op(CREATION, partial(_zeros, spec))


def _from_part(part: str) -> Op:
    unit = 1 + 0j if part == "real" else 1j
    return Op(POINTWISE, lambda grad: grad * unit)


def _from_pairs() -> Op:
    return Op(GENERAL, _joined_parts, vjp=_stacked_parts, linear=True)


def _to_pairs() -> Op:
    return Op(GENERAL, _stacked_parts, vjp=_joined_parts, linear=True)


def _joined_parts(pairs: mx.array) -> mx.array:
    return make_complex(pairs[..., 0], pairs[..., 1])


def _stacked_parts(numbers: mx.array) -> mx.array:
    return mx.stack([numbers.real, numbers.imag], -1)


def _spreading(layout: Layout, whole: Spec, is_shifted: bool) -> Op:
    """Return the op that gives the gradient of a base from that of one view."""
    compact = _without_broadcast(layout)
    if compact == layout and not is_shifted and strided.covers(layout, whole.shape):
        return Op(GENERAL, partial(strided.restore, layout, whole.shape), linear=True)
    put: ArrayKernel = partial(strided.add, compact)
    if not compact.overlaps():
        put = strided.writer(whole.shape, compact, compact.shape, is_shifted)

    def kernel(grad: mx.array, *shift: mx.array) -> mx.array:
        return put(_zeros(whole), sum_to_shape(grad, compact.shape), *shift)

    return Op(GENERAL, kernel, linear=True)


def _patching(layout: Layout) -> Op:
    """Return the op that adds the gradient of a view to that of its base."""
    compact = _without_broadcast(layout)

    def kernel(total: mx.array, grad: mx.array, *shift: mx.array) -> mx.array:
        return strided.add(compact, total, sum_to_shape(grad, compact.shape), *shift)

    return Op(GENERAL, kernel, linear=True)


def _without_broadcast(layout: Layout) -> Layout:
    pairs = zip(layout.shape, layout.strides, strict=True)
    return layout._replace(shape=tuple([n if stride else min(n, 1) for n, stride in pairs]))


def _zeros(spec: Spec) -> mx.array:
    return mx.zeros(spec.shape, spec.dtype._mlx)


def _spec_at(edge: Edge) -> Spec:
    return edge[0].outputs[edge[1]]


def freed_error() -> AutogradError:
    """Return the error for a second backward pass."""
    return AutogradError(
        "an earlier backward pass through this graph freed the values it had saved; "
        "give that pass retain_graph=True, or compute the result again"
    )
