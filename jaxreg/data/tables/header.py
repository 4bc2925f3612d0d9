"""Where the table begins among the first rows of a text file or sheet: titles, header, data."""

import re
from collections.abc import Sequence
from itertools import pairwise

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.cells import BOOLEANS, DECIMAL, MISSING, QUANTITY
from jaxreg.data.tables.dates import DATE
from jaxreg.data.tables.records import Row, ragged
from jaxreg.errors import InputError, listing, option

YEAR = re.compile(r"(19|20)\d\d")
COMMENT = re.compile("#( |#|$)")


class Body:
    """What the rows of data are like, and so what any other row is."""

    def __init__(self, rows: list[list[str]], options: ReadOptions) -> None:
        self.rows, self.missing = typical(rows), {*MISSING, *options.na_values}
        self.fields, self.filled = len(self.rows[0]), max(map(extent, self.rows))
        # A header shows as words above these columns, which hold numbers or dates.
        self.measured = [j for j in range(self.filled) if self._has_values([row[j] for row in self.rows])]

    def _has_values(self, cells: list[str]) -> bool:
        return sum(1 if is_value(cell) else -self.is_word(cell) for cell in cells) > 0

    def is_word(self, cell: str) -> bool:
        return cell.strip() not in self.missing and not is_value(cell)

    def words(self, row: list[str]) -> int:
        return sum(self.is_word(row[j]) for j in self.measured if j < len(row))

    def fits(self, row: list[str]) -> bool:
        return len(row) >= self.filled and extent(row) <= self.fields

    def is_data(self, row: list[str]) -> bool:
        is_whole = self.fits(row) and not COMMENT.match(row[0])
        return is_whole and any(row[j].strip() for j in self.measured) and not self.words(row)

    def is_title(self, row: list[str]) -> bool:
        if self.fits(row):  # A spreadsheet pads its titles with separators.
            return extent(row) == 1 < self.filled and self.words(row) == 1
        return not is_value(row[0]) and (extent(row) == 1 or row[0].startswith("#"))


def find_header(label: str, top: list[Row], options: ReadOptions) -> tuple[list[str], int]:
    """The column names (none if there is no header), and the index of the first row of data."""
    body = Body([row.cells for row in top], options)
    # NumPy writes a header as "# x y".
    rows = [cells[1:] if cells[0] == "#" and len(cells) > body.fields else cells for _, cells, _ in top]

    def likeness(at: int) -> tuple[bool, bool, int]:
        is_plain = body.words(rows[at]) > 0 and not COMMENT.match(top[at].cells[0])
        return is_plain, body.fits(rows[at]), sum(map(body.is_word, rows[at]))

    titles = (body.is_title(row) and not (options.header and body.fits(row)) for row in rows)
    start = next((at for at, is_title in enumerate(titles) if not is_title), 0)
    if options.header is False:
        return [], start
    data = next((at for at, row in enumerate(rows) if body.is_data(row)), min(len(rows), start + 20))
    place = max(range(start, data), default=start, key=likeness)
    line, names, below = top[place].line, rows[place], top[place + 1 :]
    names = [re.sub(r"^# +(?=\S)", "", names[0]), *names[1:]]
    if not body.fits(names):
        if not any(map(is_value, names)):
            if options.names:
                return list(options.names), place + 1
            if len(names) == body.fields - 1 and _has_row_names(below):
                return ["", *names], place + 1  # R gives its column of row names no name
        raise ragged(label, line, len(names), body.fields, options)

    words, values = body.words(names), {j: names[j].strip() for j in body.measured if is_value(names[j])}
    are_labels = _are_labels(values, [row.cells for row in below if body.fits(row.cells)], body)
    if (
        options.header
        or words > len(values)
        or (words and are_labels)
        or not (body.measured or options.names)
    ):
        return names, place + 1
    if words or place > start or (are_labels and not options.names):
        advice = f"pass {option('header', True)} or {option('header', False)}"
        raise InputError(f"{label}, line {line}: {listing(names, 6)} could be names or data; {advice}")
    if (
        start == 1
        and body.fields == 2
        and all(cell.strip("-").isdigit() for row in body.rows for cell in row)
    ):
        advice = f"pass {option('header', False)} for a title, or {option('sep', ';')} if 1,5 is one number"
        raise InputError(f"{label}: {rows[0][0]!r} stands above two columns; {advice}")
    return [], start


def typical(rows: Sequence[list[str]]) -> list[list[str]]:
    """Some rows of data: they hold a value, come after any titles, and have the usual width."""
    valued = [row for row in rows if any(map(is_value, row))]
    later = valued[len(valued) // 2 :] if len(valued) > 1 else rows[len(rows) // 2 :]
    widths, later_widths = list(map(len, rows)), list(map(len, later))
    usual = max(sorted(set(later_widths)), key=lambda width: (later_widths.count(width), widths.count(width)))
    return [row for row in later if len(row) == usual][:10]


def extent(row: Sequence[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def is_value(cell: str) -> bool:
    cell = cell.strip()
    return bool(QUANTITY.fullmatch(cell) or DATE.fullmatch(cell)) or cell.lower() in BOOLEANS


def _has_row_names(rows: list[Row]) -> bool:
    """Whether the first cells are distinct, and count the rows, or are quoted, or are words."""
    labels = [row.cells[0] for row in rows]
    counts = labels == [str(number + 1) for number in range(len(rows))]
    are_text = all(row.starts_quoted or not is_value(row.cells[0]) for row in rows)
    return counts or (are_text and len(set(labels)) == len(labels))


def _are_labels(first: dict[int, str], below: list[list[str]], body: Body) -> bool:
    """Whether the first row's numbers are of another sort than those below: 0, 1, 2, …, years, or far off."""
    labels, cells = list(first.values()), (row[j].strip() for row in below[:10] for j in first)
    if len(labels) < 2 or not below:
        return False
    if labels == [str(number) for number in range(len(labels))]:
        return len(labels) < len(body.measured) or not any(map(str.isdigit, cells))
    if labels == sorted(set(labels)) and all(map(YEAR.fullmatch, labels)):
        return not any(map(YEAR.fullmatch, cells))
    numbers = [_numbers([first[j], *(row[j].strip() for row in below[:50])]) for j in first]
    steps = {round(b - a, 9) for a, b in pairwise(_numbers(labels))}
    is_scale = len(labels) > 2 and len(steps) == 1  # such as wavelengths
    return 2 * sum(_is_far(column, 0.5 if is_scale else 2) for column in numbers) > len(first)


def _numbers(cells: list[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells if DECIMAL.fullmatch(cell)]


def _is_far(numbers: list[float], ranges: float) -> bool:
    """Whether the first lies that many times their range from the others, and further when they are few."""
    if len(others := numbers[1:]) < 2:
        return False
    gap = max(numbers[0] - max(others), min(others) - numbers[0])
    return gap > (ranges + 60 / len(others) ** 2) * (max(others) - min(others))
