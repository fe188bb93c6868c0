"""MLX's cache of freed buffers, which needs tending where there is no Metal.

A large result that the cache cannot serve takes longer to page in than to compute.
"""

import mlx.core as mx

from lucid._core.base.limits import largest_allocation

_MLX_DEFAULT = 32 * 2**20
_MAX_SIZE = 2**30


class BufferCache:
    """Sizes the cache and turns it over, until the user sets a limit of their own."""

    def __init__(self) -> None:
        self._limit = 0 if mx.metal.is_available() else _MLX_DEFAULT  # 0: leave the cache alone

    def enlarge(self) -> None:
        """Raise the limit from MLX's default."""
        if self._limit:
            self._change_limit(min(largest_allocation() // 16, _MAX_SIZE))

    def keep_room(self, result_bytes: int) -> None:
        """Release the oldest buffers until there is room for a new result and its temporaries.

        Once full, MLX's cache turns new buffers away, however long the old ones have gone unused.
        """
        limit = self._limit
        kept = limit - max(limit // 8, result_bytes if result_bytes < limit else 0)
        if limit and mx.get_cache_memory() > kept and self._change_limit(kept):
            self._change_limit(limit)

    def _change_limit(self, limit: int) -> bool:
        """Return False, and put their limit back, if the user turns out to have set one."""
        found = mx.set_cache_limit(limit)  # the only way to read it
        if found != self._limit:
            mx.set_cache_limit(found)
            limit = 0
        self._limit = limit
        return limit > 0


buffer_cache = BufferCache()
