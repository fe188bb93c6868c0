"""Random tensors. Each call takes one key from a generator; MLX's global state is never used."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import mlx.core as mx

from lucid._core import (
    ArrayKernel,
    Bounds,
    Routes,
    Tensor,
    cast,
    constant,
    make_leaf,
    require,
    snapshot,
)
from lucid._core.api.arguments import Size, as_int, as_real, as_shape, broadcast_shapes, describe
from lucid._core.api.decorators import op, store
from lucid._core.api.generator import Generator, default_generator
from lucid._core.api.promotion import common_dtype, floating, widened
from lucid._core.base import dtypes
from lucid._core.base.devices import META, DeviceLike, as_device
from lucid._core.base.dtypes import DTypeLike, Kind, as_dtype
from lucid._core.base.errors import InvalidArgument, InvalidType
from lucid._core.base.limits import MAX_DIMENSION, Shape, check_allocation
from lucid._core.base.situations import EAGER, ON_CPU, UNBATCHED
from lucid._core.base.streams import lock
from lucid._core.base.type_info import finfo
from lucid._core.kernels import random_bits as bits
from lucid._core.kernels.argsort_keys import argsort_keys
from lucid._core.kernels.conversion import make_complex
from lucid._ops.basics.creation import Options, create, like, size_argument
from lucid._ops.shapes.views import expand


@op(planned=False)
def manual_seed(seed: int) -> Generator:
    """Seed the default generator, which all threads and both devices share, and return it.

    Args:
        seed: An integer of 64 bits, signed or not.

    Example:
        >>> _ = lucid.manual_seed(0)
        >>> first = lucid.rand(3)
        >>> _ = lucid.manual_seed(0)
        >>> first.equal(lucid.rand(3))
        True
    """
    return default_generator.manual_seed(seed)


@op(planned=False)
def seed() -> int:
    """Give the default generator a seed that the operating system picks, and return that seed."""
    return default_generator.seed()


@op(planned=False)
def initial_seed() -> int:
    """Return the seed that the default generator last started from."""
    return default_generator.initial_seed()


@op(planned=False)
def get_rng_state() -> Tensor:
    """Return the state of the default generator."""
    return default_generator.get_state()


@op(planned=False)
def set_rng_state(new_state: Tensor) -> None:
    """Put the default generator back into a state that `get_rng_state` gave.

    Example:
        >>> state, first = lucid.get_rng_state(), lucid.rand(3)
        >>> lucid.set_rng_state(state)
        >>> first.equal(lucid.rand(3))
        True
    """
    default_generator.set_state(new_state)


@op
def randperm(
    n: int,
    generator: Generator | None = None,
    dtype: DTypeLike | None = dtypes.int64,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the integers from 0 to `n - 1` in a uniformly random order.

    Each of the `n!` orders is equally likely. Every integer gets a random 64-bit key, and the
    result is the order that sorts the keys. Keys that wide almost never tie, which would bias a
    large shuffle.

    Args:
        n: How many integers, from 0 to `2**31 - 1`.
        generator: The generator to draw from. If None, the default one.
        dtype: Any integer or floating dtype that holds `n - 1` exactly.
        device: Where the result lives. If None, the default device.
        requires_grad: Reported as given, but only a floating result ever receives a gradient.

    Returns:
        A tensor of shape `(n,)`. One seed gives the same order on both devices and in any thread.

    Raises:
        InvalidArgument: If `n` is out of range, or too large for `dtype`.
        InvalidType: If `dtype` is bool or complex.

    Note:
        The call advances the generator at once, but the sort waits until the values are needed. The
        range of the result is known, so indexing with it, or with a piece of it, evaluates nothing.

    Example:
        >>> generator = lucid.Generator().manual_seed(0)
        >>> lucid.randperm(5, generator)
        tensor([3, 2, 1, 4, 0])
        >>> lucid.randperm(0).shape
        (0,)

        Shuffle two tensors alike:

        >>> inputs, targets = lucid.arange(6), lucid.arange(6) * 10
        >>> order = lucid.randperm(6)
        >>> targets[order].equal(inputs[order] * 10)
        True

        Deal positions into folds:

        >>> [len(fold) for fold in lucid.randperm(10).tensor_split(3)]
        [4, 3, 3]
    """
    count, chosen = as_int(n, "n"), as_dtype(dtype, dtypes.int64)
    if not 0 <= count <= MAX_DIMENSION:
        raise InvalidArgument(f"n must be from 0 to 2**31 - 1, got {count}")
    if chosen._kind not in (Kind.INTEGER, Kind.FLOAT):
        raise InvalidType(f"expected an integer or floating dtype, got {chosen}")
    largest = dtypes.integer_range(chosen)[1]
    if count - 1 > largest:
        raise InvalidArgument(f"n = {count} is too large for {chosen}; at most {largest + 1} fits")
    check_allocation((count,), 40, as_device(device))  # keys, the sort's copies and the result

    def shuffle(argsort: ArrayKernel, key: mx.array) -> mx.array:
        # Narrower keys tie often enough to bias the order.
        return argsort(bits.words64(key, (count,))).astype(chosen._mlx)

    routes = {
        ON_CPU | EAGER: partial(shuffle, partial(argsort_keys, on_two_threads=True)),
        ON_CPU | UNBATCHED: partial(shuffle, partial(argsort_keys, on_two_threads=False)),
    }
    kernel, options = partial(shuffle, mx.argsort), Options(device=device)
    result = _draw(
        kernel, (count,), chosen, generator, options, bounds=(0, count - 1), routes=routes
    )
    if requires_grad:
        make_leaf(result, True)
    return result


