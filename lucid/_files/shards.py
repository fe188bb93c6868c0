"""A model in several files: a JSON index whose `weight_map` names the file of each tensor."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from lucid._core import Tensor
from lucid._core.base.errors import InvalidArgument
from lucid._files.access import File, size_of
from lucid._files.safetensors import MAX_HEADER, parse_json

_JSON_OBJECT = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{")


def looks_like_index(start: bytes) -> bool:
    """Tell whether a file begins as a JSON object does, in any encoding that JSON allows."""
    return bool(_JSON_OBJECT.match(start))


def read_index(stream: IO[bytes]) -> dict[str, str]:
    """Return the file of each tensor."""
    if size_of(stream) > MAX_HEADER:
        raise InvalidArgument(f"this is JSON of over {MAX_HEADER:,} bytes, so not a shard index")
    try:
        index = parse_json(stream.read(), "text")
    except InvalidArgument as error:
        cause = error.args[0].removeprefix("the text is damaged: ")
        raise InvalidArgument(
            f"this is JSON, such as a shard index, but it is damaged or cut short ({cause})"
        ) from None
    files = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(files, dict):
        raise InvalidArgument(
            "this is JSON without the 'weight_map' of a shard index; read it with json.load"
        )
    for name, file in files.items():
        if not _is_inside(file):
            raise InvalidArgument(
                f"the shard of {name!r} must be a file in or below the folder of this index, "
                f"got {file!r:.300}"
            )
    return {name: str(Path(file)) for name, file in files.items()}  # "./a" is "a"


def read_shards(
    files: dict[str, str], index: File, read: Callable[[Path], Any]
) -> dict[str, Tensor]:
    """Return the tensors that an index lists, in its order. `read` loads one shard."""
    if not isinstance(index, str | os.PathLike):
        raise InvalidArgument(
            "this is the index of a sharded model; give its path, so that the shards can be found"
        )
    folder = Path(index).parent  # not resolved: in the hub's cache the index is a link
    listed: dict[str, list[str]] = {}
    for name, file in files.items():
        listed.setdefault(file, []).append(name)
    if missing := [folder / file for file in listed if not os.path.isfile(folder / file)]:
        raise FileNotFoundError(
            errno.ENOENT,
            f"{os.fspath(index)!r} lists shards that are missing ({len(missing)} of "
            f"{len(listed)}); download or copy them, starting with",
            str(missing[0]),
        )
    tensors: dict[str, Tensor] = {}
    for file, names in listed.items():
        shard = read(folder / file)
        _check_shard(shard, file, names, files)
        tensors |= shard
    return {name: tensors[name] for name in files}


def _check_shard(shard: object, file: str, names: list[str], files: dict[str, str]) -> None:
    held = shard if isinstance(shard, dict) else {}
    advice = "the index and the shards may come from different versions of the model"
    for name in names:
        if not isinstance(held.get(name), Tensor):
            raise InvalidArgument(f"the shard {file!r} lacks the tensor {name!r}; {advice}")
    for name in held:
        if files.get(name) != file:
            place = f"places in {files[name]!r}" if name in files else "does not list"
            raise InvalidArgument(
                f"the shard {file!r} holds {name!r}, which the index {place}; {advice}"
            )


def _is_inside(file: object) -> bool:
    if not isinstance(file, str) or not file.isprintable():
        return False
    path = Path(file)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts
