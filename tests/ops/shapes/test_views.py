import pytest

import lucid
from tests.support.table import Case, DType, Fails, T, table_test

FILLED = ("strided", "0-d")  # PyTorch gives an empty tensor from NumPy a stride of 0
CASES = [
    Case("size", T(2, 3), -1),
    Case("size", T(2, 3)),
    Case("stride", T(2, 3)).using(variants=("strided",)),
    Case("dim", T(2, 3)),
    Case("numel", T(2, 3)),
    Case("element_size", T(2)),
    Case("is_contiguous", T(2, 3)),
    Case("contiguous", T(2, 3)),
    Case("reshape", T(2, 3, 4), (4, -1)),
    Case("reshape", T(1, 1), ()),
    Case("reshape_as", T(2, 3), T(3, 2)),
    Case("view", T(2, 3, 4), 6, 4),
    Case("view", T(2, 3, 4), (2, 3, 2, 2)),
    Case("view", T(2, 4), DType("int32")).using(dtypes=("float32",)),
    Case("view", T(2, 4), DType("uint8")).using(
        dtypes=("float32", "bfloat16", "bool"),
        variants=FILLED,
        call=lambda xp, x, dtype: x.contiguous().view(dtype),
    ),
    Case("view", T(2, 8), dtype=DType("int64")).using(
        dtypes=("float16", "int8", "complex64"), variants=FILLED
    ),
    Case("view_as", T(2, 3), T(6)),
    Case("flatten", T(2, 3, 4)),
    Case("flatten", T(2, 3, 4), 1),
    Case("unflatten", T(2, 6), 1, (-1, 2)),
    Case("ravel", T(2, 3)),
    Case("squeeze", T(1, 3, 1)),
    Case("squeeze", T(1, 3, 1), 0),
    Case("squeeze", T(1, 3, 1), (1, -1)),
    Case("unsqueeze", T(2, 3), -1),
    Case("permute", T(2, 3, 4), (2, 0, -2)),
    Case("transpose", T(2, 3, 4), 0, -1),
    Case("swapaxes", T(2, 3, 4), 0, 1),
    Case("t", T(2, 3)),
    Case("T", T(2, 3)),
    Case("mT", T(2, 3, 4)),
    Case("movedim", T(2, 3, 4), 0, -1),
    Case("movedim", T(2, 3, 4), (0, 2), (1, 0)),
    Case("expand", T(3, 1), 2, -1, 4),
    Case("expand_as", T(3, 1), T(3, 2)),
    Case("broadcast_to", T(1, 3), (2, 4, 3)),
    Case("broadcast_tensors", T(3, 1), T(2), T()),
    Case("diagonal", T(3, 4)),
    Case("diagonal", T(3, 2, 4), -1, 2, 0),
    Case("diagonal", T(3, 4), 9),
    Case("unfold", T(7, 2), 0, 3, 2),
    Case("unfold", T(2, 6), -1, 2, 2),
    Case("unfold", T(), 0, 1, 1),
    Case("real", T(2, 3)),
    Case("imag", T(2, 3)).using(dtypes=("complex64", "float32")),
    Fails("reshape", T(2, 3), (4, -1), match=r"\(4, -1\).*6 elements"),
    Fails("reshape", T(2, 3), (-1, -1)),
    Fails("reshape", T(0), (2**31, 0), match=r"2\*\*31"),
    Fails("reshape", T(2), (2.0,), error=TypeError),
    Fails("flatten", T(2, 3), 1, 0),
    Fails("unsqueeze", T(2), 3, error=IndexError, match="dim 3 .* -2 to 1"),
    Fails("permute", T(2, 3), (0, 0), match="twice"),
    Fails("permute", T(2, 3), (0,)),
    Fails("t", T(2, 3, 4)),
    Fails("expand", T(2, 3), 4, 3),
    Fails("expand", T(2, 3), 3),
    Fails("expand", T(1), 2**31),
    Fails("diagonal", T(2, 2), 0, 1, -1),
    Fails("unfold", T(3), 0, 4, 1),
    Fails("unfold", T(3), 0, 2, 0),
]

test_table = table_test(CASES)


def test_view_refuses_what_reshape_copies(device):
    x = lucid.zeros(2, 3)
    with pytest.raises(ValueError, match="use reshape"):
        x.T.view(6)
    x.T.reshape(6).add_(1)
    assert x.sum().item() == 0
    x.reshape(6).add_(1)
    assert x.sum().item() == 6


def test_real_and_imaginary_parts_write_through(device):
    z = lucid.tensor([1 + 2j, 3 + 4j])
    imag = z.imag
    z.real.mul_(10)
    z[1:].imag = float("inf")
    assert z.tolist() == [10 + 2j, complex(30, float("inf"))]
    assert imag.tolist() == [2, float("inf")]
