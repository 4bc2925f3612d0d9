"""What the first rows of a text file show: its separator, its header and its decimal mark."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import dropwhile, takewhile

import numpy as np

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.cells import AMBIGUOUS, BOOLEANS, DECIMAL, MISSING, QUANTITY, how_to_mark
from jaxreg.data.tables.dates import DATE
from jaxreg.data.tables.records import SPACES, Chunk, Dialect, Row
from jaxreg.errors import InputError, listing, option

SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": SPACES, "whitespace": SPACES, "\\s+": SPACES}
FRACTION = re.compile(r"[.,](?<!\.\d\d\.)\d++(?!\.\d{4})")  # and not a part of a date
COMMENT, YEAR = re.compile("#[ #]"), re.compile(r"(19|20)\d\d")
_VALUE = re.compile(f"{DECIMAL.pattern}|{QUANTITY.pattern}|(?i:{DATE.pattern})")  # the commonest first


def find_separator(top: Chunk, given: str | None) -> str:
    if given is not None:
        if len(sep := SEPARATOR_NAMES.get(given, given)) != 1 or sep in '"\r\n\0':
            raise InputError(f"{option('sep')} must be one character, 'tab' or 'space', not {sep!r}")
        return sep
    present = [sep for sep in ";\t,|" if sep in top.text]
    present += [SPACES] if " " in top.text or "\t" in top.text else []
    merits = {sep: merit for sep in present if present != [","] and (merit := _merit(top, sep))}
    return max(merits, key=merits.__getitem__, default=",")


def _merit(top: Chunk, sep: str) -> tuple[bool, int, bool, float] | None:
    """Best is a separator that yields numbers, then rows of one width, then the greatest share of numbers."""
    rows = [row.cells for row in Dialect(sep).rows(top)]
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


class Body:
    """The table among the first rows. Comments, and rows of another width, are no part of it."""

    def __init__(self, top: list[Row], options: ReadOptions) -> None:
        self.missing = {*MISSING, *options.na_values}
        rows = [row for row in top if not COMMENT.match(row.text)] or top
        usual = typical([row.cells for row in rows])
        self.fields, filled = len(usual[0]), max(map(extent, usual))
        rows = [row for row in rows if len(row.cells) >= filled and extent(row.cells) <= self.fields]
        # A header shows as words above the columns that hold numbers or dates, so only those are looked at.
        columns = ([row[j] for row in usual if row[j].strip() not in self.missing] for j in range(filled))
        measured = [j for j, cells in enumerate(columns) if 2 * self.words(cells) < len(cells)]
        if filled > 1 and 0 in measured and not options.header:  # A spreadsheet pads its titles.
            rows = list(dropwhile(lambda row: extent(row.cells) == 1 and self.words(row.cells), rows))
        shown = [[row.cells[j].strip() for j in measured] for row in rows]
        # Of the rows above the data, the header is the one with most words.
        above = takewhile(lambda cells: self.words(cells) or not any(cells), shown)
        words = [self.words(cells) and self.words(row.cells) for cells, row in zip(above, rows, strict=False)]
        first = words.index(max(words)) if words and options.header is not False else 0
        self.start, self.first, self.below = top.index(rows[first]), shown[first], shown[first + 1 :][:50]

    def words(self, cells: Iterable[str]) -> int:
        return sum(cell.strip() not in self.missing and not is_value(cell) for cell in cells)


def find_header(label: str, top: list[Row], options: ReadOptions) -> tuple[list[str], int]:
    """The column names (blank if there is no header), and the index of the first row of data."""
    body = Body(top, options)
    start, words, values = body.start, body.words(body.first), sum(map(is_value, body.first))
    names = _names_above(label, top[start - 1 :], options) if start and body.first and not words else []
    blank = [""] * body.fields
    if names or options.header is False:
        return blank if options.header is False else names, start
    are_labels = _are_labels(body.first, body.below)
    if options.header or words > (0 if are_labels else values) or not (body.first or options.names):
        return top[start].cells, start + 1
    if words or (are_labels and not options.names):
        doubt = f"line {top[start].line}: {listing(top[start].cells, 6)} could be names or data"
        raise InputError(f"{label}, {doubt}; pass {option('header', True)} or {option('header', False)}")
    return blank, start


def refuse_table_above(label: str, above: list[Row], first_line: int, options: ReadOptions) -> None:
    """Titles and details of an export are passed over. Rows of several numbers may be the data."""
    rows = [row for row in above if not row.text.startswith("#") and sum(map(is_value, row.cells)) > 1]
    if max(Counter(len(row.cells) for row in rows).values(), default=0) > 2:
        spans = (",".join([*options.skip_lines, span]) for span in (f"1-{first_line - 1}", f"{first_line}-"))
        advice = f"pass over one with {' or '.join(option('skip_lines', each) for each in spans)}"
        raise InputError(f"{label}, line {first_line}: a second table begins; {advice}")


def _names_above(label: str, rows: list[Row], options: ReadOptions) -> list[str]:
    """The names, if any, in a row that stands just above the data but is no part of the table."""
    (line, text, cells), *below = rows
    names, fields = [*filter(None, [cells[0].lstrip("# ")]), *cells[1:]], len(below[0].cells)
    are_words = not any(map(is_value, names))
    if text.startswith("#"):  # NumPy writes a header as a comment
        return names if are_words and len(names) == fields else []
    if are_words and extent(names) == 1 and not all(re.fullmatch(r"-?\d+,\d+", row.text) for row in below):
        return []  # a title, since the rows cannot be one column with decimal commas
    if are_words and (options.names or (1 < len(names) == fields - 1 and _has_row_names(below))):
        return list(options.names) or ["", *names]  # R gives its column of row names no name
    raise ragged(label, line, len(cells), fields, options)


def _has_row_names(rows: list[Row]) -> bool:
    """Whether the first cells are distinct, and count the rows, or are quoted, or are words."""
    labels = [row.cells[0] for row in rows]
    counts = labels == [str(number + 1) for number in range(len(rows))]
    are_text = all(row.text.startswith('"') or not is_value(row.cells[0]) for row in rows)
    return counts or (are_text and len(set(labels)) == len(labels))


def _are_labels(first: list[str], below: list[list[str]]) -> bool:
    """Whether the first row's numbers are of another sort than those below: 0, 1, 2, …, years, or far off."""
    labels, cells = [cell for cell in first if is_value(cell)], [cell for row in below[:10] for cell in row]
    if len(labels) < 2 or not below:
        return False
    if labels == [str(number) for number in range(len(labels))]:
        return labels != first or not any(map(str.isdigit, cells))
    if labels == sorted(set(labels)) and all(map(YEAR.fullmatch, labels)):
        return not any(map(YEAR.fullmatch, cells))
    numbers, others = np.array(_numbers(first)), np.array([_numbers(row) for row in below])
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    is_scale = len(first) > 2 and np.allclose(np.diff(numbers, 2), 0)  # such as wavelengths
    reach = ((0.5 if is_scale else 2) + 60 / len(below) ** 2) * (high - low)  # Few rows show less of a range.
    return len(below) > 1 and ((numbers < low - reach) | (numbers > high + reach)).mean() > 0.5