@op
def rand(
    *sizes: Size,
    size: Size | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Return numbers drawn uniformly from [0, 1).

    Args:
        *sizes: The shape, as in `(2, 3)` or `2, 3`.
        size: The shape, given by keyword.
        generator: The generator to draw from. If None, the default one.
        dtype: A floating or complex dtype. If None, the default floating one.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.rand(3, generator=lucid.Generator().manual_seed(0))
        tensor([0.8703, 0.0169, 0.0685])
    """
    batchable, shape = partial(bits.unit_interval, batchable=True), size_argument(sizes, size)
    return _draw_floats(batchable, 1, shape, generator, options, unbatched=bits.unit_interval)


@op
def randn(
    *sizes: Size,
    size: Size | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Return numbers drawn from the normal distribution with mean 0 and variance 1.

    Args:
        *sizes: The shape, as in `(2, 3)` or `2, 3`.
        size: The shape, given by keyword.
        generator: The generator to draw from. If None, the default one.
        dtype: A floating or complex dtype. If None, the default floating one.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.randn(3, generator=lucid.Generator().manual_seed(0))
        tensor([ 1.1278, -1.6658, -1.4867])
    """
    shape = size_argument(sizes, size)
    return _draw_floats(bits.standard_normal, math.sqrt(0.5), shape, generator, options)


@op
def randint(
    low: int | None = None,
    high: int | Size | None = None,
    size: Size | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Return integers drawn uniformly from `low` to `high - 1`, exactly, over any 64-bit range.

    `randint(high, size)` starts from 0.

    Args:
        low: The smallest integer that can be drawn.
        high: One more than the largest.
        size: The shape, as a tuple or list.
        generator: The generator to draw from. If None, the default one.
        dtype: Any real dtype that holds the whole range exactly. If None, int64.
        device: Where the result lives. If None, the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Raises:
        InvalidArgument: If `low` is not less than `high`, or `dtype` does not hold the range.

    Example:
        >>> lucid.randint(1, 7, (5,), generator=lucid.Generator().manual_seed(0))
        tensor([5, 1, 5, 1, 2])
    """
    limits: tuple[Any, Any] = (low, high)
    if size is None:
        limits, size = (0, low), high
    elif low is None or high is None:
        limits = (0, low if high is None else high)
    if size is None or not isinstance(size, tuple | list):
        raise InvalidType(f"size must be a tuple, as in randint(0, 10, (3,)), got {describe(size)}")
    first, stop, shape = as_int(limits[0], "low"), as_int(limits[1], "high"), as_shape(size)
    dtype, span = as_dtype(options.get("dtype"), dtypes.int64), stop - first
    if span <= 0:
        raise InvalidArgument(f"low must be less than high, got {first} and {stop}")
    if dtype.is_complex or not dtypes.holds(dtype, first, stop - 1):
        raise InvalidArgument(f"{dtype} does not hold every integer from {first} to {stop - 1}")

    def kernel(key: mx.array) -> mx.array:
        if span & (span - 1) == 0:
            offsets = bits.words64(key, shape) & bits.unsigned(span - 1)
        else:
            offsets = bits.below(key, shape, bits.unsigned(span))
        return (offsets + bits.unsigned(first)).astype(mx.int64).astype(dtype._mlx)

    return _draw(kernel, shape, dtype, generator, options, bounds=(first, stop - 1))


@op
def rand_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Return `rand` with the shape, dtype and device of `input`.

    Args:
        input: The tensor to take after. It is not evaluated.
        generator: The generator to draw from. If None, the default one.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.rand_like(lucid.zeros(2, 3)).shape
        (2, 3)
    """
    return rand(input.shape, generator=generator, **like(input, options))


@op
def randn_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Return `randn` with the shape, dtype and device of `input`.

    Args:
        input: The tensor to take after. It is not evaluated.
        generator: The generator to draw from. If None, the default one.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.randn_like(lucid.zeros(2, 3)).shape
        (2, 3)
    """
    return randn(input.shape, generator=generator, **like(input, options))


@op
def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Return `randint` with the shape, dtype and device of `input`.

    Args:
        input: The tensor to take after. It is not evaluated.
        low: The smallest integer that can be drawn. Given alone, it is `high`, and they start at 0.
        high: One more than the largest.
        generator: The generator to draw from. If None, the default one.
        dtype: The dtype of the result, if not that of `input`.
        device: The device of the result, if not that of `input`.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.randint_like(lucid.zeros(4), 10, generator=lucid.Generator().manual_seed(0))
        tensor([6., 7., 7., 0.])
    """
    return randint(low, high, input.shape, generator=generator, **like(input, options))


@op
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Size | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Return normal numbers. `mean` and `std` broadcast, or else `size` gives the shape.

    No gradient reaches `mean` or `std`; for that, write `mean + std * randn_like(mean)`.

    Args:
        mean: The mean: a number, or a tensor with one for each element.
        std: The standard deviation, likewise. It must not be negative.
        size: The shape. It is needed if `mean` and `std` are both numbers.
        generator: The generator to draw from. If None, the default one.
        dtype: The dtype of the result. If None, the floating dtype of `mean` and `std`.
        device: Where the result lives. If None, with `mean` and `std`, or on the default device.
        requires_grad: Whether to record operations on the result for `backward`.

    Example:
        >>> lucid.normal(10.0, 0.1, (3,), generator=lucid.Generator().manual_seed(0))
        tensor([10.1128,  9.8334,  9.8513])
    """
    centre, spread = (snapshot(x) if isinstance(x, Tensor) else x for x in (mean, std))
    tensors = [each for each in (centre, spread) if isinstance(each, Tensor)]
    if size is None and not tensors:
        raise InvalidType("expected a size, or a tensor for mean or std")
    shape = broadcast_shapes(*[x.shape for x in tensors], *([] if size is None else [size]))
    _require_within(spread, "std", math.inf)
    dtype = as_dtype(options.get("dtype"), floating(common_dtype(centre, spread)))
    device = options.get("device") or (
        max(tensors, key=lambda x: x.ndim).device if tensors else None
    )
    noise = randn(shape, generator=generator, dtype=widened(dtype), device=device)
    return cast(noise * spread + centre, dtype).requires_grad_(options.get("requires_grad", False))


@op
def normal_(
    input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill this tensor with normal numbers.

    Args:
        input: A floating or complex tensor.
        mean: The mean of the distribution.
        std: Its standard deviation.
        generator: The generator to draw from. If None, the default one.

    Example:
        >>> lucid.empty(3).normal_(10.0, 0.1, generator=lucid.Generator().manual_seed(0))
        tensor([10.1128,  9.8334,  9.8513])
    """
    return store(input, normal(mean, std, input.shape, generator=generator, **like(input, {})))


@op
def uniform_(
    input: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill this tensor with numbers drawn uniformly from [a, b).

    Args:
        input: A floating or complex tensor.
        a: The lower end, which can be drawn.
        b: The upper end, which cannot.
        generator: The generator to draw from. If None, the default one.

    Example:
        >>> lucid.empty(3).uniform_(-1, 1, generator=lucid.Generator().manual_seed(0))
        tensor([ 0.7406, -0.9662, -0.8629])
    """
    low, high = float(as_real(a, "a")), float(as_real(b, "b"))
    if not low <= high or not math.isfinite(high - low):
        raise InvalidArgument(f"expected finite a <= b, got {low} and {high}")

    def sample(key: mx.array, shape: Shape, dtype: dtypes.dtype) -> mx.array:
        wide = widened(dtype)
        start, end = mx.array(low, wide._mlx), mx.array(high, wide._mlx)
        unit = bits.unit_interval(key, shape, wide)
        drawn = (start + (unit * end - unit * start)).astype(dtype._mlx)
        return mx.where(drawn < end.astype(dtype._mlx), drawn, start.astype(dtype._mlx))

    return store(input, _draw_floats(sample, 1, input.shape, generator, like(input, {})))


@op
def random_(
    input: Tensor, *limits: int | None, to: int | None = None, generator: Generator | None = None
) -> Tensor:
    """Fill this tensor with integers drawn uniformly: `random_(low, to)` gives `low` to `to - 1`.

    `random_(to)` starts from 0. Without `to`, the range ends where the dtype's exact integers do.

    Args:
        input: A tensor whose dtype holds the whole range exactly.
        *limits: Nothing, `to`, or `low` and `to`.
        to: One more than the largest integer, given by keyword.
        generator: The generator to draw from. If None, the default one.

    Example:
        >>> lucid.empty(4).random_(1, 7, generator=lucid.Generator().manual_seed(0))
        tensor([4., 5., 5., 1.])
    """
    given = limits if to is None else (*limits, to)
    if len(given) > 2:
        raise InvalidType(f"expected at most two limits, got {given}")
    low, high = (0, *given)[-2:] if given else (0, None)
    if high is None:
        high = dtypes.integer_range(input.dtype)[1] + 1
    return store(input, randint_like(input, low, high, generator=generator))


@op
def exponential_(
    input: Tensor, lambd: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill this tensor with exponentially distributed numbers, whose mean is `1 / lambd`.

    Args:
        input: A floating tensor.
        lambd: The rate, which must be positive.
        generator: The generator to draw from. If None, the default one.

    Example:
        >>> lucid.empty(3).exponential_(2.0, generator=lucid.Generator().manual_seed(0))
        tensor([0.9367, 1.5879, 0.0185])
    """
    if not (rate := float(as_real(lambd, "lambd"))) > 0:
        raise InvalidArgument(f"lambd must be positive, got {lambd}")
    if not input.dtype.is_floating_point:
        raise InvalidType(f"expected a real floating tensor, got {input.dtype}")
    info = finfo(input.dtype)
    least = info.tiny * (info.eps if input.dtype is dtypes.float16 else 1)

    def sample(key: mx.array, shape: Shape, dtype: dtypes.dtype) -> mx.array:
        wide = widened(dtype)._mlx
        waits = bits.standard_exponential(key, shape, wide) / mx.array(rate, wide)
        # Samplers divide by these or take their logarithm, so none may round to zero.
        return mx.maximum(waits, mx.array(least if rate < math.inf else 0, wide)).astype(dtype._mlx)

    return store(input, _draw_floats(sample, 1, input.shape, generator, like(input, {})))


@op
def bernoulli(
    input: Tensor, p: float | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Return 1 with each probability in `input`, or with probability `p`, and otherwise 0.

    Args:
        input: Probabilities from 0 to 1. The result has its shape, dtype and device.
        p: One probability for all elements, in place of those in `input`.
        generator: The generator to draw from. If None, the default one.

    Raises:
        InvalidArgument: If a probability is out of range. They are evaluated to check that.

    Example:
        >>> lucid.bernoulli(lucid.tensor([0.0, 1.0, 1.0]))
        tensor([0., 1., 1.])
    """
    if p is None and not input.dtype.is_floating_point:
        raise InvalidType(f"expected floating probabilities, got {input.dtype}")
    return _coin_flips(input, input if p is None else p, generator)


@op
def bernoulli_(
    input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> Tensor:
    """Set each element to 1 with probability `p`, and otherwise to 0.

    Args:
        input: The tensor to fill.
        p: A probability, or a tensor of them that broadcasts to `input`.
        generator: The generator to draw from. If None, the default one.

    Example:
        >>> lucid.empty(6).bernoulli_(0.5, generator=lucid.Generator().manual_seed(0))
        tensor([0., 1., 1., 1., 1., 0.])
    """
    return store(input, _coin_flips(input, p, generator))


@op
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw positions in proportion to the weights in a vector, or in each row of a matrix.

    Args:
        input: Floating weights, finite and not negative. They need not add up to 1.
        num_samples: How many positions to draw from each row.
        replacement: Whether a position can be drawn more than once.
        generator: The generator to draw from. If None, the default one.

    Returns:
        int64 positions, of shape `(num_samples,)` or `(rows, num_samples)`.

    Raises:
        InvalidArgument: If a weight is invalid, or a row has too few above 0. The weights are
            evaluated to check that.

    Example:
        >>> lucid.multinomial(lucid.tensor([0.0, 5.0, 0.0]), 3, replacement=True)
        tensor([1, 1, 1])
    """
    count = as_int(num_samples, "num_samples")
    if not input.dtype.is_floating_point or input.ndim not in (1, 2):
        raise InvalidType(f"expected a vector or matrix of floating weights, got {describe(input)}")
    categories, shape = input.shape[-1], as_shape((*input.shape[:-1], max(count, 0)))
    if count <= 0 or not categories or (count > categories and not replacement):
        raise InvalidArgument(
            f"cannot draw {count} of {categories} categories; num_samples must be positive and, "
            "without replacement, at most the number of categories"
        )
    weights, needed = cast(snapshot(input), widened(input.dtype)), 1 if replacement else count

    def find_fault(w: mx.array) -> list[mx.array]:
        largest = w.max(-1)
        has_enough = largest > 0 if needed == 1 else (w > 0).sum(-1) >= needed
        return [~mx.all((w.min(-1) >= 0) & (largest < math.inf) & has_enough)]

    require(
        find_fault,
        weights,
        error=lambda: InvalidArgument(
            f"weights must be finite and at least 0, with {needed} or more above 0 in each row"
        ),
    )
    sample = _with_replacement if replacement else _without_replacement

    def kernel(key: mx.array, w: mx.array) -> mx.array:
        if 0 in shape:
            return mx.zeros(shape, mx.int64)
        return sample(key, w.reshape(-1, categories), count).astype(mx.int64).reshape(shape)

    options: Options = {"device": input.device}
    return _draw(
        kernel, shape, dtypes.int64, generator, options, weights, bounds=(0, categories - 1)
    )


def _without_replacement(key: mx.array, weights: mx.array, count: int) -> mx.array:
    """Race one exponential clock per category, at the rate of its weight."""
    waits = -mx.log1p(-bits.fine_unit_interval(key, weights.shape))
    times = mx.log(waits) - mx.log(weights)
    return mx.argmin(times, -1) if count == 1 else mx.argsort(times, -1)[:, :count]


def _with_replacement(key: mx.array, weights: mx.array, count: int) -> mx.array:
    """Invert the cumulative weights."""
    rows, categories = weights.shape
    tickets = tickets_of(weights)
    ends = mx.cumsum(tickets.reshape(-1))
    totals = tickets.sum(-1, keepdims=True)
    drawn = bits.below(key, (rows, count), totals.astype(mx.uint64)).astype(mx.int64)
    first_ticket = ends.reshape(rows, categories)[:, -1:] - totals
    return mx.searchsorted(ends, first_ticket + drawn, side="right") % categories


def tickets_of(weights: mx.array) -> mx.array:
    """In a kernel, scale each row of weights to integers, which add up without rounding."""
    scale = 2.0 ** (62 - weights.size.bit_length())
    return (weights / weights.max(-1, keepdims=True) * scale).astype(mx.int64)


def _coin_flips(template: Tensor, p: Tensor | float, generator: Generator | None) -> Tensor:
    _require_within(p, "a probability", 1)
    shape, dtype = template.shape, template.dtype
    if isinstance(p, Tensor):
        odds = expand(cast(snapshot(p), widened(floating(p.dtype))), shape)
    else:
        odds = constant(float(p), dtypes.float32)

    def kernel(key: mx.array, probability: mx.array) -> mx.array:
        return (bits.fine_unit_interval(key, shape) < probability).astype(dtype._mlx)

    return _draw(kernel, shape, dtype, generator, like(template, {}), odds, bounds=(0, 1))


def _require_within(value: Tensor | float, name: str, high: float) -> None:
    def error(found: float) -> InvalidArgument:
        return InvalidArgument(f"{name} must be from 0 to {high}, got {found}")

    if not isinstance(value, Tensor):
        if not 0 <= as_real(value, name) <= high:
            raise error(value)
    elif 0 not in value.shape:

        def find_fault(array: mx.array) -> tuple[mx.array, mx.array]:
            worst = mx.where(array.min() < 0, array.min(), array.max())
            return ~((worst >= 0) & (worst <= high)), worst

        require(find_fault, value, error=error)


def _draw_floats(
    sample: ArrayKernel,
    complex_scale: float,
    shape: Shape,
    generator: Generator | None,
    options: Options,
    unbatched: ArrayKernel | None = None,
) -> Tensor:
    """Draw with `sample(key, shape, dtype)`, or outside `vmap` with any faster `unbatched`."""
    dtype = as_dtype(options.get("dtype"))
    if not dtype._differentiable:
        raise InvalidType(f"expected a floating dtype, got {dtype}; for integers use randint")

    def kernel(sample: ArrayKernel, key: mx.array) -> mx.array:
        if not dtype.is_complex:
            return sample(key, shape, dtype)
        parts = (sample(each, shape, dtypes.float32) for each in mx.random.split(key))
        return make_complex(*[part * complex_scale for part in parts])

    routes = unbatched and {UNBATCHED: partial(kernel, unbatched)}
    return _draw(partial(kernel, sample), shape, dtype, generator, options, routes=routes)


def _draw(
    kernel: Callable[..., mx.array],
    shape: Shape,
    dtype: dtypes.dtype,
    generator: Generator | None,
    options: Options,
    *inputs: Tensor,
    bounds: Bounds | None = None,
    routes: Routes | None = None,
) -> Tensor:
    """Run `kernel(key, *inputs)`. A call that fails leaves the generator as it was."""
    source = default_generator if generator is None else generator
    if not isinstance(source, Generator):
        raise InvalidType(f"generator must be a lucid.Generator or None, got {describe(source)}")
    if as_device(options.get("device")) is META:  # nothing is drawn, so no key is used up
        return create(kernel, shape, dtype, options)
    with lock:
        undo = source._save()
        try:
            key = source._next_key()
            return create(kernel, shape, dtype, options, key, *inputs, bounds=bounds, routes=routes)
        except BaseException:
            undo()
            raise
