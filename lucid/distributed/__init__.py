"""Training in several processes, on one machine or more, over MLX's ring back end.

Start a script with `mlx.launch --backend ring --hosts 127.0.0.1 -n 2 -- python script.py`. Without
a launcher it is a world of one. Each collective evaluates its tensors, waits for the other ranks
and writes its result in place, outside autograd.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta

import mlx.core as mx

from lucid._core import Tensor, cast, refuse_under_trace, snapshot
from lucid._core.api import decorators
from lucid._core.api.arguments import as_int, as_real, describe
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._ops.basics import evaluation, from_data
from lucid._ops.pointwise import arithmetic, clamping, logic
from lucid._ops.shapes import join
from lucid.distributed._ring import DEFAULT_TIMEOUT, Ring, the_ring

__all__ = [
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "average_gradients",
    "barrier",
    "broadcast",
    "broadcast_parameters",
    "destroy_process_group",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
]

_BUCKET_BYTES = 32 * 2**20  # small tensors travel together, up to this much at a time
_LONGEST_TIMEOUT = 1e9  # seconds; the system's clocks overflow not far beyond

_Parameters = Tensor | Iterable[Tensor] | Mapping[str, Tensor]


class ReduceOp(enum.Enum):
    """How `all_reduce` combines the ranks' tensors, element by element.

    `SUM`, `AVG` (the mean), `PRODUCT`, `MIN` and `MAX`, or the bitwise `BAND`, `BOR` and `BXOR`.
    """

    SUM = enum.auto()
    AVG = enum.auto()
    PRODUCT = enum.auto()
    MIN = enum.auto()
    MAX = enum.auto()
    BAND = enum.auto()
    BOR = enum.auto()
    BXOR = enum.auto()


_COMBINE: dict[ReduceOp, Callable[[Tensor, Tensor], Tensor]] = {
    ReduceOp.SUM: arithmetic.add,
    ReduceOp.AVG: arithmetic.add,
    ReduceOp.PRODUCT: arithmetic.mul,
    ReduceOp.MIN: clamping.minimum,
    ReduceOp.MAX: clamping.maximum,
    ReduceOp.BAND: logic.bitwise_and,
    ReduceOp.BOR: logic.bitwise_or,
    ReduceOp.BXOR: logic.bitwise_xor,
}


class _Work:
    """What `async_op=True` returns. The collective has already finished."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


_initialized = False


def is_available() -> bool:
    """Tell whether this build of MLX has the ring back end."""
    return mx.distributed.is_available("ring")


def is_initialized() -> bool:
    """Tell whether `init_process_group` was called, and not undone."""
    return _initialized


@decorators.op(planned=False)
def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | float | None = None,
    world_size: int = -1,
    rank: int = -1,
) -> None:
    """Connect to the other processes. Any other function here does so too, if it comes first.

    For example, `init_process_group(timeout=timedelta(minutes=2))`.

    Args:
        backend: `"ring"`. `"gloo"` is taken to mean that.
        init_method: None or `"env://"`, since the launcher supplies the addresses.
        timeout: How long this rank waits for the others, to connect and in each transfer, before
            it raises. A `timedelta` or seconds; 30 minutes by default.
        world_size: Only checked, since the launcher decides it.
        rank: Likewise.

    Raises:
        InvalidArgument: It was called before, or an argument disagrees with the launcher.
        LucidError: Another rank did not connect in time.
    """
    global _initialized
    if _initialized:
        raise InvalidArgument("the group is already initialised; ask is_initialized() first")
    if backend not in (None, "ring", "gloo"):
        raise InvalidArgument(f"the only back end is 'ring', got {backend!r}")
    if init_method not in (None, "env://"):
        raise InvalidArgument(f"mlx.launch supplies the addresses; leave out {init_method=}")
    seconds = _seconds(timeout)
    ring = the_ring(seconds)
    if world_size not in (-1, ring.size) or rank not in (-1, ring.rank):
        raise InvalidArgument(
            f"got {rank=} and {world_size=}, but this is rank {ring.rank} of {ring.size}; "
            "those are decided by mlx.launch"
        )
    ring.timeout, _initialized = seconds, True


