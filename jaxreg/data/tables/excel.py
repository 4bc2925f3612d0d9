"""One sheet of an Excel or OpenDocument workbook, read as the CSV that it would be saved as."""

from dataclasses import replace
from functools import partial

from python_calamine import CalamineSheet, CalamineWorkbook

from jaxreg.data.reading import ReadOptions
from jaxreg.data.tables.cells import SOFT_BREAK, Spelling
from jaxreg.data.tables.delimited import Delimited
from jaxreg.data.tables.files import File
from jaxreg.errors import InputError, listing, option


def open_sheet(file: File, options: ReadOptions) -> Delimited:
    with file.open("cannot be read as a workbook (if it is a zip archive of text files, unpack it)") as raw:
        workbook = CalamineWorkbook.from_filelike(raw)
        sheet = _pick_sheet(workbook, file.label, options.sheet)
    write, rows = Spelling(options).write, [()] * (sheet.start or (0, 0))[0] + sheet.to_python()
    lines = (",".join(_quoted(write(value)) for value in row) + "\n" for row in rows)
    text = File(file.label, lambda copy: copy.writelines(map(str.encode, lines)))
    return Delimited(text, replace(options, sep=",", encoding=None))


def _quoted(cell: str) -> str:
    """On one line, so that lines are numbered as the sheet's rows are."""
    return '"' + cell.replace('"', '""').replace("\n", SOFT_BREAK) + '"'


def _pick_sheet(workbook: CalamineWorkbook, label: str, wanted: str | int | None) -> CalamineSheet:
    names, load = workbook.sheet_names, partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if wanted is None:  # A single column of words is notes.
        filled = [sheet for sheet in map(load, names) if sheet.height]
        tables = [s for s in filled if s.width > 1 or any(not isinstance(v, str) for (v,) in s.to_python())]
        found = tables or filled or [load(names[0])]
    else:
        choices = {str(place): name for place, name in enumerate(names, 1)}
        choices |= {name.strip().casefold(): name for name in names if isinstance(wanted, str)}
        found = [load(name)] if (name := choices.get(str(wanted).strip().casefold())) else []
    if len(found) != 1:
        advice = f"pick one with {option('sheet')}, by its name or its position counted from 1"
        raise InputError(f"{label} has the sheets {listing(names)}; {advice}")
    return found[0]
