"""How a tensor is held and run, and the list of what the layers above may use of that.

They may also import from the folders `base`, `kernels` and `api`, which hold no machinery.
"""

from lucid._core.autograd import trimming  # noqa: F401  (it hooks into the tape)
from lucid._core.autograd.derivatives import RoutedRule, attach
from lucid._core.autograd.recomputing import checkpointed
from lucid._core.deferred.sources import Source
from lucid._core.deferred.tensors import (
    check_result,
    deferred_copy,
    deferred_tensor,
    has_deferred_rows,
    is_deferred,
    load_rows,
    pieces,
)
from lucid._core.dispatch.across import ADDING, Fold, Join, Pick, Relay, Shares, State, merging_by
from lucid._core.dispatch.autocasting import Autocast, lowered, lowered_dtype
from lucid._core.dispatch.borrowing import borrowed, sources_of
from lucid._core.dispatch.calls import (
    apply,
    apply_many,
    apply_recurring,
    apply_remembered,
    rearrange,
)
from lucid._core.dispatch.casting import cast, cast_and_move, cast_weight, move, snapshot
from lucid._core.dispatch.constants import constant, constant_beside, constant_table, from_host
from lucid._core.dispatch.cursor import Cursor
from lucid._core.dispatch.drafts import every_call
from lucid._core.dispatch.dtype_views import make_dtype_view
from lucid._core.dispatch.gaps import apart_from, joined, learn_gaps, may_hold_ignored
from lucid._core.dispatch.guessing import is_unexpectedly_true
from lucid._core.dispatch.ops import (
    CREATION,
    GENERAL,
    LANEWISE,
    POINTWISE,
    PRODUCT,
    REDUCTION,
    ArrayKernel,
    BoundsRule,
    Kernel,
    Op,
    Routes,
    Rule,
    identity,
    same_bounds,
    selection,
)
from lucid._core.dispatch.read_only import read_only
from lucid._core.dispatch.reading import host, is_evaluated, known_bounds, load_deferred
from lucid._core.dispatch.value_checks import (
    as_index,
    checked_index,
    index_error,
    require,
    require_range,
    within,
)
from lucid._core.dispatch.views import (
    layout_of,
    make_leaf,
    make_part_view,
    make_view,
    make_view_at,
    make_views,
)
from lucid._core.dispatch.writes import (
    check_broadcast,
    memory_of,
    settled_source,
    write,
    write_undoer,
)
from lucid._core.lazy.values import Bounds
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.history import needs_grad
from lucid._core.tensor.trace_hooks import (
    first_alike,
    guard,
    on_every_call,
    refuse_under_trace,
)

__all__ = [  # noqa: RUF022
    # A tensor, and what may be asked of it.
    "Tensor",
    "host",
    "is_evaluated",
    "known_bounds",
    "layout_of",
    "memory_of",
    "needs_grad",
    # Describing an op.
    "Op",
    "selection",
    "identity",
    "same_bounds",
    "CREATION",
    "GENERAL",
    "LANEWISE",
    "POINTWISE",
    "PRODUCT",
    "REDUCTION",
    "ArrayKernel",
    "Bounds",
    "BoundsRule",
    "Kernel",
    "Routes",
    "RoutedRule",
    "Rule",
    # Applying one.
    "apply",
    "apply_many",
    "apply_recurring",
    "apply_remembered",
    "rearrange",
    "attach",
    "checkpointed",
    "every_call",
    # Constants and casts.
    "constant",
    "constant_beside",
    "constant_table",
    "from_host",
    "cast",
    "cast_and_move",
    "cast_weight",
    "move",
    "snapshot",
    "Autocast",
    "lowered",
    "lowered_dtype",
    # Views and writes.
    "read_only",
    "borrowed",
    "sources_of",
    "make_dtype_view",
    "make_leaf",
    "make_part_view",
    "make_view",
    "make_view_at",
    "make_views",
    "check_broadcast",
    "settled_source",
    "write",
    "write_undoer",
    # Checks of values.
    "apart_from",
    "joined",
    "learn_gaps",
    "may_hold_ignored",
    "as_index",
    "checked_index",
    "index_error",
    "require",
    "require_range",
    "within",
    # Deferred tensors, and how an op works across their rows.
    "Source",
    "deferred_tensor",
    "deferred_copy",
    "has_deferred_rows",
    "is_deferred",
    "load_deferred",
    "load_rows",
    "pieces",
    "check_result",
    "ADDING",
    "Fold",
    "Join",
    "Pick",
    "Relay",
    "Shares",
    "State",
    "merging_by",
    # Python state that a compiled function must watch or repeat.
    "Cursor",
    "first_alike",
    "guard",
    "is_unexpectedly_true",
    "on_every_call",
    "refuse_under_trace",
]
