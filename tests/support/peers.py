"""Importing the libraries that tests compare with."""

import importlib
import os

import pytest


def peer(name):
    """Import a peer, or skip without it. CI sets LUCID_REQUIRE_PEERS so that nothing skips."""
    if os.environ.get("LUCID_REQUIRE_PEERS"):
        return importlib.import_module(name)
    return pytest.importorskip(name)
