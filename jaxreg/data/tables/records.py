"""Text as records, and records as cells. pyarrow is the parser; this file gives it text in the strict form
that it takes: whole records, all of one width, with nothing between a separator and a quote."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
from pyarrow import csv

from jaxreg.data.tables.text import SKIPPED

SPACES = " "  # as a separator, any run of spaces and tabs


class Row(NamedTuple):
    line: int
    cells: list[str]
    starts_quoted: bool


class Dialect:
    def __init__(self, sep: str) -> None:
        self._written, self.sep = sep, sep if sep.isascii() else "\x1f"  # pyarrow's is one byte
        gaps = " \t" if sep == SPACES else sep
        edge, inside = re.escape(gaps + self.sep) + "\n", r'(?:[^"]++|"")*+'
        pad = "" if sep == SPACES else " *+" if sep == "\t" else "[ \t]*+"
        self._padded = re.compile(rf'(?<![^{edge}]){pad}("{inside}(?:"|\Z)){pad}')
        # A quote opens a cell only at its start. Elsewhere, as in 5" nail, it is a letter.
        quoted = rf'"(?<![^{edge}]"){inside}"(?![^{edge}])'
        self._quoted = re.compile(quoted)
        self._sound = re.compile(rf'(?:[^"]++|{quoted}|(?<=[^{edge}])")*+')
        self._record = re.compile(rf'((?:[^"\n]++|{quoted}|")*+)\n')
        self.filler = self.sep + SKIPPED + ' \t"\n'  # all that an empty row holds
        self.empty = re.compile(f"\n[{re.escape(self.filler[:-1])}]*+\n")

    def whole_records(self, text: str) -> tuple[str, str]:
        """The records before any quote that is still open or is stray, and the text that is left."""
        is_padded = '"' in text and " " in text and re.search('"(?: |(?<= "))', text)
        if is_padded or self.sep in (SPACES, "\x1f"):
            pieces = self._padded.split(text) if '"' in text else [text]
            pieces[::2] = map(self._plain_separators, pieces[::2])
            text = "".join(pieces).lstrip(" " * (self.sep == SPACES))
        end = len(text)
        while '"' in text and (sound := self._sound.match(text, 0, end).end()) < end:  # type: ignore[union-attr]
            end = text.rfind("\n", 0, sound) + 1
        return text[:end], text[end:]

    def records(self, text: str, line: int) -> Iterator[tuple[int, str]]:
        """Each record with its line, but for those that are passed over."""
        for record in self._record.findall(text) if '"' in text else text.split("\n")[:-1]:
            if record != SKIPPED:
                yield line, record
            line += 1 + record.count("\n")

    def width(self, record: str) -> int:
        return 1 + (self._quoted.sub("", record) if '"' in record else record).count(self.sep)

    def rows(self, text: str, line: int) -> list[Row]:
        """The rows that are not empty, whatever their widths."""
        found = [
            (*each, self.width(each[1])) for each in self.records(text, line) if each[1].strip(self.filler)
        ]
        if not (widest := max((width for *_, width in found), default=0)):
            return []
        padded = "".join(f"{record}{self.sep * (widest - width)}\n" for _, record, width in found)
        columns = self.parse(padded, widest, dict.fromkeys(range(widest), pa.string()))
        cells = zip(*(column.to_pylist() for column in columns), strict=True)
        return [
            Row(n, list(row[:width]), text[0] == '"')
            for (n, text, width), row in zip(found, cells, strict=True)
        ]

    def parse(
        self, text: str, width: int, types: Mapping[int, pa.DataType], **numbers: object
    ) -> list[pa.Array]:
        """The columns in `types`. Raises ArrowInvalid for a row of another width or a cell of another type."""
        data, names, wanted = text.encode(), list(map(str, range(width))), {str(j): types[j] for j in types}
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
            csv.ParseOptions(delimiter=self.sep, newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                include_columns=list(wanted), column_types=wanted, check_utf8=False, **numbers
            ),
        )
        return [chunk for column in table.columns for chunk in column.chunks]  # one block, so one chunk each

    def _plain_separators(self, text: str) -> str:
        if self.sep != SPACES:
            return text.replace(self._written, self.sep)
        return re.sub("  +", " ", text.replace("\t", " ")).replace(" \n", "\n").replace("\n ", "\n")
