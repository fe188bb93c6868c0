"""Rotary embedding, against multiplication by complex numbers in PyTorch."""

import numpy as np
import pytest

import lucid
from lucid.nn import functional as F
from tests.nn.cases import case, fails
from tests.support.gpu_kernels import as_on_gpu  # noqa: F401
from tests.support.peers import peer
from tests.support.table import Index, T, table_test


def rope(xp, x, offset=0, *, trains_frequencies=False, **options):
    if "frequencies" in options and not trains_frequencies:
        options["frequencies"] = options["frequencies"].detach()
    return (F.rope if xp is lucid else by_complex_numbers)(x, offset, **options)


def by_complex_numbers(
    x, offset, base=1e4, frequencies=None, scale=1, dims=None, interleaved=False
):
    torch, dims = peer("torch"), x.shape[-1] if dims is None else dims
    if frequencies is None:
        frequencies = base ** -(torch.arange(0, dims, 2).double() / dims)
    start = torch.as_tensor(offset).reshape(-1, *[1] * (x.ndim - 1))
    angles = (start + torch.arange(x.shape[-2])[:, None]) * scale * frequencies.double()
    part = x[..., :dims].double()
    real, imag = (part[..., ::2], part[..., 1::2]) if interleaved else part.tensor_split(2, -1)
    turned = torch.complex(real, imag) * torch.exp(1j * angles)
    pairs = torch.stack([turned.real, turned.imag], -1 if interleaved else -2)
    return torch.cat([pairs.flatten(-2).to(x.dtype), x[..., dims:]], -1)


X, FREQUENCIES = T(2, 3, 4, 6), T(3, low=0.1, high=1)
CASES = [
    row.using(call=rope, variants=("strided",))
    for row in (
        case("rope", X),
        case("rope", T(4, 6), 7, base=100.0, scale=0.5),
        case("rope", T(2, 1, 6), 3, interleaved=True),
        case("rope", T(2, 2, 2, 3, 7), Index([5, 1]), dims=4),
        case("rope", X, Index([9])),
        case("rope", X, Index(2), dims=2, interleaved=True),
        case("rope", X, 5, frequencies=FREQUENCIES),
        case("rope", X, Index([0, 3]), frequencies=FREQUENCIES, trains_frequencies=True),
        case("rope", T(2, 0, 6)),
        case("rope", X, dims=0),
    )
]
CASES += [
    fails("rope", T(6), match="positions, features"),
    fails("rope", T(2, 5), match="dims must be even"),
    fails("rope", X, dims=8, match="at most the 6 features"),
    fails("rope", X, -1, match="offset must be from 0"),
    fails("rope", X, 2**24 + 1, match="offset must be from 0"),
    fails("rope", X, Index(2**32), match="offset must be from 0"),
    fails("rope", X, Index([1, 2, 3]), match="one for each sequence"),
    fails("rope", X, T(), error=TypeError, match="integer dtype"),
    fails("rope", X, base=0, match="base must be positive"),
    fails("rope", X, frequencies=T(6), match=r"shape \(3,\)"),
    fails("rope", T(2, 6, dtype="int64"), error=TypeError),
]
test_table = table_test(CASES)


@pytest.mark.parametrize("row", CASES[:8], ids=repr)
def test_the_routes_of_a_gpu(row, as_on_gpu):  # noqa: F811
    row.using(dtypes=("float32", "bfloat16"), grad=1).check(as_on_gpu)


def test_a_far_position_is_as_accurate_as_float32_angles_allow(device):
    x = lucid.randn(1, 2, 3, 64)
    expected = by_complex_numbers(peer("torch").tensor(np.array(x)), 4000)
    np.testing.assert_allclose(F.rope(x, 4000).numpy(), expected, atol=2e-3)


def test_changed_frequencies_count_and_zero_leaves_a_pair(device):
    x, frequencies = lucid.randn(3, 4), lucid.ones(2)
    assert not any(lucid.equal(F.rope(x, frequencies=frequencies), x) for _ in range(3))
    frequencies.zero_()
    assert lucid.equal(F.rope(x, frequencies=frequencies), x)
