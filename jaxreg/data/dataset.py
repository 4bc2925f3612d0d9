"""Choose the features, the target and the weights from a table, and stream them in batches."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxreg.data.arrays import ArrayTable, is_pandas, is_table
from jaxreg.data.sides import NO_TARGET, Side, check_indexes, check_weights, find_side, origin_of, part_of
from jaxreg.data.tables import Column, ReadOptions, Table, open_table
from jaxreg.data.terms import Factor, Term, distinct, parse_term
from jaxreg.errors import InputError, listing, option, warn

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float

__all__ = ["NO_TARGET", "Batch", "Dataset", "Schema", "open_dataset", "reopen_dataset"]


class Batch(NamedTuple):
    X: Float[Array, "rows columns"]
    y: Float[Array, " rows"] | None
    weight: Float[Array, " rows"] | None  # None when all rows count alike
    start: int  # the position of its first row in the whole input


@dataclass(frozen=True)
class Schema:
    """What a model reads: all it takes to find the same columns in another table."""

    columns: tuple[Column, ...]
    target: str
    weight: str | None
    layout: tuple[str, ...]  # every column of the table, in order
    named: bool
    na_values: tuple[str, ...]  # kept so that `predict` does not take a mark such as -200 for a value

    @property
    def inputs(self) -> list[str]:
        """The names of all that a row may lack."""
        return [
            *(column.name for column in self.columns),
            self.target,
            self.weight or option("sample_weight"),
        ]


@dataclass(frozen=True)
class Dataset:
    table: Table | ArrayTable
    schema: Schema
    terms: tuple[Term, ...]
    left_out: dict[str, str]  # column -> why
    y: Side
    weight: Side
    held: Batch | None = None  # all the rows, once they are in memory

    def batches(self, progress: Callable[[float], None] | None = None) -> Iterator[Batch]:
        if self.held is not None:
            yield self.held
            return
        sides = {"y": self.y, "sample_weight": self.weight}
        groups = [
            self.schema.columns,
            *([side] if isinstance(side, Column) else [] for side in sides.values()),
        ]
        lengths = {name: len(side) for name, side in sides.items() if not isinstance(side, Column | None)}
        is_fitted_to = bool(self.terms)  # else it is new data, for a fitted model
        # A row of empty cells keeps its place wherever rows are paired with something outside the table.
        keep_empty = bool(lengths) or not is_fitted_to
        start = 0
        for X, y, weight in self.table.read(groups, progress, keep_empty=keep_empty):
            rows = slice(start, start + len(X))
            if len(X) and all(rows.stop <= length for length in lengths.values()):
                batch = Batch(X, part_of(self.y, y, rows), part_of(self.weight, weight, rows), start)
                check_weights(batch.weight, start)
                yield batch
            start = rows.stop
        for name, length in lengths.items():
            if length != start:
                raise InputError(f"X has {start:,} rows but {name} has {length:,}; they must be equal")
        if start and (is_fitted_to or self.y is not None):
            self.table.refuse_footers()


def open_dataset(
    X: object,
    y: object,
    *,
    features: Sequence[str] | None = None,
    sample_weight: object = None,
    read: ReadOptions,
    share: tuple[int, int] = (0, 1),
) -> Dataset:
    """The data for a fit. `y` and `sample_weight` are arrays or names; no `y` means the last column."""
    check_indexes(X, y, sample_weight)
    table = _open(X, read, share)
    if isinstance(table, ArrayTable) and read != ReadOptions():
        files = f"{option('sep')}, {option('na_values')} and the like are for files"
        raise InputError(f"X is an array; {files}. Mark missing values as NaN")
    weight = find_side(table, sample_weight, "sample_weight")
    reserved = [weight.name] if isinstance(weight, Column) else []
    target = find_side(table, table.last_column(reserved) if y is None else y, "y")
    # Were the column that y was taken from left in, the target would be a feature of itself.
    origin, is_copy = origin_of(y, target, table)
    target = origin if is_copy else target
    reserved += [target.name] if isinstance(target, Column) else []

    if features is None:
        columns, left_out = _default_columns(table, reserved, origin)
        terms: tuple[Term, ...] = tuple((Factor(column.name),) for column in columns)
    else:
        terms = _parse(features, table, target)
        names = list(dict.fromkeys(factor.column for term in terms for factor in term))
        columns, left_out = table.choose(names, asked=True)
    if not terms:
        reasons = "".join(f"; {name!r}: {why}" for name, why in left_out.items())
        raise InputError(f"X has no column to use as a feature{reasons}")
    _tell_units([side for side in (*columns, target, weight) if isinstance(side, Column)])

    target_name = target.name if isinstance(target, Column) else "y"
    while not isinstance(target, Column) and target_name in table.names:
        target_name += "_"
    weight_name = weight.name if isinstance(weight, Column) else None
    schema = Schema(columns, target_name, weight_name, table.names, table.named, read.na_values)
    return Dataset(table, schema, terms, left_out, target, weight)


def reopen_dataset(schema: Schema, X: Any, y: object, read: ReadOptions) -> Dataset:
    """New data for a fitted model: matched by name where both sides have names, else by position."""
    check_indexes(X, y)
    used = [column.name for column in schema.columns]
    read = replace(read, na_values=(*schema.na_values, *read.na_values))
    if is_pandas(X, "Series") and schema.named and X.index.isin(used).any():
        X = X.to_frame().T  # one row of a DataFrame
    table = _open(X, read, width=len(used) if len(used) > 1 else None)
    found = _match(schema, table, is_frame=is_pandas(X, "DataFrame"))
    columns = tuple(_as_in(table, column, found[column.name]) for column in schema.columns)
    target = find_side(table, found.get(schema.target, schema.target) if y is None else y, "y")
    return Dataset(table, replace(schema, columns=columns), (), {}, target, None)


def _open(
    X: Any, read: ReadOptions, share: tuple[int, int] = (0, 1), width: int | None = None
) -> Table | ArrayTable:
    if hasattr(type(X), "to_frame"):  # a Series, of pandas or polars
        X = X.to_numpy() if len(X) == width or X.name == "" else X.to_frame()
    if isinstance(X, str | os.PathLike) or is_table(X):
        return open_table(X, read, share)
    return ArrayTable(X, width)


def _match(schema: Schema, table: Table | ArrayTable, *, is_frame: bool) -> dict[str, str]:
    """The new table's name for each of the model's columns."""
    used = [column.name for column in schema.columns]
    found = {name: match for name in (*used, schema.target) if (match := table.find(name))}
    has_all = all(name in found for name in used)
    if not ((schema.named or has_all) if table.named else schema.named and has_all and is_frame):
        inputs = [name for name in schema.layout if name not in (schema.target, schema.weight)]
        orders = [order for order in (inputs, schema.layout, used) if len(order) == len(table.names)]
        if not orders:
            raise InputError(
                f"X has {len(table.names)} columns; the model reads {len(used)}: {listing(used)}"
            )
        found = dict(zip(orders[0], table.names, strict=True))
    if missing := [name for name in used if name not in found]:
        raise InputError(f"X has no column {listing(missing)}. Its columns are {listing(table.names)}")
    return found


def _as_in(table: Table | ArrayTable, column: Column, name: str) -> Column:
    """New data may leave off a column's unit, but may not change it."""
    if column.unit and table.choose([name], asked=False)[0] == (Column(name),):
        return Column(name)
    return column if name == column.name else replace(column, name=name)


