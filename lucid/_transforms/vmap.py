"""`lucid.func.vmap`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Literal

import mlx.core as mx

from lucid._core.api.arguments import as_int, describe, existing_dim
from lucid._core.api.trees import flatten, unflatten, with_attributes_of
from lucid._core.base.context import GradMode, context
from lucid._core.base.errors import InvalidArgument, InvalidType, LucidError, TraceError, warn
from lucid._core.base.situations import UNEXPORTED
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.ops import CREATION, Op
from lucid._core.dispatch.writes import write
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.trace_hooks import Undo, on_every_call
from lucid._ops.basics.conversion import clone
from lucid._ops.shapes.join import stack
from lucid._ops.shapes.split import select
from lucid._ops.shapes.views import movedim
from lucid._transforms.graph import Batch, Graph
from lucid._transforms.python_state.hazards import Untraceable
from lucid._transforms.python_state.observer import (
    CAUGHT_CHECK,
    Observer,
    is_observing,
    named_roots,
)
from lucid._transforms.replay_safety import are_independent, differentiates_outside
from lucid._transforms.trace import Input, Trace

Randomness = Literal["error", "different", "same"]


def vmap(
    func: Callable[..., Any], in_dims: Any = 0, out_dims: Any = 0, randomness: Randomness = "error"
) -> Callable[..., Any]:
    """Return a function that applies `func` to every sample of a batch at once.

    `func` runs once for the whole batch. If it changes Python state, consumes an iterator, or draws
    from `random` or NumPy, it runs once for each sample instead, and a warning says why.

    Args:
        func: Takes and returns tensors for one sample. It cannot read their values.
        in_dims: The dimension of each positional argument to map over, or None to share the
            argument. One entry covers everything below it in a nested argument. Keyword
            arguments are shared.
        out_dims: Where the mapped dimension goes in each result.
        randomness: Whether samples get `"different"` random draws or the `"same"`. By default a
            draw raises.

    Example:
        >>> lucid.func.vmap(lambda row: row @ row)(lucid.tensor([[1.0, 2.0], [3.0, 4.0]]))
        tensor([ 5., 25.])
    """
    if randomness not in ("error", "different", "same"):
        raise InvalidArgument(
            f"vmap: randomness must be 'error', 'different' or 'same', got {randomness!r}"
        )

    has_warned = False

    @wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        nonlocal has_warned
        batch = _Arguments(args, in_dims)
        trace = _BatchTrace(batch.size, randomness)
        try:
            results, returned = _all_at_once(func, batch, kwargs, trace)
        except Untraceable as stop:
            while trace.retreat:
                trace.retreat.pop()()
            if is_observing():  # the transform around this one has to start again
                raise
            action = stop.obstacle.action
        else:
            return _placed(results, returned, out_dims)
        finally:
            trace.retreat.clear()
        if randomness == "same":
            raise TraceError(
                f"vmap: the function {action}, so it must run once for each sample, and then "
                "randomness='same' cannot hold; do that outside the function"
            )
        if not has_warned:
            has_warned = True
            warn(
                f"vmap: the function {action}, so it runs once for each sample; to batch it, do "
                "that outside the function, and pass in a tensor with a value for each sample"
            )
        return _placed(*_one_by_one(func, batch, kwargs), out_dims)

    return mapped


class _Arguments:
    """The positional arguments of a call, with the dimension to map over put first."""

    def __init__(self, args: tuple[Any, ...], in_dims: Any) -> None:
        each_its_own = isinstance(in_dims, tuple | list) and len(in_dims) == len(args)
        # An argument that is shared as a whole is passed on as it is, whatever it is.
        self._shared = {i: x for i, x in enumerate(args) if each_its_own and in_dims[i] is None}
        rest = tuple([None if i in self._shared else x for i, x in enumerate(args)])
        self._tensors, self._form = flatten(rest)
        self._batches = [
            None if dim is None else movedim(x, existing_dim(x, dim), 0)
            for x, dim in zip(
                self._tensors, _dims_per_tensor(in_dims, rest, "in_dims"), strict=True
            )
        ]
        sizes = {each.shape[0] for each in self._batches if each is not None}
        if len(sizes) != 1:
            raise InvalidArgument(
                f"vmap: expected tensors to map over, all of one size, got sizes {sorted(sizes)}"
            )
        self.size = sizes.pop()

    def sample(self, pick: Callable[[Tensor], Tensor]) -> list[Any]:
        """Return the arguments, with what `pick` gives in place of each batch."""
        samples = [
            tensor if batch is None else with_attributes_of(tensor, pick(batch))
            for tensor, batch in zip(self._tensors, self._batches, strict=True)
        ]
        return [self._shared.get(i, x) for i, x in enumerate(unflatten(self._form, samples))]


def _all_at_once(
    func: Callable[..., Any], batch: _Arguments, kwargs: dict[str, Any], trace: _BatchTrace
) -> tuple[list[Tensor], Any]:
    """Return the batch of each result, and what `func` returned for one sample."""
    with trace.recording():
        returned = trace.run(func, batch.sample(trace.sample_of), kwargs)
        results = flatten(returned)[0]
        written = trace.written_samples()
        outputs = results + [input.stand_in for input in written]
        graph = Graph(trace, outputs, trace.checks, Batch(trace.size, frozenset(trace.batched)))
    if not results:
        return [], returned
    bindings = {each: each.outside for each in trace.inputs if each.outside is not None}
    trace.forget_outside()
    if differentiates_outside(trace) or not are_independent(
        bindings, written, trace.differentiated
    ):
        raise TraceError(
            "vmap: the function writes to an argument that is shared or not contiguous, or "
            "differentiates by an outside tensor; pass a clone(), or use lucid.func.grad"
        )
    try:
        computed = graph(bindings)
    except LucidError:
        if trace.may_catch_checks:
            raise Untraceable(CAUGHT_CHECK) from None
        raise
    for input, value in zip(written, computed[len(results) :], strict=True):
        with GradMode(input.stand_in._edge is not input.edge):
            write(bindings[input], value)
    return computed[: len(results)], returned


def _one_by_one(
    func: Callable[..., Any], batch: _Arguments, kwargs: dict[str, Any]
) -> tuple[list[Tensor], Any]:
    """Like `_all_at_once`, with a call for each sample."""
    returns, columns = [], []
    for row in range(batch.size):
        returns.append(func(*batch.sample(partial(select, dim=0, index=row)), **kwargs))
        columns.append([clone(each) for each in flatten(returns[-1])[0]])
    if len({len(each) for each in columns}) > 1:
        raise InvalidArgument(
            "vmap: the function returned more tensors for some samples than others"
        )
    return [stack(each) for each in zip(*columns, strict=True)], returns[0]


def _placed(results: list[Tensor], returned: Any, out_dims: Any) -> Any:
    """Nest the results as `returned` is, each with its batch in the dimension asked for."""
    positions = _dims_per_tensor(out_dims, returned, "out_dims")
    if not results or None in positions:
        raise InvalidType(
            f"vmap: expected tensors and a dimension for each, got {describe(returned)}"
        )
    pairs = zip(results, positions, strict=True)
    return unflatten(flatten(returned)[1], [movedim(x, 0, dim) if dim else x for x, dim in pairs])


class _BatchTrace(Trace):
    """A trace that is replayed once, straight away, so effects simply happen outside it."""

    def __init__(self, size: int, randomness: Randomness) -> None:
        super().__init__("lucid.func.vmap", UNEXPORTED, single_use=True)
        self.size, self.randomness = size, randomness
        self.batched: list[Input] = []
        self.retreat: list[Undo] = []  # takes back what the function did, if it has to run again
        self.may_catch_checks = False
        if context.trace is not None:
            self.guards = context.trace.guards

    def run(self, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Call `func`, and raise `Untraceable` if a second call would do something else."""
        if self.size == 0:
            return func(*args, **kwargs)
        observer = Observer(named_roots(func, args, kwargs), self, self.retreat, runs_once=True)
        returned = observer.run(lambda: func(*args, **kwargs))
        observer.refuse_changes()
        self.may_catch_checks = observer.may_catch_checks
        return returned

    def sample_of(self, batch: Tensor) -> Tensor:
        """Return a stand-in for any one row of `batch`."""
        self.batched.append(self.stand_in_for(batch, per_sample=True))
        return self.batched[-1].stand_in

    def written_samples(self) -> list[Input]:
        """Return the mapped inputs that the function wrote to. It may change nothing else."""
        for input in self.inputs:
            shared_write = input.was_written() and input not in self.batched
            if shared_write or input.grad_was_set or input.was_replaced():
                raise TraceError(
                    f"vmap: every sample would change the same {describe(input.outside)}, or its "
                    "gradient; map over that tensor, or return new tensors (lucid.func.grad "
                    "returns gradients)"
                )
        return [input for input in self.batched if input.was_written()]

    def on_every_call(
        self, action: Callable[[], Tensor | None], save: Callable[[], Undo] | None, random: bool
    ) -> Tensor | None:
        if random and self.randomness == "error":
            raise TraceError(
                "a random draw under vmap needs randomness='different' or randomness='same'"
            )
        size = self.size
        with self.outside():
            if save is not None:
                self.retreat.append(save())
            result = on_every_call(action, save, random=random)
            if result is None or not random or self.randomness == "same":
                return result
            keys = apply(Op(CREATION, lambda key: mx.random.split(key, size)), result)
        return self.sample_of(keys)


def _dims_per_tensor(dims: Any, tree: Any, name: str) -> list[int | None]:
    """Spread dimensions that are nested like the top of a tree over the tensors below."""
    if not isinstance(dims, tuple | list | dict):
        return [None if dims is None else as_int(dims, name)] * len(flatten(tree)[0])
    if isinstance(dims, dict) and isinstance(tree, dict) and dims.keys() == tree.keys():
        pairs = [(dims[key], branch) for key, branch in tree.items()]
    elif isinstance(tree, tuple | list) and not isinstance(dims, dict) and len(dims) == len(tree):
        pairs = list(zip(dims, tree, strict=True))
    elif name == "out_dims" and isinstance(tree, Tensor) and len(dims) == 1:
        pairs = [(*dims, tree)]
    else:
        raise InvalidArgument(f"vmap: {name} {dims} is not nested like {describe(tree)}")
    return [dim for part, branch in pairs for dim in _dims_per_tensor(part, branch, name)]