def _numbers(cells: list[str]) -> list[float]:
    return [float(cell.replace(",", ".")) if DECIMAL.fullmatch(cell) else np.nan for cell in cells]


def find_decimal(label: str, chunks: Iterable[list[Row]], *, must_show: bool) -> str:
    """The mark of most of the first fractions. In 1,234 it could group thousands, so that has no say."""
    doubt, votes = None, []
    for line, cell in ((row.line, cell.strip()) for rows in chunks for row in rows for cell in row.cells):
        if FRACTION.search(cell) and (match := QUANTITY.fullmatch(cell)) and (digits := match["digits"]):
            doubt = doubt or f"{label}, line {line}: {cell!r} could be a fraction or thousands"
            if DECIMAL.fullmatch(digits) and not AMBIGUOUS.fullmatch(digits):
                votes.append("," if "," in digits else ".")
        if len(votes) == 30:
            break
    if doubt and must_show and not votes:
        raise InputError(f"{doubt}; {how_to_mark()}")
    return max(".,", key=votes.count)


def refuse_grouped(label: str, rows: list[Row], decimal: str) -> None:
    """Whoever writes 3.220 for a fraction writes 697.000, not 697. So there the mark may group thousands."""
    grouped_or_small = re.compile(rf"-?[1-9]\d{{0,2}}([{decimal}]\d{{3}})?|0")
    for column in zip(*(row.cells for row in rows), strict=False):
        if all(grouped_or_small.fullmatch(cell.strip()) or cell.strip() in MISSING for cell in column):
            cells = [cell.strip() for cell in column]
            padded = next((cell for cell in cells if decimal in cell and cell.endswith("0")), None)
            whole = next((cell for cell in cells if cell.isdigit() and len(cell) > 1), None)
            if padded and whole:
                doubt = f"{padded!r}, in a column with {whole!r}, could be a fraction or thousands"
                raise InputError(f"{label}: {doubt}; {how_to_mark()}")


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
    return cell.lower() in BOOLEANS or bool(_VALUE.fullmatch(cell))


def ragged(label: str, line: int, fields: int, width: int, options: ReadOptions) -> InputError:
    advice = f"{options.how_to_skip(line)}, or set {option('sep')}, {option('header')} or {option('names')}"
    return InputError(f"{label}, line {line}: {fields} fields where the table has {width}; {advice}")
