"""Operations whose derivative the user writes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from lucid._core.api.arguments import describe
from lucid._core.autograd.derivatives import attach, zeros
from lucid._core.base.context import GradMode, is_grad_enabled
from lucid._core.base.errors import AutogradError, InvalidArgument, InvalidType
from lucid._core.base.limits import Shape
from lucid._core.base.specs import Spec
from lucid._core.dispatch.casting import snapshot
from lucid._core.dispatch.writes import check_broadcast, write, write_undoer
from lucid._core.tensor.base import Tensor, spec_of
from lucid._core.tensor.history import edge_of


class FunctionCtx:
    """What a `Function` passes from `forward` to `backward`. It takes any attribute.

    Attributes:
        needs_input_grad: For each argument, whether it is a tensor that requires grad.
    """

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._marks = _Marks()
        self._materialize_grads = True
        self._saved: tuple[Tensor | None, ...] | None = None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`, with the values they have when `forward` returns.

        Unlike attributes, these are freed by the backward pass and can be differentiated twice.
        """
        _check_tensors("save_for_backward", [each for each in tensors if each is not None])
        self._marks.saved = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What was given to `save_for_backward`."""
        if self._saved is None:
            raise AutogradError("saved_tensors can be read only while backward runs")
        return self._saved

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare the arguments that `forward` changes in place. It must also return them."""
        self._marks.dirty = _check_tensors("mark_dirty", tensors)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs that need no gradient. `backward` still gets an argument for each."""
        self._marks.constant = _check_tensors("mark_non_differentiable", tensors)

    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether `backward` gets zeros (the default) or None for an unused output."""
        self._materialize_grads = bool(value)


class Function:
    """The base of an operation with a derivative of your own. Call it through `apply`.

    A subclass defines these static methods:

    - `forward(ctx, *args)` computes a tensor or a tuple, with gradients off. Arguments and outputs
      need not be tensors; tensors inside containers get no gradient.
    - `backward(ctx, *grads)` gets a gradient per output and returns one, or None, per argument. If
      it is written with Lucid's ops, it can be differentiated in turn. It may be named `vjp`.
    - `setup_context(ctx, inputs, output)` is optional. With it, `forward` takes no `ctx`.

    Example:
        >>> class Round(lucid.autograd.Function):
        ...     @staticmethod
        ...     def forward(ctx, x):
        ...         return x.round()
        ...
        ...     @staticmethod
        ...     def backward(ctx, grad):
        ...         return grad  # as if nothing had been rounded
        >>> x = lucid.tensor(0.7, requires_grad=True)
        >>> (3 * Round.apply(x)).backward()
        >>> x.grad
        tensor(3.)
    """

    forward: ClassVar[Callable[..., Any]]
    backward: ClassVar[Callable[..., Any]]
    setup_context: ClassVar[Callable[..., None]]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Refuse, since a `Function` is used through its class."""
        name = type(self).__name__
        raise InvalidType(f"call {name}.apply(...), not an instance of {name}")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record `backward` as its derivative.

        Args:
            *args: The arguments of `forward`, without `ctx`.
            **kwargs: Further ones by name. `backward` returns gradients in the order of the
                signature.

        Returns:
            What `forward` returns, with this function as the history of its tensors.
        """
        if not hasattr(cls, "forward"):
            raise InvalidType(f"{cls.__name__} must define a static method forward")
        separate_setup = hasattr(cls, "setup_context")
        if kwargs or separate_setup:
            args = _positional(cls, args, kwargs, separate_setup)
        ctx = FunctionCtx(tuple([isinstance(x, Tensor) and edge_of(x) is not None for x in args]))
        undo_writes = write_undoer([each for each in args if isinstance(each, Tensor)])
        try:
            with GradMode(False):
                output = cls.forward(*args) if separate_setup else cls.forward(ctx, *args)
                if separate_setup:
                    cls.setup_context(ctx, args, output)
            results = _record(cls, ctx, args, output if isinstance(output, tuple) else (output,))
        except BaseException:  # only after `forward` is it known whether its writes were allowed
            undo_writes()
            raise
        if not isinstance(output, tuple):
            return results[0]
        return type(output)(*results) if hasattr(output, "_fields") else tuple(results)


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark the `backward` of a `Function` as one that cannot be differentiated in turn.

    It then runs without recording, so it may leave Lucid, and a second derivative through it raises
    `AutogradError` where it would otherwise be wrong.

    Args:
        backward: The function, below its `@staticmethod`.

    Example:
        >>> class Double(lucid.autograd.Function):
        ...     forward = staticmethod(lambda ctx, x: 2 * x)
        ...
        ...     @staticmethod
        ...     @lucid.autograd.once_differentiable
        ...     def backward(ctx, grad):
        ...         return lucid.tensor(2 * grad.numpy())
        >>> lucid.func.grad(Double.apply)(lucid.tensor(1.0))
        tensor(2.)
    """

    def refuse(grads: Sequence[Tensor | None]) -> NoReturn:
        raise AutogradError(
            f"{backward.__qualname__} is marked once_differentiable, so it has no derivative"
        )

    @functools.wraps(backward)
    def unrecorded(ctx: FunctionCtx, *grads: Any) -> Any:
        with GradMode(False):
            returned = backward(ctx, *grads)
        if not is_grad_enabled():
            return returned
        parts = returned if isinstance(returned, tuple | list) else (returned,)
        given = (*grads, *ctx.saved_tensors, *vars(ctx).values())
        sources = [each for each in given if isinstance(each, Tensor)]
        blocked = iter(attach([x for x in parts if isinstance(x, Tensor)], sources, refuse))
        results = tuple([next(blocked) if isinstance(x, Tensor) else x for x in parts])
        return results if parts is returned else results[0]

    return unrecorded


@dataclass
class _Marks:
    """The tensors that `forward` has named. The tape must not hold them: that would be a cycle."""

    saved: Sequence[Tensor | None] = ()
    dirty: Sequence[Tensor] = ()
    constant: Sequence[Tensor] = ()


@dataclass
class _Derivative:
    """Calls a `Function`'s backward for the tape, which knows only of tensors."""

    function: type[Function]
    ctx: FunctionCtx
    input_shapes: list[Shape | None]  # None for what is not a tensor
    output_specs: list[Spec | None]
    tracked: list[int]  # the outputs that are on the tape
    is_saved: list[bool]  # False where None was saved

    def __call__(self, grads: Sequence[Tensor | None], *saved: Tensor) -> list[Tensor | None]:
        backward = getattr(self.function, "backward", None) or getattr(self.function, "vjp", None)
        if backward is None:
            raise AutogradError(f"{self.function.__name__} defines no static method backward")
        ctx, arrived = self.ctx, dict(zip(self.tracked, grads, strict=True))
        given = [arrived.get(position) for position in range(len(self.output_specs))]
        if ctx._materialize_grads:
            pairs = zip(given, self.output_specs, strict=True)
            given = [zeros(spec) if spec and grad is None else grad for grad, spec in pairs]
        remaining, outer = iter(saved), ctx._saved
        ctx._saved = tuple([next(remaining) if each else None for each in self.is_saved])
        try:
            returned = backward(ctx, *given)
        finally:
            ctx._saved = outer
        return self._checked(returned if isinstance(returned, tuple | list) else (returned,))

    def _checked(self, grads: Sequence[Any]) -> list[Tensor | None]:
        name, count = f"{self.function.__name__}.backward", len(self.input_shapes)
        if len(grads) < count or any(extra is not None for extra in grads[count:]):
            raise AutogradError(
                f"{name} returned {len(grads)} gradients for {count} arguments; "
                "return one per argument of apply, with None for those that have none"
            )
        pairs = list(zip(grads, self.input_shapes, strict=False))
        for position, (grad, shape) in enumerate(pairs):
            if grad is not None and not _fits(grad, shape):
                wanted = "None" if shape is None else f"None or a tensor of shape {shape}"
                raise AutogradError(
                    f"{name} returned {describe(grad)} for argument {position}; expected {wanted}"
                )
        return [grad for grad, shape in pairs if shape is not None]


