"""Deferred values: a recipe in place of an array, carried out for just the rows that are needed."""

from lucid._core.deferred import deferring, loading
from lucid._core.lazy.values import deferral

deferral.defer_step = deferring.defer_step
deferral.defer_view = deferring.defer_view
deferral.load = loading.load
