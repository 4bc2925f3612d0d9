"""`category(a)`: a column of numbers that are labels. It becomes a second column, as if they were text."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.data.arrays import ArrayTable
from jaxreg.data.labels import exact
from jaxreg.data.schema import Schema
from jaxreg.data.tables import Column, Table
from jaxreg.data.terms import Factor, Term
from jaxreg.errors import InputError, listing, option

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Matrix, Vector

MAX_LEVELS = 1000


def with_categories(
    table: Table | ArrayTable, terms: tuple[Term, ...], columns: tuple[Column, ...]
) -> tuple[tuple[Term, ...], tuple[Column, ...], dict[str, str]]:
    """The terms and their columns, with a column for each category(a); and the a of each such column."""
    known = {column.name: column for column in columns}
    asked = dict.fromkeys(factor.column for term in terms for factor in term if factor.function == "category")
    measured = {factor.column for term in terms for factor in term if factor.function != "category"}
    made = {name: _as_category(table, known[name], name in measured) for name in asked}
    known |= {column.name: column for column in made.values()}

    def plain(factor: Factor) -> Factor:
        if factor.function != "category":
            return factor
        return factor._replace(column=made[factor.column].name, function="")

    terms = tuple(tuple(map(plain, term)) for term in terms)
    used = dict.fromkeys(factor.column for term in terms for factor in term)
    sources = {column.name: name for name, column in made.items() if column.name != name}
    return terms, tuple(known[name] for name in used), sources


def _as_category(table: Table | ArrayTable, column: Column, is_also_measured: bool) -> Column:
    """Dates, and codes such as 01, 02 and A3, are taken as the text that they are."""
    if column.kind == "category":
        return column
    if isinstance(table, ArrayTable) or is_also_measured:
        return _of_numbers(column, _spelt_values(table, column))
    try:
        values = _spelt_values(table, column) if column.kind == "number" else None
    except InputError:  # A fault of the file itself is met again below.
        values = None
    return _of_text(table, column.name) if values is None else _of_numbers(column, values)


def _of_text(table: Table, name: str) -> Column:
    _require_few(levels := table.values(name), name)
    return Column(name, "category", tuple(sorted(levels)))


def _of_numbers(column: Column, spelt: Vector) -> Column:
    """With the column's distinct values as its levels, in rising order."""
    name = f"category({column.name})"
    if column.kind == "date":
        raise InputError(f"{option('features')}: the dates in {column.name!r} cannot be both days and levels")
    _require_few(spelt, column.name)
    values, spellings = np.unique(spelt, return_counts=True)
    if (spellings > 1).any():
        raise InputError(
            f"{option('features')}: {name} has {values[spellings.argmax()]:.15g} spelt in several ways, "
            "as in 01 and 1. If they are one level, spell them alike; if not, put a letter before each code"
        )
    levels = tuple(repr(value).removesuffix(".0") for value in exact(values, name).tolist())
    return Column(name, "category", levels, column.unit)


def _require_few(levels: Sized, name: str) -> None:
    if len(levels) > MAX_LEVELS:
        raise InputError(f"{option('features')}: category({name}) has more than {MAX_LEVELS:,} levels")


def _spelt_values(table: Table | ArrayTable, column: Column) -> Vector:
    """Each value, once for every way in which it is written, until there are too many."""
    meanings: dict[float, float] = {}  # of each spelling
    for values, labels in table.read([[column], [replace(column, kind="label")]]):
        is_given = np.isfinite(values := np.asarray(values, float))
        spellings, firsts = np.unique(np.asarray(labels, float)[is_given], return_index=True)
        meanings.update(zip(spellings.tolist(), values[is_given][firsts].tolist(), strict=True))
        if len(meanings) > MAX_LEVELS:
            break
    return np.array(list(meanings.values())) + 0.0  # −0 is 0


def coded(schema: Schema, X: Array, start: int, idle: float) -> Matrix:
    """From the table's own columns, those of the schema. `idle` takes the place of an idle level."""
    cells = np.array(X, float)
    for column, values in zip(schema.columns, cells.T, strict=True):
        if column.name in schema.categories:
            values[:] = _level_codes(schema.with_idle_levels(column), values, start)
        if column.name in schema.idle_levels:
            values[values >= len(column.levels)] = idle
    return cells


def _level_codes(column: Column, values: Vector, start: int) -> Vector:
    """The position of each cell among the levels; NaN where it is missing."""
    levels = np.array([*column.levels, "nan"], float)
    order = np.argsort(levels)
    codes = order[np.searchsorted(levels[order], values)]
    if (is_unknown := (levels[codes] != values) & ~np.isnan(values)).any():
        row = int(is_unknown.argmax())
        raise InputError(
            f"{column.name}, row {start + row + 1:,}: {values[row]:.15g} is not one of the known levels "
            f"({listing(column.levels, 8)})"
        )
    return np.where(np.isnan(values), np.nan, codes)