def _seconds(timeout: timedelta | float | None) -> float:
    if timeout is None:
        return DEFAULT_TIMEOUT
    given = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if not (seconds := as_real(given, "timeout")) > 0:
        raise InvalidArgument(f"timeout must be positive, got {timeout}")
    return min(seconds, _LONGEST_TIMEOUT)


@decorators.op(planned=False)
def destroy_process_group(group: None = None) -> None:
    """Undo `init_process_group`. MLX keeps the connections open until the process exits."""
    global _initialized
    _check_group(group)
    _initialized = False


@decorators.op(planned=False)
def get_rank(group: None = None) -> int:
    """Return this process's number, from 0."""
    _check_group(group)
    return the_ring().rank


@decorators.op(planned=False)
def get_world_size(group: None = None) -> int:
    """Return the number of processes."""
    _check_group(group)
    return the_ring().size


@decorators.op(planned=False)
def barrier(group: None = None, async_op: bool = False) -> _Work | None:
    """Wait until every rank has called `barrier`.

    Args:
        group: Must be None, since there are no subgroups.
        async_op: Return an object with `wait()`. The work has finished either way.
    """
    with _collective("barrier", group) as (ring, _):
        pass
    ring.finish()
    return _Work() if async_op else None


@decorators.op(planned=False)
def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: None = None, async_op: bool = False
) -> _Work | None:
    """Replace `tensor` on every rank by the combination of all of them, element by element.

    Args:
        tensor: This rank's part, and then the result. Half precision is combined in float32.
        op: How to combine them. `AVG` needs a floating or complex dtype.
        group: Must be None, since there are no subgroups.
        async_op: Return an object with `wait()`. The work has finished either way.

    Raises:
        InvalidArgument: The ranks differ in the call, a shape or a dtype. No tensor has changed.
        LucidError: Another rank has gone, or did not answer in time.

    Example:
        In a world of one:

        >>> total = lucid.tensor([1.0, 2.0])
        >>> lucid.distributed.all_reduce(total)
        >>> total / lucid.distributed.get_world_size()
        tensor([1., 2.])
    """
    with _collective("all_reduce", group) as (ring, plan):
        if not isinstance(op, ReduceOp):
            raise InvalidType(f"op must be a ReduceOp, got {describe(op)}")
        (mine,) = _prepare([tensor], plan, op.name)
        _COMBINE[op](mine, mine)  # raises for a dtype that the op does not take
        if op is ReduceOp.AVG and not mine.dtype._differentiable:
            raise InvalidType(f"an average does not fit {mine.dtype}; cast it, or use SUM")
    result = _reduced(ring, mine, op)
    ring.finish()
    tensor.detach().copy_(result)
    return _Work() if async_op else None


@decorators.op(planned=False)
def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: None = None, async_op: bool = False
) -> _Work | None:
    """Write the `tensor` of rank i into `tensor_list[i]`, on every rank.

    Args:
        tensor_list: A tensor for each rank, with the shape and dtype of `tensor`.
        tensor: This rank's part.
        group: Must be None, since there are no subgroups.
        async_op: Return an object with `wait()`. The work has finished either way.

    Raises:
        InvalidArgument: The ranks differ in the call, a shape or a dtype. No tensor has changed.
        LucidError: Another rank has gone, or did not answer in time.

    Example:
        In a world of one:

        >>> parts = [lucid.zeros(2) for _ in range(lucid.distributed.get_world_size())]
        >>> lucid.distributed.all_gather(parts, lucid.ones(2))
        >>> parts
        [tensor([1., 1.])]
    """
    with _collective("all_gather", group) as (ring, plan):
        (mine,) = _prepare([tensor], plan)
        if not isinstance(tensor_list, list | tuple) or len(tensor_list) != ring.size:
            raise InvalidArgument(
                f"tensor_list must be a list of {ring.size} tensors, one for each rank"
            )
        for each in tensor_list:
            if not isinstance(each, Tensor) or (each.shape, each.dtype) != (mine.shape, mine.dtype):
                raise InvalidArgument(
                    f"each entry of tensor_list must be a {describe(mine)}, got {describe(each)}"
                )
        if len(set(map(id, tensor_list))) < ring.size:
            raise InvalidArgument("tensor_list holds one tensor twice; make one for each rank")
    everyones = ring.gather(mine)
    ring.finish()
    for target, theirs in zip(tensor_list, everyones, strict=True):
        target.detach().copy_(theirs)
    return _Work() if async_op else None


