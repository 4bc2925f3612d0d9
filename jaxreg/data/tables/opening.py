"""From what the user gave (a path, a glob, a pipe, a DataFrame or an Arrow stream) to a table.

Each format is imported when it is met, since its library is slow to load.
"""

import glob
import os
import re
from itertools import takewhile
from pathlib import Path

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.source import Source
from jaxreg.data.tables.table import Table
from jaxreg.errors import InputError

PASSED_OVER = re.compile(r"(^|[/\\])_[^=]*($|[/\\])")  # _SUCCESS, but not a partition such as _id=3/


def open_table(given: object, options: ReadOptions, share: tuple[int, int] = (0, 1)) -> Table:
    """`share` is (process index, process count). Columns are judged on all the files, and `read` covers
    this process's share of them. A table in memory is the process's own and is read whole."""
    if not isinstance(given, str | os.PathLike):
        if hasattr(type(given), "iloc"):
            from jaxreg.data.tables.frame import Frame as InMemory
        else:
            from jaxreg.data.tables.columnar import Stream as InMemory  # type: ignore[assignment]
        return Table([InMemory(given, options)])
    pattern = os.path.expanduser(os.fsdecode(given))
    paths = find_files(pattern)
    # Only the folders that the user has not spelt out can hold partition columns.
    spelt = len(list(takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts)))
    sources = [_open_file(path, path.parts[spelt:-1], options, os.path.isdir(pattern)) for path in paths]
    return Table(sources, share, paths)


def find_files(pattern: str) -> tuple[Path, ...]:
    """A file, `-`, a glob, or a folder without its hidden files."""
    name = os.path.expanduser(pattern)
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


def _open_file(path: Path, folders: tuple[str, ...], options: ReadOptions, in_folder: bool) -> Source:
    from jaxreg.data.tables.delimited import Delimited
    from jaxreg.data.tables.files import File, readable

    with readable(repr(str(path))), (file := File.at(path)).open() as raw:
        magic = raw.read_at(5, 0)
    if magic == b"PAR1\x15" or (magic.startswith(b"PAR1") and path.suffix.lower() == ".parquet"):
        from jaxreg.data.tables.columnar import Parquet

        return Parquet(file, folders, options)
    if in_folder:
        raise InputError(
            f"{file.label} is not Parquet, as a folder's files must be; give a glob such as *.csv"
        )
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from jaxreg.data.tables.excel import open_sheet

        return open_sheet(file, options)
    return Delimited(file, options)
