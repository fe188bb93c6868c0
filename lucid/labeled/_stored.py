"""The file methods that labels, blocks and maps share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import IO, Self

from lucid._files.access import File, reading
from lucid.labeled import _format
from lucid.labeled._arguments import operation
from lucid.labeled._format import Buffer, Record


class Stored(ABC):
    """Something that an `.mts` file can hold. `use_numpy` is metatensor's and has no effect."""

    __slots__ = ()

    @classmethod
    @operation
    def load(cls, file: File, use_numpy: bool = False) -> Self:
        """Read from a path or a binary file. Values arrive on the CPU, in the file's dtype.

        Args:
            file: An `.mts` file that holds an object of this class.
            use_numpy: Has no effect.

        Example:
            >>> lucid.Labels.range("atom", 2).save("atoms.mts")
            >>> lucid.Labels.load("atoms.mts").names
            ['atom']
        """
        with reading(file) as stream:
            return cls._read(stream)

    @classmethod
    @operation
    def load_buffer(cls, buffer: Buffer, use_numpy: bool = False) -> Self:
        """Read from the bytes of a file.

        Args:
            buffer: What `save_buffer` returned for an object of this class.
            use_numpy: Has no effect.

        Example:
            >>> lucid.Labels.load_buffer(lucid.Labels.range("atom", 2).save_buffer()).names
            ['atom']
        """
        return cls._read(_format.as_stream(buffer))

    @operation
    def save(self, file: File, use_numpy: bool = False) -> None:
        """Write to a binary file, or to a path, which is replaced in one step.

        Args:
            file: Where to write. A path that lacks the extension `.mts` gets it, with a warning.
            use_numpy: Has no effect.

        Example:
            >>> lucid.Labels.range("atom", 2).save("atoms.mts")
            >>> lucid.Labels.load("atoms.mts").names
            ['atom']
        """
        _format.write(file, self._record())

    @operation
    def save_buffer(self, use_numpy: bool = False) -> bytes:
        """Return the bytes that `save` would write.

        Args:
            use_numpy: Has no effect.

        Example:
            >>> lucid.Labels.load_buffer(lucid.Labels.range("atom", 2).save_buffer()).names
            ['atom']
        """
        return _format.to_bytes(self._record())

    @classmethod
    @abstractmethod
    def _read(cls, stream: IO[bytes]) -> Self: ...

    @abstractmethod
    def _record(self) -> Record: ...
