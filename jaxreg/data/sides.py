"""The target, the weights and the clusters: each from the table, or a vector that is paired with its rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from jaxreg.data.arrays import ArrayTable, as_vector, is_pandas, is_table
from jaxreg.data.labels import as_labels
from jaxreg.data.tables import Column, Table
from jaxreg.data.terms import Factor, Term, parse_term, term_name
from jaxreg.errors import InputError, listing, option

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array

# Stands for y where there is none: in `predict` and in `fit_scaler`.
NO_TARGET = object()
# Stands for the column that a fit had as its y or its weights, if the new table has it too.
IF_PRESENT = object()
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Derived:
    """A target that is a term, such as log(price)."""

    term: Term
    columns: tuple[Column, ...]

    @property
    def name(self) -> str:
        return term_name(self.term, {column.name: column for column in self.columns})

    def of(self, cells: Array, start: int) -> Array:
        values = {column.name: cells[:, at].astype("float64") for at, column in enumerate(self.columns)}
        with np.errstate(all="ignore"):
            y = reduce(mul, (factor.of(values[factor.column]) for factor in self.term))
        if (is_undefined := ~np.isfinite(y) & ~np.isnan(cells).any(axis=1)).any():
            row = int(is_undefined.argmax())
            causes = " and ".join(f"{name!r} is {column[row]:g}" for name, column in values.items())
            raise InputError(f"{self.name} is undefined in row {start + row + 1:,}, where {causes}")
        return y


Side: TypeAlias = "Column | Derived | Array | None"


def find_side(table: Table | ArrayTable, value: object, argument: str) -> Side:
    if value is None or value is NO_TARGET:
        return None
    if not isinstance(value, str | int):
        return as_vector(value, argument)
    return _numbers_named(table, _name_in(table, value, argument), argument)


def find_target(table: Table | ArrayTable, y: object, find: Callable[[str], str | None]) -> Side:
    """Values, a column or a term. `find` gives the table's name for a column."""
    _refuse_several_targets(y, find)
    y = _lone_name(y)
    if not isinstance(y, str):
        return find_side(table, y, "y")
    if (term := parse_term(y, find)) is None:
        raise InputError(
            f"{option('y')}: there is no column {y!r}, and it is no term such as log(a) or a/b. "
            f"The columns are {listing(table.names)}"
        )
    if any(factor.function == "category" for factor in term):
        raise InputError(f"{option('y')} is {y!r}, but the target must be a number")
    names = dict.fromkeys(factor.column for factor in term)
    columns = tuple(_numbers_named(table, name, "y") for name in names)
    return columns[0] if term == (Factor(columns[0].name),) else Derived(term, columns)


def find_cluster(table: Table | ArrayTable, cluster: object) -> Side:
    if cluster is None:
        return None
    if _are_names(cluster, table.find) or _width(cluster) > 1:
        raise InputError(f"{option('cluster')} takes one column, or one label for each row")
    if not isinstance(cluster := _lone_name(cluster), str | int):
        return as_labels(cluster)
    return Column(_name_in(table, cluster, "cluster"), "label")


def columns_of(side: Side) -> tuple[Column, ...]:
    return (side,) if isinstance(side, Column) else side.columns if isinstance(side, Derived) else ()


def length_of(side: Side) -> int | None:
    """Of one that is given apart from the table."""
    return None if isinstance(side, Column | Derived | None) else len(side)


def part_of(side: Side, from_table: Array, rows: slice) -> Array | None:
    if isinstance(side, Column):
        return from_table[:, 0]
    if isinstance(side, Derived):
        return side.of(from_table, rows.start)
    return None if side is None else side[rows]


def origin_of(y: object, target: Side, table: Table | ArrayTable) -> tuple[Column | None, bool]:
    """The column that the vector y was made from, if any, and whether y is just a copy of it.

    A name alone proves nothing, since `2 * frame.x + noise` is called x too: y must follow from the column.
    """
    label = _label(y)
    if label is None or length_of(target) is None or not isinstance(table, Table):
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
    weight = None if weight is None else np.asarray(weight)  # On a device, each step would compile.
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
            "X, y, sample_weight or cluster have different pandas indexes. Align them with y.loc[X.index], "
            "or pass y.to_numpy() to pair rows by position"
        )


def _name_in(table: Table | ArrayTable, value: str | int, argument: str) -> str:
    if (name := table.find(str(value))) is None:
        raise InputError(
            f"{option(argument)}: there is no column {value!r}. The columns are {listing(table.names)}"
        )
    return name


def _numbers_named(table: Table | ArrayTable, name: str, argument: str) -> Column:
    (column,), _ = table.choose([name], asked=True)
    if column.kind == "category":
        raise InputError(
            f"column {name!r} holds text, such as {column.levels[0]!r}. "
            f"Name a column of numbers as {option(argument)}"
        )
    return column


def _refuse_several_targets(y: object, find: Callable[[str], str | None]) -> None:
    if _are_names(y, lambda text: parse_term(text, find)) or _width(y) > 1:
        raise InputError(
            f"{option('y')} has several targets, and a fit takes one number for each row. Fit each in turn, "
            "or in Python solve for all at once with jaxreg.core.normal_equation(jaxreg.core.summarise(X, Y))"
        )


def _are_names(value: object, find: Callable[[str], object]) -> bool:
    """Whether it lists several of the table's columns, in a list or between commas."""
    if isinstance(value, str) and not find(value):
        value = [name.strip() for name in value.split(",")]
    is_list = isinstance(value, list | tuple) and len(value) > 1
    return is_list and all(isinstance(name, str) and find(name) for name in value)  # type: ignore[attr-defined]


def _lone_name(value: object) -> object:
    """["price"] is "price"."""
    return (
        value[0]
        if isinstance(value, list | tuple) and len(value) == 1 and isinstance(value[0], str)
        else value
    )


def _width(values: Any) -> int:
    """How many columns there are, if it is a matrix or a table."""
    if isinstance(values, list | tuple):
        return len(values[0]) if values and isinstance(values[0], list | tuple | np.ndarray) else 1
    shape: tuple[int, ...] = getattr(values, "shape", ())
    return shape[1] if len(shape) == 2 and shape[0] > 1 else 1


def _label(y: Any) -> object:
    """The name of a Series, or of a table's one column."""
    if is_table(y):
        return next(
            iter(y.column_names if hasattr(type(y), "column_names") else getattr(y, "columns", ())), None
        )
    return y.name if hasattr(type(y), "to_frame") else None


def _follows(values: np.ndarray, cells: np.ndarray, column: Column) -> bool:
    """Whether the values are a function of the cells, and not that plus noise.

    Equal cells must give equal values. And a function turns as often at every other cell as at all of them.
    """
    order = np.argsort(cells)
    curve, is_tie = values[order], np.diff(cells[order]) == 0
    if not (steps := np.diff(curve)).any() or steps[is_tie].any():
        return False
    return column.kind == "category" or _turns(curve) == _turns(curve[::2]) == _turns(curve[1::2])


def _turns(curve: np.ndarray) -> int:
    steps = np.diff(curve)
    return int(np.count_nonzero(np.diff(np.sign(steps[steps != 0]))))
