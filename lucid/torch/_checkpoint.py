"""What shows of PyTorch's `checkpoint` calling a function twice, where Lucid's calls it once."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import lucid
from lucid._core.base.context import context
from lucid._core.base.errors import warn
from lucid._tensor import Tensor
from lucid.utils import checkpoint as checkpointing


class _Updates(threading.local):
    count = 0  # of running statistics


_updates = _Updates()


def counting_layer(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Make the `forward` of a norm layer say when it moves its running statistics."""

    @functools.wraps(forward)
    def counted(self: Any, input: Tensor) -> Tensor:
        _updates.count += bool(self.training and self.track_running_stats)
        return forward(self, input)

    return counted


@functools.wraps(lucid.nn.functional.batch_norm)
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Likewise for the function."""
    _updates.count += bool(training and running_mean is not None)
    return lucid.nn.functional.batch_norm(
        input, running_mean, running_var, weight, bias, training, momentum, eps
    )


def noop_context_fn() -> tuple[Any, Any]:
    """Return two blocks that do nothing, which is the only `context_fn` that Lucid takes."""
    return nullcontext(), nullcontext()


def checkpoint(
    function: Callable[..., Any], *args: Any, use_reentrant: bool | None = None, **kwargs: Any
) -> Any:
    """Do Lucid's `checkpoint`, with two of PyTorch's side effects.

    Running statistics move again in the backward pass, and unless `use_reentrant` is False, nothing
    gets a gradient if no argument requires one.
    """
    if kwargs.get("context_fn") is noop_context_fn:
        del kwargs["context_fn"]
    call = functools.partial(checkpointing.checkpoint, function, *args, **kwargs)
    is_reentrant = use_reentrant or use_reentrant is None
    if is_reentrant and not any(isinstance(each, Tensor) and each.requires_grad for each in args):
        if lucid.is_grad_enabled():
            warn(
                "checkpoint: no input requires grad, so nothing inside gets a gradient; "
                "pass use_reentrant=False"
            )
        with lucid.no_grad():
            return call()
    before, settings = _updates.count, (lucid.get_rng_state(), context.autocast)
    result = call()
    if _updates.count != before:
        waiting = [functools.partial(_again, call, *settings)]
        for each in checkpointing._tensors_of(result):
            if each.requires_grad:
                each.register_hook(lambda _: waiting.pop()() if waiting else None)
    return result


def _again(call: Callable[[], object], draws: Tensor, autocast: Any) -> None:
    """Repeat a call for its writes. Whatever those do not need is never computed."""
    now = lucid.get_rng_state(), context.autocast
    try:
        lucid.set_rng_state(draws)
        context.autocast = autocast
        with lucid.no_grad():
            call()
    finally:
        lucid.set_rng_state(now[0])
        context.autocast = now[1]


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Do Lucid's `checkpoint_sequential` with this `checkpoint`."""
    *runs, last = checkpointing._segments(functions, segments)
    for run in runs:
        input = checkpoint(run, input, use_reentrant=use_reentrant)
    return last(input)
