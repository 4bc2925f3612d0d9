"""From what the user gave (a DataFrame, a path, a glob or a pipe) to a table."""

import glob
import os
import shutil
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jaxreg.data.tables.delimited import Delimited
from jaxreg.data.tables.source import ReadOptions, Source
from jaxreg.data.tables.table import Table
from jaxreg.errors import InputError


def open_table(source: Any, options: ReadOptions, share: tuple[int, int] = (0, 1)) -> Table:
    """Open a DataFrame, a file or a glob of files.

    `share` is (process index, process count). Columns are judged on all the files, and `read` covers
    this process's share of them. A DataFrame is the process's own and is read whole.
    """
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {options.decimal!r}")
    if not isinstance(source, str | os.PathLike):
        from jaxreg.data.tables.frame import Frame

        frame = Frame(source, options)
        return Table([frame], [frame], ())
    paths = find_files(os.fsdecode(source))
    files = [_open_file(path, options, len(paths)) for path in paths]
    return Table(files, files[share[0] :: share[1]], paths)


def find_files(pattern: str) -> tuple[Path, ...]:
    name = os.path.expanduser(pattern)
    if os.path.isdir(name):
        raise InputError(
            f"{pattern} is a folder; name a file, or a glob such as {os.path.join(pattern, '*.csv')}"
        )
    if os.path.exists(name):
        return (Path(name),)
    if "://" in name:
        raise InputError(f"{pattern} is a URL; download the file and give its path")
    if paths := tuple(Path(n) for n in sorted(glob.glob(name, recursive=True)) if not os.path.isdir(n)):
        return paths
    raise InputError(f"no file matches {pattern!r}" if glob.has_magic(name) else f"no such file: {pattern!r}")


def _open_file(path: Path, options: ReadOptions, file_count: int) -> Source:
    try:
        if path.is_file():
            return _by_content(path, str(path), options, file_count)
        if path.is_char_device():
            raise InputError(f"{path} is a terminal or device; give a file or a pipe")
        # A pipe can be read only once, and a table is read several times.
        with ExitStack() as cleanup, path.open("rb") as pipe:
            copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="jaxreg-")), path.name)
            with copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            source = _by_content(copy, str(path), options, file_count)
            weakref.finalize(source, cleanup.pop_all().close)
            return source
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from None


def _by_content(path: Path, label: str, options: ReadOptions, file_count: int) -> Source:
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(b"PAR1\x15") or (magic.startswith(b"PAR1") and path.suffix.lower() == ".parquet"):
        from jaxreg.data.tables.parquet import Parquet

        return Parquet(path, label, options)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from jaxreg.data.tables.excel import Sheet

        return Sheet(path, label, options)
    return Delimited(path, label, magic, options, file_count)
