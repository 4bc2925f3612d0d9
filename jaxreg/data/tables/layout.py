"""Where the table is among rows of text: titles, header, data. Delimited files and sheets share this."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice

from jaxreg.data.tables.cells import BOOLEANS, QUANTITY, Cells, Spelling, Text
from jaxreg.data.tables.dates import DATE
from jaxreg.data.tables.source import HEAD_ROWS, Block, Source
from jaxreg.errors import InputError

Row = tuple[int, list[str]]  # its line number and its cells
TOTALS = ("Total", "TOTAL", "total", "Totals", "Total:", "Grand Total", "Grand total", "Sum", "SUM")
YEAR = re.compile(r"(19|20)\d\d")
TEXT_CELLS = 200_000  # a block of Python strings takes about ten times the memory of floats


class RowSource(Source):
    """A source that is read as rows of text."""

    def __init__(self, label: str, top: list[Row], spelling: Spelling, header: bool | None) -> None:
        if not top:
            raise InputError(f"{label} is empty")
        names, self.start = _find_header(label, top, spelling, header)
        self.first_rows = [row for _, row in top[self.start :]]
        # Trailing separators leave columns with neither a name nor a value.
        width = max(map(_extent, [names, *self.first_rows[:HEAD_ROWS]]))
        width = min(width, len(names) if names else common_width(self.first_rows))
        super().__init__(label, names[:width] or [""] * width, spelling, named=bool(names))

    def rows(self) -> Generator[Row]:
        """Every row that is not wholly empty, from the top of the file."""
        raise NotImplementedError

    def fraction_read(self, line: int) -> float:
        raise NotImplementedError

    def head(self, places: Sequence[int]) -> list[Cells]:
        rows = [row for row in self.first_rows if len(row) >= len(self.names)]
        return [Text([row[place] for row in rows]) for place in places]

    def blocks(self, places: Sequence[int], numbers: frozenset[int] = frozenset()) -> Iterator[Block]:
        return self.text_blocks(places, 0)

    def text_blocks(self, places: Sequence[int], rows_before: int) -> Iterator[Block]:
        width = len(self.names)
        totals: list[int] = []  # lines of the first and latest rows so labelled; one that repeats is a level
        with closing(self.rows()) as source:
            remaining = islice(source, self.start + rows_before, None)
            while chunk := list(islice(remaining, max(1, TEXT_CELLS // width))):
                for line, row in chunk:
                    if len(row) != width and (len(row) < width or _extent(row) > width):
                        raise _ragged(self.label, line, row, width)
                    if row[0] in TOTALS:
                        totals = [*totals[:1], line]
                lines, rows = zip(*chunk, strict=True)
                columns = list(zip(*rows, strict=False))
                yield Block([Text(columns[j]) for j in places], len(rows), self.fraction_read(line), lines)
        if totals and totals == [line]:
            raise InputError(f"{self.label}, line {line}: the last row is a total ({row[0]!r}); delete it")


def take_top(rows: Iterator[Row]) -> list[Row]:
    """Enough rows to judge by; fewer of them when they are wide."""
    top = list(islice(rows, 20))
    return top + list(islice(rows, min(HEAD_ROWS, 5000 // len(top[-1][1])) if top else 0))


def common_width(rows: Sequence[list[str]]) -> int:
    """The usual number of cells. The later rows decide, since titles come first."""
    lengths = [len(row) for row in rows]
    later = lengths[len(rows) // 2 :]
    return max(sorted(set(later)), key=lambda length: (later.count(length), lengths.count(length)))


def _extent(row: list[str]) -> int:
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def _ragged(label: str, line: int, row: list[str], width: int) -> InputError:
    return InputError(
        f"{label}, line {line}: {len(row)} fields where the table has {width}, starting {row[0][:40]!r}; "
        "mend the row, or check --sep and --header/--no-header"
    )


def _is_value(cell: str) -> bool:
    cell = cell.strip()
    return bool(QUANTITY.fullmatch(cell) or DATE.fullmatch(cell)) or cell.lower() in BOOLEANS


def _find_header(
    label: str, top: list[Row], spelling: Spelling, header: bool | None
) -> tuple[list[str], int]:
    """The column names (none if there is no header) and the index of the first row of data."""
    rows = [row for _, row in top]
    full = common_width(rows)
    rows = [
        row[1:] if row[0] == "#" and len(row) == full + 1 else row for row in rows
    ]  # "# x y", as NumPy writes
    body = [row for row in rows[len(rows) // 2 :] if len(row) == full][:10]
    width = max(map(_extent, body))

    def is_word(cell: str) -> bool:
        return cell.strip() not in spelling.missing and not _is_value(cell)

    # A header shows as words above columns of numbers or dates.
    measured = [j for j in range(width) if sum(_is_value(r[j]) - is_word(r[j]) for r in body) > 0]

    def fits(row: list[str]) -> bool:
        return len(row) >= width and _extent(row) <= full

    def is_data(row: list[str]) -> bool:
        cells = [row[j] for j in measured] if fits(row) else []
        return any(map(str.strip, cells)) and not any(map(is_word, cells))

    def is_title(row: list[str]) -> bool:
        return not fits(row) and not _is_value(row[0]) and (_extent(row) == 1 or row[0].startswith("#"))

    start = next((i for i, row in enumerate(rows) if not is_title(row)), 0)
    if header is False:
        return [], start
    above = range(start, next((i for i, row in enumerate(rows) if is_data(row)), min(len(rows), 20)))
    place = max(above, default=start, key=lambda i: (fits(rows[i]), sum(map(is_word, rows[i]))))
    line, names = top[place][0], rows[place]
    if not fits(names):
        labels = [row[0] for row in rows[place + 1 :]]
        counted = labels == [str(number + 1) for number in range(len(labels))]
        row_names = counted or (0 not in measured and len(set(labels)) == len(labels))
        if len(names) != full - 1 or not row_names or any(map(_is_value, names)):
            raise _ragged(label, line, names, full)
        return ["", *names], place + 1  # R gives its column of row names no name
    words = sum(is_word(names[j]) for j in measured)
    values = {j: names[j].strip() for j in measured if _is_value(names[j])}
    numbered = _numbers_columns(values, body, partly=len(values) < len(measured))
    if header or not measured or words > len(values) or (words and numbered):
        return [re.sub(r"^# +(?=\S)", "", names[0]), *names[1:]], place + 1
    if words or numbered or place > start:
        shown = ", ".join(map(repr, names[:6]))
        raise InputError(
            f"{label}, line {line}: {shown} could be names or data; pass --header or --no-header"
        )
    if start == 1 and full == 2 and all(cell.strip("-").isdigit() for row in body for cell in row):
        advice = "pass --no-header if it is a title, or --sep ';' if rows such as 1,5 hold one number"
        raise InputError(f"{label}: {rows[0][0]!r} stands above two columns; {advice}")
    return [], start


def _numbers_columns(first: dict[int, str], body: list[list[str]], *, partly: bool) -> bool:
    """Whether the first row's numbers read 0, 1, 2, … or a run of years, above numbers of another sort."""
    labels, below = list(first.values()), [row[j].strip() for row in body for j in first]
    if len(labels) < 2:
        return False
    if labels == [str(number) for number in range(len(labels))]:
        return partly or not any(map(str.isdigit, below))
    return (
        labels == sorted(set(labels))
        and all(map(YEAR.fullmatch, labels))
        and not any(map(YEAR.fullmatch, below))
    )
