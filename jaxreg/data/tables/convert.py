"""Cells as floats, under a column's kind."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from jaxreg.data.labels import label_of
from jaxreg.data.tables import dates
from jaxreg.data.tables.cells import BOOLEANS, Text, tidy
from jaxreg.data.tables.kinds import tally
from jaxreg.data.tables.source import Column, Excerpt, Source, rows_per_block
from jaxreg.errors import InputError, listing, option


def converted(
    source: Source, places: list[int], columns: list[Column], *, keep_empty: bool
) -> Iterator[tuple[list[np.ndarray], float]]:
    """The columns at these places as floats, a block at a time, with the fraction read so far."""
    converters = [Converter(source, *each) for each in zip(places, columns, strict=True)]
    texts = {converter.place for converter in converters if not converter.column.is_plain}
    rows_before = 0
    for block in source.blocks(places, rows_per_block(len(places), len(texts)), set(places) - texts):
        floats = [convert(block, rows_before) for convert in converters]
        rows_before += block.rows
        if block.empty and not keep_empty:
            floats = [np.delete(column, block.empty) for column in floats]
        yield floats, block.done


class Converter:
    """Turns one column of one source into floats, or says which cell stands in the way."""

    def __init__(self, source: Source, place: int, column: Column) -> None:
        self.source, self.spelling, self.place, self.column = source, source.spelling, place, column
        self.levels = {level: float(index) for index, level in enumerate(column.levels)}

    def __call__(self, block: Excerpt, rows_before: int) -> np.ndarray:
        if not isinstance(cells := block.columns[self.place], Text):
            if (self.column.is_plain or self.column.kind == "label") and cells.dtype.kind == "f":
                return self.spelling.masked(cells)
            if self.column.kind == "date" and cells.dtype.kind == "M":
                return (cells - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
        values, codes = self.spelling.text(cells)
        converted, faults = np.full(len(values), math.nan), {}
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            try:
                converted[code] = self._convert(tidy(values[code]))
            except ValueError as fault:
                faults[code] = f"{tidy(values[code])[:80]!r} {fault}"
        if faults:
            row = int(np.isin(codes, list(faults)).argmax())
            line = 0 if block.lines is None else int(block.lines[row])
            raise self._refusal(faults[codes[row]], rows_before + row, line)
        return converted[codes]

    def _convert(self, cell: str) -> float:
        if cell in self.levels and cell not in self.source.options.na_values:
            return self.levels[cell]
        is_label = self.column.kind == "label"
        if self.spelling.is_missing(cell) and not (is_label and cell in self.source.options.keep_na):
            return math.nan
        if is_label:
            return label_of(cell)
        if self.column.kind == "date":
            return dates.days(cell, lambda: self._date_orders, self.source.options.date_format)
        if self.column.kind == "category":
            # The level "01" or "true" may reach us through a format that has made a number of it.
            if self._level_values.count(value := self._value(cell)) != 1:
                raise ValueError(f"is not one of the known levels ({listing(self.column.levels, 8)})")
            return self._level_values.index(value)
        if cell.lower() in BOOLEANS and self._holds_booleans:
            return BOOLEANS[cell.lower()]
        return self.spelling.number(cell, self.column.unit)

    def _value(self, cell: str) -> float | str:
        try:
            return self.spelling.number(cell)
        except ValueError:
            return BOOLEANS.get(cell.lower(), cell)

    @cached_property
    def _level_values(self) -> list[float | str]:
        return list(map(self._value, self.levels))

    @cached_property
    def _holds_booleans(self) -> bool:
        """Among numbers, "true" is a stray word like any other."""
        head = self.source.head([self.place])[self.place]
        return all(value.lower() in BOOLEANS for value in tally(head, self.source, self.place))

    @cached_property
    def _date_orders(self) -> set[str]:
        return dates.possible_orders(tidy(v) for text in self.source.texts(self.place) for v in text.values)

    def _refusal(self, fault: str, row: int, line: int) -> InputError:
        where = f"column {self.column.name!r}, row {row + 1}" + (f" (line {line})" if line else "")
        mends = [f"list it in {option('na_values')}", f"leave the column out of {option('features')}"]
        mends += [self.source.options.how_to_skip(line)] if line else []
        if line and not row and not self.source.named:
            mends.append(f"pass {option('header', True)} if that row holds the names")
        return InputError(f"{self.source.label}, {where}: {fault}. You can {', or '.join(mends)}")
