"""`trials=`: settings that are listed one by one, as a random search gives them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from itertools import islice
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
    rows = [{name: value for name, value in row.items() if not _is_nan(value)} for row in rows]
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


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _identity(value: Any) -> Hashable:
    if isinstance(value, tuple | list):
        return tuple(map(_identity, value))
    try:
        hash(value)
    except TypeError:
        return id(value)
    return (value,)


def _cells(column: Any) -> list[Any]:
    """Of pandas, polars or pyarrow."""
    import pandas as pd

    cells = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    return [None if pd.isna(cell) is True else cell for cell in cells]
