"""What a tensor is made of. `lucid/_tensor` adds the methods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from lucid._core.base import devices, dtypes
from lucid._core.base.layout import Layout
from lucid._core.base.limits import Shape
from lucid._core.base.specs import Spec
from lucid._core.lazy.values import Storage, Value
from lucid._core.tensor.tape import Edge, Leaf

__all__ = [
    "Part", "Tensor", "TensorBase", "View", "Window", "base_of", "is_reinterpreted", "new_tensor",
    "spec_of", "whole", "wrap",
]  # fmt: skip

Part = Literal["real", "imag"]

_blank = object.__new__


class Window:
    """A layout and the spec of what it shows. The views that a plan makes again share one."""

    __slots__ = ("layout", "reader", "seen_as", "spec", "within")

    def __init__(self, layout: Layout, spec: Spec, seen_as: dtypes.dtype | None = None) -> None:
        self.layout = layout
        self.spec = spec
        self.seen_as = seen_as  # the dtype that the layout counts in, if it is not the base's
        self.reader: Step | None = None  # the step that last read it
        # For a part of a small view: the window of that, and this one as seen from inside it.
        self.within: tuple[Window, Window] | None = None


class View:
    """Which part of its base a view shows. It holds no value of it, so it pins no old one."""

    __slots__ = ("base", "base_edge", "deferred", "part", "shift", "tracked", "window")

    deferred: tuple[Any, ...]  # only of a deferred base: what this view has read, which it keeps

    def __init__(
        self, base: Tensor, window: Window, shift: Tensor | None, part: Part | None, tracked: bool
    ) -> None:
        self.base = base  # never itself a view
        self.window = window
        self.shift = shift  # a further offset that is not evaluated yet, as in x[x.argmax()]
        self.part = part
        self.tracked = tracked  # the grad mode that the view was made in
        self.base_edge = base._edge  # once the base has another, the view's own edge is stale

    @property
    def layout(self) -> Layout:
        """Where the elements lie in the base."""
        return self.window.layout


class TensorBase:
    """A storage cell, optionally seen through a view, with a place on the autograd tape."""

    __slots__ = ("__weakref__", "_edge", "_grad", "_heir", "_leaf", "_spec", "_storage", "_view")

    _spec: Spec
    _storage: Storage
    _view: View | None
    _edge: Edge | None
    _grad: Tensor | None
    _heir: Tensor  # unset until a base turns into a view, as by `t_`; the base of its views since
    _leaf: Leaf  # unset until the tensor first requires grad; it keeps the hooks while frozen

    def __init_subclass__(cls) -> None:
        global result_type
        if result_type is TensorBase:  # the first subclass is `lucid.Tensor`
            result_type = cls

    @property
    def shape(self) -> Shape:
        """The size of each dimension, as a tuple."""
        return self._spec.shape

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._spec.shape)

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._spec.dtype

    @property
    def device(self) -> devices.device:
        """The device that computes on this tensor."""
        return self._spec.device


result_type: Any = TensorBase

# The layers below `lucid/_tensor` name the full class for type checkers and test for its base.
if TYPE_CHECKING:
    from lucid._core.dispatch.steps import Step
    from lucid._tensor import Tensor
else:
    Tensor = TensorBase


def new_tensor(spec: Spec, storage: Storage, view: View | None, edge: Edge | None) -> Tensor:
    """Assemble a `lucid.Tensor`."""
    tensor: Tensor = _blank(result_type)
    tensor._spec = spec
    tensor._storage = storage
    tensor._view = view
    tensor._edge = edge
    tensor._grad = None
    return tensor


def wrap(value: Value, edge: Edge | None = None) -> Tensor:
    """Return a tensor with a storage of its own that holds `value`."""
    return new_tensor(value.spec, Storage(value), None, edge)


def whole(storage: Storage) -> Tensor:
    """Return a tensor without history that shows all of a storage."""
    return new_tensor(storage.value.spec, storage, None, None)


def spec_of(tensor: Tensor) -> Spec:
    """Return the shape, dtype and device of a tensor, which its gradient has too."""
    return tensor._spec


def is_reinterpreted(tensor: Tensor) -> bool:
    """Tell whether a tensor shows the bytes of its storage as another dtype."""
    return tensor._view is not None and tensor._view.window.seen_as is not None


def base_of(tensor: Tensor, view: View) -> Tensor:
    """Return the base of a view. If that was given other data, the view gets a new one."""
    if view.base._storage is not tensor._storage or view.base._view is not None:
        heir = getattr(view.base, "_heir", None)
        if heir is not None and heir._storage is tensor._storage:
            view.base = heir
        else:
            view.base, view.base_edge = whole(tensor._storage), None
    return view.base
