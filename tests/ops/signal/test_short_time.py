import pytest

from tests.support.table import Case, Data, Fails, T, table_test

REAL = {"dtypes": ("float32",), "variants": (), "grad": 1}
COMPLEX = {**REAL, "dtypes": ("complex64",)}
WINDOW = T(6, low=0.5, high=1, dtype="float32")

CASES = [
    Case("stft", T(2, 13), 8, 3, 6, WINDOW, return_complex=True).using(**REAL),
    Case("istft", T(2, 5, 4), 8, 3, 6, WINDOW).using(**COMPLEX),
    Fails("stft", T(16), 8, match="return_complex"),
    Fails("stft", T(4), 8, return_complex=True, match="reflect padding"),
    Fails("stft", T(4), 8, center=False, return_complex=True, match="length"),
    Fails("stft", T(16), 8, window=T(4), return_complex=True, match="win_length"),
    Fails("istft", T(4, 3, dtype="complex64"), 8, match="5 frequencies"),
    Fails("istft", T(3, 3, dtype="complex64"), 4, 2, 4, Data([0, 1, 1, 1]), False, match="zero"),
]

test_against_pytorch = table_test(CASES)

# These only choose among ops that the table has, so they need not run under every transform.
OPTIONS = [
    *[
        Case("stft", T(11), 7, 2, pad_mode=mode, return_complex=True).using(**REAL)
        for mode in ("constant", "replicate", "circular")
    ],
    Case("stft", T(9), 4, center=False, normalized=True, return_complex=False).using(**REAL),
    Case("stft", T(9), 7, 3, 4, onesided=False, return_complex=True).using(**REAL),
    Case("stft", T(9), 4).using(**COMPLEX),
    Case("istft", T(4, 3), 7, 2, normalized=True, length=12).using(**COMPLEX),
    Case("istft", T(4, 3), 4, center=False, length=5).using(**COMPLEX),
    Case("istft", T(5, 3), 5, 2, return_complex=True).using(**COMPLEX),
]


@pytest.mark.parametrize("case", OPTIONS, ids=repr)
def test_options(case, device):
    case.check(device)
