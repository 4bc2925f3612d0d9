"""One or more sources as a single table, their columns matched by name."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxreg.data.tables import kinds
from jaxreg.data.tables.convert import Converter
from jaxreg.data.tables.source import Column, Source, rows_per_block
from jaxreg.errors import InputError


class Table:
    """Named columns that can be read, any number of times, as batches of floats."""

    def __init__(self, sources: Sequence[Source], share: Sequence[Source], paths: tuple[Path, ...]) -> None:
        self._sources, self._share, self._first = sources, share, sources[0]
        self.paths = paths
        self.named = self._first.named
        self.names = self._first.names
        for source in sources[1:]:
            # A column that only later files have is listed, so that it cannot be passed over unremarked.
            self.names += tuple(n for n in source.names if self.find(n) is None)
            if source.named != self.named:
                raise InputError(
                    f"only one of {self._first.label} and {source.label} seems to have a header; "
                    "pass --header or --no-header"
                )
        if not self.names:
            raise InputError(f"{self._first.label} has no columns")

    def find(self, name: str) -> str | None:
        """The exact name, else the only one that matches but for case and surrounding spaces."""
        for source in self._sources:
            if (place := source.find(name)) is not None and (
                source is self._first or source.names[place] in self.names
            ):
                return source.names[place]
        return None

    def last_column(self) -> str:
        """The default target. Columns with neither a name nor values do not count."""
        first = self._first
        for place in range(len(first.names) - 1, 0, -1):
            name = first.names[place]
            if place not in first.nameless or self._survey([name], 0)[name]:
                return name
        return first.names[0]

    def choose(self, names: Sequence[str], *, asked: bool) -> tuple[tuple[Column, ...], dict[str, str]]:
        """How each column is used, and why the others are left out.

        `asked` says that the user named these columns: dates count, and one that is of no use is an error.
        """
        first, spelling = self._first, self._first.spelling
        places = self._locate(names)[first]
        verdicts: dict[str, Column | str | None] = {}
        for place, head in zip(places, first.head(places), strict=True):
            name = first.names[place]
            if (
                not asked
                and place in first.nameless
                and kinds.is_row_index(head, spelling, leftmost=not place)
            ):
                verdicts[name] = "an unnamed row index"
            else:
                verdicts[name] = (
                    None if place in first.categorical else kinds.evident_kind(name, head, spelling)
                )
        undecided = [name for name, verdict in verdicts.items() if verdict is None]
        for name, found in self._survey(undecided, kinds.MAX_LEVELS).items():
            verdicts[name] = kinds.judge(
                name, found, asked=asked, declared=first.find(name) in first.categorical
            )

        used, left_out = [], {}
        for name in (first.names[place] for place in places):
            verdict = verdicts[name]
            if isinstance(verdict, Column) and (asked or verdict.kind != "date"):
                used.append(verdict)
            elif not asked:
                left_out[name] = verdict if isinstance(verdict, str) else "dates"
            elif not any(next(source.blocks([]), None) for source in self._sources):
                raise InputError(f"{first.label} has no rows")
            else:
                raise InputError(f"{first.label}: column {name!r} cannot be used, as it is {verdict}")
        return tuple(used), left_out

    def read(
        self, groups: Sequence[Sequence[Column]], progress: Callable[[float], None] | None = None
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """Batches in row order: for each group a float64 matrix, rows × columns, with NaN for missing."""
        columns = [column for group in groups for column in group]
        located = self._locate([column.name for column in columns])
        report = progress or (lambda done: None)
        for index, source in enumerate(self._share):
            places = iter(located[source])
            converters = [[Converter(source, next(places), column) for column in group] for group in groups]
            for batch, done in _read_source(source, converters):
                yield batch
                report((index + min(done, 1)) / len(self._share))
        report(1.0)

    def _locate(self, names: Sequence[str]) -> dict[Source, list[int]]:
        """Where each source keeps these columns. All are checked, so that every process fails alike."""
        located: dict[Source, list[int]] = {source: [] for source in self._sources}
        for source, places in located.items():
            for name in names:
                if (place := source.find(name)) is None:
                    known = ", ".join(map(repr, source.names[:12])) + ", …" * (len(source.names) > 12)
                    raise InputError(f"{source.label} has no column {name!r}; it has {known}")
                places.append(place)
        return located

    def _survey(self, names: Sequence[str], limit: int) -> dict[str, Counter[str]]:
        """Count each column's values over all the sources, until it has over `limit` distinct ones."""
        found: dict[str, Counter[str]] = {name: Counter() for name in names}
        for source, places in self._locate(names).items() if names else ():
            for block in source.blocks(places):
                for counts, cells in zip(found.values(), block.columns, strict=True):
                    counts.update(kinds.tally(cells, source.spelling))
                unsettled = [name for name in names if len(found[name]) <= limit]
                if len(unsettled) < len(
                    names
                ):  # starting again is quicker than reading on through identifiers
                    return found | self._survey(unsettled, limit)
        return found


def _read_source(
    source: Source, groups: list[list[Converter]]
) -> Iterator[tuple[tuple[np.ndarray, ...], float]]:
    converters = [converter for group in groups for converter in group]
    places = sorted({converter.place for converter in converters})
    text = {converter.place for converter in converters if converter.column.kind != "number"}
    if not text and (views := source.views([[converter.place for converter in group] for group in groups])):
        if len(views[0]):
            yield views, 1.0
        return
    # Parsers deliver small blocks. They are joined in the one copy that makes the matrices.
    parts: dict[Converter, list[np.ndarray]] = {converter: [] for converter in converters}
    rows_sent = rows_read = 0

    def batch() -> tuple[np.ndarray, ...]:
        matrices = tuple(np.empty((rows_read - rows_sent, len(group)), order="F") for group in groups)
        for matrix, group in zip(matrices, groups, strict=True):
            for target, converter in zip(matrix.T, group, strict=True):
                np.concatenate(parts[converter], out=target)
                parts[converter].clear()
        return matrices

    for block in source.blocks(places, frozenset(places) - text):
        cells = dict(zip(places, block.columns, strict=True))
        for convert in converters:
            parts[convert].append(convert(cells[convert.place], block, rows_read))
        rows_read += block.rows
        if rows_read - rows_sent >= 0.8 * rows_per_block(len(converters)):
            yield batch(), block.done
            rows_sent = rows_read
    if rows_read > rows_sent:
        yield batch(), 1.0
