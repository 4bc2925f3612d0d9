"""Whether a column holds numbers, dates or categories, or is of no use."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxreg.data.tables.cells import BOOLEANS, CURRENCY, MISSING, QUANTITY, Cells, Text, tidy, unit_of
from jaxreg.data.tables.dates import DATE
from jaxreg.data.tables.source import Column, Source
from jaxreg.errors import InputError, option

MAX_LEVELS = 1000


def tally(cells: Cells, source: Source, place: int) -> Counter[str]:
    """How often each value occurs, missing ones aside. Stops once there are too many to be levels."""
    if not isinstance(cells, Text):  # spelling out millions of numbers would be slow
        cells = cells[np.isin(cells, np.unique(cells)[: 2 * MAX_LEVELS])]
    values, codes = source.spelling.text(cells)
    kept = set(MISSING[1:] if place in source.categorical else source.options.keep_na)
    kept -= set(source.options.na_values)
    found: Counter[str] = Counter()
    for value, count in zip(map(tidy, values), np.bincount(codes).tolist(), strict=False):
        if count and (value in kept or not source.spelling.is_missing(value)):
            found[value] += count
        if len(found) > MAX_LEVELS:
            break
    return found


def evident_kind(head: Cells, source: Source, place: int) -> Column | None:
    """The column, if its first rows show numbers or dates. Reading then holds every later cell to that."""
    if not isinstance(head, Text) and head.dtype.kind == "f":
        return None if np.isnan(source.spelling.masked(head)).all() else Column(source.names[place])
    return None if place in source.categorical else _measured(source.names[place], tally(head, source, place))


def is_row_index(head: Cells, source: Source, place: int) -> bool:
    """Whether a column has no name and numbers the rows. Joined tables repeat those numbers."""
    found = tally(head, source, place) if place in source.nameless else Counter()
    return bool(found) and all(map(str.isdigit, found)) and (not place or len(found) == found.total())


def judge(name: str, found: Counter[str], declared: Sequence[str] | None, *, asked: bool) -> Column | str:
    """The column that has these values in all, or the reason to leave it out. Declared levels come first."""
    if not found:
        return "empty"
    if declared is None and (column := _measured(name, found)):
        return column
    if len(found) > MAX_LEVELS:
        return f"text with more than {MAX_LEVELS:,} distinct values"
    if not asked and len(found) > 2 and 2 * len(found) > found.total():
        return "text with mostly distinct values"
    if declared is None:
        _refuse_slips(name, found)
    levels = dict.fromkeys([*map(tidy, declared or ()), *sorted(found)])
    return Column(name, "category", tuple(level for level in levels if level in found))


def _measured(name: str, found: Counter[str]) -> Column | None:
    """Mostly numbers make a number column, so that a stray word or unit is an error and not a level."""
    found = Counter({value: count for value, count in found.items() if value not in MISSING})
    if found and all(value.lower() in BOOLEANS for value in found):
        return Column(name)
    dates = {value for value in found if DATE.fullmatch(value)}
    units = {v: unit_of(match) for v in found if v not in dates and (match := QUANTITY.fullmatch(v))}
    marks = {unit for unit in units.values() if unit and not CURRENCY.fullmatch(unit)}
    if len(marks) > 8 or sum(map(str.isupper, marks)) > 3:  # 12A, 7F, 3C: codes, not measurements
        units = {value: "" for value, unit in units.items() if not unit}
    number = Column(name, unit=max(sorted({"", *units.values()}), key=list(units.values()).count))
    # Dashes and dots stand for missing values, and say nothing of the column's kind.
    counts = [count for value, count in found.items() if value.strip("-–—.*_")]
    for column, values in (number, units), (Column(name, "date"), dates):
        if values and (2 * sum(found[v] for v in values) >= sum(counts) or 4 * len(values) > 3 * len(counts)):
            return column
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
