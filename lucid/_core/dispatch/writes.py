"""Writing into tensors so that every alias sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from weakref import ref

import mlx.core as mx

from lucid._core.base import dtypes
from lucid._core.base.context import context
from lucid._core.base.errors import AutogradError, InvalidArgument
from lucid._core.base.layout import Layout
from lucid._core.base.limits import Shape
from lucid._core.base.specs import Spec
from lucid._core.base.streams import lock
from lucid._core.dispatch.calls import apply, apply_recurring
from lucid._core.dispatch.casting import cast_and_move
from lucid._core.dispatch.drafts import as_action, every_call
from lucid._core.dispatch.gaps import joined
from lucid._core.dispatch.ops import COMPACT, POINTWISE, Op, selection
from lucid._core.dispatch.reinterpreting import carrier
from lucid._core.dispatch.running import perform, plain_view, read, read_view, reinterpret
from lucid._core.dispatch.steps import Step, recurring_step
from lucid._core.dispatch.value_checks import require_range
from lucid._core.dispatch.views import make_part_view
from lucid._core.kernels import strided
from lucid._core.kernels.conversion import make_complex
from lucid._core.lazy.evaluation import evaluate
from lucid._core.lazy.ledger import LARGE_BYTES, ledger
from lucid._core.lazy.values import DEFERRED, NO_VALUES, SET_ASIDE, Storage, Value, deferral
from lucid._core.tensor.base import Tensor, View, base_of, is_reinterpreted, wrap
from lucid._core.tensor.history import edge_of, hand_over_grad
from lucid._core.tensor.tape import Leaf
from lucid._core.tensor.trace_hooks import local

# A base this large that has been written in parts this often is being filled by a loop.
LOOP_BASE_BYTES = 2**16
LOOP_WRITES = 8

# The kernels that MLX can apply to a part of an array in place, by their names in `array.at`.
COMBINING: dict[object, str] = {mx.add: "add", mx.subtract: "subtract", mx.multiply: "multiply"}

_JOIN_PARTS = Op(POINTWISE, make_complex, vjp=lambda grad: (grad.real, grad.imag), linear=True)


def write(target: Tensor, source: Tensor) -> Tensor:
    """Set the elements of `target` to `source`, cast and broadcast, and return `target`."""
    if source._spec is not target._spec:
        check_broadcast(source.shape, target.shape)
        source = cast_and_move(source, target.dtype, target.device)
    if context.draft is not None:
        context.draft.note_write(target)
    as_action(write_action, None, (target, source))
    return target


def check_broadcast(shape: Shape, target: Shape) -> None:
    """Raise unless `shape` broadcasts to `target` without changing it."""
    if shape == target:
        return
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(size not in (1, wanted) for size, wanted in pairs):
        raise InvalidArgument(f"shape {shape} cannot be broadcast to shape {target}")


def memory_of(tensor: Tensor) -> object:
    """Return an object that two tensors share if a write to one may change the other."""
    return tensor._storage


def write_undoer(tensors: Iterable[Tensor]) -> Callable[[], None]:
    """Return a function that gives tensors back the values that they have now."""
    before = [(each._storage, each._storage.value) for each in map(local, tensors)]

    def undo() -> None:
        for storage, value in before:
            storage.value = value

    return undo


def write_action(_: None, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """The action of `write`, on a target and a source of its dtype and device."""
    target, source = tensors if context.trace is None else map(local, tensors)
    view = target._view
    if source._storage is target._storage and _is_same_view(target, source):
        return ()  # the last step of `x[i] += v`
    base = target if view is None else base_of(target, view)
    if ledger.overdue is not None:
        ledger.catch_up()
    with lock:  # two threads that write different rows must not lose each other's update
        recorded = context.grad_enabled and _must_be_recorded(target, base, source)
        is_large, is_link = base._spec.nbytes > LOOP_BASE_BYTES, False
        if view is not None:
            source = _settled_source(target, source)
            is_link = is_large and _has_no_reader(base._storage, source)
            result = _written_through(view, base, source)
        elif recorded or source._spec is not base._spec:
            operands = (base, source) if recorded else (source,)
            (result,) = apply_recurring(_overwriting, (base.shape, recorded), *operands)
        else:
            result = source
        value = result._storage.value if result._view is None else read(result)
        if value.depth == DEFERRED:
            deferral.load([value])
        if is_large:
            _replace(base._storage, value, is_link)
        else:
            base._storage.value = value
        if recorded:
            old, base._edge = base._edge, result._edge
            hand_over_grad(old, base)
    return ()


def combine_into(step: Step, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Write the result of a step of `COMBINING` into its first input, a view. Hold the lock.

    One update of the base does that without a read, for which a loop would have to evaluate.
    """
    target, operand = tensors
    view, storage = target._view, target._storage
    assert view is not None
    base, layout = base_of(target, view), view.window.layout
    if (
        (view.shift, view.part, view.window.seen_as) != (None, None, None)
        or (base._edge is not None and context.grad_enabled)
        or max(storage.value.depth, operand._storage.value.depth) >= SET_ASIDE
        or not strided.is_part(base._spec.shape, layout)
    ):
        return write_action(None, (target, *perform(step, tensors)))
    operand = _settled_source(target, operand)
    is_link = _has_no_reader(storage, operand)
    settings = layout, base._spec, operand._spec, COMBINING[step.op.kernel]
    value = read(*perform(recurring_step(_combining, settings, settings[1:3]), (base, operand)))
    if step.find_bounds is not None:
        changed = step.find_bounds((storage.value, read(operand)))
        value.bounds = joined(storage.value.bounds, changed)
    _replace(storage, value, is_link)
    return ()


