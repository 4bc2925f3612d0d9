"""What the first rows of a text file or sheet show: its separator, its decimal mark and its header."""

import re
from collections.abc import Iterable, Sequence

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.cells import AMBIGUOUS, BOOLEANS, MISSING, QUANTITY, how_to_mark
from jaxreg.data.tables.dates import DATE
from jaxreg.data.tables.records import SPACES, Dialect, Row
from jaxreg.errors import InputError, listing, option

FRACTION = re.compile(r"[.,](?<!\.\d\d\.)\d++(?!\.\d{4})")  # and not a part of a date
YEAR = re.compile(r"(19|20)\d\d")
_DECIMAL = re.compile(r" *[-+]?\d*[.,]?\d+([eE][-+]?\d+)? *")


def find_separator(text: str) -> str:
    """The separator that gives rows of one length and, after that, the greatest share of numbers."""

    def merit(sep: str) -> tuple[float, ...]:
        dialect = Dialect(sep)
        rows = [row.cells for row in dialect.rows(dialect.whole_records(text)[0], 1)]
        if not rows or (width := len((body := typical(rows))[0])) < 2:
            return (0,)
        cells = [cell for row in body for cell in row[:30] if cell.strip() not in MISSING]
        share = sum(map(_is_value, cells)) / max(len(cells), 1)
        # A title may have the table's width by chance, so rows of words count as one: the header.
        valued = [any(map(_is_value, row)) for row in rows if len(row) == width]
        regular = sum(valued) + (not all(valued)) if share else len(valued)
        if sep != SPACES or share == 1:
            return (1 + bool(share), regular, 1, share)
        # Text has spaces in it anyway, so they give way to any other separator that yields numbers.
        return (1 if re.search(r"[;|]|\D,|,\D", text) else 2, regular, 0, share) if share else (0,)

    seps = [sep for sep in (";", "\t", ",", "|") if sep in text] + [SPACES] * (" " in text or "\t" in text)
    merits = {sep: merit(sep) for sep in seps if seps != [","]}
    return max((sep for sep in merits if merits[sep] > (0,)), key=merits.__getitem__, default=",")


def find_decimal(label: str, chunks: Iterable[list[Row]], *, must_show: bool) -> str:
    """The mark of most numbers in the first chunk that shows one. In 1,234 it could group thousands."""
    doubt = None
    for rows in chunks:
        cells = ((row.line, cell.strip()) for row in rows for cell in row.cells if "," in cell or "." in cell)
        clear = []
        for line, cell in cells:
            if (quantity := QUANTITY.fullmatch(cell)) and FRACTION.search(cell):
                if _DECIMAL.fullmatch(digits := quantity["digits"]) and not AMBIGUOUS.fullmatch(digits):
                    clear.append("," in digits)
                doubt = doubt or f"{label}, line {line}: {cell!r} could be a fraction or thousands"
            if len(clear) == 100:
                break
        if clear:
            return "," if 2 * sum(clear) > len(clear) else "."
    if doubt and must_show:
        raise InputError(f"{doubt}; {how_to_mark()}")
    return "."


