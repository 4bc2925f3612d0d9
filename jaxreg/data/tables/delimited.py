"""Delimited text, plain or compressed, parsed a chunk at a time on several cores."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.arrow import from_arrow
from jaxreg.data.tables.cells import Spelling
from jaxreg.data.tables.files import File
from jaxreg.data.tables.header import extent, find_header, typical
from jaxreg.data.tables.marks import FRACTION, find_decimal, find_separator
from jaxreg.data.tables.records import Dialect, Row, ragged
from jaxreg.data.tables.source import Excerpt, Source
from jaxreg.data.tables.text import Chunk, decoded
from jaxreg.errors import InputError, option

TOP_CHARS, CHUNK_CHARS, LONGEST_CELL = 1 << 14, 1 << 21, 1 << 24
THREADS = min(pa.cpu_count(), 8)
# All of the comments above the table but the last, which may be its header.
COMMENTS = re.compile(r"((#(?!N/A|\d).*|)\n)+(?=#(?!N/A|\d).*\n+[^#\n])")
TEXT = pa.dictionary(pa.int32(), pa.string())


class Delimited(Source):
    _last: Sequence[Row] = ()

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.file, self.label, self.options, self.skipped = file, file.label, options, options.skipped
        self.dialect = dialect = Dialect(find_separator(lines := self._first_lines(), options.sep))
        chunks = chain([dialect.whole_records(lines)[0]], self._chunks(TOP_CHARS))
        if not (top := next(filter(None, map(dialect.rows, chunks)), None)):
            raise InputError(f"{self.label} is empty")
        header, start = find_header(self.label, top, options)
        data = [row.cells for row in top[start:]] or [header]
        fields = len(typical(data)[0])
        names = self._names(header or [""] * fields, data)
        super().__init__(self.label, names, options, named=bool(header or options.names))
        if start:
            below_header = top[start - 1].line + 1 + "".join(top[start - 1].cells).count("\n")
            self.skipped.append(range(1, below_header if header else top[start].line))
        self.spelling = Spelling(options, options.decimal or self._decimal(top[start:]))
        self._row_chars = len(names) + sum(map(len, data[-1]))
        self._row_end = dialect.sep * (fields - len(names)) + "\n"  # with any trailing separators
        # In a single column an empty line is a missing value, unless every other line is empty.
        self._keeps_empty_lines = len(names) == 1 and any(b.line == a.line + 1 for a, b in pairwise(top))
        # pyarrow would fail in every chunk on a column of true and false, or one with thousands marks.
        is_plain = self.spelling.is_plain
        self._as_text = {j for row in data[:3] for j, cell in enumerate(row) if not is_plain(cell)}

    def blocks(self, places: Sequence[int], rows: int, numbers: Collection[int] = ()) -> Iterator[Excerpt]:
        types = {j: pa.float64() if j in numbers and j not in self._as_text else TEXT for j in places}
        most = CHUNK_CHARS + 2000 * len(self.names)  # Each column of a chunk has a fixed cost.
        parsing: deque[Future[list[Excerpt]]] = deque()
        last = Chunk()
        with ThreadPoolExecutor(THREADS) as pool:
            for chunk in self._chunks(min(rows * self._row_chars, most)):
                parsing.append(pool.submit(self._parse, chunk, types))
                last = chunk if re.search(f"[^\n{re.escape(self.dialect.filler)}]", chunk.text) else last
                if len(parsing) > THREADS:
                    yield from parsing.popleft().result()
            yield from chain.from_iterable(future.result() for future in parsing)
        self._last = self.dialect.rows(last, slice(-1, None))

    def last_row(self) -> tuple[int, Mapping[int, object]]:
        return next(((row.line, dict(enumerate(row.cells))) for row in self._last), (0, {}))

    def _first_lines(self) -> Chunk:
        """Twenty or more from below the comments."""
        top, rows = Chunk(), 0
        for chunk in decoded(self.file, self.options.encoding, self.skipped, TOP_CHARS):
            top, rows = top.then(chunk), rows + len(re.findall("(?m)^(?!# |##).", chunk.text))
            if rows >= 20:
                break
        if comments := COMMENTS.match(top.text):
            _, top = top.cut(comments.end())
            self.skipped.append(range(1, top.lines[0]))
        return top

    def _names(self, header: list[str], data: list[list[str]]) -> Sequence[str]:
        # Trailing separators leave columns with neither a name nor a value.
        width, given = min(max(map(extent, [header, *data])), len(header)), self.options.names
        if given and not width <= len(given) <= max(map(len, data)):
            raise InputError(f"{option('names')} has {len(given)} names; {self.label} has {width} columns")
        return given or header[:width]

    def _decimal(self, top: list[Row]) -> str:
        """With semicolons either mark is likely, so the first fraction is sought however far down it is."""
        if self.dialect.sep != ";":
            return find_decimal(self.label, [top], must_show=False)
        marked = (
            self.dialect.rows(chunk) for chunk in self._chunks(TOP_CHARS) if FRACTION.search(chunk.text)
        )
        return find_decimal(self.label, chain([top], marked), must_show=True)

    def _chunks(self, size: int) -> Iterator[Chunk]:
        """Whole records: one whose quote is still open waits for the next chunk."""
        rest = Chunk()
        for chunk in decoded(self.file, self.options.encoding, self.skipped, size):
            whole, rest = self.dialect.whole_records(rest.then(chunk))
            if whole.text:
                yield whole
            if len(rest.text.strip("\n")) > LONGEST_CELL:
                break
        if rest.text.strip("\n"):
            advice = f"check {option('sep')}, or {self.options.how_to_skip(rest.lines[0])}"
            raise InputError(f"{self.label}, line {rest.lines[0]}: a quote is unclosed or stray; {advice}")

    def _parse(self, chunk: Chunk, types: Mapping[int, pa.DataType]) -> list[Excerpt]:
        """The chunk's block, if it has a row."""
        with suppress(pa.ArrowInvalid):  # Most chunks can be parsed as they are, with a row to each line.
            block = self._block(chunk._replace(text=chunk.text.replace(self._row_end, "\n")), types)
            has_gaps = all(np.isnan(x).any() for x in block.columns.values() if isinstance(x, np.ndarray))
            if block.rows == len(chunk.lines) and not (has_gaps and self.dialect.has_empty_row(chunk.text)):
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
        missing = [pad + word for word in self.spelling.missing for pad in ("", " ")]
        spelling = {"decimal_point": self.spelling.decimal, "null_values": missing}
        arrays = self.dialect.parse(chunk.text, len(self.names), types, **spelling)
        columns = {j: from_arrow(array, self.spelling) for j, array in zip(types, arrays, strict=True)}
        return Excerpt(columns, len(arrays[0]), chunk.done, chunk.lines)

    def _evened(self, chunk: Chunk) -> Iterator[tuple[int, str]]:
        """The records at the table's width, which spare separators at the end of a row do not alter."""
        dialect, width = self.dialect, len(self.names)
        for line, record in dialect.records(chunk):
            if (fields := dialect.width(record)) == width and (record.strip(" ") or self._keeps_empty_lines):
                yield line, record
            elif fields < width and dialect.sep == "\t" and self._is_row_of_numbers(record.split()):
                yield line, "\t".join(record.split())  # spaces typed in place of a tab
            elif record.strip(" \t"):
                filled = record.rstrip(dialect.sep + " \t") if record.strip(dialect.filler) else ""
                if filled and not dialect.width(filled) <= width <= fields:
                    raise ragged(self.label, line, fields, width, self.options)
                yield line, filled + dialect.sep * (width - dialect.width(filled))

    def _is_row_of_numbers(self, cells: list[str]) -> bool:
        return len(cells) == len(self.names) and all(map(self.spelling.is_plain, cells))
