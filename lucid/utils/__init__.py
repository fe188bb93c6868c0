"""Utilities for training."""

from lucid.utils import data

__all__ = ["data"]
