"""From what the user gave (a path, a glob, a pipe, a DataFrame or an Arrow stream) to a table."""

import glob
import os
from itertools import takewhile
from pathlib import Path

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.files import File, find_files
from jaxreg.data.tables.source import Source
from jaxreg.data.tables.table import Table
from jaxreg.errors import InputError


def open_table(given: object, options: ReadOptions, share: tuple[int, int] = (0, 1)) -> Table:
    """`share` is (process index, process count). Columns are judged on all the files, and `read` covers
    this process's share of them. A table in memory is the process's own and is read whole."""
    if not isinstance(given, str | os.PathLike):
        if hasattr(type(given), "iloc"):
            from jaxreg.data.tables.frame import Frame as InMemory
        else:
            from jaxreg.data.tables.columnar import Stream as InMemory  # type: ignore[assignment]
        source = InMemory(given, options)
        return Table([source], [source], ())
    pattern = os.path.expanduser(os.fsdecode(given))
    paths = find_files(pattern)
    # Only the folders that the user has not spelt out can hold partition columns.
    spelt = len(list(takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts)))
    sources = [_open_file(path, path.parts[spelt:-1], options, os.path.isdir(pattern)) for path in paths]
    return Table(sources, sources[share[0] :: share[1]], paths)


def _open_file(path: Path, folders: tuple[str, ...], options: ReadOptions, in_folder: bool) -> Source:
    try:
        file = File.at(path)
        with file.open() as raw:
            magic = raw.read(5)
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be read: {error.strerror or error}") from None
    if magic == b"PAR1\x15" or (magic.startswith(b"PAR1") and path.suffix.lower() == ".parquet"):
        from jaxreg.data.tables.columnar import Parquet

        return Parquet(file, folders, options)
    if in_folder:
        raise InputError(
            f"{file.label} is not Parquet, as the files of a folder must be; give a glob such as *.csv"
        )
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from jaxreg.data.tables.excel import Sheet

        return Sheet(file, options)
    from jaxreg.data.tables.delimited import Delimited

    return Delimited(file, options)
