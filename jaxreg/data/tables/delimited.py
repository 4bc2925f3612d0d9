"""Delimited text, plain or compressed, parsed a chunk at a time on several cores."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, pairwise

import pyarrow as pa

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables import layout
from jaxreg.data.tables.arrow import from_arrow
from jaxreg.data.tables.cells import Cells, Spelling
from jaxreg.data.tables.files import File
from jaxreg.data.tables.records import SPACES, Dialect, Row
from jaxreg.data.tables.source import Block, Source
from jaxreg.data.tables.text import SKIPPED, Chunk, decoded, without
from jaxreg.errors import InputError, option

TOP_CHARS, CHUNK_CHARS, LONGEST_CELL = 1 << 14, 1 << 21, 1 << 24
THREADS = min(pa.cpu_count(), 8)
SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": SPACES, "whitespace": SPACES, "\\s+": SPACES}
# All of the comments above the table but the last, which may be its header.
COMMENTS = re.compile(rf"((#(?!N/A|\d).*|{SKIPPED}|)\n)+(?=#(?!N/A|\d).*\n+[^#\n])|")
TEXT = pa.dictionary(pa.int32(), pa.string())


class Delimited(Source):
    _last = Row(0, [], False)

    def __init__(self, file: File, options: ReadOptions) -> None:
        self.file, self.label, self.options, self.skipped = file, file.label, options, options.skipped
        top = self._top()
        header, start = layout.find_header(self.label, top, options)
        data = [row.cells for row in top[start:]] or [header]
        # Trailing separators leave columns with neither a name nor a value.
        width = min(max(map(layout.extent, [header, *data])), len(header or layout.typical(data)[0]))
        if options.names and not width <= len(options.names) <= max(map(len, data)):
            raise InputError(f"{option('names')} has {len(options.names)}; {self.label} has {width} columns")
        names = options.names or header[:width] or [""] * width
        super().__init__(self.label, names, options, named=bool(header or options.names))
        if start:
            below_header = top[start - 1].line + 1 + "".join(top[start - 1].cells).count("\n")
            self.skipped.append(range(1, below_header if header else top[start].line))
        self.spelling = Spelling(options, options.decimal or self._find_decimal(top[start:]))
        self.row_chars = len(names) + sum(map(len, data[-1]))
        # In a single column an empty line is a missing value, unless every other line is empty.
        self.keeps_empty_lines = len(names) == 1 and any(b.line == a.line + 1 for a, b in pairwise(top))
        sample = ((j, cell.strip()) for row in data[:3] for j, cell in enumerate(row))
        self.worded = {
            j for j, c in sample if not (self.spelling.plain.fullmatch(c) or c in self.spelling.missing)
        }

    def lines(self, size: int) -> Iterator[Chunk]:
        return decoded(self.file, self.options.encoding or "utf-8", size)

    def blocks(self, places: Sequence[int], rows: int, numbers: Collection[int] = ()) -> Iterator[Block]:
        types = {j: pa.float64() if j in numbers and j not in self.worded else TEXT for j in places}
        size = min(
            rows * self.row_chars, CHUNK_CHARS + 2000 * len(self.names)
        )  # each column has a fixed cost
        parsing: deque[Future[list[Block]]] = deque()
        last = Chunk("", range(0), 0)
        with ThreadPoolExecutor(THREADS) as pool:
            for chunk in self._chunks(size):
                parsing.append(pool.submit(self._parse, chunk, types))
                last = chunk if chunk.text.strip(self.dialect.filler) else last
                if len(parsing) > THREADS:
                    yield from parsing.popleft().result()
            yield from chain.from_iterable(future.result() for future in parsing)
        for line, record in reversed(list(self.dialect.records(last.text, last.lines.start))):
            if record.strip(self.dialect.filler):
                (self._last,) = self.dialect.rows(record + "\n", line)
                break

    def last_row(self) -> tuple[int, Mapping[int, object]]:
        return self._last.line, dict(enumerate(self._last.cells))

    def _top(self) -> list[Row]:
        """Settles the dialect, and returns the first rows."""
        text, first, rows = "", 1, 0
        for chunk in (without(chunk, self.skipped) for chunk in self.lines(TOP_CHARS)):
            text, first = text + chunk.text, first if text else chunk.lines.start
            if (rows := rows + len(re.findall(f"(?m)^(?!# |##|{SKIPPED}).", chunk.text))) >= 20:
                break
        comments = COMMENTS.match(text)[0]  # type: ignore[index]
        text, first = text[len(comments) :], first + comments.count("\n")
        self.skipped.append(range(1, first))
        sep = self.options.sep
        sep = layout.find_separator(text) if sep is None else SEPARATOR_NAMES.get(sep, sep)
        if len(sep) != 1 or sep in '"\r\n\0':
            raise InputError(f"{option('sep')} must be one character, 'tab' or 'space', not {sep!r}")
        self.dialect = Dialect(sep)
        top = self.dialect.rows(self.dialect.whole_records(text)[0], first)
        later = (self.dialect.rows(text, lines.start) for text, lines, _ in self._chunks(TOP_CHARS))
        if not (top := top or next(filter(None, later), [])):
            raise InputError(f"{self.label} is empty")
        return top

    def _find_decimal(self, top: list[Row]) -> str:
        """With semicolons either mark is likely, so the first fraction is sought however far down it is."""
        if self.dialect.sep != ";":
            return layout.find_decimal(self.label, [top], must_show=False)
        marked = (chunk for chunk in self._chunks(TOP_CHARS) if layout.FRACTION.search(chunk.text))
        later = (self.dialect.rows(text, lines.start) for text, lines, _ in marked)
        return layout.find_decimal(self.label, chain([top], later), must_show=True)

    def _chunks(self, size: int) -> Iterator[Chunk]:
        """Whole records: one whose quote is still open waits for the next chunk."""
        rest, stop = "", 1
        for text, lines, done in (without(chunk, self.skipped) for chunk in self.lines(size)):
            first = stop if rest else lines.start
            whole, rest = self.dialect.whole_records(rest + text)
            if not rest and whole.endswith("\n\n"):  # Empty lines wait too: at the end they are no rows.
                whole, rest = (kept := whole.rstrip("\n") + "\n"), whole[len(kept) :]
            stop = lines.stop - rest.count("\n")
            if whole:
                yield Chunk(whole, range(first, stop), done)
            if len(rest) > LONGEST_CELL:
                break
        if rest.strip():
            advice = f"check {option('sep')}, or {self.options.how_to_skip(stop)}"
            raise InputError(f"{self.label}, line {stop}: a quote is unclosed or stray; {advice}")

    def _parse(self, chunk: Chunk, types: Mapping[int, pa.DataType]) -> list[Block]:
        """Most chunks can be parsed as they are, with a row to each line."""
        with suppress(pa.ArrowInvalid):
            arrays = self._arrays(chunk.text, types)
            may_be_empty = all(array.null_count for array in arrays if array.type != TEXT)
            if len(arrays[0]) == len(chunk.lines) and not (
                may_be_empty and self.dialect.empty.search("\n" + chunk.text)
            ):
                return [Block(self._cells(arrays), len(chunk.lines), chunk.done, chunk.lines)]
        if not (records := dict(self._evened(chunk))):
            return []
        text = "\n".join(records.values()) + "\n"
        try:
            arrays = self._arrays(text, types)
        except pa.ArrowInvalid:  # Some cell is no plain number, and the rules for text will say what it is.
            arrays = self._arrays(text, dict.fromkeys(types, TEXT))
        empty = [row for row, record in enumerate(records.values()) if not record.strip(self.dialect.filler)]
        return [Block(self._cells(arrays), len(records), chunk.done, list(records), empty)]

    def _evened(self, chunk: Chunk) -> Iterator[tuple[int, str]]:
        """The records at the table's width, which only separators at the end of a row may alter."""
        dialect, width = self.dialect, len(self.names)
        for line, record in dialect.records(chunk.text, chunk.lines.start):
            if (fields := dialect.width(record)) == width and (record.strip(" ") or self.keeps_empty_lines):
                yield line, record
            elif record.strip(" \t"):
                filled = record.rstrip(dialect.sep + " \t")
                if filled.strip(dialect.filler) and not dialect.width(filled) <= width <= fields:
                    raise layout.ragged(self.label, line, fields, width, self.options)
                yield line, filled + dialect.sep * (width - dialect.width(filled))

    def _arrays(self, text: str, types: Mapping[int, pa.DataType]) -> list[pa.Array]:
        missing = [pad + word for word in self.spelling.missing for pad in ("", " ")]
        settings = {"decimal_point": self.spelling.decimal, "null_values": missing}
        return self.dialect.parse(text, len(self.names), types, **settings)

    def _cells(self, arrays: list[pa.Array]) -> list[Cells]:
        return [from_arrow(array, self.spelling) for array in arrays]
