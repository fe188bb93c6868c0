import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import lucid
from lucid._core.base import limits
from lucid.nn import functional as F
from lucid.nn.functional import _convolution, _convolution_kernels
from lucid.nn.functional._convolution_kernels import Convolution
from tests.nn.cases import case, fails, light, once
from tests.support.gpu_kernels import as_on_gpu  # noqa: F401
from tests.support.peak import with_peak
from tests.support.table import EVERY, FLOATS, WIDE_FLOATS, Fails, T, table_test

IMAGES = T(2, 4, 6, 5)


def conv(name, *args, **kwargs):
    return case(name, *args, **kwargs).using(variants=("strided",), tolerance=3)


CASES = [
    conv("conv1d", T(2, 4, 7), T(3, 4, 3), T(3)),
    conv("conv1d", T(4, 7), T(6, 2, 2), None, 2, 3, 2, 2),
    conv("conv1d", T(2, 4, 7), T(3, 4, 4), padding="same"),
    conv("conv2d", IMAGES, T(3, 4, 3, 2), T(3), padding="valid"),
    conv("conv2d", IMAGES, T(3, 4, 2, 3), padding="same", dilation=(3, 1)),
    conv("conv2d", IMAGES, T(6, 2, 3, 3), T(6), (2, 1), (1, 2), 1, 2),
    conv("conv2d", IMAGES, T(8, 1, 2, 2), groups=4, dilation=2),
    conv("conv2d", T(4, 6, 5), T(3, 4, 1, 1), T(3), stride=3),
    conv("conv1d", T(1, 2, 2), T(3, 2, 2), None, 1, 9),  # most windows hold only padding
    conv("conv1d", T(2, 2, 1), T(3, 2, 1), None, 5, 2),  # and here all do
    conv("conv2d", IMAGES, T(3, 4, 2, 3), None, (1, 2), (5, 7), (14, 8)),  # nothing but gaps
    conv("conv2d", IMAGES, T(3, 4, 2, 3), None, (1, 2), (2, 7), (7, 8)),
    conv("conv2d", T(0, 4, 6, 5), T(3, 4, 3, 3), T(3)),
    # So many windows that the weight's gradient is summed in blocks.
    conv("conv2d", T(2, 4, 260, 135), T(2, 2, 3, 2), None, (2, 1), 1, (1, 2), 2).using(
        dtypes=("float32",), variants=(), tolerance=30
    ),
    fails("conv1d", T(1, 1, 4), T(1, 1, 2), groups=0, match="groups must be positive"),
    fails("conv2d", IMAGES, T(3, 2, 1, 1), groups=2, match="divide"),
    fails("conv2d", IMAGES, T(3, 3, 1, 1), match="needs 3 channels"),
    fails("conv2d", IMAGES, T(3, 4, 7, 1), match="exceeds"),
    fails("conv2d", IMAGES, T(3, 4, 0, 1), match="non-empty"),
    fails("conv2d", IMAGES, T(3, 4, 1, 1), T(2), match="bias"),
    fails("conv2d", IMAGES, T(3, 4, 1, 1), stride=0, match="stride"),
    fails("conv2d", IMAGES, T(3, 4, 1, 1), dilation=(1, 1, 1), match="dilation"),
    fails("conv2d", IMAGES, T(3, 4, 1, 1), padding=-1, match="padding"),
    fails("conv2d", IMAGES, T(3, 4, 1, 1), padding="same", stride=2, match="stride 1"),
    fails("conv2d", IMAGES, T(3, 4, 1, 1), padding=10**8, error=MemoryError),
    fails("conv2d", T(6, 5), T(3, 4, 1, 1), match="height, width"),
    fails("conv2d", IMAGES, T(3, 4, 1, 1, dtype="float16"), error=TypeError),
    conv("conv_transpose1d", T(2, 4, 7), T(4, 3, 3), T(3)),
    conv("conv_transpose1d", T(4, 2), T(4, 3, 5), T(6), 3, 1, 2, 2, 2),
    conv("conv_transpose2d", IMAGES, T(4, 3, 4, 4), T(3), 2, 1),
    conv("conv_transpose2d", IMAGES, T(4, 1, 2, 3), None, (3, 1), (0, 2), 1, 4, (1, 2)),
    conv("conv_transpose2d", IMAGES, T(4, 2, 2, 6), None, (2, 3), (3, 4), (1, 2), 2),
    conv("conv_transpose2d", T(4, 1, 1), T(4, 3, 4, 4)),
    conv("conv_transpose2d", T(0, 4, 2, 2), T(4, 3, 2, 2), T(3), 2),
    fails("conv_transpose2d", IMAGES, T(3, 4, 1, 1), match="first of size 4"),
    fails("conv_transpose2d", IMAGES, T(4, 3, 1, 1), groups=3, match="divide"),
    fails("conv_transpose2d", IMAGES, T(4, 3, 1, 1), T(4), match="bias"),
    fails("conv_transpose2d", IMAGES, T(4, 3, 1, 1), output_padding=1, match="less than"),
    fails("conv_transpose2d", IMAGES, T(4, 3, 1, 1), padding=3, match="no result"),
    fails("conv_transpose2d", IMAGES, T(4, 3, 1, 1), stride=10**6, error=MemoryError),
    case("pad", T(2, 3, 4), (1, 2, 0, 1), value=1).using(dtypes=EVERY),
    case("pad", T(2, 3, 4), (-1, 2, 1, -3, 0, 1), value=0.1),
    case("pad", T(3), ()),
    *[
        case("pad", T(2, 3, 4, 5), amounts, mode).using(variants=("strided", "empty first"))
        for mode in ("reflect", "replicate", "circular")
        for amounts in ((1, 4, 3, 0), (-1, 2, 2, -1))
    ],
    case("pad", T(2, 3), (7, 0), "replicate").using(variants=()),
    fails("pad", T(2, 3), (3, 0), "reflect", match="cannot add 3"),
    fails("pad", T(2, 3), (4, 0), "circular", match="cannot add 4"),
    fails("pad", T(2, 0), (1, 1), "replicate", match="dimension of 0"),
    fails("pad", T(2, 3), (1, 1), "reflect", 1.0, match="value"),
    fails("pad", T(2, 3), (1, 1), "edge", match="'replicate'"),
    fails("pad", T(2, 3), (1,), match="two amounts"),
    fails("pad", T(2, 3), (-2, -2), match="crops"),
    light("conv3d", T(2, 2, 3, 4, 3), T(2, 1, 2, 3, 2), T(2), (1, 2, 1), 1, groups=2).using(
        tolerance=4
    ),
    light("conv_transpose3d", T(1, 2, 2, 3, 2), T(2, 2, 2, 1, 3), T(2), 2, (0, 0, 1), 1).using(
        tolerance=4
    ),
    light("unfold", T(2, 2, 4, 3), (3, 2), 1, 1, (2, 1)),
    light("fold", T(2, 8, 6), (3, 4), 2),
]
DETAILS = [
    once("conv3d", T(2, 5, 4, 5), T(3, 2, 3, 1, 2), None, 1, "same", (2, 1, 2)),
    once("conv_transpose3d", T(4, 2, 2, 3), T(4, 1, 3, 3, 2), None, 2, 1, 0, 2),
    once("unfold", T(2, 9, 4), 2, (7, 1), (0, 3)).using(dtypes=FLOATS),
    once("unfold", T(0, 2, 3, 3), 2),
    once("unfold", T(1, 10, 10), 9),
    once("fold", T(4, 9), (5, 3), 2, 2, 1, (2, 1)).using(dtypes=FLOATS),
    once("fold", T(4, 4), (6, 5), 2, stride=3),
    once("fold", T(1, 1), 1, 1, padding=1, stride=3),
    once("fold", T(0, 4, 4), 3, 2),
    fails("unfold", T(1, 2, 2), 3, match="exceeds"),
    fails("fold", T(1, 4, 5), 3, 2, match="channels . 4, 4"),
]

