"""The Fourier transforms in one, two and any number of dimensions."""

from __future__ import annotations

from lucid._core import Tensor
from lucid._core.api.arguments import Dims, Size, as_int
from lucid._core.api.decorators import op
from lucid._core.base.errors import InvalidArgument
from lucid._ops.fourier.planning import Norm, complex_to_complex, half_to_real, real_to_half


@op
def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Return the discrete Fourier transform along `dim`.

    Args:
        input: The signal. It is transformed in single precision; float64 raises.
        n: The length to cut the signal to, or to fill it up to with zeros.
        dim: The dimension to transform.
        norm: Where the factor `1 / n` goes: to the inverse transform (`"backward"`, the default),
            to this one (`"forward"`), or its square root to each (`"ortho"`).
    """
    return fftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def fft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `fftn`, by default over the last two dimensions."""
    return fftn(input, s, dim, norm)


@op
def fftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `fft`, over `dim`, or the last `len(s)` dimensions, or all.

    `s` has a length for each dimension, where -1 keeps the length that it has.
    """
    return complex_to_complex(input, s, dim, norm, inverse=False)


@op
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Undo `fft` with the same `norm`."""
    return ifftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def ifft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `ifftn`, by default over the last two dimensions."""
    return ifftn(input, s, dim, norm)


@op
def ifftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `ifft`, over `dim`, or the last `len(s)` dimensions, or all."""
    return complex_to_complex(input, s, dim, norm, inverse=True)


@op
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Return the `n // 2 + 1` non-negative frequencies of the `fft` of a real signal."""
    return rfftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def rfft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `rfftn`, by default over the last two dimensions."""
    return rfftn(input, s, dim, norm)


@op
def rfftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `rfft`, over `dim`, or the last `len(s)` dimensions, or all. The last is halved."""
    return real_to_half(input, s, dim, norm, inverse=False)


@op
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Undo `rfft`. `n` is the length of the result; without it, that length is even."""
    return irfftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def irfft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `irfftn`, by default over the last two dimensions."""
    return irfftn(input, s, dim, norm)


@op
def irfftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `irfft`, over `dim`, or the last `len(s)` dimensions, or all. The last is halved."""
    return half_to_real(input, s, dim, norm, inverse=True)


@op
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Return the real `fft`, of length `n`, of a Hermitian signal given by its first half."""
    return hfftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def hfft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `hfftn`, by default over the last two dimensions."""
    return hfftn(input, s, dim, norm)


@op
def hfftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `hfft`, over `dim`, or the last `len(s)` dimensions, or all. The last is halved."""
    return half_to_real(input, s, dim, norm, inverse=False)


@op
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Undo `hfft`: return the first half of the `ifft` of a real signal."""
    return ihfftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def ihfft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `ihfftn`, by default over the last two dimensions."""
    return ihfftn(input, s, dim, norm)


@op
def ihfftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `ihfft`, over `dim`, or the last `len(s)` dimensions, or all. The last is halved."""
    return real_to_half(input, s, dim, norm, inverse=True)


def _length(n: int | None) -> int | None:
    if n is not None and as_int(n, "n") < 1:
        raise InvalidArgument(f"n must be at least 1, got {n}")
    return n
