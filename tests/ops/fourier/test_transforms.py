import mlx.core as mx
import numpy as np
import pytest

import lucid
from lucid._core.base.streams import streams
from lucid._ops.fourier import planning
from tests.support.table import Case, DType, Fails, T, table_test

KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
NORMS = (None, "ortho", "forward")


def transform(name, *args, **kwargs):
    # PyTorch's CPU transforms refuse half precision and empty batches, which are tested below.
    return Case(f"fft.{name}", *args, **kwargs).using(
        dtypes=("float32", "complex64", "int64", "bool"), variants=("strided", "empty last", "0-d")
    )


CASES = [
    *[transform(kind, T(2, 6), norm=norm) for kind in KINDS for norm in NORMS],
    *[
        transform(kind, T(4, 2), n, 0).using(variants=("strided", "empty first"))
        for kind in KINDS
        for n in (1, 3, 9)
    ],
    *[transform(f"{kind}2", T(2, 3, 5), norm="ortho") for kind in KINDS],
    *[transform(f"{kind}n", T(2, 3, 4)).using(variants=("strided",)) for kind in KINDS],
    *[
        transform(f"{kind}n", T(3, 2, 4), (5, -1), (2, 0), "forward").using(variants=("strided",))
        for kind in KINDS
    ],
    transform("fftn", T(2, 3, 4), s=(2, 3)),
    Case("fft.fftshift", T(3, 4)).using(variants=("strided", "empty last")),
    Case("fft.fftshift", T(3, 5), -1),
    Case("fft.ifftshift", T(3, 5), (0, 1)),
    *[
        Case(f"fft.{name}", n, 0.3, dtype=DType(dtype)).using(dtypes=(dtype,))
        for name in ("fftfreq", "rfftfreq")
        for n, dtype in ((1, "float32"), (5, "float32"), (6, "float32"), (7, "float64"))
    ],
    Fails("fft.fft", T(4), 0, match="at least 1"),
    Fails("fft.fft", T(4), -1),
    Fails("fft.fft", T(4), 2**31, match=r"2\*\*31"),
    Fails("fft.fft2", T(4, 4), (2**30, 2**30), error=MemoryError),
    Fails("fft.fft", T(4), norm="unit", match="ortho"),
    Fails("fft.fft2", T(4), error=IndexError),
    Fails("fft.fftn", T(4, 4), dim=(0, -2), match="twice"),
    Fails("fft.fftn", T(4, 4), (4,), (0, 1), match="a size for each"),
    Fails("fft.irfft", T(1), match="at least one point"),
    Fails("fft.rfft", T(4, dtype="complex64"), error=TypeError, match="real"),
    Fails("fft.rfftn", T(4), dim=()),
    Fails("fft.fftfreq", -1),
    Fails("fft.rfftfreq", 4, dtype=DType("int64"), error=TypeError),
]

test_table = table_test(CASES)


def test_every_public_name_has_a_case():
    assert {f"fft.{name}" for name in lucid.fft.__all__} == {case.op for case in CASES}


@pytest.mark.parametrize("kind", KINDS)
def test_float64_raises_and_names_the_fix(kind):
    with pytest.raises(TypeError, match=rf"^{kind}: .*complex128.*\.float\(\)"):
        getattr(lucid.fft, kind)(lucid.ones(4, dtype=lucid.float64))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch", [0, 2])
def test_half_precision_and_empty_batches(device, kind, batch):
    data = np.full((batch, 1), 6e4, np.float32) * np.array([1, 0.5, 0, 1], np.float32)
    result = getattr(lucid.fft, kind)(lucid.tensor(data).half())
    expected = getattr(np.fft, kind)(data)
    assert (result.shape, result.dtype.name) == (expected.shape, expected.dtype.name)
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5, atol=0.05)


@pytest.mark.parametrize(("n", "fits"), [(16, True), (7, True), (9, False), (32, False)])
def test_lengths_that_metal_cannot_do_go_over_the_cpu_stream(device, monkeypatch, n, fits):
    used = []

    def spying(function):
        def spy(*args):
            used.append(mx.default_stream(mx.default_device()))
            return function(*args)

        return spy

    monkeypatch.setattr(planning, "_METAL_MAX_LENGTH", 16)
    for name in ("fftn", "ifftn", "rfftn", "irfftn"):
        monkeypatch.setattr(mx.fft, name, spying(getattr(mx.fft, name)))
    x = lucid.ones(n, requires_grad=True)
    lucid.fft.irfft(lucid.fft.rfft(x), n).sum().backward()
    assert len(used) >= 4  # on Metal, the guard builds each kernel a second time
    assert all(stream == streams[device.type if fits else "cpu"] for stream in used)
    np.testing.assert_allclose(x.grad.numpy(), 1, rtol=1e-5)


@pytest.mark.parametrize("kind", ["rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("neighbour", [np.nan, np.inf, 1e12])
@pytest.mark.parametrize("length", [16, 21])
def test_a_row_is_not_spoilt_by_its_neighbours(device, kind, neighbour, length):
    rows = np.random.default_rng(0).normal(size=(5, length)).astype(np.float32)
    rows[1::2] *= neighbour
    found = getattr(lucid.fft, kind)(lucid.tensor(rows)).numpy()
    np.testing.assert_allclose(found[::2], getattr(np.fft, kind)(rows[::2]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("length", [1, 2, 4, 5])
def test_the_inverse_ignores_imaginary_parts_that_no_real_signal_has(device, length):
    half = np.array([1 + 1e12j, 2 + 1j, 3 - 1j], np.complex64)
    found = lucid.fft.irfft(lucid.tensor(half), length).numpy()
    np.testing.assert_allclose(found, np.fft.irfft(half, length), atol=1e-6)
