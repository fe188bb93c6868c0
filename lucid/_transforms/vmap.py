"""`lucid.func.vmap`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import mlx.core as mx

from lucid._core.api.arguments import as_int, describe, existing_dim
from lucid._core.api.trees import flatten, unflatten
from lucid._core.base.context import GradMode, context
from lucid._core.base.errors import InvalidArgument, InvalidType, TraceError
from lucid._core.base.situations import UNEXPORTED
from lucid._core.dispatch.calls import apply
from lucid._core.dispatch.ops import CREATION, Op
from lucid._core.dispatch.writes import write
from lucid._core.tensor.base import Tensor
from lucid._core.tensor.trace_hooks import Undo, on_every_call
from lucid._ops.shapes.views import movedim
from lucid._transforms.graph import Batch, Graph
from lucid._transforms.replay_safety import are_independent, differentiates_outside
from lucid._transforms.trace import Input, Trace

Randomness = Literal["error", "different", "same"]


def vmap(
    func: Callable[..., Any], in_dims: Any = 0, out_dims: Any = 0, randomness: Randomness = "error"
) -> Callable[..., Any]:
    """Return a function that applies `func` to every sample of a batch at once.

    Args:
        func: Takes and returns tensors for one sample. It cannot read their values.
        in_dims: The dimension of each positional argument to map over, or None to share the
            argument. One entry covers everything below it in a nested argument. Keyword
            arguments are shared.
        out_dims: Where the mapped dimension goes in each result.
        randomness: Whether samples get `"different"` random draws or the `"same"`. By default a
            draw raises.
    """
    if randomness not in ("error", "different", "same"):
        raise InvalidArgument(
            f"vmap: randomness must be 'error', 'different' or 'same', got {randomness!r}"
        )

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        tensors, form = flatten(args)
        dims = _dims_per_tensor(in_dims, args, "in_dims")
        batches = [
            None if dim is None else movedim(tensor, existing_dim(tensor, dim), 0)
            for tensor, dim in zip(tensors, dims, strict=True)
        ]
        sizes = {each.shape[0] for each in batches if each is not None}
        if len(sizes) != 1:
            raise InvalidArgument(
                f"vmap: expected tensors to map over, all of one size, got sizes {sorted(sizes)}"
            )
        trace = _BatchTrace(sizes.pop(), randomness)
        with trace.recording():
            samples = [
                tensor if batch is None else trace.sample_of(batch)
                for tensor, batch in zip(tensors, batches, strict=True)
            ]
            returned = func(*unflatten(form, samples), **kwargs)
            results, result_form = flatten(returned)
            written = trace.written_samples()
            outputs = results + [input.stand_in for input in written]
            graph = Graph(trace, outputs, trace.checks, Batch(trace.size, frozenset(trace.batched)))
        positions = _dims_per_tensor(out_dims, returned, "out_dims")
        if not results or None in positions:
            raise InvalidType(
                f"vmap: expected tensors and a dimension for each, got {describe(returned)}"
            )
        bindings = {each: each.outside for each in trace.inputs if each.outside is not None}
        trace.forget_outside()
        if differentiates_outside(trace) or not are_independent(
            bindings, written, trace.differentiated
        ):
            raise TraceError(
                "vmap: the function writes to an argument that is shared or not contiguous, or "
                "differentiates by an outside tensor; pass a clone(), or use lucid.func.grad"
            )
        computed = graph(bindings)
        for input, value in zip(written, computed[len(results) :], strict=True):
            with GradMode(input.stand_in._edge is not input.edge):
                write(bindings[input], value)
        placed = zip(computed, positions, strict=False)
        return unflatten(result_form, [movedim(x, 0, dim) if dim else x for x, dim in placed])

    return mapped


class _BatchTrace(Trace):
    """A trace that is replayed once, straight away, so effects simply happen outside it."""

    def __init__(self, size: int, randomness: Randomness) -> None:
        super().__init__("lucid.func.vmap", UNEXPORTED, single_use=True)
        self.size, self.randomness = size, randomness
        self.batched: list[Input] = []
        if context.trace is not None:
            self.guards = context.trace.guards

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
