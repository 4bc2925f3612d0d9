"""One sheet of an Excel or OpenDocument workbook."""

from collections.abc import Generator
from functools import partial
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from jaxreg.data.tables.cells import Spelling
from jaxreg.data.tables.layout import Row, RowSource, take_top
from jaxreg.data.tables.source import ReadOptions
from jaxreg.errors import InputError


class Sheet(RowSource):
    def __init__(self, path: Path, label: str, options: ReadOptions) -> None:
        self.spelling = Spelling(options.decimal, options.na_values)
        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
                self.sheet = _pick_sheet(workbook, label, options.sheet)
        except CalamineError as error:
            advice = "if it is a zip archive of text files, unpack it"
            raise InputError(f"{label} cannot be read as a workbook ({error}); {advice}") from None
        super().__init__(label, take_top(self.rows()), self.spelling, options.header)

    def rows(self) -> Generator[Row]:
        top, _ = self.sheet.start or (0, 0)
        for line, values in enumerate(self.sheet.to_python(), top + 1):
            row = [self.spelling.write(value) for value in values]
            if any(map(str.strip, row)):
                yield line, row

    def fraction_read(self, line: int) -> float:
        return line / (self.sheet.total_height + 1)


def _has_numbers(sheet: CalamineSheet) -> bool:
    return any(isinstance(value, int | float) for row in sheet.to_python() for value in row)


def _pick_sheet(workbook: CalamineWorkbook, label: str, wanted: str | int | None) -> CalamineSheet:
    names, load = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if wanted is None:
        filled = [sheet for sheet in map(load, names) if sheet.height]
        if len(filled) > 1:  # a single column of words is a page of notes
            filled = [sheet for sheet in filled if sheet.width > 1 or _has_numbers(sheet)] or filled
        if len(filled) > 1:
            listed = ", ".join(repr(sheet.name) for sheet in filled)
            raise InputError(f"{label} has data in sheets {listed}; pick one with --sheet")
        if not filled:
            raise InputError(f"{label} is empty")
        return filled[0]
    for name in names:
        if isinstance(wanted, str) and name.strip().casefold() == wanted.strip().casefold():
            return load(name)
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return load(names[int(wanted) - 1])
    choices = f"{', '.join(map(repr, names))}, or a position counted from 1"
    raise InputError(f"{label} has no sheet {wanted!r}; --sheet takes {choices}")
