"""What release 0.1.0 left in its folder."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("0.1.0")
VALUES = json.loads((FOLDER / "values.json").read_text())


def lines_of(name):
    return (FOLDER / name).read_text().splitlines()


def names_of(kind):
    return [name.removeprefix(f"{kind} ") for name in VALUES if name.startswith(f"{kind} ")]


def assert_recorded(found, name, margin=1e-6):
    """Compare with a recorded value. Floats may differ as much as machines round differently."""
    assert found == _approximate(VALUES[name], margin)


def _approximate(value, margin):
    if isinstance(value, list):
        return [_approximate(each, margin) for each in value]
    return pytest.approx(value, rel=1e-5, abs=margin) if isinstance(value, float) else value
