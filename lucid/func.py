"""Function transforms: derivatives as functions, and `vmap`. They compose, also with `compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lucid._core.api.arguments import as_ints, describe
from lucid._core.api.trees import flatten, is_as_built, unflatten, with_attributes_of
from lucid._core.autograd.backward import backpropagate
from lucid._core.autograd.derivatives import conform, zeros
from lucid._core.base.context import GradMode, context
from lucid._core.base.errors import AutogradError, InvalidArgument, InvalidType, warn
from lucid._core.base.specs import Spec
from lucid._core.dispatch.running import read
from lucid._core.dispatch.views import make_alias
from lucid._core.tensor.base import Tensor, spec_of, wrap
from lucid._core.tensor.history import edge_of
from lucid._core.tensor.tape import CustomNode, Edge, Node, ancestry
from lucid._ops.basics.creation import eye, ones_like
from lucid._transforms.substitution import call_with_tensors
from lucid._transforms.vmap import vmap

if TYPE_CHECKING:
    from lucid.nn import Module

__all__ = ["functional_call", "grad", "grad_and_value", "jacrev", "jvp", "vjp", "vmap"]


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `func(*primals)`, and a function from its cotangents to the gradients of `primals`.

    Args:
        func: Returns a tensor, or a container of them.
        *primals: Its arguments: floating tensors, or containers of them.
        has_aux: `func` returns a pair `(output, aux)`, of which `aux` is not differentiated.

    Returns:
        The output, the function, and with `has_aux` also `aux`. The function takes a tensor for
        each output, gives a tuple with an entry for each primal, and can be called many times.

    Example:
        >>> output, pull_back = lucid.func.vjp(lucid.square, lucid.tensor([1.0, 2.0]))
        >>> pull_back(lucid.ones(2))
        (tensor([2., 4.]),)
    """
    call = _Linearised(func, primals, has_aux)
    return call.output, call.pull_back, *call.aux


