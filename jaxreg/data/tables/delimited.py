"""Delimited text, plain or compressed.

DuckDB reads large files for as long as they are regular. Python's csv module reads small ones, which
it finishes before DuckDB has been imported, and takes over at the first thing DuckDB refuses: it can
pass over what is harmless, and knows the line of what is not.
"""

import codecs
import csv
import importlib
import io
import lzma
import re
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path

from jaxreg.data.tables.cells import MISSING, Spelling
from jaxreg.data.tables.layout import Row, RowSource, common_width, take_top
from jaxreg.data.tables.source import Block, ReadOptions
from jaxreg.errors import InputError

LARGE_BYTES = 2_000_000
WIDE_COLUMNS = 2000  # DuckDB takes about 70 MB for every thousand
COMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\xfd7zXZ": "lzma"}
SPACES = " "  # as a separator, any run of spaces and tabs
SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": SPACES, "whitespace": SPACES, "\\s+": SPACES}
NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*")


class Delimited(RowSource):
    def __init__(self, path: Path, label: str, magic: bytes, options: ReadOptions, file_count: int) -> None:
        self.file_count = file_count  # the files of a glob share the cost of importing DuckDB
        self.path, self.label, self.size, self.position = path, label, path.stat().st_size, 0
        self.compressor = next((name for mark, name in COMPRESSORS.items() if magic.startswith(mark)), None)
        try:
            self.encoding = codecs.lookup(options.encoding or "utf-8").name
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(f"--encoding {options.encoding!r} is not a text encoding") from None
        if options.sep is None:
            with closing(self._lines()) as lines:
                self.sep = _find_separator(list(islice(filter(str.strip, lines), 40)))
        else:
            self.sep = SEPARATOR_NAMES.get(options.sep, options.sep)
        if len(self.sep) != 1 or self.sep in '"\r\n':
            raise InputError(f"--sep must be one character, 'tab' or 'space', not {options.sep!r}")
        with closing(self.rows()) as rows:
            top = take_top(rows)
        guess = options.decimal or _find_decimal(label, top, self.sep)
        super().__init__(label, top, Spelling(options.decimal, options.na_values, guess), options.header)
        self.lines_above = top[self.start][0] - 1 if self.first_rows else 0
        del self.first_rows[max(20, 5000 // file_count) :]  # or thousands of files would fill memory

    def blocks(self, places: Sequence[int], numbers: frozenset[int] = frozenset()) -> Iterator[Block]:
        rows_before = 0
        large = self.size * (4 if self.compressor else 1) * min(self.file_count, 8) >= LARGE_BYTES
        plain = self.encoding in ("utf-8", "utf-8-sig") and self.compressor in (None, "gzip")
        if large and plain and self.sep != SPACES and self.first_rows and len(self.names) <= WIDE_COLUMNS:
            from jaxreg.data.tables.scan import Irregular, scan

            with suppress(Irregular):
                for block in scan(self, places, numbers):
                    rows_before += block.rows
                    yield block
                return
        yield from self.text_blocks(places, rows_before)

    def rows(self) -> Generator[Row]:
        with closing(self._lines()) as lines:
            reader, line = _split(lines, self.sep), 1
            try:
                for row in reader:
                    if row and (row[0].strip() or any(map(str.strip, row))):
                        yield line, row
                    line = reader.line_num + 1
            except csv.Error as error:
                advice = "look for an unclosed or stray quote, or check --sep"
                raise InputError(f"{self.label}, line {line}: {error}; {advice}") from None

    def fraction_read(self, line: int) -> float:
        return self.position / self.size

    def _lines(self) -> Generator[str]:
        try:
            with self.path.open("rb") as raw:
                stream = importlib.import_module(self.compressor).open(raw) if self.compressor else raw
                with io.TextIOWrapper(stream, self.encoding) as text:
                    first = text.readline().removeprefix("\ufeff")
                    if first.count("\0") > 1:  # UTF-16 without its byte order mark is valid UTF-8
                        raise UnicodeError
                    for lines in chain([[first]], iter(lambda: text.readlines(1 << 16), [])):
                        self.position = raw.tell()
                        yield from lines
        except UnicodeError:
            advice = "name its encoding with --encoding (such as cp1252, gbk or utf-16)"
            raise InputError(f"{self.label} is not {self.encoding.upper()} text; {advice}") from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{self.label} is cut short or damaged: {error}") from None


def _split(lines: Iterable[str], sep: str) -> "csv._reader":  # type: ignore[name-defined]
    if sep == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    else:  # strict parsing, which catches stray quotes, would also refuse spaces after a closing one
        padding = re.compile(rf'" +(?={re.escape(sep)}|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)


def _find_separator(lines: list[str]) -> str:
    """The separator that gives rows of one length and, after that, the greatest share of numbers."""

    def merit(sep: str) -> tuple[float, ...]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(_split(lines, sep))
        if not rows or (width := common_width(rows)) < 2:
            return (0,)
        regular = [row for row in rows if len(row) == width]
        cells = [c for row in regular[len(regular) // 2 :] for c in row[:100] if c.strip() not in MISSING]
        share = sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)
        if sep == SPACES and not share:
            return (0,)
        # Text has spaces in it anyway, so they give way to any other separator that yields numbers.
        doubtful = sep == SPACES and share < 1 and re.search(r"[\t;|]|\D,|,\D", "".join(lines))
        return (2 if share and not doubtful else 1, len(regular), share)

    best = max(";\t,|" + SPACES, key=merit)
    return best if merit(best) > (0,) else ","


def _find_decimal(label: str, top: list[Row], sep: str) -> str:
    """The mark that most numbers have, not counting those like 1,234 where it could group thousands."""
    marked = [cell.strip() for _, row in top for cell in row[:200] if "," in cell or "." in cell]
    marked = [cell for cell in marked if NUMBER.fullmatch(cell)]
    clear = [cell for cell in marked if not re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell)]
    if sep == ";" and marked and not clear:
        advice = "name the decimal mark with --decimal . or --decimal ,"
        line, row = next((line, row) for line, row in top if marked[0] in map(str.strip, row))
        where = f"{label}, column {[cell.strip() for cell in row].index(marked[0]) + 1}, line {line}"
        raise InputError(f"{where}: {marked[0]!r} could be a fraction or thousands; {advice}")
    return "," if 2 * sum("," in cell for cell in clear) > len(clear) else "."
