"""Cells as floats, under a column's kind."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np

from jaxreg.data.tables import dates
from jaxreg.data.tables.cells import BOOLEANS, QUANTITY, Cells, Text, tidy
from jaxreg.data.tables.kinds import tally
from jaxreg.data.tables.source import Block, Column, Source
from jaxreg.errors import InputError


class Converter:
    """Turns one column of one source into floats, or says which cell stands in the way."""

    def __init__(self, source: Source, place: int, column: Column) -> None:
        self.source, self.spelling, self.place, self.column = source, source.spelling, place, column
        self.day_first: bool | None = None
        self.levels = {level: float(index) for index, level in enumerate(column.levels)}
        # The level "01" or "true" may reach us through a format that has made a number of it.
        self.levels_by_value: dict[float, list[float]] = {}
        for level, index in self.levels.items():
            if (value := self._value(level)) is not None:
                self.levels_by_value.setdefault(value, []).append(index)

    def __call__(self, cells: Cells, block: Block, rows_before: int) -> np.ndarray:
        kind = self.column.kind
        if isinstance(cells, Text):
            if kind == "number" and (numbers := self.spelling.plain_numbers(cells.values)) is not None:
                return cells.spread(self.spelling.masked(numbers))
        elif kind == "number" and cells.dtype.kind == "f":
            return self.spelling.masked(cells)
        elif kind == "date" and cells.dtype.kind == "M":
            return (cells - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")

        text = self.spelling.text(cells)
        rules: dict[str, Callable[[str], float]] = {"date": self._days, "category": self._level}
        rule = rules.get(kind, self._number)
        converted, faults = {}, {}
        for value in set(text.values):
            try:
                cell = tidy(value)
                converted[value] = math.nan if self.spelling.is_missing(cell) else rule(cell)
            except (ValueError, dates.OrderUnknown) as fault:
                converted[value], faults[value] = math.nan, fault
        # A dictionary may list values that no row holds.
        faulty = text.spread(np.array([value in faults for value in text.values], bool)) if faults else ()
        if np.any(faulty):
            row = int(np.argmax(faulty))
            value = text.values[row if text.codes is None else text.codes[row]]
            line = f" (line {block.lines[row]})" if block.lines else ""
            where = f"{self.source.label}, column {self.column.name!r}, row {rows_before + row + 1}{line}"
            advice = self._advice(tidy(value), faults[value])
            if rows_before + row == 0 and block.lines and not self.source.named:
                advice += "; if that row holds the names, pass --header"
            raise InputError(f"{where}: {tidy(value)[:80]!r} {advice}")
        return text.spread(np.fromiter(map(converted.__getitem__, text.values), float))

    @cached_property
    def _holds_booleans(self) -> bool:
        """Among numbers, "true" is a stray word like any other."""
        return all(
            value.lower() in BOOLEANS for value in tally(self.source.head([self.place])[0], self.spelling)
        )

    def _number(self, cell: str) -> float:
        if cell.lower() in BOOLEANS and self._holds_booleans:
            return BOOLEANS[cell.lower()]
        return self.spelling.number(cell)

    def _value(self, cell: str) -> float | None:
        try:
            return self.spelling.number(cell)
        except ValueError:
            return BOOLEANS.get(cell.lower())

    def _level(self, cell: str) -> float:
        if cell in self.levels:
            return self.levels[cell]
        value = self._value(cell)
        (index,) = [] if value is None else self.levels_by_value.get(value, [])  # else ValueError
        return index

    def _days(self, cell: str) -> float:
        if self.day_first is None:
            with suppress(dates.OrderUnknown):
                return dates.days(cell, None)
            self.day_first = self._find_order()
        return dates.days(cell, self.day_first)

    def _find_order(self) -> bool:
        for block in self.source.blocks([self.place]):
            for cell in self.spelling.text(block.columns[0]).values:
                if (day_first := dates.shows_day_first(cell)) is not None:
                    return day_first
        raise dates.OrderUnknown

    def _advice(self, cell: str, fault: Exception) -> str:
        if isinstance(fault, dates.OrderUnknown):
            return "could be day-first or month-first; write dates as YYYY-MM-DD"
        if self.column.kind == "date":
            return "is not a date; write it as YYYY-MM-DD, or list it in --na-values"
        if self.column.kind == "category":
            known = ", ".join(map(repr, self.column.levels[:8])) + ", …" * (len(self.levels) > 8)
            return f"is not one of the known levels ({known}); list it in --na-values to count it as missing"
        if (match := QUANTITY.fullmatch(cell)) and not match["unit"] and cell.lstrip("+-")[0].isdigit():
            return "is not a plain number; name the decimal mark with --decimal . or --decimal ,"
        return "is not a number; mend it, list it in --na-values, or leave the column out with --features"
