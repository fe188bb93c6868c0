"""The part of `torch.hub` with which libraries fetch pretrained weights."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from lucid._core.base.errors import LucidError
from lucid.torch._serialization import load

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")  # as in resnet18-f37072fd.pth

_folder: str | None = None


def torch_home() -> str:
    """Return the cache that PyTorch uses too, so that nothing is fetched twice."""
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.environ.get("TORCH_HOME", os.path.join(cache, "torch")))


def get_dir() -> str:
    """Return the folder that downloads go to."""
    return _folder or os.path.join(torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Choose the folder that downloads go to."""
    global _folder
    _folder = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: str, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Fetch a file, which appears only once it is whole and its SHA-256 starts as it should."""
    from urllib.request import urlretrieve  # noqa: PLC0415 (it takes a while to import)

    target = Path(dst).expanduser()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        fetched, _ = urlretrieve(url, Path(folder, target.name))
        with open(fetched, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if not digest.startswith(hash_prefix or ""):
            raise LucidError(f"{url} has the hash {digest}, and not one that starts {hash_prefix}")
        os.replace(fetched, target)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Do `torch.load` of a file that is fetched unless it is in the cache."""
    folder = Path(model_dir or Path(get_dir(), "checkpoints"))
    path = folder / (file_name or os.path.basename(urlparse(url).path))
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        in_name = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, str(path), in_name[1] if in_name else None)
    return load(path, map_location, weights_only=weights_only)
