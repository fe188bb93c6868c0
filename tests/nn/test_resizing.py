import math

import pytest

import lucid
from lucid.nn import functional as F
from tests.nn.cases import case, fails, light, once
from tests.support.peers import peer
from tests.support.table import T, assert_matches, table_test

SIGNALS, IMAGES, VOLUMES = T(2, 3, 7), T(2, 3, 6, 5), T(1, 2, 3, 2, 4)


def resize(*args, **kwargs):
    row = case("interpolate", *args, **kwargs)
    return row.using(variants=("strided", "empty first"), tolerance=3)


CASES = [
    resize(IMAGES, scale_factor=2),
    resize(IMAGES, (4, 7)).using(dtypes=("uint8",)),
    resize(VOLUMES, 5, mode="nearest-exact"),
    resize(SIGNALS, 3, mode="area"),
    resize(IMAGES, scale_factor=0.5, mode="area"),
    resize(SIGNALS, scale_factor=1.7, mode="linear"),
    resize(SIGNALS, scale_factor=1.7, mode="linear", recompute_scale_factor=True),
    resize(IMAGES, scale_factor=(2, 0.7), mode="bilinear"),
    resize(IMAGES, (1, 9), mode="bilinear", align_corners=True),
    resize(IMAGES, (2, 3), mode="bilinear", antialias=True),
    resize(IMAGES, (9, 3), mode="bicubic"),
    resize(VOLUMES, scale_factor=2, mode="trilinear"),
    fails("interpolate", IMAGES, match="either size"),
    fails("interpolate", IMAGES, 2, 2.0, match="either size"),
    fails("interpolate", IMAGES, 2, recompute_scale_factor=True, match="either size"),
    fails("interpolate", IMAGES, 0, match="size must be"),
    *[
        fails("interpolate", IMAGES, scale_factor=factor, match="cannot resize")
        for factor in (0.1, -2, math.nan, math.inf, (2, 2, 2))
    ],
    fails("interpolate", IMAGES, 10**6, error=MemoryError),
    fails("interpolate", IMAGES, 2, mode="cubic", match="'bicubic'"),
    fails("interpolate", SIGNALS, 2, mode="bilinear", match="2 non-empty"),
    fails("interpolate", T(1, 1, 0), 2, match="non-empty"),
    fails("interpolate", IMAGES, 2, align_corners=False, match="align_corners"),
    fails("interpolate", IMAGES, 2, antialias=True, match="antialias"),
    fails("interpolate", T(1, 1, 2, dtype="int64"), 3, mode="linear", error=TypeError),
    light("pixel_shuffle", T(2, 8, 1, 2), 2),
    light("pixel_unshuffle", T(2, 2, 4), 2),
    light("channel_shuffle", T(2, 6, 2), 2),
]
DETAILS = [
    once("interpolate", VOLUMES, (2, 3, 3), mode="area"),
    fails("pixel_shuffle", T(3, 2, 2), 2, match="square divides"),
    fails("pixel_unshuffle", T(3, 2, 3), 2, match="divides"),
    fails("channel_shuffle", T(1, 3, 2), 2, match="divide"),
]

test_table = table_test([*CASES, *DETAILS])


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest-exact"},
        *[
            {"mode": mode, "align_corners": aligned, "antialias": antialias}
            for mode in ("bilinear", "bicubic")
            for aligned in (False, True)
            for antialias in (False, True)
        ],
    ],
    ids=str,
)
@pytest.mark.parametrize("width", [4, 14, 26])
def test_every_ratio_samples_where_pytorch_does(options, width):
    torch = peer("torch")
    torch.manual_seed(0)
    x = torch.randn(1, 2, 3, width)
    targets = [{"size": (size, size)} for size in (2, 3, 7, 22, 23, 46, 82)]
    targets += [{"scale_factor": factor} for factor in (0.7, 1, 1.1, 1.5, 2.1, 3.3)]
    for target in targets:
        want = torch.nn.functional.interpolate(x, **target, **options)
        assert_matches(F.interpolate(lucid.tensor(x), **target, **options), want, 5e-5)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "area"])
def test_the_same_size_gives_a_copy(mode, device):
    x = lucid.zeros(1, 1, 2, 2)
    F.interpolate(x, 2, mode=mode).add_(1)
    assert not x.any()


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("others", [(), (1,), (120,), (1, 1)])
def test_the_neighbour_on_a_boundary_is_pytorchs_at_each_rank_and_size(others, mode, dtype):
    torch = peer("torch")
    targets = [
        (old, {"size": (*others, new)}) for old, new in [(2, 41), (2, 82), (14, 46), (26, 22)]
    ]
    targets += [(6, {"scale_factor": (*[1] * len(others), each)}) for each in (1.1, 2.1)]
    for width, target in targets:
        x = torch.arange(width).to(getattr(torch, dtype)).expand(1, 1, *others, width).contiguous()
        want = torch.nn.functional.interpolate(x, mode=mode, **target)
        assert_matches(F.interpolate(lucid.tensor(x), mode=mode, **target), want, 0)
