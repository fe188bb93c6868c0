"""Checking that the libraries computed the same thing."""

import hashlib

import numpy as np


def summarise(case, results):
    """Return what stands for a library's results: small enough to send to another process."""
    arrays = [np.asarray(each.cpu() if hasattr(each, "cpu") else each) for each in results]
    if case.is_permutation:
        for array in arrays:
            identity = np.arange(len(array))
            if np.array_equal(array, identity) or not np.array_equal(np.sort(array), identity):
                raise ValueError("the result is not a shuffled permutation")
        return [array.shape for array in arrays]
    return arrays if case.tolerance else [_digest(array) for array in arrays]


def agree(case, first, second):
    """Tell whether two summaries stand for the same results."""
    if not case.tolerance:
        return first == second
    return len(first) == len(second) and all(
        a.shape == b.shape and np.abs(a - b).max() <= case.tolerance * np.abs(b).max()
        for a, b in zip(first, second, strict=True)
    )


def _digest(array):
    if array.dtype.kind in "iu":  # the libraries differ in the width of their integers
        array = array.astype(np.int64)
    return array.shape, hashlib.sha256(np.ascontiguousarray(array)).digest()
