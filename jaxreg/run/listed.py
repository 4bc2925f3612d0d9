"""`trials=`: settings that are listed one by one, as a random search gives them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import islice
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.errors import InputError, option

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices
    from jaxreg.run.arguments import Listed

UNUSED = -1  # in place of a value's index, for a trial that has no such setting


def as_rows(trials: Listed, most: int) -> list[Mapping[str, Any]]:
    """A table's empty cell leaves that option as it would be."""
    if hasattr(trials, "columns"):
        names = [str(name) for name in getattr(trials, "column_names", trials.columns)]
        columns = [_cells(trials[name]) for name in names]  # type: ignore[index]
        trials = (
            {name: cell for name, cell in zip(names, row, strict=True) if cell is not None}
            for row in zip(*columns, strict=True)
        )
    rows = list(islice(trials, most + 1)) if np.iterable(trials) else []  # type: ignore[arg-type]
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError(
            f"{option('trials')} must be a list of dicts of options, or a table with a row for each"
        )
    if len(rows) > most:
        raise InputError(f"{option('trials')} lists over {most:,} trials, which is the limit")
    return rows


def as_axes(rows: list[Mapping[str, Any]]) -> tuple[dict[str, list[Any]], dict[str, Indices]]:
    """The distinct values of each option, and which of them each trial takes."""
    axes: dict[str, list[Any]] = {}
    indices: dict[str, Indices] = {}
    seen: dict[tuple[str, Hashable], int] = {}
    for trial, row in enumerate(rows):
        for name, value in row.items():
            if name not in axes:
                axes[name], indices[name] = [], np.full(len(rows), UNUSED)
            indices[name][trial] = seen.setdefault((name, _identity(value)), len(axes[name]))
            if indices[name][trial] == len(axes[name]):
                axes[name].append(value)
    return axes, indices


def _identity(value: Any) -> Hashable:
    if isinstance(value, tuple | list):
        return tuple(map(_identity, value))
    return (isinstance(value, float), value) if isinstance(value, Number | str | np.generic) else id(value)


def _cells(column: Any) -> list[Any]:
    """Of pandas, polars or pyarrow."""
    import pandas as pd

    cells = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    cells = [None if pd.isna(cell) is True else cell for cell in cells]
    # pandas makes floats of whole numbers, to have room for an empty cell.
    were_whole = None in cells and all(
        cell is None or (isinstance(cell, float) and cell.is_integer()) for cell in cells
    )
    return [cell if cell is None or not were_whole else int(cell) for cell in cells]
