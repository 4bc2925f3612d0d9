"""A text file as chunks of numbered lines, and the records in them.

pyarrow takes only whole records of one width, and it lets a stray quote swallow rows in silence. So the
quotes are followed here too, to cut the text in the right places and to judge its layout.
"""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from xopen import xopen

from jaxreg.data.tables.arrow import own_stream
from jaxreg.data.tables.files import File
from jaxreg.errors import InputError, option

SPACES = " "  # as a separator, any run of spaces and tabs


class Chunk(NamedTuple):
    text: str = ""  # whole lines
    lines: np.ndarray = np.arange(0)  # their numbers in the file
    done: float = 0  # the fraction of the file read so far


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]


def decoded(file: File, encoding: str, skipped: Sequence[range], size: int) -> Iterator[Chunk]:
    """About `size` characters at a time, less the lines that are skipped."""
    with file.open("is cut short or damaged") as raw:
        source, line, total = io.BufferedReader(own_stream(raw)), 1, raw.seek(0, io.SEEK_END)
        try:
            with xopen(source, "rt", encoding=encoding, threads=0) as stream:
                while text := stream.read(size).removeprefix("\ufeff") + stream.readline():
                    if line == 1 and "\0" in text[:9]:  # UTF-16 without its byte order mark is valid UTF-8
                        raise UnicodeError
                    text += "" if text.endswith("\n") else "\n"
                    count = np.count_nonzero(np.frombuffer(text.encode(), "u1") == ord("\n"))  # 4× str.count
                    lines = np.arange(line, line := line + int(count))
                    kept = np.all([(lines < span.start) | (lines >= span.stop) for span in skipped], axis=0)
                    if not kept.all():
                        text, lines = "".join(compress(io.StringIO(text), kept)), lines[kept]
                    yield Chunk(text, lines, raw.tell() / total)
        except (UnicodeError, LookupError):
            advice = f"name its encoding with {option('encoding')} (such as cp1252, gbk or utf-16)"
            advice += ", or if it is of another format, save it as CSV or Parquet"
            raise InputError(f"{file.label} is not {encoding!r} text; {advice}") from None


class Dialect:
    def __init__(self, sep: str) -> None:
        self._written, self.sep = sep, sep if sep.isascii() else "\x1f"  # pyarrow takes one byte
        self.filler = f'{self.sep} \t"\n'  # all that empty rows hold
        edge = re.escape(self.sep + ("\t" if sep == SPACES else sep)) + "\n"
        self.empty = re.compile(f"\n[{re.escape(self.filler[:-1])}]*+\n")
        inside = '[^"]*+(?:""[^"]*+)*+'
        # Within a cell, as in 5" nail, a quote is a letter. One that spans lines must close at a cell's end.
        quote = f'(?<=[^{edge}])"|"{inside}"(?= *[{edge}])|"(?:[^"\n]|"")*+"'
        self._record = re.compile(f'((?:[^"\n]++|{quote})*+)\n|(?s:.+)')
        self._cell = re.compile(f'(?:"({inside})")?([^{edge}]*+)[{edge}]')
        self._padded = re.compile(rf'(?<![^{edge}])(?:(?![{edge}])[ \t])*+("{inside}(?:"|\Z))')

    def plain(self, text: str) -> str:
        """The text with separators of one byte, and nothing between a separator and a quote."""
        if self.sep == self._written != SPACES and not ('"' in text and ' "' in text):
            return text
        pieces = self._padded.split(text) if '"' in text else [text]  # every other one is quoted
        pieces[::2] = map(self._with_plain_separators, pieces[::2])
        return "".join(pieces).removeprefix(" ")

    def end_of_records(self, text: str) -> int:
        """Where the whole records end. Empty lines after them do not count, since a file may end in some."""
        if (quote := text.rfind('"')) >= 0 and text[quote - 1] in f'{self.sep}"\n':  # Others leave none open.
            *_, last = self._record.finditer(text)
            text = text if last[1] is not None else text[: last.start()]
        return (end := len(text.rstrip("\n"))) and end + 1

    def records(self, chunk: Chunk) -> Iterator[tuple[int, str | None]]:
        """Each record, with the line on which it begins. None is all that follows a stray or open quote."""
        text, lines, at = self.plain(chunk.text), chunk.lines.tolist(), 0
        found = (match[1] for match in self._record.finditer(text)) if '"' in text else text.split("\n")[:-1]
        for record in found:
            yield lines[at], record
            at += 1 + (record or "").count("\n")

    def rows(self, chunk: Chunk, part: slice = slice(None)) -> list[Row]:
        """The rows that are not empty, or a part of them."""
        filled = [(line, text) for line, text in self.records(chunk) if text and text.strip(self.filler)]
        return [Row(line, text, self.cells(text)) for line, text in filled[part]]

    def cells(self, record: str) -> list[str]:
        if '"' not in record:
            return record.split(self.sep)
        return [quoted.replace('""', '"') + rest for quoted, rest in self._cell.findall(record + "\n")]

    def _with_plain_separators(self, text: str) -> str:
        if self.sep != SPACES:
            return text.replace(self._written, self.sep)
        return re.sub("  +", " ", text.replace("\t", " ")).replace(" \n", "\n").replace("\n ", "\n")
