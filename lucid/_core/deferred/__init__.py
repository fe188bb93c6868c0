"""Deferred values: a recipe in place of an array, carried out for just the rows that are needed."""

from lucid._core.deferred import deferring, loading, viewing
from lucid._core.lazy.values import deferral

deferral.defer_step = deferring.defer_step
deferral.defer_view = viewing.defer_view
deferral.load = loading.load
