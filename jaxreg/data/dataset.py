"""Choose the features, the target and the weights from a table, and stream them in batches."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxreg.data.arrays import ArrayTable, is_pandas, is_table
from jaxreg.data.categories import coded, with_categories
from jaxreg.data.labels import as_labels, exact
from jaxreg.data.matching import match_columns, renamed
from jaxreg.data.schema import Schema
from jaxreg.data.sides import (
    IF_PRESENT,
    NO_TARGET,
    Derived,
    Side,
    check_indexes,
    check_weights,
    columns_of,
    find_cluster,
    find_side,
    find_target,
    length_of,
    origin_of,
    part_of,
)
from jaxreg.data.tables import Column, ReadOptions, Table, open_table
from jaxreg.data.terms import EXAMPLES, Factor, Term, distinct, parse_term, plain_terms
from jaxreg.errors import InputError, listing, option, warn

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float

__all__ = ["IF_PRESENT", "NO_TARGET", "Batch", "Dataset", "Schema", "open_dataset", "reopen_dataset"]


class Batch(NamedTuple):
    X: Float[Array, "rows columns"]
    y: Float[Array, " rows"] | None  # missing too where the cluster is, so that every pass leaves the row out
    weight: Float[Array, " rows"] | None  # None when all rows count alike
    start: int  # the position of its first row in the whole input
    cluster: Array | None = None  # each row's label


@dataclass(frozen=True)
class Dataset:
    table: Table | ArrayTable
    schema: Schema
    terms: tuple[Term, ...]
    left_out: dict[str, str]  # column -> why
    y: Side
    weight: Side
    cluster: Side = None
    held: Batch | None = None  # all the rows, once they are in memory

    def batches(self, progress: Callable[[float], None] | None = None) -> Iterator[Batch]:
        if self.held is not None:
            yield self.held
            return
        sides = {"y": self.y, "sample_weight": self.weight, "cluster": self.cluster}
        groups = [self.schema.sources, *map(columns_of, sides.values())]
        lengths = {name: length for name, side in sides.items() if (length := length_of(side)) is not None}
        is_fitted_to = bool(self.terms)  # else it is new data, for a fitted model
        # A row of empty cells keeps its place wherever rows are paired with something outside the table.
        keep_empty = bool(lengths) or not is_fitted_to
        start = 0
        for X, *cells in self.table.read(groups, progress, keep_empty=keep_empty):
            rows = slice(start, start + len(X))
            if len(X) and all(rows.stop <= length for length in lengths.values()):
                yield self._batch(X, cells, rows)
            start = rows.stop
        for name, length in lengths.items():
            if length != start:
                raise InputError(f"X has {start:,} rows but {name} has {length:,}; they must be equal")
        if start and (is_fitted_to or self.y is not None):
            self.table.refuse_margins()

    def _batch(self, X: Array, cells: Sequence[Array], rows: slice) -> Batch:
        sides = zip((self.y, self.weight, self.cluster), cells, strict=True)
        y, weight, cluster = (part_of(side, from_table, rows) for side, from_table in sides)
        check_weights(weight, rows.start)
        if isinstance(self.cluster, Column) and cluster is not None:
            cluster = exact(np.asarray(cluster))
        if cluster is not None and y is not None and (is_unlabelled := np.isnan(cluster)).any():
            y = np.where(is_unlabelled, np.nan, y)
        if not self.schema.is_as_read:
            # In the fit's own rows any code will do for an idle level, since they do not count.
            X = coded(self.schema, X, rows.start, idle=0 if self.terms else np.nan)
        return Batch(X, y, weight, rows.start, cluster)


def open_dataset(
    X: object,
    y: object,
    *,
    features: Sequence[str] | None = None,
    sample_weight: object = None,
    cluster: object = None,
    read: ReadOptions,
    share: tuple[int, int] = (0, 1),
) -> Dataset:
    """The data for a fit. `y`, weights and clusters are arrays or names; no `y` is the last column."""
    check_indexes(X, y, sample_weight, cluster)
    table = _open(X, read, share)
    if isinstance(table, ArrayTable) and read != ReadOptions():
        files = f"{option('sep')}, {option('na_values')} and the like are for files"
        raise InputError(f"X is an array; {files}. Mark missing values as NaN")
    weight, labels = find_side(table, sample_weight, "sample_weight"), find_cluster(table, cluster)
    target = find_target(table, table.last_column(_names(weight, labels)) if y is None else y, table.find)
    # Were the column that y was taken from left in, the target would be a feature of itself.
    origin, is_copy = origin_of(y, target, table)
    target = origin if is_copy else target

    categories: dict[str, str] = {}
    if features is None:
        columns, left_out = _default_columns(table, _names(target, weight, labels), origin)
        terms = plain_terms(tuple([column.name for column in columns]))
    else:
        terms = _parse(features, table, target)
        names = list(dict.fromkeys(factor.column for term in terms for factor in term))
        columns, left_out = table.choose(names, asked=True)
        terms, columns, categories = with_categories(table, terms, columns)
        if len(distinct(terms)) < len(terms):
            raise InputError(f"{option('features')} names a term twice: {listing(list(features))}")
    if not terms:
        reasons = "".join(f"; {name!r}: {why}" for name, why in left_out.items())
        raise InputError(f"X has no column to use as a feature{reasons}")
    _tell_units([*columns, *columns_of(target), *columns_of(weight)])

    used = {categories.get(column.name, column.name) for column in columns}
    schema = Schema(
        columns,
        _target_name(target, table),
        weight.name if isinstance(weight, Column) else None,
        table.names,
        table.named,
        read.na_values,
        labels.name if isinstance(labels, Column) else None,
        tuple(name for name in _names(target, labels) if name not in used),
        categories,
    )
    return Dataset(table, schema, terms, left_out, target, weight, _held_apart(X, table, labels, read))


def reopen_dataset(
    schema: Schema, X: Any, y: object, read: ReadOptions, weight: object = None, cluster: object = None
) -> Dataset:
    """New data for a fitted model: matched by name where both sides have names, else by position."""
    check_indexes(X, y, weight)
    used = list(dict.fromkeys(column.name for column in schema.sources))
    read = replace(read, na_values=(*schema.na_values, *read.na_values))
    if is_pandas(X, "Series") and schema.named and X.index.isin(used).any():
        X = X.to_frame().T  # one row of a DataFrame
    table = _open(X, read, width=len(used) if len(used) > 1 else None)
    found = match_columns(schema, used, table, is_frame=is_pandas(X, "DataFrame"))

    if y is IF_PRESENT:
        y = None if parse_term(schema.target, found.get) else NO_TARGET
    if weight is IF_PRESENT:
        weight = found.get(schema.weight or "")
    if cluster is IF_PRESENT:
        cluster = found.get(schema.cluster or "")
    if y is None:
        target = find_target(table, schema.target, lambda name: found.get(name) or table.find(name))
    else:
        target = find_target(table, y, table.find)
        _refuse_raw_target(schema, table, y, target)
    sides = target, find_side(table, weight, "sample_weight"), find_cluster(table, cluster)
    return Dataset(table, renamed(schema, table, found), (), {}, *sides)


def _refuse_raw_target(schema: Schema, table: Table | ArrayTable, y: object, target: Side) -> None:
    """A fit of log(price) would be scored against price itself."""
    term = None if schema.target in schema.layout else parse_term(schema.target, table.find)
    if not term or term == (Factor(term[0].column),):
        return
    column, is_copy = (target, True) if isinstance(target, Column) else origin_of(y, target, table)
    if column and is_copy and column.name in {factor.column for factor in term}:
        raise InputError(
            f"y is the column {column.name!r}, but the fit predicts {schema.target}. "
            "Leave y out to have that computed, or pass its values as an array"
        )


def _names(*sides: Side) -> list[str]:
    return [column.name for side in sides for column in columns_of(side)]


def _target_name(target: Side, table: Table | ArrayTable) -> str:
    if isinstance(target, Column | Derived):
        return target.name
    name = "y"
    while name in table.names:
        name += "_"
    return name


def _held_apart(X: Any, table: Table | ArrayTable, labels: Side, read: ReadOptions) -> Side:
    """Labels of a table in memory are read once. Its numbers can then be passed over where they lie."""
    if table.paths or not isinstance(labels, Column):
        return labels
    rows = slice(None)
    cells = X.iloc[:, table.names.index(labels.name)] if is_pandas(X, "DataFrame") else None
    if cells is not None and cells.dtype.kind in "iu" and not read.na_values:
        return as_labels(cells)
    if cells is not None and cells.dtype.kind == "O":
        # The reader takes text a block at a time, and would meet each label again in every block.
        rows, distinct = cells.factorize(use_na_sentinel=False)
        table = open_table(distinct.to_frame(name=labels.name), read)
    batches = [np.asarray(part[:, 0], float) for (part,) in table.read([[labels]], keep_empty=True)]
    return exact(np.concatenate([np.empty(0), *batches]))[rows]


def _open(
    X: Any, read: ReadOptions, share: tuple[int, int] = (0, 1), width: int | None = None
) -> Table | ArrayTable:
    if hasattr(type(X), "to_frame"):  # a Series, of pandas or polars
        X = X.to_numpy() if len(X) == width or X.name == "" else X.to_frame()
    if isinstance(X, str | os.PathLike) or is_table(X):
        return open_table(X, read, share)
    return ArrayTable(X, width)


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
                f"{option('features')}: {text!r} is neither a column nor a term such as {EXAMPLES}. "
                f"The columns are {listing(table.names)}"
            )
        terms.append(term)
    # Part of the target may be a feature, as size may be for price/size. The whole may not.
    if (own := _names(target)) and set(own) <= {factor.column for term in terms for factor in term}:
        role = "is the target" if isinstance(target, Column) else "the target is made of"
        raise InputError(f"{option('features')} uses {listing(own)}, which {role}. Choose another target")
    return tuple(terms)


def _tell_units(columns: list[Column]) -> None:
    if units := [f"{column.name!r} in {column.unit!r}" for column in columns if column.unit]:
        warn(f"Read as the numbers that are written, without their units: {', '.join(units)}.")
