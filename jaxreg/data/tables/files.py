"""The files that a path names, each readable many times over and the same each time."""

import glob
import os
import re
import shutil
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from jaxreg.errors import InputError

HELD_BYTES = 1 << 24  # A larger copy goes to disk.
PASSED_OVER = re.compile(r"(^|[/\\])_[^=]*($|[/\\])")  # _SUCCESS, but not a partition such as _id=3/


def find_files(pattern: str) -> tuple[Path, ...]:
    """A file, `-`, a glob, or a folder without its hidden files."""
    name = os.path.expanduser(pattern)
    if os.path.isdir(os.path.join(name, "_delta_log")):
        raise InputError(
            f"{pattern!r} is a Delta table, whose files hold old rows too; pass it as an Arrow table"
        )
    if os.path.isdir(name):
        below = glob.glob("**", root_dir=name, recursive=True)
        found = [os.path.join(name, each) for each in below if not PASSED_OVER.search(each)]
    elif name == "-" or os.path.lexists(name):
        return (Path("/dev/stdin" if name == "-" else name),)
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
    """One on disk, or a copy of a stream. The copy has no name, so it cannot outlast the process."""

    def __init__(self, label: str, origin: Path | Callable[[IO[bytes]], object]) -> None:
        self.label = label if label.isprintable() else repr(label)
        self._path = origin if isinstance(origin, Path) else None
        self._states: set[tuple[int, int]] = set()
        if callable(origin):
            self._copy = SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115
            weakref.finalize(self, self._copy.close)
            origin(self._copy)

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
    def open(self, fault: str = "cannot be read") -> Iterator[IO[bytes]]:
        """One pass may begin within another and share its copy, so each must seek before it reads."""
        with readable(self.label, fault):
            self._refuse_change()
            with self._path.open("rb") if self._path else nullcontext(self._copy) as file:
                file.seek(0)
                yield file
            self._refuse_change()

    def _refuse_change(self) -> None:
        if self._path:
            self._states.add(((status := self._path.stat()).st_size, status.st_mtime_ns))
        if len(self._states) > 1:
            raise InputError(f"{self.label} changed while it was being read; use a copy that holds still")


@contextmanager
def readable(label: str, fault: str = "cannot be read") -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each format and each decompressor has errors of its own.
        raise InputError(f"{label} {fault}: {' '.join(str(error).split())}") from error
