"""One or more sources as a single table, their columns matched by name."""

import glob
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.files import File, find_files, readable
from jaxreg.data.tables.kinds import Column, Converter, judge, survey
from jaxreg.data.tables.margins import refuse_margins
from jaxreg.data.tables.source import Source, rows_per_block
from jaxreg.errors import InputError, option

Matrices = tuple[np.ndarray, ...]


class Table:
    """Named columns that can be read, any number of times, as batches of floats."""

    def __init__(self, sources: list[Source], share: tuple[int, int], paths: Sequence[Path] = ()) -> None:
        self._sources, self._share, self._first = sources, sources[share[0] :: share[1]], sources[0]
        self.paths, self.named = paths, self._first.named
        self.names: tuple[str, ...] = ()
        for source in sources:
            # A column that only later files have is listed, so that it cannot be passed over unremarked.
            own = (name for place, name in enumerate(source.names) if place not in source.index)
            self.names += tuple(name for name in own if source is self._first or self.find(name) is None)
            if source.named != self.named:
                advice = f"pass {option('header', True)} or {option('header', False)}"
                raise InputError(f"only one of {self._first.label} and {source.label} has a header; {advice}")
        if not self.names:
            raise InputError(f"{self._first.label} has no columns")

    def find(self, name: str) -> str | None:
        """The exact name, else the only one that matches but for case and surrounding spaces."""
        if (place := self._first.find(name)) is not None:
            return self._first.names[place]
        return name if name in self.names else None

    def last_column(self, besides: Collection[str] = ()) -> str:
        """The default target. Columns with neither a name nor values do not count."""
        first = self._first
        for place, name in reversed(list(enumerate(first.names))):
            is_own = not (name in besides or place in first.index or place in first.appended)
            if is_own and (place not in first.nameless or self.values(name)):
                return name
        return self.names[0]

    def choose(self, names: Sequence[str], *, asked: bool) -> tuple[tuple[Column, ...], dict[str, str]]:
        """How each column is used, and why the others are left out.

        `asked` says that the user named these columns: dates count, and one that is of no use is an error.
        """
        verdicts = judge(self._sources, names, asked=asked)
        left_out = {name: verdict for name, verdict in verdicts.items() if isinstance(verdict, str)}
        for name, reason in left_out.items() if asked else ():
            has_rows = any(next(source.blocks([0], 1), None) for source in self._sources)
            fault = f": column {name!r} cannot be used, as it is {reason}" if has_rows else " has no rows"
            raise InputError(self._first.label + fault)
        return tuple(verdict for verdict in verdicts.values() if isinstance(verdict, Column)), left_out

    def values(self, name: str) -> Collection[str]:
        """The distinct ones, as text. It stops once they are too many to be levels."""
        return survey(self._sources, [name])[name]

    def read(
        self,
        groups: Sequence[Sequence[Column]],
        progress: Callable[[float], None] | None = None,
        *,
        keep_empty: bool = False,
    ) -> Iterator[Matrices]:
        """Batches in row order: for each group a float64 matrix, rows × columns, with NaN for missing."""
        columns = [column for group in groups for column in group]
        views = self._first.views([[self._first.place(column.name) for column in group] for group in groups])
        if views and all(column.is_plain for column in columns):
            yield views
            return
        report, waiting, rows = progress or (lambda done: None), [], 0
        for floats, done in self._converted(columns, keep_empty):
            waiting.append(floats)  # Chunks and files may be small, and each batch has a fixed cost.
            if (rows := rows + len(floats[0])) >= 0.8 * rows_per_block(len(columns)):
                yield _joined(waiting, groups)
                waiting, rows = [], 0
                report(done)
        if rows:
            yield _joined(waiting, groups)
        report(1.0)

    def refuse_margins(self) -> None:
        """After a pass."""
        for source in self._share:
            refuse_margins(source)

    def _converted(self, columns: list[Column], keep_empty: bool) -> Iterator[tuple[list[np.ndarray], float]]:
        """The columns as floats, a block at a time, with the fraction read so far."""
        # Every source is checked for the columns, so that every process fails alike.
        located = {source: [source.place(column.name) for column in columns] for source in self._sources}
        for index, source in enumerate(self._share):
            places, rows_before = located[source], 0
            converters = [Converter(source, *each) for each in zip(places, columns, strict=True)]
            texts = {converter.place for converter in converters if not converter.column.is_plain}
            for block in source.blocks(places, rows_per_block(len(places), len(texts)), set(places) - texts):
                floats = [convert(block, rows_before) for convert in converters]
                rows_before += block.rows
                if block.empty and not keep_empty:
                    floats = [np.delete(column, block.empty) for column in floats]
                yield floats, (index + min(block.done, 1)) / len(self._share)


def _joined(blocks: list[list[np.ndarray]], groups: Sequence[Sequence[Column]]) -> Matrices:
    matrices = tuple(np.empty((sum(len(b[0]) for b in blocks), len(group)), order="F") for group in groups)
    for place, target in enumerate(column for matrix in matrices for column in matrix.T):
        np.concatenate([block[place] for block in blocks], out=target)
    return matrices


def open_table(given: object, options: ReadOptions, share: tuple[int, int] = (0, 1)) -> Table:
    """`share` is (process index, process count). Columns are judged on all the files, and `read` covers
    this process's share of them. A table in memory is the process's own and is read whole."""
    # Each format is imported when it is met, since its library is slow to load.
    if not isinstance(given, str | os.PathLike):
        if hasattr(type(given), "iloc"):
            from jaxreg.data.tables.frame import Frame as InMemory
        else:
            from jaxreg.data.tables.arrow import Stream as InMemory  # type: ignore[assignment]
        return Table([InMemory(given, options)], (0, 1))
    pattern = os.path.expanduser(os.fsdecode(given))
    paths = find_files(pattern)
    # Only the folders that the user has not spelt out can hold partition columns.
    spelt = len(list(takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts)))
    sources = [_open_file(path, path.parts[spelt:-1], options, os.path.isdir(pattern)) for path in paths]
    return Table(sources, share, paths)


def _open_file(path: Path, folders: tuple[str, ...], options: ReadOptions, in_folder: bool) -> Source:
    from jaxreg.data.tables import arrow, delimited

    with readable(repr(str(path))), (file := File.at(path)).open() as raw:
        magic = raw.read(5)
    if magic == b"PAR1\x15" or (magic.startswith(b"PAR1") and path.suffix.lower() == ".parquet"):
        return arrow.Parquet(file, folders, options)
    if in_folder:
        raise InputError(f"{file.label} is not Parquet, as a folder's files must be; give a glob, as *.csv")
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from jaxreg.data.tables.excel import open_sheet

        return open_sheet(file, options)
    return delimited.Delimited(file, options)
