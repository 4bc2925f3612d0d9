"""Choose the features, the target and the weights from a table, and stream them in batches."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from jaxreg.data.arrays import ArrayTable, as_vector, is_pandas
from jaxreg.data.tables import Column, ReadOptions, Table, open_table
from jaxreg.data.terms import Factor, Term, distinct, parse_term
from jaxreg.errors import InputError, listing

# Stands for y where there is none: in `predict` and in `fit_scaler`.
NO_TARGET = object()


class Batch(NamedTuple):
    X: Any
    y: Any
    weight: Any  # None when all rows count alike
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


@dataclass(frozen=True)
class Dataset:
    table: Table | ArrayTable
    schema: Schema
    terms: tuple[Term, ...]
    left_out: dict[str, str]  # column -> why
    y: Any  # a column of the table, a vector, or None
    weight: Any
    held: Batch | None = None  # all the rows, once they are in memory

    def batches(self, progress: Callable[[float], None] | None = None) -> Iterator[Batch]:
        if self.held is not None:
            yield self.held
            return
        sides = {"y": self.y, "sample_weight": self.weight}
        groups = [self.schema.columns, *([side] for side in sides.values() if isinstance(side, Column))]
        vectors = {name: side for name, side in sides.items() if hasattr(side, "shape")}
        start = 0
        for X, *from_table in self.table.read(groups, progress):
            end = start + len(X)
            if all(end <= len(vector) for vector in vectors.values()) and end > start:
                y, weight = (
                    from_table.pop(0)[:, 0] if isinstance(side, Column) else _cut(side, start, end)
                    for side in sides.values()
                )
                if weight is not None and (bad := (weight < 0) | (weight == float("inf"))).any():
                    row = int(bad.argmax())
                    raise InputError(
                        f"sample_weight is {weight[row]} in row {start + row + 1:,}; "
                        "weights must be finite and not negative"
                    )
                yield Batch(X, y, weight, start)
            start = end
        for name, vector in vectors.items():
            if len(vector) != start:
                raise InputError(f"X has {start:,} rows but {name} has {len(vector):,}; they must be equal")


def open_dataset(
    X: Any,
    y: Any,
    *,
    features: Sequence[str] | None = None,
    sample_weight: Any = None,
    read: ReadOptions,
    share: tuple[int, int] = (0, 1),
) -> Dataset:
    """The data for a fit. `y` and `sample_weight` are arrays or names; no `y` means the last column."""
    _check_indexes(X, y, sample_weight)
    table = _open(X, read, share)
    if isinstance(table, ArrayTable) and read != ReadOptions():
        raise InputError(
            "X is an array; sep, na_values and the like are for files. Mark missing values as NaN"
        )
    if y is None:
        y = table.last_column()
    elif is_pandas(X, "DataFrame") and is_pandas(y, "Series") and y.equals(X.get(y.name)):
        y = str(y.name)  # Or the target would be a feature of itself.
    target, weight = _side(table, y, "y"), _side(table, sample_weight, "sample_weight")
    reserved = [side.name for side in (target, weight) if isinstance(side, Column)]

    terms: tuple[Term, ...]
    if features is None:
        columns, left_out = table.choose([name for name in table.names if name not in reserved], asked=False)
        terms = tuple((Factor(column.name),) for column in columns)
    else:
        terms = tuple(_parse(text, table) for text in features)
        if len(distinct(terms)) < len(terms):
            raise InputError(f"features={list(features)!r} names a term twice")
        names = list(dict.fromkeys(factor.column for term in terms for factor in term))
        if isinstance(target, Column) and target.name in names:
            raise InputError(f"features uses {target.name!r}, which is the target. Choose another target")
        columns, left_out = table.choose(names, asked=True)
    if not terms:
        reasons = "".join(f"; {name!r}: {why}" for name, why in left_out.items())
        raise InputError(f"X has no column to use as a feature{reasons}")

    target_name = target.name if isinstance(target, Column) else "y"
    while not isinstance(target, Column) and target_name in table.names:
        target_name += "_"
    weight_name = weight.name if isinstance(weight, Column) else None
    schema = Schema(columns, target_name, weight_name, table.names, table.named, read.na_values)
    return Dataset(table, schema, terms, left_out, target, weight)


def reopen_dataset(schema: Schema, X: Any, y: Any, read: ReadOptions) -> Dataset:
    """New data for a fitted model: matched by name where both sides have names, else by position."""
    _check_indexes(X, y)
    used = [column.name for column in schema.columns]
    inputs = [name for name in schema.layout if name not in (schema.target, schema.weight)]
    read = replace(read, na_values=(*schema.na_values, *read.na_values))
    if is_pandas(X, "Series") and schema.named and X.index.isin(used).any():
        X = X.to_frame().T  # one row of a DataFrame
    table = _open(X, read, width=len(used) if len(used) > 1 else None)
    found = {name: table.find(name) for name in (*used, schema.target)}
    has_all = all(found[name] for name in used)
    by_name = (
        (schema.named or has_all) if table.named else schema.named and has_all and is_pandas(X, "DataFrame")
    )
    if not by_name:
        orders = [order for order in (inputs, schema.layout, used) if len(order) == len(table.names)]
        if not orders:
            raise InputError(
                f"X has {len(table.names)} columns; the model reads {len(used)}: {listing(used)}"
            )
        found = dict(zip(orders[0], table.names, strict=True))
    if missing := [name for name in used if found.get(name) is None]:
        raise InputError(f"X has no column {listing(missing)}. Its columns are {listing(table.names)}")
    if y is None:
        y = found.get(schema.target) or schema.target
    columns = tuple(
        column if found[column.name] == column.name else replace(column, name=str(found[column.name]))
        for column in schema.columns
    )
    return Dataset(table, replace(schema, columns=columns), (), {}, _side(table, y, "y"), None)


def _open(X: Any, read: ReadOptions, share: tuple[int, int] = (0, 1), width: int | None = None) -> Any:
    if is_pandas(X, "Series"):
        X = X.to_numpy() if len(X) == width else X.to_frame()
    if isinstance(X, str | os.PathLike):
        return open_table(X, read, share)
    return open_table(X, read) if is_pandas(X, "DataFrame") else ArrayTable(X, width)


def _side(table: Table | ArrayTable, value: Any, argument: str) -> Any:
    """The target or the weights: a column of the table, a vector, or None."""
    if value is None or value is NO_TARGET:
        return None
    if not isinstance(value, str | int):
        return as_vector(value, argument)
    if (name := table.find(str(value))) is None:
        raise InputError(f"{argument}: there is no column {value!r}. The columns are {listing(table.names)}")
    (column,), _ = table.choose([name], asked=True)
    if column.kind == "category":
        raise InputError(
            f"{argument}: column {name!r} holds text, such as {column.levels[0]!r}. Name a column of numbers"
            + (" (--target)" if argument == "y" else "")
        )
    return column


def _parse(text: str, table: Table | ArrayTable) -> Term:
    if (term := parse_term(text, table.find)) is None:
        raise InputError(
            f"features: {text!r} is neither a column nor a term such as a^2, sqrt(a), log(a) or a*b. "
            f"The columns are {listing(table.names)}"
        )
    return term


def _check_indexes(*values: Any) -> None:
    indexes = [value.index for value in values if is_pandas(value, "Series", "DataFrame")]
    if any(len(index) == len(indexes[0]) and not index.equals(indexes[0]) for index in indexes[1:]):
        raise InputError(
            "X, y and sample_weight have different pandas indexes. Align them with y.loc[X.index], "
            "or pass y.to_numpy() to pair rows by position"
        )


def _cut(vector: Any, start: int, end: int) -> Any:
    return None if vector is None else vector[start:end]
