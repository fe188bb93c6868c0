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

    Returns:
        A complex64 tensor, with element `k` along `dim` as `sum(x[j] * exp(-2j * pi * j * k / n))`.

    Raises:
        InvalidType: For float64, whose result would need complex128.
        InvalidArgument: If there is no point to transform, or `norm` is unknown.

    Example:
        >>> lucid.fft.fft(lucid.tensor([1.0, 2.0])).tolist()
        [(3+0j), (-1+0j)]
    """
    return fftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def fft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `fftn`, by default over the last two dimensions.

    Args:
        input: The signal.
        s: For each transformed dimension, the `n` of `fft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.fft2(lucid.ones(4, 6)).shape
        (4, 6)
    """
    return fftn(input, s, dim, norm)


@op
def fftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `fft`, over `dim`, or the last `len(s)` dimensions, or all.

    Args:
        input: The signal.
        s: For each transformed dimension, the `n` of `fft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.fftn(lucid.ones(4, 6)).shape
        (4, 6)
    """
    return complex_to_complex(input, s, dim, norm, inverse=False)


@op
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Undo `fft` with the same `norm`.

    Args:
        input: The spectrum.
        n: The length to cut the input to, or to fill it up to with zeros.
        dim: The dimension to transform.
        norm: Where the factor `1 / n` goes, as in `fft`.

    Example:
        >>> lucid.fft.ifft(lucid.tensor([3.0, -1.0])).real
        tensor([1., 2.])
    """
    return ifftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def ifft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `ifftn`, by default over the last two dimensions.

    Args:
        input: The spectrum.
        s: For each transformed dimension, the `n` of `ifft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.ifft2(lucid.ones(4, 6)).shape
        (4, 6)
    """
    return ifftn(input, s, dim, norm)


@op
def ifftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `ifft`, over `dim`, or the last `len(s)` dimensions, or all.

    Args:
        input: The spectrum.
        s: For each transformed dimension, the `n` of `ifft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.ifftn(lucid.ones(4, 6)).shape
        (4, 6)
    """
    return complex_to_complex(input, s, dim, norm, inverse=True)


@op
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Return the `n // 2 + 1` non-negative frequencies of the `fft` of a real signal.

    Args:
        input: The real signal.
        n: The length to cut the input to, or to fill it up to with zeros.
        dim: The dimension to transform.
        norm: Where the factor `1 / n` goes, as in `fft`.

    Example:
        >>> lucid.fft.rfft(lucid.ones(4)).real
        tensor([4., 0., 0.])
    """
    return rfftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def rfft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `rfftn`, by default over the last two dimensions.

    Args:
        input: The real signal.
        s: For each transformed dimension, the `n` of `rfft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.rfft2(lucid.ones(4, 6)).shape
        (4, 4)
    """
    return rfftn(input, s, dim, norm)


@op
def rfftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `rfft`, over `dim`, or the last `len(s)` dimensions, or all. The last is halved.

    Args:
        input: The real signal.
        s: For each transformed dimension, the `n` of `rfft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.rfftn(lucid.ones(4, 6)).shape
        (4, 4)
    """
    return real_to_half(input, s, dim, norm, inverse=False)


@op
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Undo `rfft`. `n` is the length of the result; without it, that length is even.

    Args:
        input: The first half of the spectrum.
        n: The length of the result. Defaults to `2 * (m - 1)` for an input of length `m`.
        dim: The dimension to transform.
        norm: Where the factor `1 / n` goes, as in `fft`.

    Example:
        >>> lucid.fft.irfft(lucid.tensor([3.0, 0.0]), n=3)
        tensor([1., 1., 1.])
    """
    return irfftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def irfft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `irfftn`, by default over the last two dimensions.

    Args:
        input: The first half of the spectrum.
        s: For each transformed dimension, the `n` of `irfft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.irfft2(lucid.ones(4, 6)).shape
        (4, 10)
    """
    return irfftn(input, s, dim, norm)


@op
def irfftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `irfft`, over `dim`, or the last `len(s)` dimensions, or all. The last is halved.

    Args:
        input: The first half of the spectrum.
        s: For each transformed dimension, the `n` of `irfft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.irfftn(lucid.ones(4, 6)).shape
        (4, 10)
    """
    return half_to_real(input, s, dim, norm, inverse=True)


@op
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Return the real `fft`, of length `n`, of a Hermitian signal given by its first half.

    Args:
        input: The first half of the signal.
        n: The length of the result. Defaults to `2 * (m - 1)` for an input of length `m`.
        dim: The dimension to transform.
        norm: Where the factor `1 / n` goes, as in `fft`.

    Example:
        >>> lucid.fft.hfft(lucid.tensor([3.0, 0.0]), n=3)
        tensor([3., 3., 3.])
    """
    return hfftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def hfft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `hfftn`, by default over the last two dimensions.

    Args:
        input: The first half of the signal.
        s: For each transformed dimension, the `n` of `hfft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.hfft2(lucid.ones(4, 6)).shape
        (4, 10)
    """
    return hfftn(input, s, dim, norm)


@op
def hfftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `hfft`, over `dim`, or the last `len(s)` dimensions, or all. The last is halved.

    Args:
        input: The first half of the signal.
        s: For each transformed dimension, the `n` of `hfft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.hfftn(lucid.ones(4, 6)).shape
        (4, 10)
    """
    return half_to_real(input, s, dim, norm, inverse=False)


@op
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: Norm = None) -> Tensor:
    """Undo `hfft`: return the first half of the `ifft` of a real signal.

    Args:
        input: The real spectrum.
        n: The length to cut the input to, or to fill it up to with zeros.
        dim: The dimension to transform.
        norm: Where the factor `1 / n` goes, as in `fft`.

    Example:
        >>> lucid.fft.ihfft(lucid.ones(4)).real
        tensor([1., 0., 0.])
    """
    return ihfftn(input, _length(n), as_int(dim, "dim"), norm)


@op
def ihfft2(input: Tensor, s: Size | None = None, dim: Dims = (-2, -1), norm: Norm = None) -> Tensor:
    """Return `ihfftn`, by default over the last two dimensions.

    Args:
        input: The real spectrum.
        s: For each transformed dimension, the `n` of `ihfft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.ihfft2(lucid.ones(4, 6)).shape
        (4, 4)
    """
    return ihfftn(input, s, dim, norm)


@op
def ihfftn(
    input: Tensor, s: Size | None = None, dim: Dims | None = None, norm: Norm = None
) -> Tensor:
    """Like `ihfft`, over `dim`, or the last `len(s)` dimensions, or all. The last is halved.

    Args:
        input: The real spectrum.
        s: For each transformed dimension, the `n` of `ihfft`. -1 stands for the default.
        dim: The dimensions to transform.
        norm: As in `fft`, with the product of the lengths for `n`.

    Example:
        >>> lucid.fft.ihfftn(lucid.ones(4, 6)).shape
        (4, 4)
    """
    return real_to_half(input, s, dim, norm, inverse=True)


def _length(n: int | None) -> int | None:
    if n is not None and as_int(n, "n") < 1:
        raise InvalidArgument(f"n must be at least 1, got {n}")
    return n
