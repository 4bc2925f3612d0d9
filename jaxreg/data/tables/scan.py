"""DuckDB's parallel scan of a large delimited file. Nothing is guessed and no bad row is passed over."""

import glob
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from jaxreg.data.tables.arrow import from_arrow
from jaxreg.data.tables.cells import BOOLEANS
from jaxreg.data.tables.layout import TOTALS
from jaxreg.data.tables.source import Block, rows_per_block

if TYPE_CHECKING:
    from jaxreg.data.tables.delimited import Delimited

THREADS = min(os.cpu_count() or 1, 8)  # each one holds buffers
SETTINGS: dict = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": THREADS,
}
BUFFER_BYTES = 8_000_000  # the default, 32 MB, takes far more memory


class Irregular(Exception):
    """The rows not yet delivered need a closer look."""


def scan(file: "Delimited", places: Sequence[int], numbers: frozenset[int]) -> Iterator[Block]:
    width, first = len(file.names), file.first_rows[0]
    # DuckDB would refuse true and false as numbers.
    numbers -= {
        j for row in file.first_rows for j, cell in enumerate(row) if cell.strip().lower() in BOOLEANS
    }
    row_bytes = sum(len(file.sep.join(row)) + 1 for row in file.first_rows) / len(file.first_rows)
    expected_rows = file.size * (2.5 if file.compressor else 1) / row_bytes
    # A text cell may become a Python string, and may take up most of its row.
    row_cost = len(places) + sum(10 + row_bytes / 8 for place in places if place not in numbers)
    batch_rows = rows_per_block(row_cost)
    selected = ", ".join(f"c{place}" for place in places) or "1"
    query = f"SELECT {selected} FROM {_read_csv(file, numbers, sorted(file.spelling.missing))}"
    # DuckDB keeps some spent buffers until it meets its limit, so without one memory grows with the file.
    # Text points into those buffers, and so needs more of them.
    limit = f"{(48 if numbers.issuperset(places) else 128) + THREADS * (32 + width // 5)}MB"
    try:
        with duckdb.connect(config={**SETTINGS, "memory_limit": limit}) as connection:
            connection.execute("SET enable_progress_bar = false; SET streaming_buffer_size = '16MB'")
            # The two parsers must agree on where the data starts and how it splits.
            found = connection.sql(f"FROM {_read_csv(file, frozenset(), [''])} LIMIT 1").fetchall()
            if [(cell or "").strip() for row in found for cell in row] != [c.strip() for c in first[:width]]:
                raise Irregular
            rows = 0
            for batch in connection.sql(f"{query} WHERE {_regular(width, numbers)}").to_arrow_reader(
                batch_rows
            ):
                rows += batch.num_rows
                columns = [from_arrow(array, file.spelling) for array in batch.columns[: len(places)]]
                yield Block(columns, batch.num_rows, min(rows / expected_rows, 0.99))
    except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
        raise Irregular from error


def _quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _read_csv(file: "Delimited", numbers: frozenset[int], missing: list[str]) -> str:
    types = ", ".join(f"c{j}: '{'DOUBLE' if j in numbers else 'VARCHAR'}'" for j in range(len(file.names)))
    return f"""read_csv({_quote(glob.escape(str(file.path.absolute())))}, columns = {{{types}}},
        auto_detect = false, hive_partitioning = false, strict_mode = true, header = false,
        skip = {file.lines_above}, delim = {_quote(file.sep)}, quote = '"', escape = '"',
        decimal_separator = '{file.spelling.decimal}', nullstr = [{", ".join(map(_quote, missing))}],
        compression = '{file.compressor or "none"}', buffer_size = {BUFFER_BYTES})"""


def _regular(width: int, numbers: frozenset[int]) -> str:
    """A test that fails the query on a row that may be empty or a total, and passes every other."""
    total = "false" if 0 in numbers else f"c0 IN ({', '.join(map(_quote, TOTALS))})"
    has_number = f"c{min(numbers)} IS NOT NULL" if numbers else "false"
    cells = ", ".join(f"c{place}" for place in range(width))
    return f"""CASE WHEN {total} THEN error('total') WHEN {has_number} THEN true
        WHEN regexp_matches(concat({cells}), '[!-~\\pL]') THEN true ELSE error('empty') END"""
