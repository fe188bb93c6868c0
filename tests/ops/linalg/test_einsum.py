import pytest

import lucid
from tests.support.table import WIDE_FLOATS, Case, Fails, Index, T, table_test

EXACT = (*WIDE_FLOATS, "complex64", "int64")


def einsum(*args):
    return Case("einsum", *args).using(dtypes=EXACT, tolerance=4)


CASES = [
    Case("einsum", "ij,jk->ik", T(2, 3), T(3, 4)),
    Case("einsum", "ij->", T(2, 3)),
    Case("einsum", "ij,k->ik", T(2, 3), T(2)),
    Case("einsum", "i,j", T(2), T(3, dtype="float32")),
    Case("einsum", "i,ij->i", T(2), T(1, 1)),
    Case("einsum", "ij,kji->i", T(2, 1), T(2, 1, 1)),
    einsum("b h i d, b h j d -> b h i j", T(2, 2, 3, 4), T(2, 2, 5, 4)),
    einsum("ii", T(3, 3)),
    einsum("iji->ji", T(3, 2, 3)),
    einsum("iii->i", T(2, 2, 2)),
    einsum("ba", T(2, 3)),
    einsum("aB", T(2, 3)),
    einsum("...ij,...jk", T(2, 1, 2, 3), T(4, 3, 2)),
    einsum("i...,...i->i", T(2, 3), T(4, 1, 2)),
    einsum("ij,jk->k", T(2, 3), T(1, 4)),
    einsum("bi,bi->b", T(1, 3), T(4, 3)),
    einsum("bn,anm,bm->ba", [T(2, 3), T(4, 3, 5), T(2, 5)]),
    einsum("ij,ij,ij,j->i", T(2, 3), T(2, 1), T(1, 3), T(3)),
    einsum(",i->i", T(), T(2)),
    einsum("ij,jk", T(2, 0), T(0, 3)),
    einsum(T(2, 3), [..., 27], T(3, 4), [27, 1], [1, ...]),
    einsum(T(2, 3), [27, 1]),
    Case("tensordot", T(2, 3, 4), T(3, 4, 2)),
    Case("tensordot", T(2, 3), T(2), 0),
    Case("tensordot", T(2, 3), T(2, 3)),
    Case("tensordot", T(2, 3, 4), T(4, 2, 5), dims=([0, -1], [1, 0])),
    Case("tensordot", T(2, 3), T(1, 2), Index([[1], [0]])).using(dtypes=EXACT, variants=()),
    Case("inner", T(2, 3), T(4, 2, 3)),
    Case("inner", T(), T(3)),
    Fails("einsum", "ij,jk", T(2, 3), T(4, 2), match="'j' has the sizes 3 and 4"),
    Fails("einsum", "ij,jk", T(2, 3), T(3, 2, dtype="float16"), error=TypeError),
    Fails("einsum", "ij,jk", T(2, 3), match="2 operands"),
    Fails("einsum", "ijk", T(2, 3), match="2 dimensions"),
    Fails("einsum", "ijk...", T(2, 3), match="2 dimensions"),
    Fails("einsum", "ii", T(2, 3), match="repeated"),
    Fails("einsum", "i->ii", T(2)),
    Fails("einsum", "i->j", T(2)),
    Fails("einsum", "i$", T(2, 2), match="letters"),
    Fails("einsum", T(2), [52]),
    Fails("einsum", "i", error=TypeError),
    Fails("tensordot", T(2, 3), T(2, 3), 1, match="must be equal"),
    Fails("tensordot", T(2), T(2), 2),
    Fails("tensordot", T(2), T(2), ([0], [])),
    Fails("inner", T(2, 3), T(2, 1)),
]

test_table = table_test(CASES)


def test_einsum_avoids_a_huge_intermediate(device):
    x = lucid.ones(10**6)
    assert lucid.einsum("i,j,i,j->", x, x, x, x).item() == pytest.approx(1e12)
