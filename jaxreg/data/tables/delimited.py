"""Delimited text, plain or compressed, parsed a chunk at a time on several cores."""

import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables import marks
from jaxreg.data.tables.arrow import from_arrow
from jaxreg.data.tables.cells import Spelling
from jaxreg.data.tables.files import File
from jaxreg.data.tables.header import extent, find_header, typical
from jaxreg.data.tables.records import SPACES, Dialect, Row, ragged
from jaxreg.data.tables.source import Block, Source
from jaxreg.data.tables.text import SKIPPED, Chunk, decoded, without
from jaxreg.errors import InputError, option

TOP_CHARS, CHUNK_CHARS, LONGEST_CELL = 1 << 14, 1 << 21, 1 << 24
THREADS = min(pa.cpu_count(), 8)
SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": SPACES, "whitespace": SPACES, "\\s+": SPACES}
# All of the comments above the table but the last, which may be its header.
COMMENTS = re.compile(rf"((#(?!N/A|\d).*|{SKIPPED}|)\n)+(?=#(?!N/A|\d).*\n+[^#\n])")
TEXT = pa.dictionary(pa.int32(), pa.string())


class Delimited(Source):
    _last = Row(0, [], False)

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.file, self.label, self.options, self.skipped = file, file.label, options, options.skipped
        text, line = self._top_text()
        self.dialect = Dialect(self._separator(text))
        top = self.dialect.rows(self.dialect.whole_records(text)[0], line)
        if not (top := top or next(filter(None, self._rows(self._chunks(TOP_CHARS))), [])):
            raise InputError(f"{self.label} is empty")
        header, start = find_header(self.label, top, options)
        data = [row.cells for row in top[start:]] or [header]
        super().__init__(self.label, self._names(header, data), options, named=bool(header or options.names))
        if start:
            below_header = top[start - 1].line + 1 + "".join(top[start - 1].cells).count("\n")
            self.skipped.append(range(1, below_header if header else top[start].line))
        self.spelling = Spelling(options, options.decimal or self._decimal(top[start:]))
        self._row_chars = len(self.names) + sum(map(len, data[-1]))
        # In a single column an empty line is a missing value, unless every other line is empty.
        self._keeps_empty_lines = len(self.names) == 1 and any(b.line == a.line + 1 for a, b in pairwise(top))
        # pyarrow would fail in every chunk on a column of true and false, or one with thousands marks.
        self._as_text = {
            j for row in data[:3] for j, cell in enumerate(row) if not self.spelling.is_plain(cell)
        }

    def lines(self, size: int) -> Iterator[Chunk]:
        return decoded(self.file, self.options.encoding or "utf-8", size)

    def blocks(self, places: Sequence[int], rows: int, numbers: Collection[int] = ()) -> Iterator[Block]:
        types = {j: pa.float64() if j in numbers and j not in self._as_text else TEXT for j in places}
        most = CHUNK_CHARS + 2000 * len(self.names)  # Each column of a chunk has a fixed cost.
        parsing: deque[Future[list[Block]]] = deque()
        last = Chunk("", range(0), 0)
        with ThreadPoolExecutor(THREADS) as pool:
            for chunk in self._chunks(min(rows * self._row_chars, most)):
                parsing.append(pool.submit(self._parse, chunk, types))
                last = chunk if re.search(f"[^\n{re.escape(self.dialect.filler)}]", chunk.text) else last
                if len(parsing) > THREADS:
                    yield from parsing.popleft().result()
            yield from chain.from_iterable(future.result() for future in parsing)
        for line, record in reversed(list(self.dialect.records(last.text, last.lines.start))):
            if record.strip(self.dialect.filler):
                (self._last,) = self.dialect.rows(record + "\n", line)
                break

    def last_row(self) -> tuple[int, Mapping[int, object]]:
        return self._last.line, dict(enumerate(self._last.cells))

    def _top_text(self) -> tuple[str, int]:
        """Twenty lines or more from below the comments, and the number of the first."""
        text, first, rows = "", 1, 0
        for chunk in (without(chunk, self.skipped) for chunk in self.lines(TOP_CHARS)):
            text, first = text + chunk.text, first if text else chunk.lines.start
            rows += len(re.findall(f"\n(?!# |##|{SKIPPED}).", "\n" + chunk.text))
            if rows >= 20:
                break
        if comments := COMMENTS.match(text):
            text, first = text[comments.end() :], first + comments[0].count("\n")
            self.skipped.append(range(1, first))
        return text, first

    def _separator(self, text: str) -> str:
        if self.options.sep is None:
            return marks.find_separator(text)
        sep = SEPARATOR_NAMES.get(self.options.sep, self.options.sep)
        if len(sep) != 1 or sep in '"\r\n\0':
            raise InputError(f"{option('sep')} must be one character, 'tab' or 'space', not {sep!r}")
        return sep

    def _names(self, header: list[str], data: list[list[str]]) -> Sequence[str]:
        # Trailing separators leave columns with neither a name nor a value.
        width = min(max(map(extent, [header, *data])), len(header or typical(data)[0]))
        given = self.options.names
        if given and not width <= len(given) <= max(map(len, data)):
            raise InputError(f"{option('names')} has {len(given)} names; {self.label} has {width} columns")
        return given or header[:width] or [""] * width

    def _decimal(self, top: list[Row]) -> str:
        """With semicolons either mark is likely, so the first fraction is sought however far down it is."""
        if self.dialect.sep != ";":
            return marks.find_decimal(self.label, [top], must_show=False)
        marked = (chunk for chunk in self._chunks(TOP_CHARS) if marks.FRACTION.search(chunk.text))
        return marks.find_decimal(self.label, chain([top], self._rows(marked)), must_show=True)

    def _rows(self, chunks: Iterable[Chunk]) -> Iterator[list[Row]]:
        return (self.dialect.rows(chunk.text, chunk.lines.start) for chunk in chunks)

    def _chunks(self, size: int) -> Iterator[Chunk]:
        """Whole records: one whose quote is still open waits for the next chunk."""
        rest, stop = "", 1
        for text, lines, done in (without(chunk, self.skipped) for chunk in self.lines(size)):
            first = stop if rest else lines.start
            whole, rest = self.dialect.whole_records(rest + text)
            if not rest and whole[-2:] in (
                "\n\n",
                "\n",
            ):  # Empty lines wait too: at the end they are no rows.
                end = len(whole.rstrip("\n") + "\n") if whole.strip("\n") else 0
                whole, rest = whole[:end], whole[end:]
            stop = lines.stop - rest.count("\n")
            if whole:
                yield Chunk(whole, range(first, stop), done)
            if len(rest) > LONGEST_CELL:
                break
        if rest.strip("\n"):
            advice = f"check {option('sep')}, or {self.options.how_to_skip(stop)}"
            raise InputError(f"{self.label}, line {stop}: a quote is unclosed or stray; {advice}")

    def _parse(self, chunk: Chunk, types: Mapping[int, pa.DataType]) -> list[Block]:
        """The chunk's block, if it has a row."""
        with suppress(pa.ArrowInvalid):  # Most chunks can be parsed as they are, with a row to each line.
            block = self._block(chunk.text, types, chunk.lines, chunk.done)
            may_be_empty = all(
                np.isnan(cells).any() for cells in block.columns if isinstance(cells, np.ndarray)
            )
            if block.rows == len(chunk.lines) and not (
                may_be_empty and self.dialect.has_empty_row(chunk.text)
            ):
                return [block]
        if not (records := dict(self._evened(chunk))):
            return []
        text = "\n".join(records.values()) + "\n"
        try:
            block = self._block(text, types, list(records), chunk.done)
        except pa.ArrowInvalid:  # Some cell is no plain number, and the rules for text will say what it is.
            block = self._block(text, dict.fromkeys(types, TEXT), list(records), chunk.done)
        empty = [row for row, record in enumerate(records.values()) if not record.strip(self.dialect.filler)]
        return [block._replace(empty=empty)]

    def _block(self, text: str, types: Mapping[int, pa.DataType], lines: Sequence[int], done: float) -> Block:
        missing = [pad + word for word in self.spelling.missing for pad in ("", " ")]
        spelling = {"decimal_point": self.spelling.decimal, "null_values": missing}
        arrays = self.dialect.parse(text, len(self.names), types, **spelling)
        return Block([from_arrow(array, self.spelling) for array in arrays], len(arrays[0]), done, lines)

    def _evened(self, chunk: Chunk) -> Iterator[tuple[int, str]]:
        """The records at the table's width, which spare separators at the end of a row do not alter."""
        dialect, width = self.dialect, len(self.names)
        for line, record in dialect.records(chunk.text, chunk.lines.start):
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
