"""Making a tensor deferred, and following the reading and the passes of deferred tensors."""

from __future__ import annotations

from lucid._core import Tensor, attach, deferred_copy
from lucid._core.api.decorators import op
from lucid._core.deferred.progress import Progress
from lucid._core.deferred.sources import traffic


@op(planned=False)
def defer(input: Tensor) -> Tensor:
    """Return a deferred tensor of the same values, so that work on it waits for a selection.

    Like `clone`, it passes gradients on and does not see later writes. `lucid.open` does the same
    for data that is not in memory.

    Example:
        >>> import lucid
        >>> squares = lucid.arange(1_000_000).defer() ** 2
        >>> squares[[3, 10]]  # computes two elements
        tensor([  9, 100])
    """
    return attach([deferred_copy(input)], [input], lambda grads: grads)[0]


@op(planned=False)
def get_bytes_read() -> int:
    """Return how many bytes of rows this process has read from what `lucid.open` opened.

    Take the difference of two calls to measure a piece of work.
    """
    return traffic.total()


@op(planned=False)
def set_progress_enabled(mode: bool) -> None:
    """Show or hide the progress bar of passes over deferred tensors that take over a second.

    It appears only on a terminal or in a notebook. `LUCID_PROGRESS=0` hides it from the start.
    """
    Progress.is_wanted = bool(mode)
