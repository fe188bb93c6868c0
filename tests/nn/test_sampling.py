import itertools
from math import inf, nan

import lucid
from lucid.nn import functional as F
from tests.nn.cases import fails, light, once
from tests.support.table import WIDE_FLOATS, Data, T, table_test

IMAGES, POINTS = T(2, 2, 3, 4), T(2, 2, 3, 2, low=-1.3, high=1.3)
ON_ELEMENTS = Data([[[[x, y] for x in (-2, -1, -0.75, -0.5, 0, 1, 3)] for y in (-1, 0, 0.5)]])
PADDINGS = list(itertools.product(("zeros", "border", "reflection"), (False, True)))

CASES = [
    light("grid_sample", IMAGES, POINTS, align_corners=False).using(dtypes=WIDE_FLOATS, grad=1),
    light("affine_grid", T(2, 2, 3), (2, 1, 3, 2), False),
]
DETAILS = [
    *[
        once("grid_sample", input, grid, mode, *padding).using(tolerance=3)
        for input, grid, modes in [
            (IMAGES, T(2, 4, 5, 2), ("bilinear", "nearest", "bicubic")),
            (T(1, 1, 1, 4), ON_ELEMENTS, ("bilinear", "nearest")),
            (T(2, 2, 2, 3, 4), T(2, 2, 3, 4, 3, low=-2, high=2), ("bilinear", "nearest")),
        ]
        for mode in modes
        for padding in PADDINGS
    ],
    once("grid_sample", T(0, 2, 3, 4), T(0, 2, 3, 2), align_corners=False),
    *[
        once("grid_sample", T(1, 1, 2, 2), Data([[[[nan, 0], [inf, 0]]]]), "bilinear", *each).using(
            grad=0
        )
        for each in PADDINGS[::2]
    ],
    once("affine_grid", T(1, 3, 4), (1, 1, 2, 1, 3), True),
    fails("grid_sample", IMAGES, T(1, 2, 2, 2), match="rows, columns"),
    fails("grid_sample", IMAGES, POINTS, padding_mode="edge", match="'border'"),
    fails("grid_sample", T(1, 1, 2, 2, 2), T(1, 1, 1, 1, 3), "bicubic", match="volumes"),
    fails("affine_grid", T(1, 2, 3), (2, 1, 2, 2), match="theta"),
]

test_table = table_test([*CASES, *DETAILS])


def test_wild_points_read_nothing_out_of_bounds(device):
    image = lucid.tensor([[[[inf, 2.0]]]])
    grid = lucid.tensor([[[[x, 0.0] for x in (1e30, -1e30, 9, nan)]]])
    *outside, unknown = F.grid_sample(image, grid).flatten()
    assert outside == [0, 0, 0] and unknown.isnan()
    assert F.grid_sample(image, grid * 1e30, "nearest", "border")[..., 0].item() == 2
