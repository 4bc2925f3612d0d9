"""Text as records, and records as cells.

pyarrow is the parser. It takes whole records of one width, with nothing between a separator and a quote,
and it lets a stray quote swallow rows in silence. So text is first checked, and put in that form.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
from pyarrow import csv

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.text import Chunk
from jaxreg.errors import InputError, option

SPACES = " "  # as a separator, any run of spaces and tabs
_STAND_IN = "\x1f"  # for a separator of more than one byte, which pyarrow does not take


class Row(NamedTuple):
    line: int
    cells: list[str]
    starts_quoted: bool


class Dialect:
    def __init__(self, sep: str) -> None:
        self._written, self.sep = sep, sep if sep.isascii() else _STAND_IN
        edge = re.escape(self.sep + ("\t" if sep == SPACES else sep)) + "\n"
        pad = {SPACES: "", "\t": " *+"}.get(sep, "[ \t]*+")
        inside = '[^"]*+(?:""[^"]*+)*+'
        # A quote opens a cell only at its start. Elsewhere, as in 5" nail, it is a letter.
        quoted, letter = f'"(?<![^{edge}]"){inside}"(?![^{edge}])', f'(?<=[^{edge}])"'
        self._quoted = re.compile(quoted)
        self._padded = re.compile(rf'(?<![^{edge}]){pad}("{inside}(?:"|\Z)){pad}(?![^{edge}])')
        self._bad_quote = re.compile(f'[^"]*+(?:(?:{quoted}|{letter})[^"]*+)*+"')
        self._record = re.compile(f'((?:[^"\n]++|{quoted}|")*+)\n')
        self.filler = f'{self.sep} \t"'  # all that an empty row holds
        self._empty = re.compile(f"\n[{re.escape(self.filler)}]*+\n")

    def whole_records(self, chunk: Chunk) -> tuple[Chunk, Chunk]:
        """The records before any quote that is still open or is stray, and the lines that are left."""
        text = chunk.text
        is_padded = '"' in text and " " in text and re.search('"(?: |(?<= "))', text)
        if is_padded or self.sep in (SPACES, _STAND_IN):
            pieces = self._padded.split(text) if '"' in text else [text]  # every other one is quoted
            pieces[::2] = map(self._with_plain_separators, pieces[::2])
            text = "".join(pieces).removeprefix(" ")
        end = len(text.rstrip("\n"))  # Empty lines are left too: at the end of a file they are no rows.
        end += end > 0
        while '"' in text and (bad := self._bad_quote.match(text, 0, end)):
            end = text.rfind("\n", 0, bad.end()) + 1
        return chunk._replace(text=text).cut(end)

    def records(self, chunk: Chunk) -> Iterator[tuple[int, str]]:
        """Each record, with the line on which it begins."""
        text, lines, at = chunk.text, chunk.lines.tolist(), 0
        for record in self._record.findall(text) if '"' in text else text.split("\n")[:-1]:
            yield lines[at], record
            at += 1 + record.count("\n")

    def width(self, record: str) -> int:
        return 1 + (self._quoted.sub("", record) if '"' in record else record).count(self.sep)

    def has_empty_row(self, text: str) -> bool:
        return bool(self._empty.search("\n" + text))

    def rows(self, chunk: Chunk, part: slice = slice(None)) -> list[Row]:
        """The rows that are not empty, or a part of them, whatever their widths."""
        by_width, found = defaultdict(list), []
        for line, text in [each for each in self.records(chunk) if each[1].strip(self.filler)][part]:
            by_width[self.width(text)].append((line, text))
        for width, records in by_width.items():
            lines, texts = zip(*records, strict=True)
            columns = self.parse("\n".join([*texts, ""]), width, dict.fromkeys(range(width), pa.string()))
            rows = zip(lines, texts, *(column.to_pylist() for column in columns), strict=True)
            found += [Row(line, cells, text[0] == '"') for line, text, *cells in rows]
        return sorted(found)

    def parse(
        self, text: str, width: int, types: Mapping[int, pa.DataType], **marks: object
    ) -> list[pa.Array]:
        """The columns in `types`. A row of another width, or a cell of another type, is ArrowInvalid."""
        data, names = text.encode(), list(map(str, range(width)))
        wanted = {names[place]: kind for place, kind in types.items()}
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
            csv.ParseOptions(delimiter=self.sep, newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(include_columns=list(wanted), column_types=wanted, check_utf8=False, **marks),
        )
        return [chunk for column in table.columns for chunk in column.chunks]  # one block, so one chunk each

    def _with_plain_separators(self, text: str) -> str:
        if self.sep != SPACES:
            return text.replace(self._written, self.sep)
        return re.sub("  +", " ", text.replace("\t", " ")).replace(" \n", "\n").replace("\n ", "\n")


def ragged(label: str, line: int, fields: int, width: int, options: ReadOptions) -> InputError:
    advice = f"{options.how_to_skip(line)}, or set {option('sep')}, {option('header')} or {option('names')}"
    return InputError(f"{label}, line {line}: {fields} fields where the table has {width}; {advice}")
