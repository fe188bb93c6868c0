"""A model in several files: a JSON index whose `weight_map` names the file of each tensor."""

from __future__ import annotations

import json
import os
import reprlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from lucid._core import Tensor
from lucid._core.base.errors import InvalidArgument
from lucid._files.access import File, size_of
from lucid._files.safetensors import MAX_HEADER


def read_index(stream: IO[bytes]) -> dict[str, str] | None:
    """Return the file of each tensor, or None if this is not JSON. Other JSON raises."""
    try:
        index = json.load(stream) if size_of(stream) <= MAX_HEADER else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(index, dict):
        return None
    files = index.get("weight_map")
    if not isinstance(files, dict):
        raise InvalidArgument(
            "this is JSON without the 'weight_map' of a shard index; read it with json.load"
        )
    for name, file in files.items():
        if not _is_inside(file):
            raise InvalidArgument(
                f"the shard of {name!r} must be a file in or below the folder of this index, "
                f"got {reprlib.repr(file)}"
            )
    return files


def read_shards(
    files: dict[str, str], index: File, read: Callable[[Path], Any]
) -> dict[str, Tensor]:
    """Return the tensors that an index lists, in its order. `read` loads one shard."""
    if not isinstance(index, str | os.PathLike):
        raise InvalidArgument(
            "this is the index of a sharded model; give its path, so that the shards can be found"
        )
    shards = {file: read(Path(index).parent / file) for file in dict.fromkeys(files.values())}
    for name, file in files.items():
        if not isinstance(shards[file], dict) or not isinstance(shards[file].get(name), Tensor):
            raise InvalidArgument(f"the shard {file!r} lacks the tensor {name!r}")
    return {name: shards[file][name] for name, file in files.items()}


def _is_inside(file: object) -> bool:
    if not isinstance(file, str) or not file.isprintable():
        return False
    path = Path(file)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts
