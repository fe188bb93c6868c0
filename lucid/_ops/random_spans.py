"""Any span of a random draw that is too long to hold.

MLX's bits are the Threefry-2x32 hashes of counters, but it can only give all of a draw's bits at
once. Hashing the counters of one span gives the numbers that the whole draw would have there.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import mlx.core as mx

from lucid._core import GENERAL, Op, Tensor, apply, cast, snapshot
from lucid._core.api.generator import Generator, default_generator
from lucid._core.api.promotion import widened
from lucid._core.base.devices import CPU
from lucid._core.base.limits import MAX_DIMENSION
from lucid._core.base.streams import lock
from lucid._core.kernels import random_bits as bits
from lucid._ops.random import multinomial, tickets_of

Spans = Callable[[int, int], Tensor]  # the numbers from a start to a stop, on the CPU
Words = Callable[[mx.array], mx.array]  # uniform uint64 numbers from a key

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def randint_spans(high: int, total: int, generator: Generator | None) -> Spans:
    """Take the key of `randint(high, (total,))` now, and return a way to read that draw."""

    def kernel(words: Words, key: mx.array) -> mx.array:
        if high & (high - 1) == 0:
            return words(key) & bits.unsigned(high - 1)
        return _below(words, key, bits.unsigned(high))

    return _spans(kernel, high, total, generator)


def multinomial_spans(weights: Tensor, total: int, generator: Generator | None) -> Spans:
    """Like `randint_spans`, for `multinomial` of a CPU vector with replacement."""
    multinomial(weights, 1, True, generator=Generator())  # raises for weights that cannot work

    def kernel(words: Words, key: mx.array, array: mx.array) -> mx.array:
        ends = mx.cumsum(tickets_of(array))
        drawn = _below(words, key, ends[-1].astype(mx.uint64)).astype(mx.int64)
        return mx.searchsorted(ends, drawn, side="right")

    wide = cast(snapshot(weights), widened(weights.dtype))
    return _spans(kernel, len(weights), total, generator, wide)


def reserve_draws(count: int, generator: Generator | None) -> Callable[[int], Generator]:
    """Move a generator past `count` draws, and return what gives a generator for each of them."""
    source = generator or default_generator
    with lock:
        seed, first = source._state
        source._restart((seed, (first + count) % 2**64))
    return lambda draw: Generator()._restart((seed, (first + draw) % 2**64))


def _spans(
    kernel: Callable[..., mx.array],
    limit: int,
    total: int,
    generator: Generator | None,
    *inputs: Tensor,
) -> Spans:
    key = (generator or default_generator)._next_key()

    def span(start: int, stop: int) -> Tensor:
        draw = partial(kernel, partial(_words, total, start, stop))
        op = Op(GENERAL, lambda *arrays: draw(*arrays).astype(mx.int64), bounds=(0, limit - 1))
        return apply(op, key, *inputs, device=CPU)

    return span


def _below(words: Words, key: mx.array, limit: mx.array) -> mx.array:
    """Do `random_bits.below` with these words."""
    high, low = map(words, mx.random.split(key))
    middle = high * limit
    carry = middle + bits._upper_half(low, limit) < middle
    return bits._upper_half(high, limit) + carry.astype(mx.uint64)


def _words(total: int, start: int, stop: int, key: mx.array) -> mx.array:
    """Return `words64(key, (total,))[start:stop]`."""
    if total > MAX_DIMENSION:  # there is no whole draw to agree with, and 32 bits would wrap
        counters = mx.arange(stop - start).astype(mx.uint64) + bits.unsigned(start)
        halves = _threefry(key, counters.astype(mx.uint32), (counters >> 32).astype(mx.uint32))
        return mx.stack(list(halves), -1).view(mx.uint64).reshape(-1)
    # Counters `i` and `total + i` are hashed together, and give those two 32-bit words.
    places = mx.arange(2 * (stop - start)).astype(mx.uint32) + mx.array(2 * start, mx.uint32)
    counters = places % total
    return mx.where(places < total, *_threefry(key, counters, counters + total)).view(mx.uint64)


def _threefry(key: mx.array, left: mx.array, right: mx.array) -> tuple[mx.array, mx.array]:
    keys = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    left, right = left + keys[0], right + keys[1]
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = (right << distance | right >> 32 - distance) ^ left
        left, right = left + keys[group % 3], right + (keys[(group + 1) % 3] + group)
    return left, right
