"""Older import paths that stay valid."""

from lucid._C import engine as engine
