"""Trading time for memory: activations are computed again in the backward pass, and not kept."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from lucid._core import Tensor, checkpointed
from lucid._core.api.arguments import as_int, describe
from lucid._core.api.trees import Flattener
from lucid._core.base.errors import InvalidArgument, InvalidType

__all__ = ["checkpoint", "checkpoint_sequential"]

_Result = TypeVar("_Result")


def checkpoint(
    function: Callable[..., _Result],
    /,
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> _Result:
    """Return `function(*args, **kwargs)`, and keep none of its activations for the backward pass.

    The function is called once. The backward pass repeats the kernels that it ran, on the values
    that they saw, so the gradients are those of a plain call: dropout draws the same mask, later
    writes to a tensor change nothing, and batch-norm statistics move once.

    Args:
        function: Any function or module. It may use tensors that are not among its arguments, and
            return tensors in tuples, lists, dicts and dataclasses.
        args: Passed on, as are other keywords.
        use_reentrant: Accepted, and changes nothing. It behaves like PyTorch's `False`.
        preserve_rng_state: Changes nothing: the random numbers are always the same.
        determinism_check: Changes nothing: the second pass cannot take another path.
        debug: Changes nothing.
        early_stop: Changes nothing: only what the gradients need is repeated.

    Example:
        >>> import lucid
        >>> from lucid.utils.checkpoint import checkpoint
        >>> x = lucid.tensor([1.0, 2.0], requires_grad=True)
        >>> checkpoint(lambda x, power: (2 * x) ** power, x, power=2).sum().backward()
        >>> x.grad
        tensor([ 8., 16.])
    """
    if not callable(function):
        raise InvalidType(f"checkpoint: expected a function or a module, got {describe(function)}")
    if "context_fn" in kwargs:
        raise InvalidArgument(
            "checkpoint: context_fn is not supported, since the function is called only once; "
            "enter the context inside the function"
        )
    return checkpointed(partial(function, *args, **kwargs), _tensors_of)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply functions one after another, and `checkpoint` each segment of them but the last.

    Args:
        functions: An `nn.Sequential`, or a list of modules or functions of one argument.
        segments: How many runs of equal length to cut them into. The last takes any remainder.
        input: What the first function gets.
        use_reentrant: Accepted, and changes nothing.
        preserve_rng_state: Changes nothing: the random numbers are always the same.

    Example:
        >>> import lucid
        >>> from lucid.utils.checkpoint import checkpoint_sequential
        >>> model = lucid.nn.Sequential(*[lucid.nn.Linear(4, 4) for _ in range(6)])
        >>> checkpoint_sequential(model, 3, lucid.ones(2, 4)).shape
        (2, 4)
    """
    *runs, last = _segments(functions, segments)
    for run in runs:
        input = checkpoint(run, input)
    return last(input)


def _segments(
    functions: Iterable[Callable[[Any], Any]], segments: int
) -> list[Callable[[Any], Any]]:
    listed, segments = list(functions), as_int(segments, "segments")
    if not 1 <= segments <= len(listed):
        raise InvalidArgument(
            f"checkpoint_sequential: segments must be from 1 to the number of functions, "
            f"{len(listed)}, got {segments}"
        )
    length = len(listed) // segments
    last = length * (segments - 1)
    runs = [listed[start : start + length] for start in range(0, last, length)]
    return [partial(_in_turn, run) for run in (*runs, listed[last:])]


def _in_turn(functions: Sequence[Callable[[Any], Any]], input: Any) -> Any:
    for function in functions:
        input = function(input)
    return input


def _tensors_of(result: object) -> list[Tensor]:
    flattener = Flattener()
    flattener.form(result)
    return flattener.tensors
