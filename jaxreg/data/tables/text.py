"""Bytes as chunks of numbered lines."""

import io
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from xopen import xopen

from jaxreg.data.tables.files import File
from jaxreg.errors import InputError, option


class Chunk(NamedTuple):
    text: str = ""  # whole lines
    lines: np.ndarray = np.arange(0)  # their numbers in the file
    done: float = 0  # the fraction of the file read so far

    def then(self, later: "Chunk") -> "Chunk":
        return Chunk(self.text + later.text, np.concatenate([self.lines, later.lines]), later.done)

    def without(self, skipped: Sequence[range]) -> "Chunk":
        kept = np.all([(self.lines < span.start) | (self.lines >= span.stop) for span in skipped], axis=0)
        if kept.all():
            return self
        return Chunk("".join(compress(io.StringIO(self.text), kept)), self.lines[kept], self.done)

    def cut(self, at: int) -> tuple["Chunk", "Chunk"]:
        """Before and after a position that begins a line."""
        count = len(self.lines) - self.text.count("\n", at)
        before = Chunk(self.text[:at], self.lines[:count], self.done)
        return before, Chunk(self.text[at:], self.lines[count:], self.done)


def decoded(file: File, encoding: str | None, skipped: Sequence[range], size: int) -> Iterator[Chunk]:
    """About `size` characters at a time, less the lines that are skipped."""
    encoding, line = encoding or "utf-8", 1
    with file.open("is cut short or damaged") as raw:
        source = io.BufferedReader(raw.get_stream(0, total := raw.size()))
        try:
            with xopen(source, "rt", encoding=encoding, threads=0) as stream:
                while text := stream.read(size).removeprefix("\ufeff") + stream.readline():
                    if line == 1 and "\0" in text[:9]:  # UTF-16 without its byte order mark is valid UTF-8
                        raise UnicodeError
                    text += "" if text.endswith("\n") else "\n"
                    count = np.count_nonzero(np.frombuffer(text.encode(), "u1") == ord("\n"))  # 4× str.count
                    lines = np.arange(line, line := line + int(count))
                    yield Chunk(text, lines, raw.tell() / total).without(skipped)
        except (UnicodeError, LookupError):
            advice = f"name its encoding with {option('encoding')} (such as cp1252, gbk or utf-16)"
            raise InputError(f"{file.label} is not {encoding!r} text; {advice}") from None
