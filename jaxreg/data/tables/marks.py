"""Which separator and which decimal mark a text file has."""

import re
from collections.abc import Iterable

from jaxreg.data.tables.cells import AMBIGUOUS, DECIMAL, MISSING, QUANTITY, how_to_mark
from jaxreg.data.tables.header import is_value, typical
from jaxreg.data.tables.records import SPACES, Dialect, Row
from jaxreg.data.tables.text import Chunk
from jaxreg.errors import InputError, option

SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": SPACES, "whitespace": SPACES, "\\s+": SPACES}
FRACTION = re.compile(r"[.,](?<!\.\d\d\.)\d++(?!\.\d{4})")  # and not a part of a date


def find_separator(top: Chunk, given: str | None) -> str:
    if given is not None:
        if len(sep := SEPARATOR_NAMES.get(given, given)) != 1 or sep in '"\r\n\0':
            raise InputError(f"{option('sep')} must be one character, 'tab' or 'space', not {sep!r}")
        return sep
    present = [sep for sep in (";", "\t", ",", "|") if sep in top.text]
    present += [SPACES] if " " in top.text or "\t" in top.text else []
    if present == [","]:
        return ","
    merits = {sep: merit for sep in present if (merit := _merit(top, sep))}
    return max(merits, key=merits.__getitem__, default=",")


def _merit(top: Chunk, sep: str) -> tuple[bool, int, bool, float] | None:
    """Best is a separator that yields numbers, then rows of one width, then the greatest share of numbers."""
    dialect = Dialect(sep)
    rows = [row.cells for row in dialect.rows(dialect.whole_records(top)[0])]
    if not rows or len((body := typical(rows))[0]) < 2:
        return None
    cells = [cell for row in body for cell in row[:30] if cell.strip() not in MISSING]
    share = sum(map(is_value, cells)) / max(len(cells), 1)
    has_value = [any(map(is_value, row)) for row in rows if len(row) == len(body[0])]
    # A title may have the table's width by chance, so all the rows of words count as one: the header.
    regular = sum(has_value) + (not all(has_value)) if share else len(has_value)
    if sep != SPACES or share == 1:
        return bool(share), regular, True, share
    # Text has spaces in it anyway, so they give way to any other separator that yields numbers.
    unquoted = re.sub('"[^"]*"', "", top.text)
    has_other = re.search(r"[;|]|\D,|,\D", unquoted[len(unquoted) // 2 :])  # Titles come first.
    return (not has_other, regular, False, share) if share else None


def find_decimal(label: str, chunks: Iterable[list[Row]], *, must_show: bool) -> str:
    """The mark of most numbers in the first chunk that shows one. In 1,234 it could group thousands."""
    doubt = None
    for rows in chunks:
        votes: list[str] = []
        for line, cell in ((row.line, cell.strip()) for row in rows for cell in row.cells if ":" not in cell):
            if (fraction := FRACTION.search(cell)) and (quantity := QUANTITY.fullmatch(cell)):
                doubt = doubt or f"{label}, line {line}: {cell!r} could be a fraction or thousands"
                if DECIMAL.fullmatch(digits := quantity["digits"]) and not AMBIGUOUS.fullmatch(digits):
                    votes.append(fraction[0][0])
            if len(votes) == 100:
                break
        if votes:
            return max(".,", key=votes.count)
    if doubt and must_show:
        raise InputError(f"{doubt}; {how_to_mark()}")
    return "."
