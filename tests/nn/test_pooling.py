from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import lucid
from lucid.nn import functional as F
from lucid.nn.functional import _windows
from tests.nn.cases import case, fails, light, once
from tests.support.gpu_kernels import as_on_gpu  # noqa: F401
from tests.support.peak import with_peak
from tests.support.table import Data, Index, T, table_test

IMAGES, SIGNALS, VOLUMES = T(2, 3, 7, 6), T(2, 3, 7), T(1, 2, 3, 4, 3)
TIES = Data(np.random.default_rng(0).integers(0, 2, (1, 6, 6)).astype(float))


def pool(name, *args, **kwargs):
    return case(name, *args, **kwargs).using(variants=("strided", "empty first"))


CASES = [
    pool("max_pool1d", SIGNALS, 2),
    pool("max_pool1d", SIGNALS, 3, 2, 1, 2, True, True),
    pool("max_pool2d", IMAGES, 2),
    pool("max_pool2d", IMAGES, 2).using(dtypes=("int64", "uint8")),
    pool("max_pool2d", IMAGES, (3, 2), 2, 1, ceil_mode=True, return_indices=True),
    pool("max_pool2d", TIES, 3, 1, 1, return_indices=True),
    pool("max_pool2d", Data([[[-inf, -inf, nan], [-inf, -inf, 1]]]), 2, 1, 1, return_indices=True),
    pool("max_pool2d", TIES, (2, 3)),
    pool("max_pool2d", TIES, 2, return_indices=True),
    pool("max_pool2d", Data([[[-inf, -inf, 2, nan], [-inf, -inf, 3, 1]]]), 2),
    pool("max_pool2d", TIES, (2, 10**6), 10**6, 1, ceil_mode=True, return_indices=True),
    pool("avg_pool2d", IMAGES, (9, 40), 40, (0, 2), ceil_mode=True),
    pool("avg_pool2d", IMAGES, 9, 9, ceil_mode=True),
    pool("max_pool2d", TIES, 5, 1, 2, return_indices=True),
    pool("max_pool1d", Data([[-inf] * 6 + [nan, 1]]), 7, 1, 3, return_indices=True),
    pool("max_pool2d", IMAGES, 5, 1, 2).using(dtypes=("int64", "uint8")),
    pool("adaptive_max_pool2d", Data(np.ones((1, 16, 16))), 1),
    pool("avg_pool2d", IMAGES, (7, 5), 1, (3, 2), False, False),
    pool("avg_pool1d", SIGNALS, 3, 2, 1),
    pool("avg_pool2d", IMAGES, 2),
    pool("avg_pool2d", IMAGES, 3, 2, 1, True, False),
    pool("avg_pool2d", IMAGES, (2, 3), padding=1, divisor_override=5),
    pool("avg_pool2d", Data([[[inf, 1], [2, 3]]]), 2, 1, 1),
    pool("adaptive_avg_pool1d", SIGNALS, 3),
    pool("adaptive_avg_pool2d", IMAGES, 1),
    pool("adaptive_avg_pool2d", IMAGES, (None, 4)),
    pool("adaptive_avg_pool2d", IMAGES, (9, 0)).using(grad=0),
    pool("adaptive_max_pool1d", SIGNALS, 10),
    pool("adaptive_max_pool2d", IMAGES, (3, 4), True),
    pool("adaptive_max_pool2d", TIES, 4, True),
    fails("max_pool2d", IMAGES, 8, match="does not fit"),
    fails("max_pool2d", IMAGES, 0, match="kernel_size"),
    fails("max_pool2d", IMAGES, 2, 0, match="stride"),
    fails("max_pool2d", IMAGES, 2, padding=2, match="half"),
    fails("max_pool1d", T(1, 2), 2, 1, 1, 3, match="nothing but padding"),
    fails("max_pool1d", T(7), 2, match="channels"),
    fails("avg_pool2d", IMAGES, 2, divisor_override=0, match="zero"),
    fails("adaptive_avg_pool2d", T(1, 0, 3), 1, match="empty"),
    fails("adaptive_avg_pool2d", IMAGES, (1, 2, 3), match="2 entries"),
    fails("adaptive_max_pool2d", IMAGES, -1, match="output_size"),
    light("max_pool3d", VOLUMES, 2, (1, 2, 2), (1, 0, 0)),
    light("avg_pool3d", VOLUMES, 2, 1, 1, count_include_pad=False),
    light("adaptive_avg_pool3d", VOLUMES, (2, None, 1)),
    light("adaptive_max_pool3d", VOLUMES, 2, True),
    light("lp_pool1d", T(2, 5), 2, 2, ceil_mode=True),
    light("lp_pool2d", T(1, 3, 4, low=0.1), 1.5, 2, 1),
    light("lp_pool3d", VOLUMES, inf, 2),
    light("max_unpool1d", T(1, 2), Index([[1, 2]]), 2),
    light("max_unpool2d", T(1, 1, 1, 2), Index([[[[5, 2]]]]), 2, output_size=(3, 5)),
    light("max_unpool3d", T(1, 1, 1, 1), Index([[[[6]]]]), 2),
]
DETAILS = [
    once("max_pool3d", VOLUMES, 2, 2, 0, (2, 1, 1), True, True),
    once("avg_pool3d", VOLUMES, (1, 2, 2), divisor_override=3),
    once("lp_pool1d", Data([[0.0, 0, 1, 2]]), 2, 2),
    once("lp_pool2d", IMAGES, -inf, 2),
    once("max_unpool1d", Data([[2.0, 2]]), Index([[1, 1]]), 2, 1),
    fails("lp_pool1d", SIGNALS, 0, 2, match="zero"),
    fails("max_unpool1d", T(1, 1), Index([[2]]), 2, error=IndexError),
    fails("max_unpool1d", T(1, 1), Index([[0]]), 2, output_size=[4], match="output_size"),
]

