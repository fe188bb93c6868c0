"""Utilities for training."""

from lucid.utils import checkpoint, data

__all__ = ["checkpoint", "data"]
