"""One sheet of an Excel or OpenDocument workbook, read as the CSV that it would be saved as."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.cells import Spelling, tidy
from jaxreg.data.tables.delimited import Delimited
from jaxreg.data.tables.files import File
from jaxreg.data.tables.text import Chunk
from jaxreg.errors import InputError, listing, option


class Sheet(Delimited):
    def __init__(self, file: File, options: ReadOptions) -> None:
        try:
            with file.open() as raw, CalamineWorkbook.from_filelike(raw) as workbook:
                sheet = _pick_sheet(workbook, file.label, options.sheet)
        except CalamineError as error:
            advice = "if it is a zip archive of text files, unpack it"
            raise InputError(f"{file.label} cannot be read as a workbook ({error}); {advice}") from None
        write = Spelling(options).write
        self.first_line = 1 + (sheet.start or (0, 0))[0]
        self.records = [",".join(_quoted(write(value)) for value in row) + "\n" for row in sheet.to_python()]
        super().__init__(file, replace(options, sep=","))

    def lines(self, size: int) -> Iterator[Chunk]:
        step = 1 + size // max(map(len, self.records), default=1)
        lines = range(self.first_line, self.first_line + len(self.records))
        for at in range(0, len(lines), step):
            yield Chunk(
                "".join(self.records[at : at + step]), lines[at : at + step], (at + step) / len(lines)
            )


def _quoted(cell: str) -> str:
    """A line break within a cell is written as CR, so that each row of the sheet stays one line."""
    return '"' + tidy(cell).replace('"', '""').replace("\n", "\r") + '"'


def _pick_sheet(workbook: CalamineWorkbook, label: str, wanted: str | int | None) -> CalamineSheet:
    names, load = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if wanted is None:
        filled = [sheet for sheet in map(load, names) if sheet.height]
        tables = [sheet for sheet in filled if not _is_notes(sheet)] or filled or [load(names[0])]
        if len(tables) > 1:
            listed = listing([sheet.name for sheet in tables])
            raise InputError(f"{label} has data in sheets {listed}; pick one with {option('sheet')}")
        return tables[0]
    choices = {str(place): name for place, name in enumerate(names, 1)}
    choices |= {name.strip().casefold(): name for name in names if isinstance(wanted, str)}
    if name := choices.get(str(wanted).strip().casefold()):
        return load(name)
    takes = f"{option('sheet')} takes {listing(names)}, or a position counted from 1"
    raise InputError(f"{label} has no sheet {wanted!r}; {takes}")


def _is_notes(sheet: CalamineSheet) -> bool:
    return sheet.width == 1 and all(isinstance(value, str) for (value,) in sheet.to_python())