test_table = table_test([*CASES, *DETAILS])


@pytest.mark.usefixtures("as_on_gpu")
@pytest.mark.parametrize(
    "row", [x for x in CASES if "conv" in x.op and not isinstance(x, Fails)], ids=repr
)
def test_the_routes_of_a_gpu(row):
    row.using(dtypes=("float32",)).check("metal")


METHODS = {
    "tiny": {"_TINY_WORK": 2**30},
    "whole": {},
    "tiles": {"_TILE_BYTES": 40, "_GPU_TILE_BYTES": 40},
    "phases": {"_MAX_PHASE_WASTE": 10**6, "_OVERLAP_COST": 10**6, "_TILE_BYTES": 400},
    "batchable": {"_TILE_BYTES": 100},
    "batchable long windows": {"_FEW_TAPS": 2, "_TILE_BYTES": 200, "_MAX_PHASE_WASTE": 0},
}


@pytest.fixture(
    params=[*[(name, "cpu") for name in METHODS], ("whole", "metal"), ("tiles", "metal")], ids=str
)
def method(request, monkeypatch, fresh_plans):
    """Make small convolutions take each way that large ones go, and give the device."""
    name, device = request.param
    for threshold, value in {"_TINY_WORK": 0, **METHODS[name]}.items():
        monkeypatch.setattr(_convolution_kernels, threshold, value)
    if name.startswith("batchable"):
        monkeypatch.setattr(_convolution, "UNBATCHED", frozenset({"never"}))
    if device == "metal":
        request.getfixturevalue("as_on_gpu")
    with lucid.device(device):
        yield device


