"""Aliases of `lucid.InvalidArgument` and `lucid.Generator`."""

from lucid._core.api.generator import Generator
from lucid._core.base.errors import InvalidArgument

__all__ = ["Generator", "InvalidArgument"]
