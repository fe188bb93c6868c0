"""Building PyTorch's modules from the three tables, and putting them where `import` looks."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.metadata import Distribution, DistributionFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import lucid.torch
from lucid._core.base.errors import LucidError
from lucid._core.base.streams import lock
from lucid.torch import _inert, _patches, _real, _refused
from lucid.torch._version import VERSION

_STARTUP_FOLDER = Path(__file__).with_name("_startup")


def install_once() -> None:
    """Do `lucid.torch.install`."""
    with lock:
        present = sys.modules.get("torch")
        if present is lucid.torch:
            return
        if present is not None:
            raise LucidError(
                "the real PyTorch is imported already; call lucid.torch.install() before anything "
                "imports torch (in a notebook, restart the kernel first), or start the program "
                "with python -m lucid run"
            )
        _patches.apply()
        sys.modules["torch"] = lucid.torch
        for table in (_real.NAMES, _inert.NAMES, _refused.NAMES):
            for path, members in table.items():
                vars(_module(path)).update(members)
        sys.meta_path.insert(0, _MetadataFinder())
        _pass_on_to_children()


def _module(path: str) -> ModuleType:
    """Return the module with a dotted name, which is made, with its parents, if it is new."""
    if path not in sys.modules:
        parent, _, name = path.rpartition(".")
        module = _real.SHARED_MODULES.get(path) or module_from_spec(
            ModuleSpec(path, loader=None, is_package=True)
        )
        sys.modules[path] = module
        setattr(_module(parent), name, module)
    return sys.modules[path]


def _pass_on_to_children() -> None:
    """Have each child that runs in this environment install as it starts."""
    entries = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([str(_STARTUP_FOLDER), *entries]))
    os.environ["LUCID_TORCH_PREFIX"] = sys.prefix


class _Metadata(Distribution):
    """What `importlib.metadata` says of torch. Libraries choose their code by that version."""

    def read_text(self, filename: str) -> str | None:
        texts = {
            "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {VERSION}\n",
            "top_level.txt": "torch\n",
        }
        return texts.get(filename)

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parents[1] / str(path)


class _MetadataFinder(DistributionFinder):
    def find_spec(self, *_: object) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Distribution]:
        name = getattr(context, "name", None)
        if name is None or name.lower() == "torch":
            yield _Metadata()
