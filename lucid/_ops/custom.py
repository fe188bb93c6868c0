"""`lucid.custom_op`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx

from lucid._core import GENERAL, Op, Tensor, apply_many
from lucid._core.api.arguments import describe
from lucid._core.api.decorators import op
from lucid._core.api.trees import map_leaves
from lucid._core.base.context import context
from lucid._core.base.errors import AutogradError, InvalidArgument, InvalidType
from lucid._core.kernels.strided import own_handle


def custom_op(fn: Callable[..., Any], vjp: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Make a pure function of MLX arrays into a lazy, differentiable and compilable op on tensors.

    The op passes each tensor argument as an MLX array, and any other argument as it is. Every
    tensor that it uses must be an argument of its own. Lucid does not check what MLX does inside:
    an index out of range, say, goes unnoticed.

    Args:
        fn: Returns an array, or a tuple or list of them. It runs on the tensors' device, may run
            more than once, and must not evaluate, have effects or draw without a key. It may call
            a kernel from `mlx.core.fast.metal_kernel`.
        vjp: `vjp(grad, result, *args, **kwargs)` returns the gradient of each tensor argument, in
            order, or None for one that has none. With several results, `grad` and `result` are
            tuples. By default MLX differentiates `fn`, which it cannot for a Metal kernel.

    Example:
        >>> import mlx.core as mx
        >>> cube = lucid.custom_op(lambda x: x**3, vjp=lambda grad, result, x: 3 * x**2 * grad)
        >>> x = lucid.tensor([2.0], requires_grad=True)
        >>> cube(x).backward()
        >>> x.grad
        tensor([12.])
    """
    for name, given in (("fn", fn), ("vjp", vjp or fn)):
        if not callable(given):
            raise InvalidType(f"custom_op: {name} must be a function, got {describe(given)}")

    def call(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        use = _Use(fn, vjp, args, kwargs)
        tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
        if not tensors:
            raise InvalidType("expected at least one tensor, as an argument of its own")
        results = apply_many(Op(GENERAL, use.kernel, use.rule if vjp else None), *tensors)
        return results if use.gives_several else results[0]

    # Not planned, since the shapes that `fn` gives may depend on more than its arguments' specs.
    entry = op(call, name=getattr(fn, "__name__", "custom_op"), planned=False)

    @functools.wraps(fn, updated=())
    def custom(*args: Any, **kwargs: Any) -> Any:
        return entry(args, kwargs)  # packed, since `out=` and `axis=` are the function's own

    return custom


_GLOBAL_GENERATOR: Any = mx.random.state
_TENSOR = object()  # marks the place of one among the arguments


class _Use:
    """One call of a custom op, with its arguments other than tensors."""

    def __init__(
        self,
        fn: Callable[..., Any],
        vjp: Callable[..., Any] | None,
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> None:
        self._fn, self._vjp, self._names = fn, vjp, list(kwargs)
        self._given = [  # lists and dicts are copied, since the backward pass reads them again
            _TENSOR if isinstance(x, Tensor) else map_leaves(_not_a_tensor, x)
            for x in (*args, *kwargs.values())
        ]
        self.gives_several = False

    def kernel(self, *arrays: mx.array) -> list[mx.array]:
        """Call `fn`."""
        key = _GLOBAL_GENERATOR[0]
        returned = self._call(self._fn, (), arrays)
        if _GLOBAL_GENERATOR[0] is not key:
            raise InvalidArgument("the function draws from MLX's global generator; pass it a key")
        self.gives_several = isinstance(returned, tuple | list)
        results = list(returned) if self.gives_several else [returned]
        if not results or not all(isinstance(each, mx.array) for each in results):
            raise InvalidType(f"the function must return MLX arrays, got {describe(returned)}")
        return results

    def rule(self, grad: Any, result: Any, *arrays: mx.array) -> Sequence[mx.array | None]:
        """Call `vjp`."""
        assert self._vjp is not None
        if not self.gives_several:
            leading: tuple[Any, ...] = own_handle(grad), own_handle(result)
        else:
            results = [result] if isinstance(result, mx.array) else result
            grads = map(own_handle, [grad] if isinstance(grad, mx.array) else grad)
            every = [next(grads) if mx.issubdtype(x.dtype, mx.inexact) else None for x in results]
            leading = tuple(every), tuple(map(own_handle, results))
        returned = self._call(self._vjp, leading, arrays)
        parts = returned if isinstance(returned, tuple | list) else [returned]
        if len(parts) != len(arrays) or not all(map(_is_gradient_of, parts, arrays)):
            shapes = [getattr(each, "shape", each) for each in parts]
            raise AutogradError(
                "the vjp of a custom op must return an MLX array or None for each tensor argument, "
                f"of shapes {[each.shape for each in arrays]}; got {shapes}"
            )
        return parts

    def _call(
        self, function: Callable[..., Any], leading: Sequence[Any], arrays: Sequence[mx.array]
    ) -> Any:
        handles = map(own_handle, arrays)  # so that `x += 1` inside does not change a tensor
        given = [next(handles) if each is _TENSOR else each for each in self._given]
        count = len(given) - len(self._names)
        keywords = dict(zip(self._names, given[count:], strict=True))
        exports = context.exports
        returned = function(*leading, *given[:count], **keywords)
        if context.exports != exports:  # MLX took a tensor as a constant, without its gradient
            raise InvalidType("the function uses a tensor from outside; pass it as an argument")
        return returned


def _not_a_tensor(leaf: object) -> object:
    if isinstance(leaf, Tensor):
        raise InvalidType("each tensor must be an argument of its own, and not in a list or dict")
    return leaf


def _is_gradient_of(grad: object, array: mx.array) -> bool:
    """It may be broadcast from the array's shape, and is then summed."""
    if not isinstance(grad, mx.array):
        return grad is None
    sizes = zip(reversed(array.shape), reversed(grad.shape), strict=False)
    return grad.ndim >= array.ndim and all(size in (1, got) for size, got in sizes)
