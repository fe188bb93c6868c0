"""Running the kernels that are meant for a GPU on any machine."""

import sys

import pytest

from lucid._core.base import devices


@pytest.fixture
def as_on_gpu(monkeypatch, fresh_plans):
    """Make the emulated device, as the default, take the routes of a real GPU."""
    real = devices.is_gpu
    for name, module in list(sys.modules.items()):
        if name.startswith("lucid.") and vars(module).get("is_gpu") is real:
            monkeypatch.setattr(module, "is_gpu", lambda device: device is not devices.CPU)
    with devices.device("metal") as chosen:
        yield chosen
