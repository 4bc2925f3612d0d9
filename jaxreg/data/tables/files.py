"""A file, readable many times over and the same each time."""

import shutil
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import pyarrow as pa

from jaxreg.errors import InputError

HELD_BYTES = 1 << 24  # A larger copy goes to disk.


class File:
    """One on disk, or a copy of a stream. The copy has no name, so it cannot outlast the process."""

    _path: Path | None = None

    def __init__(self, label: str, origin: Path | Callable[[IO[bytes]], object]) -> None:
        self.label = label if label.isprintable() else repr(label)
        if isinstance(origin, Path):
            self._path = origin
        else:
            self._copy = SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115
            weakref.finalize(self, self._copy.close)
            origin(self._copy)
        self._first_state = self._state()

    @classmethod
    def at(cls, path: Path) -> "File":
        if path == Path("/dev/stdin"):
            return cls("standard input", partial(shutil.copyfileobj, sys.stdin.buffer))
        if path.is_file():
            return cls(str(path), path)
        if path.is_char_device():
            raise InputError(f"{str(path)!r} is a device; give a file or a pipe")
        with path.open("rb") as pipe:
            return cls(str(path), partial(shutil.copyfileobj, pipe))

    @contextmanager
    def open(self, fault: str = "cannot be read") -> Iterator[pa.NativeFile]:
        """One pass may begin within another, so read with `read_at`, or through `get_stream`."""
        with readable(self.label, fault):
            self._refuse_change()
            with self._path.open("rb") if self._path else nullcontext(self._copy) as file:
                yield pa.PythonFile(file, "r")
            self._refuse_change()

    def _state(self) -> tuple[int, int] | None:
        return ((status := self._path.stat()).st_size, status.st_mtime_ns) if self._path else None

    def _refuse_change(self) -> None:
        if self._state() != self._first_state:
            raise InputError(f"{self.label} changed while it was being read; use a copy that holds still")


@contextmanager
def readable(label: str, fault: str = "cannot be read") -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each format and each decompressor has errors of its own.
        raise InputError(f"{label} {fault}: {' '.join(str(error).split())}") from error
