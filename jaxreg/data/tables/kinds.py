"""What a column means: whether it holds numbers, dates or categories, and so what floats its cells become."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from jaxreg.data.labels import label_of
from jaxreg.data.tables import dates
from jaxreg.data.tables.cells import BOOLEANS, CURRENCY, MISSING, QUANTITY, Cells, Text, unit_of
from jaxreg.data.tables.source import Excerpt, Source, rows_per_block
from jaxreg.errors import InputError, listing, option

MAX_LEVELS = 1000
ROW_INDEX = "an unnamed row index"


@dataclass(frozen=True)
class Column:
    """How a column becomes numbers. A category's value is the index of its level, a label's a hash."""

    name: str
    kind: Literal["number", "date", "category", "label"] = "number"
    levels: tuple[str, ...] = ()
    unit: str = ""  # what each cell has beside its number

    @property
    def is_plain(self) -> bool:
        return self.kind == "number" and not self.unit


def judge(sources: Sequence[Source], names: Sequence[str], *, asked: bool) -> dict[str, Column | str]:
    """Each column, or the reason to leave it out."""
    first = sources[0]
    heads = first.head(places := [first.place(name) for name in names])
    evident = {first.names[place]: _evident(heads[place], first, place, asked) for place in places}
    verdicts: dict[str, Column | str] = {}
    for name, found in survey(sources, [name for name in evident if not evident[name]]).items():
        is_ordered = first.categorical.get(place := first.places[name])
        declared = first.spelling.text(heads[place]).values if is_ordered else ()
        verdicts[name] = _surveyed(name, found, declared if place in first.categorical else None, asked)
    return {name: verdict or verdicts[name] for name, verdict in evident.items()}


def survey(sources: Sequence[Source], names: Sequence[str]) -> dict[str, Counter[str]]:
    """Count each column's values over all the sources, until it has too many to be levels."""
    found: dict[str, Counter[str]] = {name: Counter() for name in names}
    for source in sources if names else ():
        places = [source.place(name) for name in names]
        for block in source.blocks(places, rows_per_block(0, len(places))):
            for name, place in zip(names, places, strict=True):
                found[name].update(tally(block.columns[place], source, place))
            # Starting again is quicker than reading on through identifiers.
            if len(unsettled := [name for name in names if len(found[name]) <= MAX_LEVELS]) < len(names):
                return found | survey(sources, unsettled)
    return found


def tally(cells: Cells, source: Source, place: int) -> Counter[str]:
    """How often each value occurs, missing ones aside. Stops once there are too many to be levels."""
    if not isinstance(cells, Text):  # spelling out millions of numbers would be slow
        cells = cells[np.isin(cells, np.unique(cells)[: 2 * MAX_LEVELS])]
    values, codes = source.spelling.text(cells)
    kept = set(MISSING[1:] if place in source.categorical else source.options.keep_na)
    kept -= set(source.options.na_values)
    found: Counter[str] = Counter()
    for value, count in zip(values, np.bincount(codes).tolist(), strict=False):
        if count and (value in kept or not source.spelling.is_missing(value)):
            found[value] += count
        if len(found) > MAX_LEVELS:
            break
    return found


def _evident(head: Cells, source: Source, place: int, asked: bool) -> Column | str | None:
    """The verdict, if the first rows show numbers or dates. Reading then holds every later cell to that."""
    name = source.names[place]
    found = tally(head, source, place) if place in source.nameless and not asked else Counter()
    if found and all(map(str.isdigit, found)) and (not place or len(found) == found.total()):
        return ROW_INDEX  # Joined tables repeat its numbers.
    form = source.options.date_format
    if form and (found := tally(head, source, place)) and all(dates.has_form(cell, form) for cell in found):
        return Column(name, "date") if asked else "dates"
    if not isinstance(head, Text) and head.dtype.kind == "f":
        return None if np.isnan(source.spelling.masked(head)).all() else Column(name)
    return None if place in source.categorical else _measured(name, tally(head, source, place), asked)


def _surveyed(name: str, found: Counter[str], declared: Sequence[str] | None, asked: bool) -> Column | str:
    """The verdict on a column that has these values in all. Declared levels come first."""
    if not found:
        return "empty"
    if declared is None and (verdict := _measured(name, found, asked)):
        return verdict
    if len(found) > MAX_LEVELS:
        return f"text with more than {MAX_LEVELS:,} distinct values"
    if not asked and len(found) > 2 and 2 * len(found) > found.total():
        return "text with mostly distinct values"
    if declared is None:
        _refuse_slips(name, found)
    levels = dict.fromkeys([*(declared or ()), *sorted(found)])
    return Column(name, "category", tuple(level for level in levels if level in found))


