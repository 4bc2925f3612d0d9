"""Bytes as numbered chunks of lines."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from xopen import xopen

from jaxreg.data.tables.files import File
from jaxreg.errors import InputError, option

SKIPPED = "\x1e"  # stands for a line that is passed over, so that the others keep their numbers


class Chunk(NamedTuple):
    text: str  # whole lines
    lines: range
    done: float  # the fraction of the file read so far


def decoded(file: File, encoding: str, size: int) -> Iterator[Chunk]:
    line = 1
    with file.open() as raw:
        try:
            with xopen(raw, "rt", encoding=encoding, threads=0) as stream:
                while text := stream.read(size).removeprefix("\ufeff") + stream.readline():
                    if line == 1 and "\0" in text[:9]:  # UTF-16 without its byte order mark is valid UTF-8
                        raise UnicodeError
                    text += "" if text.endswith("\n") else "\n"
                    count = np.count_nonzero(np.frombuffer(text.encode(), "u1") == ord("\n"))  # 4× str.count
                    yield Chunk(text, range(line, line := line + int(count)), raw.tell() / file.size)
        except (UnicodeError, LookupError):
            advice = f"name its encoding with {option('encoding')} (such as cp1252, gbk or utf-16)"
            raise InputError(f"{file.label} is not {encoding!r} text; {advice}") from None
        except Exception as error:  # each decompressor has errors of its own
            raise InputError(f"{file.label} is cut short or damaged: {error}") from None


def without(chunk: Chunk, skipped: Iterable[range]) -> Chunk:
    text, lines, done = chunk
    spans = [range(max(span.start, lines.start), min(span.stop, lines.stop)) for span in skipped]
    if not any(spans):
        return chunk
    parts = text.split("\n")
    for span in filter(None, spans):
        parts[span.start - lines.start : span.stop - lines.start] = [SKIPPED] * len(span)
    leading = next(count for count, part in enumerate(parts) if part != SKIPPED)
    return Chunk("\n".join(parts[leading:]), lines[leading:], done)
