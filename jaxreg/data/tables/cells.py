"""What one cell means: missing, a number, or text. Every format goes by these rules."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

MISSING = ("", "?", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "NaT")
BOOLEANS = {"true": 1.0, "false": 0.0}

_DIGITS = r"(\d{1,3}([\s,.'’]\d{2,3})*[\s,.'’]\d{3}([.,]\d+)?|\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
_CURRENCY = r"([A-Z]{0,2}[$€£¥￥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|Rs\.?|kr\.?)"
_UNIT = r"(?!st$|nd$|rd$|th$)((sq\.?|square|cubic) )?[^\d\s()]{1,12}[23]?"
# A number as people decorate it: thousands marks, a currency, a bound, a unit.
QUANTITY = re.compile(rf"[-+−<>~(']?({_CURRENCY}\s?)?[-+−]?{_DIGITS}\s?(?P<unit>{_UNIT})?\)?|[-+]?(?i:inf)")


class Text(NamedTuple):
    """A column of text: row i holds `values[codes[i]]`, or `values[i]` if there are no codes."""

    values: Sequence[str]
    codes: np.ndarray | None = None

    def spread(self, converted: np.ndarray) -> np.ndarray:
        return converted if self.codes is None else converted[self.codes]


Cells = np.ndarray | Text  # an array is float64 or datetime64


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()


class Spelling:
    """How one source writes its numbers and missing values."""

    def __init__(self, decimal: str | None, na_values: Iterable[str], guess: str = ".") -> None:
        self.decimal = decimal or guess
        self.missing = frozenset([*MISSING, *map(tidy, na_values)])
        # Only the user's word on the decimal mark makes the other mark safe to drop.
        marks = r"[\s'’,]" if self.decimal == "." else r"[\s'’.]"
        grouped = rf"[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{self.decimal}]\d+)?"
        self._grouped, self._marks = re.compile(grouped) if decimal else None, re.compile(marks)
        self.missing_numbers = []
        for word in na_values:
            with suppress(ValueError):
                number = float(word.replace(self.decimal, "."))
                self.missing_numbers.append(number)
                if not number.is_integer():  # as a float32 column holds it
                    self.missing_numbers.append(float(np.float32(number)))

    def number(self, cell: str) -> float:
        """NaN if missing. Raises ValueError for anything but a number."""
        cell = tidy(cell)
        if cell in self.missing:
            return math.nan
        if self._grouped and self._grouped.fullmatch(cell):
            cell = self._marks.sub("", cell)
        if self.decimal == "," and "." in cell:
            raise ValueError(cell)
        return float(cell.replace(self.decimal, ".").replace("−", "-"))

    def plain_numbers(self, cells: Sequence[str]) -> np.ndarray | None:
        """A short cut for cells that are all plain numbers or missing."""
        if self.decimal == ",":
            if "." in "".join(cells):
                return None
            cells = [cell.replace(",", ".") for cell in cells]
        with suppress(ValueError):
            return np.fromiter(map(float, cells), float, len(cells))
        with suppress(ValueError):
            return np.array([math.nan if cell in self.missing else float(cell) for cell in cells])
        return None

    def is_missing(self, cell: str) -> bool:
        if self.missing_numbers:
            with suppress(ValueError):
                return cell in self.missing or self.number(cell) in self.missing_numbers
        return cell in self.missing

    def masked(self, numbers: np.ndarray) -> np.ndarray:
        if not self.missing_numbers:
            return numbers
        return np.where(np.isin(numbers, self.missing_numbers), np.nan, numbers)

    def write(self, value: object) -> str:
        """A typed value as this source would spell it, so that mixed columns follow the rules for text."""
        if isinstance(value, float | np.floating):
            return str(value).removesuffix(".0").replace(".", self.decimal)
        return str(value)

    def text(self, cells: Cells) -> Text:
        if isinstance(cells, Text):
            return cells
        values, codes = np.unique(cells, return_inverse=True)
        if cells.dtype.kind == "M":
            return Text(np.datetime_as_string(values, unit="auto").tolist(), codes)
        return Text([self.write(value) for value in values.tolist()], codes)
