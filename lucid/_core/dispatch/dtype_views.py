"""Making the view that `Tensor.view(dtype)` gives. `reinterpreting.py` tells how it is read."""

from __future__ import annotations

from lucid._core.base import dtypes
from lucid._core.base.context import forgo_plan
from lucid._core.base.devices import is_metal
from lucid._core.base.errors import InvalidArgument, InvalidType, float64_on_metal_error
from lucid._core.base.layout import Layout
from lucid._core.base.specs import spec_for
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.reinterpreting import rescaling
from lucid._core.dispatch.value_checks import require
from lucid._core.dispatch.views import layout_of
from lucid._core.tensor.base import Tensor, View, Window, new_tensor, whole
from lucid._core.tensor.trace_hooks import local


def make_dtype_view(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    """Return the view, without history, that shows the bytes of a tensor as another dtype."""
    forgo_plan()  # the offset matters, and so does being a part of complex numbers
    input = local(input)
    if dtypes.int4 in (dtype, input.dtype):
        raise InvalidType("how int4 lies in memory is not fixed; cast it with .to(lucid.int8)")
    if dtype is dtypes.float64 and is_metal(input.device):
        raise float64_on_metal_error()
    view, base = input._view, whole(input._storage)
    layout, shift = layout_of(input), None if view is None else view.shift
    if view is not None and view.part is not None:
        strides = tuple([2 * stride for stride in layout.strides])
        layout = Layout(layout.shape, strides, 2 * layout.offset + (view.part == "imag"))
        shift = None if shift is None else apply(rescaling(2), shift)
    if dtype.itemsize != input.dtype.itemsize:
        layout, shift = _resized(layout, shift, input.dtype, dtype)
    spec = spec_for(layout.shape, dtype, input.device)
    window = Window(layout, spec, None if dtype is base.dtype else dtype)
    return new_tensor(spec, input._storage, View(base, window, shift, None, True), None)


def _resized(
    layout: Layout, shift: Tensor | None, old: dtypes.dtype, new: dtypes.dtype
) -> tuple[Layout, Tensor | None]:
    """Count a layout and its pending offset in elements of another size.

    The rules are PyTorch's, but for the stride of a dimension of size 1, which is never used.
    """

    def refusal(need: str) -> InvalidArgument:
        return InvalidArgument(f"to show {old} as {new}, which has another size, {need}")

    def misplaced() -> InvalidArgument:
        return refusal(
            f"the strides {strides[:-1]} and the offset in the base must be multiples of "
            f"{divisor}; view a clone() instead"
        )

    shape, strides, offset = layout
    factor, divisor = max(old.itemsize // new.itemsize, 1), max(new.itemsize // old.itemsize, 1)
    if not shape:
        raise refusal("a tensor needs a dimension; use reshape(1) first")
    if strides[-1] != 1 and shape[-1] != 1:
        raise refusal(f"the last stride must be 1, got {strides[-1]}; view a clone() instead")
    if shape[-1] % divisor:
        raise refusal(f"the last dimension must be a multiple of {divisor}, got shape {shape}")
    steps = [stride for size, stride in zip(shape[:-1], strides, strict=False) if size != 1]
    if any(step % divisor for step in steps) or (shift is None and offset % divisor):
        raise misplaced()
    if shift is not None:
        if divisor > 1:
            require(lambda more: [(more + offset % divisor) % divisor != 0], shift, error=misplaced)
        shift = apply(rescaling(factor, offset % divisor, divisor), shift)
    *outer, last, start = [x * factor // divisor for x in (*strides[:-1], shape[-1], offset)]
    return Layout((*shape[:-1], last), (*outer, 1), start), shift