def _record(
    function: type[Function], ctx: FunctionCtx, args: Sequence[Any], outputs: Sequence[Any]
) -> list[Any]:
    """Return the outputs of `forward` with the function as their only history."""
    marks, ctx._marks = ctx._marks, _Marks()
    if not all(_among(each, args) and _among(each, outputs) for each in marks.dirty):
        raise AutogradError(
            f"{function.__name__}: a tensor marked dirty must be an argument, and be returned"
        )
    results = [
        snapshot(each) if isinstance(each, Tensor) and not _among(each, marks.dirty) else each
        for each in outputs
    ]
    if not is_grad_enabled() or not any(ctx.needs_input_grad):
        return results

    tracked = [
        position
        for position, each in enumerate(outputs)
        if isinstance(each, Tensor) and not _among(each, marks.constant)
    ]
    derivative = _Derivative(
        function,
        ctx,
        [each.shape if isinstance(each, Tensor) else None for each in args],
        [spec_of(each) if isinstance(each, Tensor) else None for each in outputs],
        tracked,
        [each is not None for each in marks.saved],
    )
    attached = attach(
        # An argument that is saved and returned unchanged must stay an argument to the tape.
        [results[i] if _among(outputs[i], args) else outputs[i] for i in tracked],
        [each for each in args if isinstance(each, Tensor)],
        derivative,
        [each for each in marks.saved if each is not None],
    )
    recorded = dict(zip(tracked, attached, strict=True))
    for position, each in enumerate(outputs):
        if _among(each, marks.dirty):
            write(each, recorded[position] if position in recorded else snapshot(each))
        elif position in recorded:
            results[position] = recorded[position]
    return results


def _positional(
    function: type[Function], args: tuple[Any, ...], kwargs: dict[str, Any], separate_setup: bool
) -> tuple[Any, ...]:
    """Give each argument the position that its gradient has in what `backward` returns."""
    ctx = () if separate_setup else (None,)
    bound = inspect.signature(function.forward).bind(*ctx, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise InvalidType(
            f"{function.__name__}.forward cannot have keyword-only arguments such as "
            f"{min(bound.kwargs)!r}, since gradients are matched to arguments by position"
        )
    return bound.args[len(ctx) :]


def _fits(grad: object, shape: Shape | None) -> bool:
    """Tell whether a gradient has an argument's shape, or one that it was broadcast to."""
    if shape is None or not isinstance(grad, Tensor):
        return False
    try:
        check_broadcast(shape, grad.shape)
    except InvalidArgument:
        return False
    return True


def _among(item: object, items: Sequence[object]) -> bool:
    return any(item is each for each in items)


def _check_tensors(method: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    for each in tensors:
        if not isinstance(each, Tensor):
            raise InvalidType(
                f"{method} takes tensors, got {describe(each)}; "
                "keep anything else in an attribute of ctx"
            )
    return tensors
