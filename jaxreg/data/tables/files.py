"""The files that a name stands for, each readable many times over and the same each time."""

import glob
import io
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO

from jaxreg.errors import InputError

STDIN = Path("/dev/stdin")


def find_files(pattern: str) -> tuple[Path, ...]:
    """A file, `-`, a glob, or a folder without its hidden files and those such as _SUCCESS."""
    name = os.path.expanduser(pattern)
    if os.path.isdir(name):
        below = glob.glob("**", root_dir=name, recursive=True)
        found = [
            os.path.join(name, each) for each in below if not re.search(r"(^|[/\\])_[^=]*($|[/\\])", each)
        ]
    elif name == "-" or os.path.lexists(name):
        return (STDIN if name == "-" else Path(name),)
    elif "://" in name:
        raise InputError(f"{pattern!r} is a URL; download the file and give its path")
    else:
        found = glob.glob(name, recursive=True)
    # Two ** or a link can lead to one file by several paths.
    distinct = {os.path.realpath(each): each for each in sorted(found, key=len, reverse=True)}
    if paths := tuple(Path(each) for each in sorted(distinct.values()) if not os.path.isdir(each)):
        return paths
    raise InputError(f"no file matches {pattern!r}" if glob.has_magic(name) else f"no such file: {pattern!r}")


class File:
    """A file on disk, or a copy of a stream. The copy has no name, so it cannot outlast the process."""

    def __init__(self, label: str, origin: Path | Callable[[IO[bytes]], object]) -> None:
        self.label, self._origin = label if label.isprintable() else repr(label), origin
        if not isinstance(origin, Path):
            self._copy = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._copy.close)
            origin(self._copy)
            self._copy.flush()
        self.size, _ = self._first_state = self._state()

    @classmethod
    def at(cls, path: Path) -> "File":
        if path == STDIN:
            return cls("standard input", partial(shutil.copyfileobj, sys.stdin.buffer))
        if path.is_file():
            return cls(str(path), path)
        if path.is_char_device():
            raise InputError(f"{str(path)!r} is a device; give a file or a pipe")
        with path.open("rb") as pipe:
            return cls(str(path), partial(shutil.copyfileobj, pipe))

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The bytes, with no name that a library could take for a hint of their format."""
        path = self._origin
        raw = io.FileIO(os.open(path, os.O_RDONLY)) if isinstance(path, Path) else _Cursor(self._copy)
        with io.BufferedReader(raw) as file:
            self._refuse_change()
            yield file
        self._refuse_change()

    def _state(self) -> tuple[int, int]:
        status = os.stat(self._origin if isinstance(self._origin, Path) else self._copy.fileno())
        return status.st_size, status.st_mtime_ns

    def _refuse_change(self) -> None:
        if self._state() != self._first_state:
            raise InputError(f"{self.label} changed while it was being read; use a copy that holds still")


class _Cursor(io.RawIOBase):
    """A position of its own in a shared file, since one pass may begin within another."""

    def __init__(self, shared: IO[bytes]) -> None:
        self._shared, self._position = shared, 0

    readable = seekable = lambda self: True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._shared.seek(self._position)
        self._position = self._shared.seek(offset, whence)
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._shared.seek(self._position)
        size = self._shared.readinto(buffer)  # type: ignore[attr-defined]
        self._position += size
        return size
