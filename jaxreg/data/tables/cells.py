"""What one cell means: missing, a number, or text. Every format goes by these rules."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from jaxreg.data.reading import ReadOptions
from jaxreg.errors import option

MISSING = ("", "?", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "NaT")
BOOLEANS = {"true": 1.0, "false": 0.0}
SOFT_BREAK = "\v"  # a line break in a cell that is none in the file
_BREAK = re.compile(f"\r\n?|{SOFT_BREAK}")

_DIGITS = r"[-+−]?(\d{1,3}([\s,.'’]\d{2,3})*[\s,.'’]\d{3}([.,]\d+)?|\d++[.,]?\d*+|[.,]\d+)([eE][-+]?\d+)?"
CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥￥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|Rs\.?|kr\.?")
_UNIT = r"(?!st$|nd$|rd$|th$|[QH]\d$|[-+.:/_])((sq\.?|square|cubic) )?[^\d\s(),;|]{1,12}[23]?"
_DURATION = re.compile(r"(-?\d+) days?,? \+?(\d\d?):(\d\d):(\d\d\.?\d*)")  # as pandas writes one
# A number as people decorate it: a bound, a currency, thousands marks, a unit.
QUANTITY = re.compile(
    rf"(?P<sign>[-+−<>~(']?)((?P<currency>{CURRENCY.pattern})\s?)?(?P<digits>{_DIGITS})\s?"
    rf"(?P<unit>{_UNIT})?(?P<after>[-+)]?)|[-+]?(?i:inf)|{_DURATION.pattern}"
)
DECIMAL = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a fraction, or thousands
# Just what the parser of text files takes for a number, C's nan(ind) included.
_PLAIN = r"(?i)[-+]?((\d++[.]?\d*+|[.]\d+)(e[-+]?\d+)?|inf(inity)?|nan(\(\w*\))?)"


class Text(NamedTuple):
    """A column of text: row i holds `values[codes[i]]`. A value may be in no row."""

    values: Sequence[str]
    codes: np.ndarray


Cells = np.ndarray | Text  # an array is float64 or datetime64


def tidy(text: str) -> str:
    return _BREAK.sub("\n", unicodedata.normalize("NFC", text)).strip()


def unit_of(quantity: re.Match[str]) -> str:
    return (quantity["currency"] or "") + (quantity["unit"] or "")


def how_to_mark() -> str:
    return f"name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}"


class Spelling:
    """How one source writes its numbers and missing values."""

    def __init__(self, options: ReadOptions, guess: str = ".") -> None:
        self.decimal, self._is_told = options.decimal or guess, bool(options.decimal)
        self.missing = frozenset([*MISSING, *map(tidy, options.na_values)])
        self._plain = re.compile(_PLAIN.replace(".", self.decimal))
        self._mark = mark = r"[\s'’,]" if self.decimal == "." else r"[\s'’.]"
        self._grouped = re.compile(rf"[-+]?[1-9]\d?\d?({mark}\d\d\d?)*{mark}\d{{3}}([{self.decimal}]\d+)?")
        self.missing_numbers: list[float] = []
        for word in options.na_values:
            with suppress(ValueError):
                # A saved model meets its marks in other formats. Only 1,000 depends on this one's.
                number = float(word.replace(self.decimal if AMBIGUOUS.fullmatch(word) else ",", "."))
                single = number if number.is_integer() else float(np.float32(number))  # as float32 holds it
                self.missing_numbers += [number, single]

    def number(self, cell: str, unit: str = "") -> float:
        """Raises ValueError, with the reason, for anything but a number in that unit."""
        if unit:
            if not (quantity := QUANTITY.fullmatch(cell)) or unit_of(quantity) != unit:
                raise ValueError(f"is not a number in {unit!r}, as the others are")
            cell = quantity["sign"] + quantity["digits"] + quantity["after"]
        # Thousands marks are safe to drop on the user's word, or from money, which has no three decimals.
        digits, is_money = cell.replace("−", "-"), CURRENCY.fullmatch(unit)
        if (self._is_told or is_money) and self._grouped.fullmatch(digits):
            digits = re.sub(self._mark, "", digits)
        is_doubtful = is_money and not self._is_told and AMBIGUOUS.fullmatch(digits)
        if self._plain.fullmatch(digits) and not is_doubtful:
            return float(digits.replace(",", ".").partition("(")[0])
        if duration := _DURATION.fullmatch(cell):
            return float(np.array(duration.groups(), float) @ [86400, 3600, 60, 1] / 86400)
        has_marks = re.fullmatch(_DIGITS, cell)
        raise ValueError(f"is not a plain number: {how_to_mark()}" if has_marks else "is not a number")

    def is_plain(self, cell: str) -> bool:
        return cell.strip() in self.missing or bool(self._plain.fullmatch(cell.strip()))

    def value(self, cell: str) -> float | str:
        """What the cell stands for, however it is spelt."""
        try:
            return self.number(cell)
        except ValueError:
            return BOOLEANS.get(cell.lower(), cell)

    def is_missing(self, cell: str) -> bool:
        return cell in self.missing or bool(self.missing_numbers and self.value(cell) in self.missing_numbers)

    def masked(self, numbers: np.ndarray) -> np.ndarray:
        marks = self.missing_numbers
        return np.where(np.isin(numbers, marks), np.nan, numbers) if marks else numbers

    def write(self, value: object) -> str:
        """A typed value as this source would spell it, so that mixed columns follow the rules for text."""
        if isinstance(value, str):
            return tidy(value)
        if isinstance(value, timedelta):
            value = value / timedelta(days=1)
        if isinstance(value, float | np.floating):
            return "" if math.isnan(value) else str(value).removesuffix(".0").replace(".", self.decimal)
        return "" if value is None else str(value).strip()

    def coded(self, values: Iterable[object], codes: np.ndarray) -> Text:
        """A code of −1 or NaN is a missing value."""
        spelt = [*map(self.write, values), ""]
        return Text(spelt, np.where(codes >= 0, codes, np.int64(len(spelt) - 1)).astype(int))

    def text(self, cells: Cells) -> Text:
        if isinstance(cells, Text):
            return cells
        values, codes = np.unique(cells, return_inverse=True)
        return self.coded(np.datetime_as_string(values, "auto") if cells.dtype.kind == "M" else values, codes)