@settings(max_examples=25)
@given(st.data())
def test_any_geometry_matches(method, data):
    def small(high, low=1):
        return data.draw(st.integers(low, high))

    rank, groups = small(2), small(3)
    window, stride, dilation = ([small(3) for _ in range(rank)] for _ in range(3))
    padding = [small(3, 0) for _ in range(rank)]
    sizes = [(size - 1) * gap + small(5) for size, gap in zip(window, dilation, strict=True)]
    depth = small(2)
    x, weight = T(small(2), depth * groups, *sizes), T(small(2) * groups, depth, *window)
    row = conv(f"conv{rank}d", x, weight, None, stride, padding, dilation, groups)
    row.using(dtypes=WIDE_FLOATS, variants=()).check(method)


@settings(max_examples=25)
@given(st.data())
def test_any_transposed_geometry_matches(method, data):
    def small(high, low=1):
        return data.draw(st.integers(low, high))

    rank, groups = small(2), small(3)
    window, stride, dilation, sizes = ([small(3) for _ in range(rank)] for _ in range(4))
    padding = [small((size - 1) // 2, 0) for size in window]
    extra = [small(max(pair) - 1, 0) for pair in zip(stride, dilation, strict=True)]
    channels = small(2) * groups
    x, weight = T(small(2), channels, *sizes), T(channels, small(2), *window)
    row = conv(f"conv_transpose{rank}d", x, weight, None, stride, padding, extra, groups, dilation)
    row.using(dtypes=WIDE_FLOATS, variants=()).check(method)


@pytest.mark.parametrize("taps", [2, 3, 4])
def test_an_infinite_element_reaches_only_its_own_window(taps, method):
    x = lucid.zeros(1, 1, 20)
    x[..., 5] = float("inf")
    result = F.conv_transpose1d(x, lucid.ones(1, 1, taps), stride=2).flatten()
    assert result.nonzero().flatten().tolist() == [*range(10, 10 + taps)]


def test_float64_keeps_its_range_and_digits():
    x = lucid.tensor([[[1e300, 0.1]]], dtype=lucid.float64)
    assert F.conv1d(x, x.new_ones(1, 1, 1)).equal(x)
    assert F.conv2d(x[None], x.new_ones(1, 1, 1, 1))[0].equal(x)


def test_the_weight_gradient_over_many_windows_is_accurate(device):
    weight = lucid.ones(2, 1, 1, 1, requires_grad=True)
    (F.conv2d(lucid.ones(4, 1, 500, 500), weight) * 0.1).sum().backward()
    assert weight.grad.flatten().tolist() == pytest.approx([1e5, 1e5], rel=1e-5)


@pytest.mark.parametrize(
    ("function", "images", "filters", "products"),
    [
        (F.conv1d, (1, 1, 2**20), (1, 1, 2**20), 2**20),
        (F.conv1d, (1, 1, 2**17), (1, 1, 2**9), (2**17 - 2**9 + 1) * 2**9),
        (F.conv2d, (1, 1, 200, 200), (1, 1, 60, 60), 141**2 * 60**2),
        (F.conv_transpose1d, (1, 1, 2**15), (1, 1, 2**11), 2**26),
        (F.conv_transpose2d, (256, 256, 1, 1), (256, 64, 4, 4), 2**26),
    ],
)
def test_neither_pass_lays_out_all_the_products(function, images, filters, products):
    """As float32, the products of all but the first would fill 256 MB; for it, MLX's fill 4 TB."""
    leaves = [lucid.ones(shape, requires_grad=True).eval() for shape in (images, filters)]

    def both_passes():
        result = function(*leaves)
        return result, *lucid.autograd.grad(result.sum(), leaves)

    results, peak = with_peak(both_passes)
    assert [x.detach().numpy().sum(dtype=np.float64) for x in results] == [products] * 3
    assert peak < 150 * 2**20


@pytest.mark.parametrize("on_gpu", [False, True])
def test_only_the_windows_of_a_few_tiles_have_to_fit(on_gpu, monkeypatch):
    """These would fill 6.9 GiB. The graphs are only built."""
    monkeypatch.setattr(limits, "largest_allocation", lambda: 4 * 2**30)
    images, filters = mx.ones((64, 64, 224, 224)), mx.ones((64, 64, 3, 3))
    sizes, ones = images.shape[2:], (1, 1)
    geometry = Convolution(sizes, sizes, (3, 3), ones, ones, (ones, ones), 1, on_gpu)
    convolve = geometry.convolve_on_gpu if on_gpu else geometry.convolve
    assert convolve(images, filters).shape == images.shape
    assert geometry.filter_gradient(images, images).shape == filters.shape


def test_windows_that_cannot_fit_in_tiles_are_refused(device):
    with pytest.raises(lucid.OutOfMemory):
        F.conv1d(lucid.ones(1, 1, 2**26), lucid.ones(1, 1, 2**25))


def test_padding_by_nothing_copies(device):
    x = lucid.zeros(2, 3)
    for mode in ("constant", "reflect"):
        F.pad(x, (0, 0), mode).add_(1)
    assert not x.any()
