"""Importing the libraries that tests compare with."""

import functools
import importlib.util
import os

import pytest

IMPORT_TORCHVISION = {"mlx_lm", "peft", "timm", "torchvision", "transformers"}


def peer(name):
    """Import a peer, or skip without it. CI sets LUCID_REQUIRE_PEERS so that nothing skips."""
    if name.partition(".")[0] in IMPORT_TORCHVISION:
        import_torchvision()
    if os.environ.get("LUCID_REQUIRE_PEERS"):
        return importlib.import_module(name)
    return pytest.importorskip(name)


@functools.cache
def import_torchvision():
    """Import torchvision, if it is installed, even beside a CPU build of PyTorch.

    The extension in PyPI's wheel needs a CUDA build. Nothing here uses its ops, but the import
    fails unless two of them are declared, and then so does every model of `transformers`.
    """
    if importlib.util.find_spec("torchvision"):
        try:
            importlib.import_module("torchvision")
        except RuntimeError:
            define = importlib.import_module("torch.library").define
            for op in ("nms", "qnms"):
                define(f"torchvision::{op}", "(Tensor boxes, Tensor scores, float limit) -> Tensor")
            importlib.import_module("torchvision")


def downloaded(fetch):
    """Return what `fetch` gets from the network, or skip without one. In CI nothing skips."""
    try:
        return fetch()
    except OSError as error:
        if os.environ.get("LUCID_REQUIRE_PEERS"):
            raise
        pytest.skip(f"needs a download: {error}")
