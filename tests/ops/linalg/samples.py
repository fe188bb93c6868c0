"""Well-conditioned inputs for the tables of the linear algebra."""

import numpy as np

from tests.support.table import Case, T

LAPACK = ("float32", "float64", "complex64")


class Regular(T):
    """Random matrices whose singular values are distinct and lie between 1 and 3."""

    def __init__(self, *shape, rank=None):
        super().__init__(*shape)
        self.rank = rank

    def values(self, dtype, variant, rng):
        noise = super().values(dtype, variant, rng)
        if noise.ndim < 2 or not noise.size:
            return noise
        u, s, vh = np.linalg.svd(noise, full_matrices=False)
        s = np.linspace(3, 1, s.shape[-1])
        s[len(s) if self.rank is None else self.rank :] = 0
        return self.combine(u, s, vh)

    def combine(self, u, s, vh):
        return (u * s) @ vh


class Definite(Regular):
    """Hermitian positive definite matrices."""

    def combine(self, u, s, vh):
        return (u * s) @ u.conj().swapaxes(-1, -2)


def case(op, /, *args, **kwargs):
    """A case for the dtypes that can be factorised."""
    return Case(op, *args, **kwargs).using(dtypes=LAPACK, tolerance=4)


def adjoint(x):
    return x.mT.conj()