def grad_and_value(
    func: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the gradient of a scalar function, and its value.

    Args:
        func: Returns a real 0-d tensor.
        argnums: The position of the argument to differentiate by, or several positions. An
            argument may be a tensor, or lists, tuples and dicts of tensors.
        has_aux: `func` returns a pair `(output, aux)`, of which `aux` is not differentiated.

    Returns:
        A function with the arguments of `func` that gives `(gradient, what func returns)`. The
        gradient is nested like its argument, and several `argnums` give a tuple.

    Raises:
        AutogradError: At the call, if the output is not one real 0-d tensor.

    Example:
        >>> lucid.func.grad_and_value(lucid.square)(lucid.tensor(3.0))
        (tensor(6.), tensor(9.))
    """

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = _Linearised(*_of_chosen(func, argnums, args, kwargs), has_aux)
        value = call.output
        if not isinstance(value, Tensor) or value.shape or not value.dtype.is_floating_point:
            raise AutogradError(
                f"grad: the function must return one real 0-d tensor, got {describe(value)}; "
                "sum it, use jacrev, or pass has_aux=True for further results"
            )
        grads = call.pull_back(ones_like(value))
        return grads[0] if isinstance(argnums, int) else grads, (
            value,
            *call.aux,
        ) if has_aux else value

    return differentiated


def grad(
    func: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the gradient of a scalar function.

    Args:
        func: Returns a real 0-d tensor.
        argnums: The position of the argument to differentiate by, or several positions. An
            argument may be a tensor, or lists, tuples and dicts of tensors.
        has_aux: `func` returns a pair `(output, aux)`, of which `aux` is not differentiated.

    Returns:
        A function with the arguments of `func` that gives the gradient, or with `has_aux` the pair
        `(gradient, aux)`. The gradient is nested like its argument. No `.grad` changes.

    Raises:
        AutogradError: At the call, if the output is not one real 0-d tensor.

    Example:
        >>> curvature = lucid.func.grad(lucid.func.grad(lambda x: x**3))
        >>> curvature(lucid.tensor(2.0))
        tensor(12.)
    """
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        grads, value = both(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return gradient


def jvp(
    func: Callable[..., Any],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Return `func(*primals)`, its derivative in the direction `tangents`, and any `aux`.

    Args:
        func: Returns a tensor, or a container of them. This takes two backward passes, so the
            `backward` of any `autograd.Function` in it must be differentiable.
        primals: A tuple of its arguments.
        tangents: A tuple of the same structure and shapes.
        has_aux: `func` returns a pair `(output, aux)`, of which `aux` is not differentiated.

    Example:
        >>> lucid.func.jvp(lucid.square, (lucid.tensor(3.0),), (lucid.tensor(0.5),))
        (tensor(9.), tensor(3.))
    """
    if not isinstance(primals, tuple) or not isinstance(tangents, tuple):
        raise InvalidType("jvp: primals and tangents must be tuples, as in jvp(f, (x,), (dx,))")
    call = _Linearised(func, primals, has_aux)
    # Pulling back is linear, so pulling back through it pushes forward. Its point is irrelevant.
    outputs, form = flatten(call.output)
    anywhere = unflatten(form, [zeros(spec_of(each)) for each in outputs])
    (pushed,) = _Linearised(call.pull_back, (anywhere,), False).pull_back(tangents)
    return call.output, pushed, *call.aux


def jacrev(
    func: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Return a function that gives the Jacobian, shaped `output.shape + input.shape`.

    It is nested like the output, and within that like the argument at `argnums`.

    Args:
        func: Takes and returns real tensors, or containers of them.
        argnums: The position of the argument to differentiate by, or several positions. An
            argument may be a tensor, or lists, tuples and dicts of tensors.
        has_aux: `func` returns a pair `(output, aux)`, of which `aux` is not differentiated.

    Example:
        >>> lucid.func.jacrev(lucid.square)(lucid.tensor([1.0, 2.0])).tolist()
        [[2.0, 0.0], [0.0, 4.0]]
    """

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = _Linearised(*_of_chosen(func, argnums, args, kwargs), has_aux)
        outputs, form = flatten(call.output)
        if any(each.dtype.is_complex for each in (*outputs, *call.inputs)):
            raise InvalidType("jacrev: expected real tensors; differentiate each part on its own")
        blocks = []
        for position, output in enumerate(outputs):
            count = output.numel()
            basis = eye(count, dtype=output.dtype, device=output.device)
            rows = vmap(functools.partial(call.pull_one, position))(
                basis.view(count, *output.shape)
            )
            parts, parts_form = flatten(rows[0] if isinstance(argnums, int) else rows)
            blocks.append(
                unflatten(parts_form, [x.reshape(output.shape + x.shape[1:]) for x in parts])
            )
        result = unflatten(form, blocks)
        return (result, *call.aux) if has_aux else result

    return jacobian


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with the given tensors in place of its parameters and buffers.

    This makes a model a function of its weights, for `grad` and `vmap`. The module has its own
    tensors back afterwards, but another thread must not use it meanwhile.

    Args:
        module: The module to call.
        parameter_and_buffer_dicts: Tensors by their dotted names, or several such dicts. What the
            module assigns to one of those names goes into its dict.
        args: The arguments of the call: a tuple, or the only one.
        kwargs: Its keyword arguments.
        tie_weights: Replace a shared tensor under all its names, if one of them is given.
        strict: Require exactly the names of the module's parameters and buffers.

    Returns:
        What the module returns.

    Raises:
        InvalidArgument: If a name is given twice, tied names get different tensors, or with
            `strict` a name is missing or unknown.

    Example:
        >>> layer, x = lucid.nn.Linear(2, 1, bias=False), lucid.tensor([1.0, 2.0])
        >>> def loss(weights):
        ...     return lucid.func.functional_call(layer, weights, x).sum()
        >>> lucid.func.grad(loss)({"weight": lucid.zeros(1, 2)})
        {'weight': tensor([[1., 2.]])}
    """
    given = parameter_and_buffer_dicts
    dicts = [given] if isinstance(given, Mapping) else list(given)
    positional = args if isinstance(args, tuple) else () if args is None else (args,)
    call = functools.partial(module, *positional, **(kwargs or {}))
    return call_with_tensors(module, dicts, call, tie_weights, strict)


class _Linearised:
    """One run of a function, recorded so that it can be differentiated by its arguments."""

    def __init__(self, func: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool) -> None:
        tensors, self._form = flatten(primals)
        if not tensors or not all(each.dtype._differentiable for each in tensors):
            given = next((each for each in tensors if not each.dtype._differentiable), primals)
            raise InvalidType(f"only floating tensors have a derivative, got {describe(given)}")
        outer_mode = context.grad_enabled
        self.inputs = [
            with_attributes_of(each, _marked(each, edge_of(each) if outer_mode else None))
            for each in tensors
        ]
        self._input_edges = [edge for each in self.inputs if (edge := edge_of(each))]
        arguments = unflatten(self._form, self.inputs)
        try:
            with GradMode(True):
                output = func(*arguments)
        finally:
            for node, _ in self._input_edges:
                if isinstance(node, _Origin):
                    node.is_open = False
        if not is_as_built(arguments, self._form, self.inputs):
            warn(
                "the function changes a list, dict or dataclass that it is differentiated by, but "
                "it has a copy, so the change is lost; pass that part as another argument"
            )
        if has_aux and not (isinstance(output, tuple) and len(output) == 2):
            raise InvalidType(f"has_aux needs a pair (output, aux), got {describe(output)}")
        output, *aux = output if has_aux else (output,)
        outputs, form = flatten(output)
        self._specs = [spec_of(each) for each in outputs]
        self._edges = [edge_of(each) for each in outputs]
        extras, aux_form = flatten(aux)
        # A result keeps its history only if that leads to something that an outer pass can reach.
        history = ancestry(edge[0] for each in (*outputs, *extras) if (edge := edge_of(each)))
        ends = [node for node in history if not node.edges]
        self._is_nested = outer_mode and any(getattr(node, "is_open", True) for node in ends)
        self.output = unflatten(form, self._for_caller(outputs))
        self.aux = unflatten(aux_form, self._for_caller(extras))

    def pull_back(self, cotangents: Any) -> Any:
        """Return the gradient of each primal, given a cotangent for each output."""
        seeds = flatten(cotangents)[0]
        expected, given = [spec.shape for spec in self._specs], [seed.shape for seed in seeds]
        if given != expected:
            raise InvalidArgument(f"expected (co)tangents of shapes {expected}, got {given}")
        return self._pull(dict(enumerate(seeds)))

    def pull_one(self, position: int, cotangent: Tensor) -> Any:
        """Like `pull_back`, where every other output's cotangent is zero."""
        return self._pull({position: cotangent})

    def _pull(self, cotangents: dict[int, Tensor]) -> Any:
        seeds = [
            (edge, conform(cotangent, self._specs[position]))
            for position, cotangent in cotangents.items()
            if (edge := self._edges[position])
        ]
        record = context.grad_enabled and (self._is_nested or any(edge_of(x) for _, x in seeds))
        found = backpropagate(seeds, set(self._input_edges), retain_graph=True, create_graph=record)
        grads = [found[e] if e in found else zeros(e[0].outputs[0]) for e in self._input_edges]
        return unflatten(self._form, grads)

    def _for_caller(self, tensors: list[Tensor]) -> list[Tensor]:
        return tensors if self._is_nested else [make_alias(each) for each in tensors]


class _Origin(Node):
    """Where the gradient of an argument without history ends, while its function is running."""

    def __init__(self, spec: Spec) -> None:
        super().__init__((), (spec,))
        self.is_open = True


def _marked(tensor: Tensor, history: Edge | None) -> Tensor:
    """Return a copy with a node of its own, at which its gradient is collected."""
    spec = spec_of(tensor)
    if history is None:
        return wrap(read(tensor), (_Origin(spec), 0))
    return wrap(read(tensor), (CustomNode([history], [spec], lambda grads: grads, ()), 0))


def _of_chosen(
    func: Callable[..., Any],
    argnums: int | Sequence[int],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """Return `func` as a function of the arguments at `argnums`, and those arguments."""
    given = as_ints(argnums, "argnums")
    positions = [each % len(args) for each in given if -len(args) <= each < len(args)]
    if not given or len(set(positions)) != len(given):
        raise InvalidArgument(
            f"argnums {argnums} must be distinct positions among {len(args)} positional arguments"
        )

    def of_chosen(*chosen: Any) -> Any:
        replaced = dict(zip(positions, chosen, strict=True))
        return func(*[replaced.get(position, arg) for position, arg in enumerate(args)], **kwargs)

    return of_chosen, tuple([args[position] for position in positions])