@decorators.op(planned=False)
def broadcast(tensor: Tensor, src: int, group: None = None, async_op: bool = False) -> _Work | None:
    """Replace `tensor` on every rank by an exact copy of that of rank `src`.

    Args:
        tensor: What is sent, or overwritten. It has one shape and dtype on all ranks.
        src: The rank that sends.
        group: Must be None, since there are no subgroups.
        async_op: Return an object with `wait()`. The work has finished either way.

    Raises:
        InvalidArgument: The ranks differ in the call, a shape or a dtype. No tensor has changed.
        LucidError: Another rank has gone, or did not answer in time.

    Example:
        >>> seed = lucid.tensor(7 + lucid.distributed.get_rank())
        >>> lucid.distributed.broadcast(seed, src=0)
        >>> seed
        tensor(7)
    """
    _broadcast("broadcast", [tensor], src, group)
    return _Work() if async_op else None


@decorators.op(planned=False)
def broadcast_parameters(parameters: _Parameters, src: int = 0) -> None:
    """Like `broadcast`, for many tensors in few transfers.

    Args:
        parameters: Tensors, or a module's `state_dict`, which covers its buffers too.
        src: The rank that sends.

    Example:
        >>> model = lucid.nn.Linear(2, 1)
        >>> lucid.distributed.broadcast_parameters(model.state_dict())
    """
    _broadcast("broadcast_parameters", parameters, src, None)


@decorators.op(planned=False)
def average_gradients(parameters: _Parameters) -> None:
    """Replace each parameter's `grad` by its mean over the ranks, in few transfers.

    A rank that has no gradient for a parameter counts as zero. If none has one, it stays None.

    Args:
        parameters: The same parameters, in the same order, on every rank.

    Raises:
        InvalidArgument: The ranks differ in the call, a shape or a dtype. No tensor has changed.
        LucidError: Another rank has gone, or did not answer in time.

    Example:
        >>> model = lucid.nn.Linear(2, 1)
        >>> model(lucid.ones(2)).backward()
        >>> lucid.distributed.average_gradients(model.parameters())
        >>> model.bias.grad
        tensor([1.])
    """
    with _collective("average_gradients", None) as (ring, plan):
        listed = _as_list(parameters)
        if not any(each.requires_grad or each.grad is not None for each in listed):
            raise InvalidArgument("no tensor requires grad or has one; pass model.parameters()")
        plan.append(_summary(listed))
        evaluation.eval([each.grad for each in listed])
    if ring.size == 1:
        return
    holders = ring.sum(from_data.tensor([int(p.grad is not None) for p in listed], device=CPU))
    used = [each for each, count in zip(listed, holders.tolist(), strict=True) if count]
    grads = [p.new_zeros(p.shape) if p.grad is None else snapshot(p.grad) for p in used]
    means = _in_buckets(lambda bucket: _reduced(ring, bucket, ReduceOp.AVG), grads)
    ring.finish()
    for parameter, mean in zip(used, means, strict=True):
        if parameter.grad is None:
            parameter.grad = mean.to(parameter.device, copy=True)
        else:
            parameter.grad.detach().copy_(mean)


