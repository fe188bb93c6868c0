"""The keys and values that a decoder has seen."""

from __future__ import annotations

import math
from functools import partial

import mlx.core as mx

from lucid._core import GENERAL, Cursor, Op, Tensor, apply, lowered, rearrange, write
from lucid._core.api.arguments import as_int, describe
from lucid._core.api.decorators import op
from lucid._core.base import dtypes
from lucid._core.base.devices import CPU, device
from lucid._core.base.errors import InvalidArgument
from lucid._core.base.layout import contiguous
from lucid._core.kernels import strided
from lucid._ops.basics.creation import empty, zeros
from lucid._ops.shapes.join import cat
from lucid._transforms.python_state.hazards import Obstacle, Untraceable
from lucid.nn._layer import Layer
from lucid.nn.functional._attention import attend_to_past
from lucid.nn.functional._padding import pad

_GROWS_MIDWAY = Obstacle(
    "keeps filling a block of a KVCache between two uses of it",
    "give the cache a larger block_size",
    varies=False,
    passes=True,
)


class KVCache(Layer):
    """The keys and values of one attention layer, for decoding a token at a time.

    `cache(query, key, value)` appends the keys and values, and returns causal attention over all
    that it holds. It takes its batch, heads, dtype and device from the first call, grows a block at
    a time, and is written in place. Under `lucid.compile`, pass it as an argument or list it in
    `state=`; the function is then traced once for each block. Under `lucid.autocast` a call lowers
    its inputs, as `scaled_dot_product_attention` does.

    Args:
        block_size: How many positions it grows by.

    Example:
        >>> from lucid.nn.functional import rope
        >>> cache = lucid.nn.KVCache()
        >>> for length in (5, 1, 1):  # a prompt, and then a token at a time
        ...     q, k, v = lucid.randn(3, 1, 4, length, 8)
        ...     mixed = cache(rope(q, cache.offset), rope(k, cache.offset), v)
        >>> mixed.shape, cache.length
        ((1, 4, 1, 8), 7)
    """

    _keys: Tensor  # zero beyond the length, as the values are
    _values: Tensor

    def __init__(self, block_size: int = 256) -> None:
        super().__init__()
        self.block_size = as_int(block_size, "block_size")
        if self.block_size < 1:
            raise InvalidArgument(f"KVCache: block_size must be at least 1, got {block_size}")
        self._cursor = Cursor("KVCache")
        for name in ("_keys", "_values"):
            self.register_buffer(name, empty(0, 0, 0, 0, device=CPU), persistent=False)

    @property
    def offset(self) -> Tensor:
        """The position of the next token, as a 0-d tensor for `rope`. It needs no new trace."""
        return self._cursor.as_tensor()

    @property
    def length(self) -> int:
        """How many positions it holds. A compiled function that reads this is traced for each."""
        return self._cursor.decide(int)

    @op(name="KVCache", planned=False)
    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        *,
        scale: float | None = None,
    ) -> Tensor:
        """Append `key` and `value`, and let each query attend to its position and those before.

        Args:
            query: Of shape `(batch, heads, new_positions, features)`.
            key: Like `query`. It may have fewer heads, of which each serves a run of the query's.
            value: Like `key`, with any number of features.
            attn_mask: Hides further keys, such as padding, as in `scaled_dot_product_attention`.
                Its last dimension must cover all positions so far, and may be longer.
            scale: Of the scores; by default `1 / sqrt(features)`.

        Returns:
            The mixed values, of shape `(batch, heads, new_positions, value_features)`.

        Raises:
            InvalidArgument: If the keys or values are unlike those held, or the mask is too short.
        """
        query, key, value = lowered(query), lowered(key), lowered(value)
        cursor, stores = self._cursor, self._admit(key, value)
        count = key.shape[2]
        start: Tensor | int
        if cursor.is_followed:  # so every position in a block must give the same shapes
            start = cursor.as_tensor()
            end = cursor.decide(partial(_end_of_block, count, self.block_size))
        else:
            start = cursor.peek()
            end = start + count
        mask = None if attn_mask is None else self._fitted(attn_mask, count, end)
        is_all_past = count == 1 and not cursor.is_followed
        past = None if is_all_past else cursor.derive(_past_mask, count, end, key.dtype, key.device)
        result = _append_and_attend(query, key, value, *stores, start, end, past, mask, scale)
        cursor.move(count)
        return result

    @op(planned=False)
    def update(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Append `key` and `value`, and return views of all so far, for attention of your own.

        Their length changes with each call, so a function that does this cannot stay compiled.

        Args:
            key: Of shape `(batch, heads, new_positions, features)`.
            value: Like `key`, with any number of features.

        Example:
            >>> cache, new = lucid.nn.KVCache(), lucid.ones(1, 2, 3, 8)
            >>> [cache.update(new, new)[0].shape[2] for _ in range(2)]
            [3, 6]
        """
        (keys, values), start, count = self._admit(key, value), self.length, key.shape[2]
        write(keys.narrow(2, start, count), key)
        write(values.narrow(2, start, count), value)
        self._cursor.move(count)
        return keys.narrow(2, 0, start + count), values.narrow(2, 0, start + count)

    @op(planned=False)
    def truncate(self, length: int = 0) -> None:
        """Forget all but the first `length` positions. It keeps its memory, and its traces."""
        length, old = as_int(length, "length"), self.length
        if not 0 <= length <= old:
            raise InvalidArgument(f"length must be from 0 to {old}, got {length}")
        if length == old:
            return
        for store in (self._keys, self._values):
            if not length and store.requires_grad:  # or the next sequence would inherit its history
                store.detach_()
            store[:, :, length:old] = 0  # a weight of 0 would not hide a NaN there
        self._cursor.move(length - old)

    def _admit(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Check new keys and values, and return the stores, with room for them."""
        cursor, keys, values = self._cursor, self._buffers["_keys"], self._buffers["_values"]
        assert keys is not None and values is not None
        if key.ndim != 4 or key.shape[:3] != value.shape[:-1]:
            raise InvalidArgument(
                "expected keys and values of shape (batch, heads, positions, features), got "
                f"{key.shape} and {value.shape}"
            )
        is_alike = _kind(key) == _kind(keys) and _kind(value) == _kind(values)
        end = cursor.decide(partial(_end_of_block, key.shape[2], self.block_size))
        if is_alike and end <= keys.shape[2]:
            return keys, values
        if not is_alike and cursor.peek():
            raise InvalidArgument(
                f"the cache holds {_described(keys, values)}, and got {_described(key, value)}; "
                "empty it with truncate() first"
            )
        if not cursor.can_make_room(keys, values):
            raise Untraceable(_GROWS_MIDWAY)
        for store, new in ((keys, key), (values, value)):
            cursor.make_room(store, partial(_enlarged, new, end, is_alike))
        return keys, values

    def _fitted(self, mask: Tensor, count: int, end: int) -> Tensor:
        width = mask.shape[-1] if mask.ndim else 0
        if self._cursor.decide(lambda position: position + count > width):
            raise InvalidArgument(
                f"attn_mask must cover {self.length + count} positions, got shape {mask.shape}"
            )
        return mask.narrow(-1, 0, end) if width >= end else pad(mask, (0, end - width))


def _end_of_block(count: int, block_size: int, position: int) -> int:
    return (position + count + block_size - 1) // block_size * block_size


def _kind(tensor: Tensor) -> tuple[object, ...]:
    batch, heads, _, features = tensor.shape
    return batch, heads, features, tensor.dtype, tensor.device


def _described(*tensors: Tensor) -> str:
    return " and ".join(
        "({}, {}, positions, {}) of {} on '{}'".format(*_kind(each)) for each in tensors
    )


def _enlarged(new: Tensor, length: int, keeps_old: bool, old: Tensor) -> Tensor:
    batch, heads, _, features = new.shape
    added = length - old.shape[2] if keeps_old else length
    room = zeros(batch, heads, added, features, dtype=new.dtype, device=new.device)
    return cat([old, room], 2) if keeps_old else room


@op
def _append_and_attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    keys: Tensor,
    values: Tensor,
    start: Tensor | int,
    end: int,
    past: Tensor | None,
    mask: Tensor | None,
    scale: float | None,
) -> Tensor:
    """Write at `start`, and attend to the positions before `end`."""
    count = key.shape[2]
    if query.ndim != 4 or query.shape[2] != count:
        raise InvalidArgument(
            f"expected a query for each of the {count} new positions, got {describe(query)}"
        )
    filled = _filled(keys, key, start), _filled(values, value, start)
    seen = [rearrange(lambda array: array[:, :, :end], each) for each in filled]
    result = attend_to_past(query, seen[0], seen[1], past, mask, scale)
    # Last, so that an error changes nothing, and a plan makes one step of all the rest.
    write(keys, filled[0])
    write(values, filled[1])
    return result


def _filled(store: Tensor, new: Tensor, start: Tensor | int) -> Tensor:
    """Return a store with new positions from `start` on."""
    if 0 in new.shape:
        return store
    if isinstance(start, Tensor):
        return rearrange(partial(mx.slice_update, axes=(2,)), store, new, by=[start])
    layout = contiguous(store.shape).narrow(2, start, new.shape[2])
    return rearrange(strided.writer(store.shape, layout, new.shape, False), store, new)


def _past_mask(start: Tensor, queries: int, keys: int, dtype: dtypes.dtype, on: device) -> Tensor:
    """Return the numbers to add to the scores of queries whose positions begin at `start`."""

    def kernel(start: mx.array) -> mx.array:
        is_past = mx.arange(keys) - mx.arange(queries)[:, None] <= start
        return mx.where(is_past, mx.array(0, dtype._mlx), mx.array(-math.inf, dtype._mlx))

    return apply(Op(GENERAL, kernel), start, device=on)
