"""Whether a column holds numbers, dates or categories, or is of no use."""

import unicodedata
from collections import Counter

import numpy as np

from jaxreg.data.tables.cells import BOOLEANS, QUANTITY, Cells, Spelling, Text, tidy
from jaxreg.data.tables.dates import DATE
from jaxreg.data.tables.source import Column
from jaxreg.errors import InputError

MAX_LEVELS = 1000


def tally(cells: Cells, spelling: Spelling) -> Counter[str]:
    """How often each value occurs, missing ones aside. Stops once there are too many to be levels."""
    if not isinstance(cells, Text):  # spelling out millions of numbers would be slow
        cells = cells[np.isin(cells, np.unique(cells)[: 2 * MAX_LEVELS])]
    values, codes = spelling.text(cells)
    counts = [1] * len(values) if codes is None else np.bincount(codes, minlength=len(values)).tolist()
    found: Counter[str] = Counter()
    for value, count in zip(values, counts, strict=True):
        if count and not spelling.is_missing(value := tidy(value)):
            found[value] += count
        if len(found) > MAX_LEVELS:
            break
    return found


def evident_kind(name: str, head: Cells, spelling: Spelling) -> Column | None:
    """The column, if its first rows show numbers or dates. Reading then holds every later cell to that."""
    if not isinstance(head, Text) and head.dtype.kind == "f":
        return None if np.isnan(spelling.masked(head)).all() else Column(name)
    return _measured(name, tally(head, spelling))


def is_row_index(head: Cells, spelling: Spelling, *, leftmost: bool) -> bool:
    """Whether a column that has no name numbers the rows. Joined tables repeat those numbers."""
    found = tally(head, spelling)
    return bool(found) and all(map(str.isdigit, found)) and (leftmost or len(found) == found.total())


def judge(name: str, found: Counter[str], *, asked: bool, declared: bool) -> Column | str:
    """The column that has these values in all, or the reason to leave it out."""
    if not found:
        return "empty"
    if not declared and (column := _measured(name, found)):
        return column
    if len(found) > MAX_LEVELS:
        return f"text with more than {MAX_LEVELS:,} distinct values"
    if not asked and len(found) > 2 and 2 * len(found) > found.total():
        return "text with mostly distinct values"
    if not declared:
        _refuse_slips(name, found)
    return Column(name, "category", tuple(sorted(found)))


def _measured(name: str, found: Counter[str]) -> Column | None:
    """Mostly numbers make a number column, so that a stray word or a unit is an error and not a level."""
    if found and all(value.lower() in BOOLEANS for value in found):
        return Column(name)
    dates = {value for value in found if DATE.fullmatch(value)}
    units = {v: match["unit"] for v in found if v not in dates and (match := QUANTITY.fullmatch(v))}
    suffixes = set(filter(None, units.values()))
    if len(suffixes) > 8 or sum(map(str.isupper, suffixes)) > 3:  # 12A, 7F, 3C: codes, not measurements
        units = {value: None for value, unit in units.items() if unit is None}
    # Dashes and dots stand for missing values, and say nothing of the column's kind.
    found = Counter({value: count for value, count in found.items() if value.strip("-–—.*_")})
    for column, values in (Column(name), units), (Column(name, "date"), dates):
        most_cells = 2 * sum(found[value] for value in values) >= found.total()
        if values and (most_cells or 4 * len(values) > 3 * len(found)):
            return column
    return None


def _refuse_slips(name: str, found: Counter[str]) -> None:
    """A rare respelling of a common level is a slip of the pen, which would get a weight of its own."""
    usual: dict[str, str] = {}
    for value, count in found.most_common():
        other = usual.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
        if len(value) > 1 and count < found[other] and count <= max(1, found[other] // 100):
            raise InputError(
                f"column {name!r} has {other!r} {found[other]} times and {value!r} {count}: "
                "spell them alike, or leave the column out with --features"
            )