test_table = table_test([*CASES, *DETAILS])


@pytest.mark.usefixtures("as_on_gpu")
def test_the_route_of_a_gpu():
    pool("max_pool2d", TIES, (2, 3)).check("metal")


@pytest.fixture(params=["listed if few", "never listed"])
def either_method(request, monkeypatch, fresh_plans):
    if request.param == "never listed":
        monkeypatch.setattr(_windows, "_LISTED_POSITIONS", 0)


@pytest.mark.usefixtures("either_method")
@settings(max_examples=25)
@given(size=st.integers(1, 7), stride=st.integers(1, 4), extra=st.integers(0, 5), data=st.data())
def test_any_windows_match(device, size, stride, extra, data):
    padding, dilation = data.draw(st.integers(0, size // 2)), data.draw(st.integers(1, 2))
    ceil_mode, count_padding = data.draw(st.booleans()), data.draw(st.booleans())
    x = T(1, 2, (size - 1) * dilation + 1 + extra)
    for row in (
        pool("max_pool1d", x, size, stride, padding, dilation, ceil_mode, True),
        pool("avg_pool1d", x, size, stride, padding, ceil_mode, count_padding),
        pool("adaptive_avg_pool1d", x, size + stride),
    ):
        row.using(dtypes=("float32",), variants=(), grad=1).check(device)


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.float16])
def test_a_large_average_is_accurate(dtype, device):
    image = lucid.full((1, 1000, 1000), 100.1, dtype=dtype)
    assert F.adaptive_avg_pool2d(image, 1).item() == pytest.approx(image[0, 0, 0].item(), 3e-6)


@pytest.mark.parametrize("function", [F.max_pool2d, F.avg_pool2d])
def test_a_window_of_one_copies(function, device):
    x = lucid.zeros(1, 2, 2)
    function(x, 1).add_(1)
    assert not x.any()


@pytest.mark.parametrize("function", [F.max_pool1d, F.avg_pool1d])
def test_windows_that_overlap_widely_are_not_laid_out(function, device):
    x = lucid.ones(1, 2**17, requires_grad=True).eval()
    (grad,), peak = with_peak(lambda: lucid.autograd.grad(function(x, 1000, 1).sum(), x))
    assert grad.sum().item() == pytest.approx(2**17 - 999)
    assert peak < 100 * x.nbytes  # laid out, they take ten times that


@pytest.mark.parametrize("mode", ["area", "nearest", "bilinear"])
def test_one_axis_shrinks_before_another_grows(mode, device):
    x = lucid.ones(1, 1, 1, 4000).eval()
    result, peak = with_peak(lambda: F.interpolate(x, (4000, 1), mode=mode))
    assert result.equal(x.mT)
    assert peak < 100 * x.nbytes
