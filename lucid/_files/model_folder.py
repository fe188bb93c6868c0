"""Which file of a model's folder holds its weights, by the names that Hugging Face uses."""

from __future__ import annotations

import errno
import os
import re
from pathlib import Path

from lucid._core.base.errors import InvalidArgument
from lucid._files.access import reading
from lucid._files.shards import read_index

_INDEX = ".index.json"
_USUAL_NAMES = ("model.safetensors", "pytorch_model.bin")  # the preferred one first
_WEIGHTS = re.compile(r"(?!\.).*\.(safetensors|bin|pt|pth|ckpt|npz|gguf)(\.index\.json)?")
_NUMBERED_SHARD = re.compile(r"\d+-of-\d+")
_MAX_LISTED = 6


def weights_in(folder: Path) -> Path:
    """Return the file of weights in a folder, or the index of its shards."""
    names = sorted(os.listdir(folder))
    # Adapters and the parts of a diffusion model have other names, but are alone in their folder.
    others = {name.removesuffix(_INDEX) for name in names if _is_whole_safetensors(name)}
    for name in (*_USUAL_NAMES, *(others if len(others) == 1 else ())):
        if name + _INDEX in names:
            return _index_or_file(folder, name) if name in names else folder / (name + _INDEX)
        if name in names:
            return folder / name
    raise FileNotFoundError(
        errno.ENOENT,
        f"found no {' or '.join(_USUAL_NAMES)}, nor a shard index of either; "
        f"{_advice(names)}. The folder is",
        str(folder),
    )


def _is_whole_safetensors(name: str) -> bool:
    found = _WEIGHTS.fullmatch(name)
    return bool(found and found[1] == "safetensors" and not _NUMBERED_SHARD.search(name))


def _index_or_file(folder: Path, name: str) -> Path:
    """Choose between the two. Saving a model over another leaves the older files behind."""
    index = folder / (name + _INDEX)
    with reading(index) as stream:
        shards = set(read_index(stream).values())
    if name in shards:
        return index
    if any(os.path.exists(folder / shard) for shard in shards):
        raise InvalidArgument(
            f"{str(folder)!r} holds two models, {name!r} and the shards of {index.name!r}; "
            "give the path of one of those two files"
        )
    return folder / name


def _advice(names: list[str]) -> str:
    weights = [name for name in names if _WEIGHTS.fullmatch(name)]
    if not weights:
        return "give a folder in its 'snapshots'" if "snapshots" in names else "it has no weights"
    listing = ", ".join(map(repr, weights[:_MAX_LISTED])) + ", ..." * (len(weights) > _MAX_LISTED)
    if all(map(_NUMBERED_SHARD.search, weights)):
        return f"download the index of the shards {listing}"
    return f"give the path of one of {listing}"
