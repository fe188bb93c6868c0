"""Measuring the memory that a computation takes."""

import gc

import lucid


def with_peak(function):
    """Return what a function gives, evaluated, and the most bytes that this added to MLX's."""
    gc.collect()
    lucid.synchronize()
    lucid.reset_peak_memory()
    start = lucid.get_active_memory()
    results = function()
    lucid.eval(results)
    return results, lucid.get_peak_memory() - start
