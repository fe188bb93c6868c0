"""Aliases of `lucid.InvalidArgument` and `lucid.Generator`."""

from lucid._core.errors import InvalidArgument
from lucid._core.generator import Generator

__all__ = ["Generator", "InvalidArgument"]