@contextmanager
def _collective(name: str, group: None) -> Iterator[tuple[Ring, list[str]]]:
    """Run the checks of a collective and draw up its plan; leaving the block meets the others."""
    refuse_under_trace(  # in a world of one too, so that what runs alone runs launched
        "{} cannot record a collective; compile the work before it and the "
        "work after it as two functions, and call this between them"
    )
    ring = the_ring()
    with ring.agreement() as plan:
        _check_group(group)
        plan.append(name)
        yield ring, plan


def _check_group(group: None) -> None:
    if group is not None:
        raise InvalidArgument(f"MLX's ring has no subgroups; group must be None, got {group!r}")


def _as_list(parameters: _Parameters) -> list[Tensor]:
    if isinstance(parameters, Mapping):
        parameters = [  # a module's extra state need not be a tensor
            each
            for name, each in parameters.items()
            if isinstance(each, Tensor) or not str(name).endswith("_extra_state")
        ]
    single = isinstance(parameters, Tensor) or not isinstance(parameters, Iterable)
    listed = list({id(each): each for each in ([parameters] if single else parameters)}.values())
    if not listed:
        raise InvalidArgument("got no tensors; a generator of parameters can be used only once")
    return [_checked(each) for each in listed]


def _checked(tensor: object) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise InvalidType(f"expected tensors, as from model.parameters(), got {describe(tensor)}")
    return tensor


def _summary(tensors: list[Tensor]) -> str:
    count = f"{len(tensors)} tensors: " if len(tensors) > 1 else ""
    return f"on {count}" + ", ".join(f"{each.dtype.name} {each.shape}" for each in tensors)


def _prepare(tensors: list[Tensor], plan: list[str], *options: str) -> list[Tensor]:
    """Put tensors in the plan and return their values, evaluated while a failure can be told."""
    values = [snapshot(_checked(each)) for each in tensors]
    plan += [*options, _summary(values)]
    evaluation.eval(values)
    return values


def _reduced(ring: Ring, mine: Tensor, op: ReduceOp) -> Tensor:
    wide = cast(mine, dtypes.float32) if mine.dtype in dtypes.HALVES else mine
    if op in (ReduceOp.SUM, ReduceOp.AVG):
        total = ring.sum(wide)
        return total / ring.size if op is ReduceOp.AVG else total
    return functools.reduce(_COMBINE[op], ring.gather(wide))  # MLX's own min and max drop NaN


def _broadcast(name: str, parameters: _Parameters, src: int, group: None) -> None:
    with _collective(name, group) as (ring, plan):
        source, targets = as_int(src, "src"), _as_list(parameters)
        if not 0 <= source < ring.size:
            raise InvalidArgument(f"src must be a rank from 0 to {ring.size - 1}, got {source}")
        mine = _prepare(targets, plan, f"from rank {source}")
    received = _in_buckets(lambda bucket: ring.broadcast(bucket, source), mine)
    ring.finish()
    for target, value in zip(targets, received, strict=True):
        target.detach().copy_(value)


def _in_buckets(transfer: Callable[[Tensor], Tensor], tensors: list[Tensor]) -> list[Tensor]:
    """Return `transfer` of each tensor, calling it on runs of one dtype joined end to end."""
    buckets: list[list[int]] = []
    filling: dict[dtypes.dtype, tuple[list[int], int]] = {}
    for position, tensor in enumerate(tensors):
        bucket, filled = filling.get(tensor.dtype, ([], 0))
        if not bucket or filled + tensor.nbytes > _BUCKET_BYTES:
            bucket, filled = [], 0
            buckets.append(bucket)
        bucket.append(position)
        filling[tensor.dtype] = bucket, filled + tensor.nbytes
    results = list(tensors)
    for bucket in buckets:
        if len(bucket) == 1:  # it may be too long to flatten
            results[bucket[0]] = transfer(tensors[bucket[0]])
            continue
        flat = [tensors[position].cpu().flatten() for position in bucket]
        pieces = transfer(join.cat(flat)).split([len(each) for each in flat])
        for position, piece in zip(bucket, pieces, strict=True):
            results[position] = piece.view(tensors[position].shape)
    return results
