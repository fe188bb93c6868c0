"""Whole libraries give on Lucid what they give on PyTorch, at the versions in pyproject.toml."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import lucid
from tests.support.peers import peer
from tests.support.processes import ROOT, run

PROGRAMS = Path(__file__).with_name("programs")
VISION = Path(sys.prefix, "vision")  # see the Makefile


def on_both(program, folder, devices=(), **environment):
    """Run a program on PyTorch and then on Lucid, check what they agree on, and return Lucid's."""
    run(PROGRAMS / program, folder, *devices[:1], **environment)
    run("-m", "lucid", "run", PROGRAMS / program, folder, *devices[1:], **environment)
    expected, found = np.load(folder / "torch.npz"), np.load(folder / "lucid.torch.npz")
    for name, wanted in expected.items():
        assert np.abs(wanted).max() > 0, name
        tolerance = 2e-4 * np.abs(wanted).max()
        np.testing.assert_allclose(found[name], wanted, 0, tolerance, err_msg=name, strict=True)
    return found


def test_transformers_and_peft_on_metal(tmp_path):
    peer("peft")
    found = on_both("hugging_face.py", tmp_path, ("cpu", "mps"), LUCID_EMULATE_METAL="1")

    saved = [lucid.load(tmp_path / f"merged on {name}") for name in ("torch", "lucid.torch")]
    lucid.testing.assert_close(*saved, rtol=0, atol=1e-4)

    error = np.linalg.norm(found["4: after"] - found["4: before"])
    assert 0 < error < 0.5 * np.linalg.norm(found["4: before"])
    assert found["4: text"].shape == (2, 8)


def test_timm_and_torchvision(tmp_path):
    peer("torch")
    if not (VISION / "timm").exists() and not os.environ.get("LUCID_REQUIRE_PEERS"):
        pytest.skip("`make test` installs timm")
    on_both("vision.py", tmp_path, PYTHONPATH=f"{ROOT}{os.pathsep}{VISION}")
