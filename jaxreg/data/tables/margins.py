"""Totals and notes at the ends of a table, which are no observations."""

import re
from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from jaxreg.data.tables.cells import tidy
from jaxreg.data.tables.source import Source
from jaxreg.errors import InputError

_WORDS = r"\S+ total|sum|mean|average|summe|insgesamt|gesamt(ergebnis|summe)?|合计|总计"
# "All" is what pandas calls the total of a pivot table.
TOTAL = re.compile(rf"(?i:(grand |sub)?total[esi]?\b.*|({_WORDS}):?)|All")
NOTE = re.compile(r"[^\W\d](:? |:$|：)|www\.|://")


def refuse_margins(source: Source) -> None:
    for end, (line, cells) in source.end_rows().items():
        if label := _label(source, cells, may_be_note=bool(line) and end == "last"):
            where = f"{source.label}, line {line}" if line else source.label
            mend = source.options.how_to_skip(line) if line else "drop the row"
            raise InputError(f"{where}: the {end} row is a total or a note ({label[:80]!r}); {mend}")


def _label(source: Source, cells: Mapping[int, object], *, may_be_note: bool) -> str | None:
    """The cell that marks this row as a total, or as a lone note."""
    filled = {j: tidy(cell) for j, cell in cells.items() if isinstance(cell, str) and cell.strip()}
    may_be_note &= len(filled) == 1 < len(source.names)
    for place, cell in filled.items():
        is_suspect = TOTAL.fullmatch(cell) or (may_be_note and NOTE.search(cell))
        if is_suspect and (place < 0 or not _is_level(source, place, cell)):
            return cell
    return None


def _is_level(source: Source, place: int, cell: str) -> bool:
    """Whether its column has it twice."""
    counts = (np.array([v == cell for v in values])[codes].sum() for values, codes in source.texts(place))
    return any(count > 1 for count in accumulate(counts))
