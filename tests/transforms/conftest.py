import pytest

from lucid._transforms import batching
from tests.support import thresholds


@pytest.fixture
def lowered(monkeypatch, fresh_plans):
    """Make small tensors take the routes of large ones."""
    thresholds.lower(monkeypatch)


@pytest.fixture
def loops(monkeypatch):
    """A list that gains an entry each time `vmap` runs a kernel sample by sample."""
    calls, loop = [], batching._one_by_one
    monkeypatch.setattr(batching, "_one_by_one", lambda *args: (calls.append(args), loop(*args))[1])
    return calls
