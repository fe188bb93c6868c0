import itertools
import pickle

import numpy as np
import pytest

import lucid
from tests.support.peers import peer
from tests.support.table import EVERY


def test_promotion_is_pytorchs():
    torch = peer("torch")
    for names in itertools.product([*EVERY, "int16", "int32"], repeat=2):
        pair = [getattr(torch, name) for name in names]
        if torch.promote_types(*pair) is torch.complex128:
            with pytest.raises(TypeError, match="complex128"):
                lucid.promote_types(*names)
        else:
            assert f"torch.{lucid.promote_types(*names).name}" == str(torch.promote_types(*pair))
        assert lucid.can_cast(*names) == torch.can_cast(*pair)


def test_wide_unsigned_integers_promote_exactly_or_raise(device):
    assert lucid.promote_types(lucid.uint32, lucid.int8) is lucid.int64
    with pytest.raises(TypeError, match="no integer dtype"):
        lucid.tensor([2**24 + 1], dtype=lucid.uint64) + lucid.tensor([0])


def test_ways_to_name_a_dtype():
    for spec in ("float16", np.float16, np.dtype(">f2"), pickle.loads(pickle.dumps(lucid.half))):
        assert lucid.zeros(1, dtype=spec).dtype is lucid.float16
    with pytest.raises(TypeError, match="use one of bool, int4"):
        lucid.zeros(1, dtype="float128")


def test_the_default_dtype():
    lucid.set_default_dtype(lucid.float64)
    try:
        results = [lucid.tensor(0.1), lucid.ones(1), lucid.rand(1), lucid.arange(2) / 2]
        assert {each.dtype for each in results} == {lucid.get_default_dtype()} == {lucid.float64}
    finally:
        lucid.set_default_dtype(lucid.float32)
    with pytest.raises(TypeError, match="floating"):
        lucid.set_default_dtype(lucid.int32)


@pytest.mark.parametrize(
    "select",
    [
        lambda x: x[::-1, 1],
        lambda x: x[[1, 0], [0, 1]],
        lambda x: x[lucid.tensor([True, False])],
        lambda x: x.tensor_split(2)[1],
        lambda x: x.T.reshape(4),
        lambda x: x.index_select(1, lucid.tensor([1])),
        lambda x: x.take(lucid.tensor([3])),
        lambda x: x.take_along_dim(lucid.tensor([[1], [0]]), 1),
        lambda x: lucid.stack([x, x.clone()]).to("metal"),
        lambda x: x.masked_fill(lucid.tensor([True, False]), 7),
    ],
)
def test_int4_goes_through_every_selection(device, select):
    data = [[-8, 7], [0, -1]]
    result = select(lucid.tensor(data, dtype=lucid.int4))
    assert (result.dtype, result.tolist()) == (lucid.int4, select(lucid.tensor(data)).tolist())


def test_int4_is_range_checked_and_refuses_arithmetic(device):
    x = (lucid.arange(3.0) * 3.5).to(lucid.int4)
    x[[0]] = -8
    assert x.float().tolist() == [-8, 3, 7]
    with pytest.raises(ValueError, match="8 does not fit"):
        x[0] = x.int()[2] + 1
    for arithmetic in (lambda: x + 1, lambda: x * x, lambda: x * lucid.ones(3), lambda: x @ x):
        with pytest.raises(TypeError, match="cast first"):
            arithmetic()
