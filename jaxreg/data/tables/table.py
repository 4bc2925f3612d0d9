"""One or more sources as a single table, their columns matched by name."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxreg.data.tables import kinds
from jaxreg.data.tables.convert import converted
from jaxreg.data.tables.source import Column, Source, rows_per_block
from jaxreg.errors import InputError, listing, option

TOTAL = re.compile(r"(grand |sub)?totals?\b.*|(sum|mean|average|summe|gesamt|合计|总计):?", re.IGNORECASE)
Matrices = tuple[np.ndarray, ...]


class Table:
    """Named columns that can be read, any number of times, as batches of floats."""

    def __init__(
        self, sources: list[Source], share: tuple[int, int] = (0, 1), paths: Sequence[Path] = ()
    ) -> None:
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
            if is_own and (place not in first.nameless or self._survey([name], 0)[name]):
                return name
        return self.names[0]

    def choose(self, names: Sequence[str], *, asked: bool) -> tuple[tuple[Column, ...], dict[str, str]]:
        """How each column is used, and why the others are left out.

        `asked` says that the user named these columns: dates count, and one that is of no use is an error.
        """
        first, places = self._first, self._locate(names)[self._first]
        verdicts: dict[str, Column | str | None] = {}
        declared: dict[str, Sequence[str]] = {}
        heads = first.head(places) if places else {}
        for place in places:
            name, head = first.names[place], heads[place]
            is_index = not asked and kinds.is_row_index(head, first, place)
            verdicts[name] = "an unnamed row index" if is_index else kinds.evident_kind(head, first, place)
            if place in first.categorical:
                declared[name] = first.spelling.text(head).values if first.categorical[place] else ()
        undecided = [name for name, verdict in verdicts.items() if verdict is None]
        for name, found in self._survey(undecided, kinds.MAX_LEVELS).items():
            verdicts[name] = kinds.judge(name, found, declared.get(name), asked=asked)

        used, left_out = [], {}
        for name, verdict in verdicts.items():
            if isinstance(verdict, Column) and (asked or verdict.kind != "date"):
                used.append(verdict)
            elif not asked:
                left_out[name] = verdict if isinstance(verdict, str) else "dates"
            elif not any(next(source.blocks([0], 1), None) for source in self._sources):
                raise InputError(f"{first.label} has no rows")
            else:
                raise InputError(f"{first.label}: column {name!r} cannot be used, as it is {verdict}")
        return tuple(used), left_out

    def read(
        self,
        groups: Sequence[Sequence[Column]],
        progress: Callable[[float], None] | None = None,
        *,
        keep_empty: bool = False,
    ) -> Iterator[Matrices]:
        """Batches in row order: for each group a float64 matrix, rows × columns, with NaN for missing."""
        columns = [column for group in groups for column in group]
        located = self._locate([column.name for column in columns])
        in_first = iter(located[self._first])
        views = self._first.views([[next(in_first) for _ in group] for group in groups])
        if views and all(column.is_plain for column in columns):
            yield views
            return
        report, waiting, rows = progress or (lambda done: None), [], 0
        for index, source in enumerate(self._share):
            for floats, done in converted(source, located[source], columns, keep_empty=keep_empty):
                waiting.append(floats)  # Chunks and files may be small, and each batch has a fixed cost.
                if (rows := rows + len(floats[0])) >= 0.8 * rows_per_block(len(columns)):
                    yield _joined(waiting, groups)
                    waiting, rows = [], 0
                    report((index + min(done, 1)) / len(self._share))
        if rows:
            yield _joined(waiting, groups)
        report(1.0)

    def refuse_footers(self) -> None:
        """After a pass. A last row that is labelled as a total, or is a lone note, is no observation."""
        for source in self._share:
            line, cells = source.last_row()
            filled = {j: cell.strip() for j, cell in cells.items() if isinstance(cell, str) and cell.strip()}
            for place, cell in filled.items():
                is_note = line and len(filled) == 1 < len(source.names) and re.search(r"[^\W\d]:? ", cell)
                if (TOTAL.fullmatch(cell) or is_note) and (place < 0 or _count(source, place, cell) == 1):
                    where = f"{source.label}, line {line}" if line else source.label
                    mend = source.options.how_to_skip(line) if line else "drop the row"
                    raise InputError(f"{where}: the last row is a total or a note ({cell[:80]!r}); {mend}")

    def _locate(self, names: Sequence[str]) -> dict[Source, list[int]]:
        """Where each source keeps these columns. All are checked, so that every process fails alike."""
        located: dict[Source, list[int]] = {source: [] for source in self._sources}
        for source, places in located.items():
            for name in names:
                if (place := source.find(name)) is None:
                    raise InputError(f"{source.label} has no column {name!r}; it has {listing(source.names)}")
                places.append(place)
        return located

    def _survey(self, names: Sequence[str], limit: int) -> dict[str, Counter[str]]:
        """Count each column's values over all the sources, until it has over `limit` distinct ones."""
        found: dict[str, Counter[str]] = {name: Counter() for name in names}
        for source, places in self._locate(names).items() if names else ():
            for block in source.blocks(places, rows_per_block(0, len(places))):
                for name, place in zip(names, places, strict=True):
                    found[name].update(kinds.tally(block.columns[place], source, place))
                # Starting again is quicker than reading on through identifiers.
                if len(unsettled := [name for name in names if len(found[name]) <= limit]) < len(names):
                    return found | self._survey(unsettled, limit)
        return found


def _joined(blocks: list[list[np.ndarray]], groups: Sequence[Sequence[Column]]) -> Matrices:
    matrices = tuple(np.empty((sum(len(b[0]) for b in blocks), len(group)), order="F") for group in groups)
    for place, target in enumerate(column for matrix in matrices for column in matrix.T):
        np.concatenate([block[place] for block in blocks], out=target)
    return matrices


def _count(source: Source, place: int, cell: str) -> int:
    return sum(
        np.array([v.strip() == cell for v in values])[codes].sum() for values, codes in source.texts(place)
    )
