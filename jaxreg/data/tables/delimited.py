"""Delimited text, plain or compressed, which pyarrow parses a chunk at a time on several cores."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
from pyarrow import csv

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables import layout
from jaxreg.data.tables.arrow import from_arrow
from jaxreg.data.tables.cells import Spelling
from jaxreg.data.tables.files import File
from jaxreg.data.tables.records import Chunk, Dialect, Row, decoded
from jaxreg.data.tables.source import EndRow, Excerpt, Source
from jaxreg.errors import InputError, option

TOP_CHARS, CHUNK_CHARS, LONGEST_CELL = 1 << 14, 1 << 21, 1 << 24
THREADS = min(pa.cpu_count(), 8)
# All of the comments above the table but the last, which may be its header.
COMMENTS = re.compile(r"((#(?!N/A|\d).*|)\n)+(?=#(?!N/A|\d).*\n+[^#\n])")
TEXT = pa.dictionary(pa.int32(), pa.string())


class Delimited(Source):
    has_lines = True
    _last: Sequence[Row] = ()

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.label, self.options, self.skipped = file.label, options, options.skipped
        self._decoded = partial(decoded, file, options.encoding or "utf-8", self.skipped)
        self.dialect = Dialect(layout.find_separator(lines := self._first_lines(), options.sep))
        if not (top := self.dialect.rows(lines)):
            raise self._stray(lines.lines[0]) if '"' in lines.text else InputError(f"{self.label} is empty")
        header, start = layout.find_header(self.label, top, options)
        above = start - 1 if any(header) else start  # how many rows are no part of the table
        layout.refuse_table_above(self.label, top[:above], top[above].line, options)
        data = [row.cells for row in top[start:]] or [header]
        super().__init__(self.label, self._names(header, data), options, named=any([*header, *options.names]))
        if start:
            below_header = top[start - 1].line + 1 + top[start - 1].text.count("\n")
            self.skipped.append(range(1, below_header if any(header) else top[start].line))
        self.spelling = Spelling(options, options.decimal or self._decimal(top[start:]))
        self._first = top[start : start + 1]
        self._row_chars = len(top[-1].text) + 1
        self._row_end = self.dialect.sep * (len(data[0]) - len(self.names)) + "\n"  # with trailing separators
        # In a single column an empty line is a missing value, unless one follows each line as a rule.
        is_spaced = all(b.line == a.line + 2 for a, b in pairwise(top))
        is_spaced &= len(top) >= 20 or lines.text.endswith("\n\n")
        self._keeps_empty_lines = len(self.names) == 1 and not is_spaced
        # pyarrow would fail in every chunk on a column of true and false, or one with thousands marks.
        is_plain = self.spelling.is_plain
        self._as_text = {j for row in data[:3] for j, cell in enumerate(row) if not is_plain(cell)}

    def blocks(self, places: Sequence[int], rows: int, numbers: Collection[int] = ()) -> Iterator[Excerpt]:
        types = {j: pa.float64() if j in numbers and j not in self._as_text else TEXT for j in places}
        most = CHUNK_CHARS + 2000 * len(self.names)  # Each column of a chunk has a fixed cost.
        parsing: deque[Callable[[], list[Excerpt]]] = deque()
        last = Chunk()
        with ThreadPoolExecutor(THREADS) as pool:
            for chunk in self._chunks(min(rows * self._row_chars, most)):
                parse = partial(self._parse, chunk, types)  # The last, or only, chunk is not worth a thread.
                parsing.append(pool.submit(parse).result if chunk.done < 1 else parse)
                last = chunk if chunk.text.strip(self.dialect.filler) else last
                if len(parsing) > THREADS:
                    yield from parsing.popleft()()
            yield from chain.from_iterable(parsed() for parsed in parsing)
        self._last = self.dialect.rows(last, slice(-1, None))

    def end_rows(self) -> dict[str, EndRow]:
        ends = {"last": self._last, "first": self._first}
        return {
            end: EndRow(row.line, dict(enumerate(row.cells))) for end, rows in ends.items() for row in rows
        }

    def _first_lines(self) -> Chunk:
        """Twenty or more from below the comments."""
        text, lines = "", np.arange(0)
        for chunk in self._decoded(TOP_CHARS):
            text, lines = text + chunk.text, np.append(lines, chunk.lines)
            if len(re.findall(f"(?m)^(?!{layout.COMMENT.pattern}).", text)) >= 20:
                break
        if comments := COMMENTS.match(text):
            text, lines = text[comments.end() :], lines[comments[0].count("\n") :]
            self.skipped.append(range(1, lines[0]))
        return Chunk(text, lines)

    def _names(self, header: list[str], data: list[list[str]]) -> Sequence[str]:
        # Trailing separators leave columns with neither a name nor a value.
        width, given = min(max(map(layout.extent, [header, *data])), len(header)), self.options.names
        if given and not width <= len(given) <= max(map(len, data)):
            raise InputError(f"{option('names')} has {len(given)} names; {self.label} has {width} columns")
        return given or header[:width]

    def _decimal(self, top: list[Row]) -> str:
        """With semicolons either mark is likely, so fractions are sought however far down they are."""
        chunks = self._chunks(TOP_CHARS) if self.dialect.sep == ";" else ()
        later = (self.dialect.rows(chunk) for chunk in chunks if layout.FRACTION.search(chunk.text))
        mark = layout.find_decimal(self.label, chain([top], later), must_show=self.dialect.sep == ";")
        layout.refuse_grouped(self.label, top[:200], mark)
        return mark

    def _chunks(self, size: int) -> Iterator[Chunk]:
        """Whole records: one whose quote is still open waits for the next chunk."""
        text, lines = "", np.arange(0)
        for chunk in self._decoded(size):
            text, lines = self.dialect.plain(text + chunk.text), np.append(lines, chunk.lines)
            if end := self.dialect.end_of_records(text):
                count = len(lines) - text.count("\n", end)
                yield Chunk(text[:end], lines[:count], chunk.done)
                text, lines = text[end:], lines[count:]
            if len(text.strip("\n")) > LONGEST_CELL:
                break
        if text.strip("\n"):
            raise self._stray(lines[len(text) - len(text.lstrip("\n"))])

    def _parse(self, chunk: Chunk, types: Mapping[int, pa.DataType]) -> list[Excerpt]:
        """The chunk's block, if it has a row."""
        with suppress(pa.ArrowInvalid):  # Most chunks can be parsed as they are, with a row to each line.
            block = self._block(chunk._replace(text=chunk.text.replace(self._row_end, "\n")), types)
            has_gaps = all(np.isnan(x).any() for x in block.columns.values() if isinstance(x, np.ndarray))
            has_empty_row = has_gaps and self.dialect.empty.search("\n" + chunk.text)
            if block.rows == len(chunk.lines) and not has_empty_row:
                return [block]
        if not (records := dict(self._evened(chunk))):
            return []
        chunk = Chunk("\n".join([*records.values(), ""]), np.array(list(records)), chunk.done)
        try:
            block = self._block(chunk, types)
        except pa.ArrowInvalid:  # Some cell is no plain number, and the rules for text will say what it is.
            block = self._block(chunk, dict.fromkeys(types, TEXT))
        empty = [row for row, record in enumerate(records.values()) if not record.strip(self.dialect.filler)]
        return [block._replace(empty=empty)]

    def _block(self, chunk: Chunk, types: Mapping[int, pa.DataType]) -> Excerpt:
        """A row of another width, or a cell of another type, is ArrowInvalid."""
        data, wanted = chunk.text.encode(), {self.names[j]: kind for j, kind in types.items()}
        missing = [pad + word for word in self.spelling.missing for pad in ("", " ")]
        spelling = {"decimal_point": self.spelling.decimal, "null_values": missing, "check_utf8": False}
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=self.names, use_threads=False, block_size=len(data)),
            csv.ParseOptions(delimiter=self.dialect.sep, newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(include_columns=list(wanted), column_types=wanted, **spelling),
        )
        columns = {j: from_arrow(table[self.names[j]].chunk(0), self.spelling) for j in types}
        return Excerpt(columns, len(table), chunk.done, chunk.lines)

    def _evened(self, chunk: Chunk) -> Iterator[tuple[int, str]]:
        """The records at the table's width, which spare separators at the end of a row do not alter."""
        sep, width = self.dialect.sep, len(self.names)
        for line, record in self.dialect.records(chunk):
            if record is None:
                raise self._stray(line)
            if not record.strip(self.dialect.filler):
                if record.strip(" ") or self._keeps_empty_lines:
                    yield line, sep * (width - 1)
            elif len(cells := self.dialect.cells(record)) == width:
                yield line, record
            elif layout.extent(cells) <= width < len(cells):
                yield line, record.rsplit(sep, len(cells) - width)[0]
            elif sep == "\t" and len(words := record.split()) == width and all(map(layout.is_value, words)):
                yield line, sep.join(words)  # spaces typed in place of a tab
            else:
                raise layout.ragged(self.label, line, len(cells), width, self.options)

    def _stray(self, line: int) -> InputError:
        advice = f"check {option('sep')}, or {self.options.how_to_skip(line)}"
        return InputError(f"{self.label}, line {line}: a quote is unclosed or stray; {advice}")
