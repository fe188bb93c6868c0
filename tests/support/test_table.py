"""A case must fail wherever it could not compare what it claims to."""

import pytest

from tests.support.table import Case, T

NO_DERIVATIVE = Case("floor_divide", T(2), 2.5).using(dtypes=("float32",), variants=())


@pytest.mark.parametrize("gap", [None, "another message"])
def test_a_gradient_that_pytorch_lacks_must_be_declared(gap):
    with pytest.raises(RuntimeError, match="not implemented"):
        NO_DERIVATIVE.using(peer_gap=gap).check("cpu")


def test_a_declared_gap_must_exist():
    with pytest.raises(AssertionError, match="no such gap"):
        NO_DERIVATIVE.using(peer_gap="aten::floor_divide", grad=0).check("cpu")


@pytest.mark.parametrize("device", ["metal"], indirect=True)
def test_metal_must_refuse_a_case_that_is_only_for_float64(device):
    with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
        Case("ones", 2).using(dtypes=("float64",)).check(device)
