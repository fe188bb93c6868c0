"""Importing the libraries that tests compare with."""

import importlib
import os

import pytest


def peer(name):
    """Import a peer, or skip without it. CI sets LUCID_REQUIRE_PEERS so that nothing skips."""
    if os.environ.get("LUCID_REQUIRE_PEERS"):
        return importlib.import_module(name)
    return pytest.importorskip(name)


def downloaded(fetch):
    """Return what `fetch` gets from the network, or skip without one. In CI nothing skips."""
    try:
        return fetch()
    except OSError as error:
        if os.environ.get("LUCID_REQUIRE_PEERS"):
            raise
        pytest.skip(f"needs a download: {error}")