def _has_no_reader(storage: Storage, source: Tensor) -> bool:
    """Tell whether a storage's value is pending, and neither an op nor `source` reads it."""
    value = storage.value
    is_pending = 0 < value.depth < SET_ASIDE and not hasattr(value, "is_scheduled")
    return is_pending and value.read_in < 0 and source._storage is not storage


def _replace(storage: Storage, value: Value, is_link: bool) -> None:
    """Give a storage its new value. `is_link` says that only this was made from the old one."""
    nbytes = value.spec.nbytes
    if nbytes >= LARGE_BYTES:
        ledger.note_overwritten(storage.value)
    old, storage.value = ref(storage.value), value
    if is_link and old() is None:
        ledger.note_reused(nbytes)


def _is_same_view(first: Tensor, second: Tensor) -> bool:
    one, other = first._view, second._view
    if one is None or other is None:
        return first is second
    return (
        one.base is other.base
        and one.shift is other.shift
        and (one.layout, one.part, one.tracked) == (other.layout, other.part, other.tracked)
    )


def _must_be_recorded(target: Tensor, base: Tensor, source: Tensor) -> bool:
    """Tell whether autograd must record a write, and raise if it cannot."""
    if not target._spec.dtype._differentiable or (base._edge is None and edge_of(source) is None):
        return False
    if is_reinterpreted(target):
        raise AutogradError(
            "a write to a view as another dtype cannot be recorded; write under lucid.no_grad(), "
            "or to a clone()"
        )
    if target._view is not None:
        _check_distinct(target._view.layout)
    if base._edge is not None and isinstance(base._edge[0], Leaf):
        raise AutogradError(
            "a leaf tensor that requires grad, or a view of one, cannot be changed in place "
            "while gradients are recorded; do it under lucid.no_grad(), or change a clone()"
        )
    if target._view is not None and not target._view.tracked:
        raise AutogradError(
            "this view was made under no_grad, so a write to it cannot be recorded; "
            "make the view again, or write under lucid.no_grad()"
        )
    return True


def _check_distinct(layout: Layout) -> None:
    if layout.overlaps():
        raise InvalidArgument(
            "several elements of the written tensor are one element in memory, as after "
            "expand(); write to a clone() instead"
        )


def _overwriting(shape: Shape, recorded: bool) -> Op:
    if not recorded:
        return selection(lambda new: mx.broadcast_to(new, shape))
    # The old value stays an input so that its history gets a zero gradient, as in PyTorch.
    return selection(lambda old, new: mx.broadcast_to(new, shape), 2, vjp=lambda g: (None, g))


def _updating(layout: Layout, base: Spec, source: Spec, is_shifted: bool) -> Op:
    _check_distinct(layout)
    return selection(strided.writer(base.shape, layout, source.shape, is_shifted), 2)


def _combining(layout: Layout, base: Spec, operand: Spec, method: str) -> Op:
    return Op(POINTWISE, strided.writer(base.shape, layout, operand.shape, False, method))


def _written_through(view: View, base: Tensor, source: Tensor) -> Tensor:
    if view.window.seen_as is not None:
        return _written_as(view.window.seen_as, view, base, source)
    if view.part is None:
        return _updated(view, base, source)
    parts = {part: make_part_view(base, part) for part in ("real", "imag")}
    parts[view.part] = _updated(view, parts[view.part], source)
    return apply(_JOIN_PARTS, *parts.values())


def _written_as(dtype: dtypes.dtype, view: View, base: Tensor, source: Tensor) -> Tensor:
    """Do `_written_through` for a view that shows the bytes of its base as another dtype."""
    holder, plain = plain_view(base, view, dtype)
    if view.part is not None:
        old = reinterpret(wrap(read_view(holder, plain)), dtype)
        parts = {part: make_part_view(old, part) for part in ("real", "imag")}
        source = apply(_JOIN_PARTS, *{**parts, view.part: source}.values())
    source = reinterpret(source, carrier(holder.dtype))
    if holder.dtype is dtypes.bool_:
        source = reinterpret(require_range(source, 0, 1, _not_a_bool_error), dtypes.bool_)
    return reinterpret(_updated(plain, holder, source), base.dtype)


def _not_a_bool_error(found: float) -> InvalidArgument:
    return InvalidArgument(
        f"this is a view of a bool tensor, whose bytes are 0 or 1, not {found}; "
        "write to a clone() instead"
    )


def _updated(view: View, base: Tensor, source: Tensor) -> Tensor:
    settings = view.window.layout, base._spec, source._spec, view.shift is not None
    if view.shift is not None:
        return apply_recurring(_updating, settings, base, source, view.shift)[0]
    return perform(recurring_step(_updating, settings, settings[1:3]), (base, source))[0]


def _settled_source(target: Tensor, source: Tensor) -> Tensor:
    """Return the source for a write to part of `target`, and keep a loop that fills it linear.

    MLX updates a large array in place only if no pending graph reads it and no slice shares it.
    """
    storage = target._storage
    if context.trace is not None or storage.value.depth == NO_VALUES:
        return source
    storage.partial_writes += 1
    nbytes = storage.value.spec.nbytes
    if storage.partial_writes <= LOOP_WRITES or nbytes <= LOOP_BASE_BYTES:
        return source
    if source._storage is storage:
        source = apply(COMPACT, source)
    if storage.value.read_in == ledger.round:
        evaluate([source._storage.value])
        ledger.settle(nbytes / 4, wait=True)
    elif storage.value.read_in >= 0:  # before the last evaluation, as a decoder reads its cache
        ledger.settle_earlier_rounds(nbytes / 4)
    return source


settled_source = every_call(_settled_source)