def typical(rows: Sequence[list[str]]) -> list[list[str]]:
    """Some rows of data: they hold a value, come after any titles, and have the usual width."""
    valued = [row for row in rows if any(map(_is_value, row))] or rows
    lengths, later = [len(row) for row in rows], valued[len(valued) // 2 :]
    later_lengths = [len(row) for row in later]
    width = max(sorted(set(later_lengths)), key=lambda n: (later_lengths.count(n), lengths.count(n)))
    return [row for row in later if len(row) == width][:10]


def extent(row: Sequence[str]) -> int:
    return next((place for place in range(len(row), 0, -1) if row[place - 1].strip()), 0)


def ragged(where: str, line: int, fields: int, width: int, options: ReadOptions) -> InputError:
    advice = (
        f"{options.how_to_skip(line)}, or check {option('sep')}, {option('header')} and {option('names')}"
    )
    return InputError(f"{where}, line {line}: {fields} fields where the table has {width}; {advice}")


def find_header(label: str, top: list[Row], options: ReadOptions) -> tuple[list[str], int]:
    """The column names (none if there is no header), and the index of the first row of data."""
    body = typical([row.cells for row in top])
    full, width, missing = len(body[0]), max(map(extent, body)), {*MISSING, *options.na_values}
    rows = [cells[1:] if cells[0] == "#" and len(cells) > full else cells for _, cells, _ in top]  # "# x y"

    def is_word(cell: str) -> bool:
        return cell.strip() not in missing and not _is_value(cell)

    # A header shows as words above columns of numbers or dates.
    measured = [j for j in range(width) if sum(1 if _is_value(r[j]) else -is_word(r[j]) for r in body) > 0]

    def fits(row: list[str]) -> bool:
        return len(row) >= width and extent(row) <= full

    def is_data(row: list[str]) -> bool:
        cells = [row[j] for j in measured] if fits(row) and not _is_comment(row) else []
        return any(map(str.strip, cells)) and not any(map(is_word, cells))

    def is_title(row: list[str]) -> bool:
        return not fits(row) and not _is_value(row[0]) and (extent(row) == 1 or row[0].startswith("#"))

    def likeness(index: int) -> tuple[bool, bool, int]:
        return (
            not _is_comment(top[index].cells),
            fits(rows[index]),
            sum(map(is_word, rows[index])),
        )

    start = next((i for i, row in enumerate(rows) if not is_title(row)), 0)
    if options.header is False:
        return [], start
    above = range(start, next((i for i, row in enumerate(rows) if is_data(row)), min(len(rows), start + 20)))
    place = max(above, default=start, key=likeness)
    line, names = top[place].line, [re.sub(r"^# +(?=\S)", "", rows[place][0]), *rows[place][1:]]
    if not fits(names):
        if options.names and not any(map(_is_value, names)):
            return list(options.names), place + 1
        if len(names) != full - 1 or any(map(_is_value, names)) or not _has_row_names(top[place + 1 :]):
            raise ragged(label, line, len(names), full, options)
        return ["", *names], place + 1  # R gives its column of row names no name
    words = sum(is_word(names[j]) for j in measured)
    values = {j: names[j].strip() for j in measured if _is_value(names[j])}
    odd = _are_labels(values, [row for row in rows[place + 1 :] if len(row) == full], len(measured))
    if options.header or not (measured or options.names) or words > len(values) or (words and odd):
        return names, place + 1
    if words or place > start or (odd and not options.names):
        advice = f"pass {option('header', True)} or {option('header', False)}"
        raise InputError(f"{label}, line {line}: {listing(names, 6)} could be names or data; {advice}")
    if start == 1 and full == 2 and all(cell.strip("-").isdigit() for row in body for cell in row):
        advice = (
            f"pass {option('header', False)} if it is a title, or {option('sep', ';')} if 1,5 is one number"
        )
        raise InputError(f"{label}: {rows[0][0]!r} stands above two columns; {advice}")
    return [], start


def _is_comment(row: list[str]) -> bool:
    return bool(re.match("#( |#|$)", row[0]))


def _is_value(cell: str) -> bool:
    cell = cell.strip()
    return bool(QUANTITY.fullmatch(cell) or DATE.fullmatch(cell)) or cell.lower() in BOOLEANS


def _has_row_names(rows: list[Row]) -> bool:
    """Whether the first cells are distinct, and are quoted, are words, or count the rows."""
    marks = (
        row.starts_quoted or not _is_value(row.cells[0]) or row.cells[0] == str(n)
        for n, row in enumerate(rows, 1)
    )
    return all(marks) and len({row.cells[0] for row in rows}) == len(rows)


def _are_labels(first: dict[int, str], below: list[list[str]], measured: int) -> bool:
    """Whether the numbers in the first row are of another sort than those below: 0, 1, 2, …; years; far off."""
    labels, cells = list(first.values()), (row[j].strip() for row in below[:10] for j in first)
    if len(labels) < 2 or not below:
        return False
    if labels == [str(number) for number in range(len(labels))]:
        return len(labels) < measured or not any(map(str.isdigit, cells))
    if labels == sorted(set(labels)) and all(map(YEAR.fullmatch, labels)):
        return not any(map(YEAR.fullmatch, cells))
    return 2 * sum(_is_far(first[j], [row[j] for row in below[:50]]) for j in first) > len(first)


def _is_far(label: str, cells: list[str]) -> bool:
    """Several times their range away, and more so when they are few."""
    numbers = [float(cell.replace(",", ".")) for cell in (label, *cells) if _DECIMAL.fullmatch(cell)]
    if not _DECIMAL.fullmatch(label) or len(numbers) < 3:
        return False
    return max(numbers) - min(numbers) > (3 + 30 / len(cells)) * (max(numbers[1:]) - min(numbers[1:]))
