import pytest

import lucid
from tests.support.peers import peer


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_finfo_agrees_with_pytorch(name):
    torch = peer("torch")
    got, want = lucid.finfo(getattr(lucid, name)), torch.finfo(getattr(torch, name))
    assert vars(got) == {field: getattr(want, field) for field in vars(got)}
    assert vars(got).keys() == {field for field in dir(want) if not field.startswith("_")}


@pytest.mark.parametrize("name", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
def test_iinfo_agrees_with_pytorch(name):
    torch = peer("torch")
    got, want = lucid.iinfo(getattr(lucid, name)), torch.iinfo(getattr(torch, name))
    assert vars(got) == {field: getattr(want, field) for field in ("bits", "min", "max", "dtype")}


def test_int4_and_the_default_dtype():
    assert vars(lucid.iinfo(lucid.int4)) == {"bits": 4, "min": -8, "max": 7, "dtype": "int4"}
    assert lucid.finfo() == lucid.finfo(lucid.float32) != lucid.finfo(lucid.float16)


@pytest.mark.parametrize(
    ("info", "name"), [(lucid.finfo, "int8"), (lucid.iinfo, "float32"), (lucid.iinfo, "bool")]
)
def test_the_wrong_kind_of_dtype_raises(info, name):
    with pytest.raises(TypeError, match=name):
        info(getattr(lucid, name))