def _default_columns(
    table: Table | ArrayTable, reserved: list[str], origin: Column | None
) -> tuple[tuple[Column, ...], dict[str, str]]:
    names = [name for name in table.names if name not in reserved]
    if origin is None or origin.name not in names or len(names) == 1:
        return table.choose(names, asked=False)
    columns, left_out = table.choose([name for name in names if name != origin.name], asked=False)
    return columns, left_out | {
        origin.name: f"y was made from it (name it in {option('features')} to use it)"
    }


def _parse(features: Sequence[str], table: Table | ArrayTable, target: Side) -> tuple[Term, ...]:
    terms = []
    for text in features:
        if (term := parse_term(text, table.find)) is None:
            raise InputError(
                f"{option('features')}: {text!r} is neither a column nor a term such as a^2, sqrt(a), log(a) "
                f"or a*b. The columns are {listing(table.names)}"
            )
        if isinstance(target, Column) and any(factor.column == target.name for factor in term):
            raise InputError(
                f"{option('features')} uses {target.name!r}, which is the target. Choose another target"
            )
        terms.append(term)
    if len(distinct(terms)) < len(terms):
        raise InputError(f"{option('features')} names a term twice: {listing(list(features))}")
    return tuple(terms)


def _tell_units(columns: list[Column]) -> None:
    if units := [f"{column.name!r} in {column.unit!r}" for column in columns if column.unit]:
        warn(f"Read as the numbers that are written, without their units: {', '.join(units)}.")
