"""Notices that an embedded folder was replaced by another copy of it, such as a backup.

Copies that are written apart give the same sequence numbers to different documents. So each write leaves a random mark
in the folder, and notes it beside the vectors. A folder with any other mark has a history that those did not follow.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import xxhash

_SIZE = 8  # bytes in a name or a mark


def _read(path: Path, count: int) -> list[bytes]:
    """What is absent reads as zeros."""
    data = b""
    with suppress(FileNotFoundError):
        data = path.read_bytes()
    return [data[_SIZE * n : _SIZE * (n + 1)].ljust(_SIZE, b"\0") for n in range(count)]


def _write(path: Path, data: bytes) -> None:
    """In place, and with no fsync: a write that is lost only has the vectors read again."""
    path.touch()
    with path.open("r+b") as file:
        file.write(data)


class History:
    """The note holds the history's name, the mark before the last write and the mark after it."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self._mark, self._note = folder / "mark", cache / "history"

    def _state(self) -> tuple[bytes, bytes]:
        while True:
            note, [mark] = _read(self._note, 3), _read(self._mark, 1)
            if note == _read(self._note, 3):  # else a writer came between
                return note[0] if mark in note[1:] else xxhash.xxh3_64_digest(b"".join([*note, mark])), mark

    def name(self) -> str:
        """The same in every process. It is empty until the folder is replaced, or the note is lost."""
        return self._state()[0].rstrip(b"\0").hex()

    def advance(self) -> None:
        """Comes before each write, under the write lock. The name stays, even if the process dies half way."""
        (name, old), new = self._state(), os.urandom(_SIZE)
        with suppress(FileNotFoundError):  # there are no vectors to keep in step
            _write(self._note, name + old + new)
        _write(self._mark, new)
