"""The target and the weights: each a column of the table, or a vector that is paired with its rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from jaxreg.data.arrays import ArrayTable, as_vector, is_pandas, is_table
from jaxreg.data.tables import Column, Table
from jaxreg.errors import InputError, listing, option

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array

Side: TypeAlias = "Column | Array | None"

# Stands for y where there is none: in `predict` and in `fit_scaler`.
NO_TARGET = object()
_SAMPLE_ROWS = 10_000


def find_side(table: Table | ArrayTable, value: object, argument: str) -> Side:
    if value is None or value is NO_TARGET:
        return None
    if not isinstance(value, str | int):
        return as_vector(value, argument)
    if (name := table.find(str(value))) is None:
        raise InputError(
            f"{option(argument)}: there is no column {value!r}. The columns are {listing(table.names)}"
        )
    (column,), _ = table.choose([name], asked=True)
    if column.kind == "category":
        raise InputError(
            f"column {name!r} holds text, such as {column.levels[0]!r}. "
            f"Name a column of numbers as {option(argument)}"
        )
    return column


def part_of(side: Side, from_table: Array, rows: slice) -> Array | None:
    if isinstance(side, Column):
        return from_table[:, 0]
    return None if side is None else side[rows]


def origin_of(y: object, target: Side, table: Table | ArrayTable) -> tuple[Column | None, bool]:
    """The column that the vector y was made from, if any, and whether y is just a copy of it.

    A name alone proves nothing, since `2 * frame.x + noise` is called x too: y must follow from the column.
    """
    label = _label(y)
    if label is None or isinstance(target, Column | None) or not isinstance(table, Table):
        return None, False
    columns, _ = table.choose([name], asked=False) if (name := table.find(str(label))) else ((), {})
    if not columns:
        return None, False
    batches = [matrix[:, 0] for (matrix,) in table.read([columns], keep_empty=True)]
    cells, values = np.concatenate([np.empty(0), *batches]), np.asarray(target, float)
    if len(cells) != len(values):
        return None, False
    if columns[0].kind == "number" and np.array_equal(cells, values, equal_nan=True):
        return columns[0], True
    if not isinstance(label, str):  # pandas' default labels match by chance
        return None, False
    both = np.flatnonzero(np.isfinite(cells) & np.isfinite(values))
    both = both[:: 1 + len(both) // _SAMPLE_ROWS]
    follows = any(_follows(values[both], each[both], columns[0]) for each in (cells, np.abs(cells)))
    return (columns[0] if follows else None), False


def check_weights(weight: Array | None, start: int) -> None:
    if weight is not None and (bad := (weight < 0) | (weight == float("inf"))).any():
        row = int(bad.argmax())
        raise InputError(
            f"{option('sample_weight')} is {weight[row]} in row {start + row + 1:,}; "
            "weights must be finite and not negative"
        )


def check_indexes(*values: Any) -> None:
    indexes = [value.index for value in values if is_pandas(value, "Series", "DataFrame")]
    if any(len(index) == len(indexes[0]) and not index.equals(indexes[0]) for index in indexes[1:]):
        raise InputError(
            "X, y and sample_weight have different pandas indexes. Align them with y.loc[X.index], "
            "or pass y.to_numpy() to pair rows by position"
        )


def _label(y: Any) -> object:
    """The name of a Series, or of a table's one column."""
    if is_table(y):
        return next(
            iter(y.column_names if hasattr(type(y), "column_names") else getattr(y, "columns", ())), None
        )
    return y.name if hasattr(type(y), "to_frame") else None


def _follows(values: np.ndarray, cells: np.ndarray, column: Column) -> bool:
    """Whether equal cells give equal values which, unless the cells are levels, only rise or only fall."""
    order = np.argsort(cells)
    steps, is_tie = np.diff(values[order]), np.diff(cells[order]) == 0
    is_monotonic = (steps >= 0).all() or (steps <= 0).all()
    return bool(steps.any() and not steps[is_tie].any() and (is_monotonic or column.kind == "category"))
