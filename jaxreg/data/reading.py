"""The file options: as the keywords of a public function, and as the reader takes them."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from jaxreg.errors import InputError, option, refuse_unknown

Words = str | float | Sequence[str | float]


class FileOptions(TypedDict, total=False):
    sep: str | None
    decimal: str | None
    encoding: str | None
    na_values: Words | None
    keep_na: Words | None
    date_format: str | None
    sheet: str | int | None
    header: bool | None
    names: Sequence[str] | None
    skip_lines: str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class ReadOptions:
    """Settings for what a file leaves ambiguous. None means judge from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na_values: tuple[str, ...] = ()
    keep_na: tuple[str, ...] = ()
    date_format: str | None = None
    sheet: str | int | None = None
    header: bool | None = None
    names: tuple[str, ...] = ()
    skip_lines: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}")
        if self.header not in (None, True, False) or type(self.header) is int:  # to pandas, 0 means True
            raise InputError(f"{option('header')} must be True or False, not {self.header!r}")

    @property
    def skipped(self) -> list[range]:
        """The numbers of the lines to pass over."""
        return [_lines(span) for spans in self.skip_lines for span in spans.split(",")]

    def how_to_skip(self, line: int) -> str:
        """For a message. The option that it spells keeps the lines that are skipped already."""
        spans = ",".join([*self.skip_lines, str(line)])
        ranges = f"or a range: 1-{line}, {line}-; a glob loses those lines in every file"
        return f"pass over the line with {option('skip_lines', spans)} ({ranges})"


READ_OPTIONS = tuple(field.name for field in fields(ReadOptions))


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    refuse_unknown(given, READ_OPTIONS)
    lists = {name: _words(given.get(name)) for name in ("na_values", "keep_na", "names", "skip_lines")}
    return ReadOptions(**{**given, **lists})


def _words(given: object) -> tuple[str, ...]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return () if given is None else (str(given),)


def _lines(span: str) -> range:
    if match := re.fullmatch(r"(\d+)(-(\d*))?", span.replace(" ", "")):
        first = int(match[1])
        last = int(match[3] or sys.maxsize) if match[2] else first
        if 1 <= first <= last:
            return range(first, last + 1)
    raise InputError(f"{option('skip_lines')} has {span!r}; it takes lines counted from 1, as in 2,5-7,40-")