def _measured(name: str, found: Counter[str], asked: bool) -> Column | str | None:
    """Mostly numbers make a number column, so that a stray word or unit is an error and not a level."""
    found = Counter({value: count for value, count in found.items() if value not in MISSING})
    if found and all(value.lower() in BOOLEANS for value in found):
        return Column(name)
    days = set(filter(dates.DATE.fullmatch, found))
    units = {v: unit_of(match) for v in found if v not in days and (match := QUANTITY.fullmatch(v))}
    marks = {unit for unit in units.values() if unit and not CURRENCY.fullmatch(unit)}
    if len(marks) > 8 or sum(map(str.isupper, marks)) > 3:  # 12A, 7F, 3C: codes, not measurements
        units = {value: "" for value, unit in units.items() if not unit}
    number = Column(name, unit=max(sorted({"", *units.values()}), key=list(units.values()).count))
    # Dashes and dots stand for missing values, and say nothing of the column's kind.
    counts = [count for value, count in found.items() if value.strip("-–—.*_")]
    for verdict, values in (number, units), (Column(name, "date") if asked else "dates", days):
        if values and (2 * sum(found[v] for v in values) >= sum(counts) or 4 * len(values) > 3 * len(counts)):
            return verdict
    return None


def _refuse_slips(name: str, found: Counter[str]) -> None:
    """A rare respelling of a common level is a slip of the pen, which would get a weight of its own."""
    usual: dict[str, str] = {}
    for value, count in found.most_common():
        other = usual.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
        if len(value) > 1 and count < found[other] and count <= max(1, found[other] // 100):
            raise InputError(
                f"column {name!r} has {other!r} {found[other]} times and {value!r} {count}: spell them "
                f"alike, list one in {option('na_values')}, or leave the column out of {option('features')}"
            )


class Converter:
    """Turns one column of one source into floats, or says which cell stands in the way."""

    def __init__(self, source: Source, place: int, column: Column) -> None:
        self.source, self.spelling, self.place, self.column = source, source.spelling, place, column
        self.levels = {level: float(index) for index, level in enumerate(column.levels)}

    def __call__(self, block: Excerpt, rows_before: int) -> np.ndarray:
        if not isinstance(cells := block.columns[self.place], Text):
            if cells.dtype.kind == "f" and (self.column.is_plain or self.column.kind == "label"):
                return self.spelling.masked(cells)
            if cells.dtype.kind == "M" and self.column.kind == "date":
                days = (cells - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
                return np.where(np.isin(days, dates.missing_days(self.source.options)), np.nan, days)
        values, codes = self.spelling.text(cells)
        floats = np.full(len(values), math.nan)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            try:
                floats[code] = self._convert(values[code])
            except ValueError as fault:
                row = int(np.argmax(codes == code))
                line = 0 if block.lines is None else int(block.lines[row])
                raise self._refusal(f"{values[code][:80]!r} {fault}", rows_before + row, line) from None
        return floats[codes]

    def _convert(self, cell: str) -> float:
        kind, options = self.column.kind, self.source.options
        if cell in self.levels and cell not in options.na_values:
            return self.levels[cell]
        if self.spelling.is_missing(cell) and not (kind == "label" and cell in options.keep_na):
            return math.nan
        if kind == "label":
            return label_of(cell)
        if kind == "date":
            return dates.days(cell, lambda: self._date_orders, options.date_format)
        if kind == "category":
            # The level "01" or "true" may reach us through a format that has made a number of it.
            if self._level_values.count(value := self.spelling.value(cell)) != 1:
                raise ValueError(f"is not one of the known levels ({listing(self.column.levels, 8)})")
            return self._level_values.index(value)
        if cell.lower() in BOOLEANS and self._holds_booleans:
            return BOOLEANS[cell.lower()]
        return self.spelling.number(cell, self.column.unit)

    @cached_property
    def _level_values(self) -> list[float | str]:
        return list(map(self.spelling.value, self.levels))

    @cached_property
    def _holds_booleans(self) -> bool:
        """Among numbers, "true" is a stray word like any other."""
        head = self.source.head([self.place])[self.place]
        return all(value.lower() in BOOLEANS for value in tally(head, self.source, self.place))

    @cached_property
    def _date_orders(self) -> set[str]:
        return dates.possible_orders(cell for text in self.source.texts(self.place) for cell in text.values)

    def _refusal(self, fault: str, row: int, line: int) -> InputError:
        where = f"column {self.column.name!r}, row {row + 1}" + (f" (line {line})" if line else "")
        mends = [f"list it in {option('na_values')}"]
        if self.column.kind != "category":  # Only new data have unknown levels, and must keep their rows.
            mends.append(f"leave the column out of {option('features')}, or name it there in category()")
            mends += [self.source.options.how_to_skip(line)] if line else []
        if line and not row and not self.source.named:
            mends.append(f"pass {option('header', True)} if that row holds the names")
        return InputError(f"{self.source.label}, {where}: {fault}. You can {', or '.join(mends)}")
