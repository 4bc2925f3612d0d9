"""What every format has in common: column names, and blocks of cells not yet interpreted."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count, filterfalse
from typing import NamedTuple

import numpy as np

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.cells import Cells, Spelling, Text, tidy
from jaxreg.errors import InputError, listing, option

BLOCK_CELLS = 1_500_000  # 12 MB of float64
PLACEHOLDER = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")  # what pandas writes for no name


class Excerpt(NamedTuple):
    columns: dict[int, Cells]  # by place
    rows: int
    done: float  # the fraction of the source read so far
    lines: np.ndarray | None = None  # where each row is in its file, if that has lines
    empty: Sequence[int] = ()  # the rows that are nothing but separators


class EndRow(NamedTuple):
    line: int  # 0 if its source has none
    cells: Mapping[int, object]  # those that may be text, by place; an index has places below 0


class Source:
    """One file, DataFrame or stream."""

    has_lines = False
    categorical: Mapping[int, bool] = {}  # declared categories, and whether their order is declared too
    index: Collection[int] = ()  # columns that are used only if asked for
    appended: Mapping[int, str] = {}  # the columns that folder names add, with their one value

    def __init__(self, label: str, header: Sequence[str], options: ReadOptions, *, named: bool) -> None:
        if (options.names or options.skip_lines) and not self.has_lines:
            wrong = option("names" if options.names else "skip_lines")
            raise InputError(f"{wrong} is for text and sheets, not {label}")
        self.label, self.options, self.spelling, self.named = label, options, Spelling(options), named
        prefix = "column " if named else "x"
        self.names = _tell_apart([tidy(name) or f"{prefix}{place + 1}" for place, name in enumerate(header)])
        self.nameless = {j for j, name in enumerate(header) if named and PLACEHOLDER.fullmatch(name.strip())}
        self.places = {name: place for place, name in enumerate(self.names)}
        counts = Counter(name.casefold() for name in self.names)
        self._loose = {n.casefold(): j for j, n in enumerate(self.names) if counts[n.casefold()] == 1}

    def find(self, name: str) -> int | None:
        """The position of the column with that name, else of the only one that differs just in case."""
        return self.places.get(name := tidy(name), self._loose.get(name.casefold()))

    def place(self, name: str) -> int:
        if (place := self.find(name)) is None:
            raise InputError(f"{self.label} has no column {name!r}; it has {listing(self.names)}")
        return place

    def blocks(self, places: Sequence[int], rows: int, numbers: Collection[int] = ()) -> Iterator[Excerpt]:
        """The columns at `places`, about `rows` at a time. Those in `numbers` may come already parsed."""
        raise NotImplementedError

    def end_rows(self) -> dict[str, EndRow]:
        """After a pass: the "first" row and the "last", if it has any."""
        raise NotImplementedError

    def views(self, groups: Sequence[Sequence[int]]) -> tuple[np.ndarray, ...] | None:
        """Each group of columns as a float64 matrix, if that takes no copy."""
        return None

    def head(self, places: Sequence[int]) -> dict[int, Cells]:
        """Enough of the first rows to judge by; fewer of them when they are wide."""
        # As a number, the date 01.2020 would lose its zeros.
        numbers = () if self.options.date_format else set(places)
        blocks = self.blocks(places, min(500, 20 + 5000 // len(self.names)), numbers) if places else ()
        return next((block.columns for block in blocks), dict.fromkeys(places, np.empty(0)))

    def texts(self, place: int) -> Iterator[Text]:
        blocks = self.blocks([place], rows_per_block(0, 1))
        return (self.spelling.text(block.columns[place]) for block in blocks)


def rows_per_block(numbers: int, texts: int = 0) -> int:
    return max(1, BLOCK_CELLS // max(numbers + 20 * texts, 5))  # text may become a Python string a cell


def _tell_apart(names: list[str]) -> tuple[str, ...]:
    """Number every repeat, the first too, so that the bare name picks none of them by accident."""
    counts = Counter(names)
    unused = {name: filterfalse(counts.get, map(f"{name}_".__add__, map(str, count(1)))) for name in counts}
    return tuple(name if counts[name] == 1 else next(unused[name]) for name in names)
