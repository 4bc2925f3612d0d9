"""What every format has in common: options, column names, and blocks of cells not yet interpreted."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from jaxreg.data.tables.cells import Cells, Spelling, tidy

BLOCK_CELLS = 1_500_000  # 12 MB of float64
HEAD_ROWS = 500
# What pandas writes in place of a name, in text files and in Parquet.
PLACEHOLDER = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")


@dataclass(frozen=True)
class ReadOptions:
    """Settings for what a file leaves ambiguous. None means judge from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na_values: tuple[str, ...] = ()
    sheet: str | int | None = None
    header: bool | None = None


@dataclass(frozen=True)
class Column:
    """How a column becomes numbers. A category's value is the index of its level."""

    name: str
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[str, ...] = ()


class Block(NamedTuple):
    columns: list[Cells]
    rows: int
    done: float  # the fraction of the source read so far
    lines: Sequence[int] = ()  # where each row is in its file, if that is known


class Source:
    """One file or DataFrame."""

    categorical: frozenset[int] = frozenset()  # columns declared as categories, even if they hold numbers

    def __init__(self, label: str, header: Sequence[str], spelling: Spelling, *, named: bool) -> None:
        self.label, self.spelling, self.named = label, spelling, named
        prefix = "column " if named else "x"
        self.names = _tell_apart([tidy(name) or f"{prefix}{place + 1}" for place, name in enumerate(header)])
        self.nameless = {j for j, name in enumerate(header) if named and PLACEHOLDER.fullmatch(name.strip())}
        self._exact = {name: place for place, name in enumerate(self.names)}
        counts = Counter(name.casefold() for name in self.names)
        self._loose = {n.casefold(): j for j, n in enumerate(self.names) if counts[n.casefold()] == 1}

    def find(self, name: str) -> int | None:
        """The position of the column with that name, else of the only one that differs just in case."""
        name = tidy(name)
        return self._exact.get(name, self._loose.get(name.casefold()))

    def blocks(self, places: Sequence[int], numbers: frozenset[int] = frozenset()) -> Iterator[Block]:
        """The columns at `places`. Those also in `numbers` may come already parsed."""
        raise NotImplementedError

    def head(self, places: Sequence[int]) -> list[Cells]:
        """The first rows of the columns at `places`."""
        raise NotImplementedError

    def views(self, groups: Sequence[Sequence[int]]) -> tuple[np.ndarray, ...] | None:
        """Each group of columns as a float64 matrix, if that takes no copy."""
        return None


def rows_per_block(columns: float) -> int:
    return max(1, int(BLOCK_CELLS / max(columns, 5)))


def _tell_apart(names: list[str]) -> tuple[str, ...]:
    """Number every repeat, the first too, so that the bare name picks none of them by accident."""
    counts, taken = Counter(names), set(names)
    for place, name in enumerate(names):
        if counts[name] > 1:
            number = 1
            while f"{name}_{number}" in taken:
                number += 1
            names[place] = f"{name}_{number}"
            taken.add(names[place])
    return tuple(names)
