"""Layers for images work on any rows of a deferred batch."""

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid._core import is_deferred
from lucid.nn import functional as F
from tests.support.deferred import Watched
from tests.support.gpu_kernels import as_on_gpu  # noqa: F401
from tests.support.peers import peer

torch = peer("torch")

LAYERS = {
    "conv1d": lambda F, x, w: F.conv1d(x[:, :, 0], w[:, :, 0], w[:, 0, 0, 0], padding=1),
    "conv2d": lambda F, x, w: F.conv2d(x, w, w[:, 0, 0, 0], stride=2, padding=1),
    "depthwise": lambda F, x, w: F.conv2d(x, w[:, :1], padding="same", dilation=3, groups=4),
    "transposed 1d": lambda F, x, w: F.conv_transpose1d(x[:, :, 0], w[:, :, 0], stride=3),
    "transposed 2d": lambda F, x, w: F.conv_transpose2d(x, w, stride=2, dilation=2),
    "max of tiles": lambda F, x, _: F.max_pool2d(x, 2),
    "max of a few windows": lambda F, x, _: F.max_pool2d(x, 3, 2, 1),
    "max of many windows": lambda F, x, _: F.max_pool2d(x, 7, 1, 3),
    "indices": lambda F, x, _: F.max_pool2d(x, 3, 2, return_indices=True)[1],
    "indices of many windows": lambda F, x, _: F.max_pool2d(x, 7, 1, 3, return_indices=True)[1],
    "mean of tiles": lambda F, x, _: F.avg_pool2d(x, 2),
    "mean of cut tiles": lambda F, x, _: F.avg_pool2d(x, 4, padding=1, ceil_mode=True),
    "mean of a few windows": lambda F, x, _: F.avg_pool2d(x, 3, 2, 1),
    "mean of many windows": lambda F, x, _: F.avg_pool2d(x, 7, 1, 3),
    "global mean": lambda F, x, _: F.adaptive_avg_pool2d(x, 1),
    "adaptive mean": lambda F, x, _: F.adaptive_avg_pool2d(x, (3, 5)),
    "adaptive max": lambda F, x, _: F.adaptive_max_pool2d(x, (3, 5)),
    **{
        f"{mode} padding": lambda F, x, _, mode=mode: F.pad(x, (1, 2, 2, -1), mode)
        for mode in ("constant", "reflect", "replicate", "circular")
    },
    **{
        f"{mode} resizing": lambda F, x, _, mode=mode: F.interpolate(x, (5, 11), mode=mode)
        for mode in ("nearest", "area", "bilinear", "bicubic")
    },
}
IMAGES = np.random.default_rng(0).standard_normal((4, 4, 8, 9), np.float32)
WEIGHT = np.random.default_rng(1).standard_normal((4, 4, 3, 3), np.float32)


class Repeated(Watched):
    """A source of 10**8 images, in which `IMAGES` repeat."""

    def __init__(self):
        super().__init__(IMAGES)
        self.shape = (10**8, *IMAGES.shape[1:])

    def read(self, rows):
        return IMAGES[np.asarray(rows) % len(IMAGES)]


SOURCES = {"small": lambda: lucid.tensor(IMAGES).defer(), "huge": lambda: Repeated().tensor()}


@pytest.fixture(params=["cpu", "metal"])
def routes(request):
    if request.param == "metal":
        request.getfixturevalue("as_on_gpu")
    with lucid.device(request.param):
        yield


@pytest.mark.usefixtures("routes")
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_stays_deferred(name, source):
    result = LAYERS[name](F, SOURCES[source](), lucid.tensor(WEIGHT))
    assert is_deferred(result)
    expected = LAYERS[name](torch.nn.functional, torch.tensor(IMAGES), torch.tensor(WEIGHT))
    for rows in ([-1], [2, -3]):
        np.testing.assert_allclose(result[rows].numpy(), expected[rows], atol=2e-5)


@pytest.mark.usefixtures("routes")
@pytest.mark.parametrize("source", SOURCES)
def test_a_convnet_stays_deferred(source):
    model = nn.Sequential(
        nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(6),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(6, 4, 4, 2, 1),
        nn.Upsample(scale_factor=2),
        nn.Dropout(),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(16, 3),
    ).eval()
    result = model(SOURCES[source]())
    assert is_deferred(result)
    expected = model(lucid.tensor(IMAGES))[-3:]
    np.testing.assert_allclose(result[-3:].detach().numpy(), expected.detach().numpy(), atol=1e-5)
