"""Plans come at a known time in these tests: the first call drafts one, the second follows it."""

import math

import pytest

import lucid
from lucid._core.dispatch import plans


@pytest.fixture
def prompt_plans(fresh_plans, monkeypatch):
    """Like `fresh_plans`, and draft each new signature, however many others an op has met."""
    monkeypatch.setattr(plans, "_PATIENCE", math.inf)
    lucid.get_default_device()  # its first call settles the default, which makes plans stale
    return fresh_plans
