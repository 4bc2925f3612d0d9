"""Walk a batch in blocks that fit in cache, making the features and leaving out rows that do not count."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design
from jaxreg.data.terms import factor_name
from jaxreg.errors import InputError
from jaxreg.runtime.threads import CORES, reduce_in_parallel

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Bool, Float, Indices

T = TypeVar("T")

_HOST_CELLS, _DEVICE_CELLS = 1 << 17, 1 << 25


class Expansion(NamedTuple):
    """A block of rows, as features."""

    values: Float[Array, "terms+2 rows"]  # the centred [1, terms, y]
    source: Batch  # the raw rows behind them


def reduce_blocks(
    function: Callable[[Expansion], T],
    design: Design,
    batch: Batch,
    rows: Indices | None = None,
    *,
    combine: Callable[[T, T], T] = operator.add,
    keep_missing: bool = False,
    cells: int = _HOST_CELLS,
) -> T:
    """Combine `function` over the blocks of `rows` (default: all), in order."""
    width = len(design.features.products)
    cells = cells if isinstance(batch.X, np.ndarray) else _DEVICE_CELLS
    # A product of a block with itself needs some rows to be worth the n² numbers that it writes.
    length = max(cells // width, min(2 * width, 16 * cells // width), 1)
    return reduce_runs(
        lambda run: function(expand(design, batch, run, keep_missing)), batch, rows, length, combine
    )


def map_blocks(function: Callable[[Expansion], T], design: Design, batch: Batch) -> list[T]:
    """For every row, one with a missing value too."""
    return reduce_blocks(
        lambda block: [function(block)], design, batch, combine=operator.iadd, keep_missing=True
    )


def reduce_runs(
    function: Callable[[range | Indices], T],
    batch: Batch,
    rows: Indices | None,
    length: int,
    combine: Callable[[T, T], T],
) -> T:
    """Combine `function` over runs of `length` row positions, on every core if the rows are on the host."""
    chosen = range(len(batch.X)) if rows is None else rows
    starts = range(0, max(len(chosen), 1), length)
    threads = min(CORES, len(starts) // 2) if isinstance(batch.X, np.ndarray) else 1
    return reduce_in_parallel(
        lambda start: function(chosen[start : start + length]), starts, combine, threads
    )


def take(batch: Batch, rows: range | np.ndarray) -> Batch:
    """These rows, with y and the weights in float64, and where X is."""
    index, xp = (
        slice(rows.start, rows.stop) if isinstance(rows, range) else rows,
        batch.X.__array_namespace__(),
    )
    y, weight = (
        None if side is None else xp.asarray(side[index], "float64") for side in (batch.y, batch.weight)
    )
    return Batch(batch.X[index], y, weight, batch.start)


def expand(design: Design, batch: Batch, rows: range | Indices, keep_missing: bool = False) -> Expansion:
    source = take(batch, rows)
    values = design.expand(source.X, source.y)
    # One sum finds that a block is clean, as most are.
    if np.isfinite(float(values.sum())) and (source.weight is None or (source.weight > 0).all()):
        return Expansion(values, source)
    counts = counted_rows(source)
    broken = counts & np.asarray(~values.__array_namespace__().isfinite(values).all(axis=0))
    if broken.any():
        _refuse(design, batch, rows[int(broken.argmax())])
    return Expansion(values, source) if keep_missing else Expansion(values[:, counts], take(source, counts))


def counted_rows(batch: Batch) -> Bool[np.ndarray, " rows"]:
    """Those with no missing value, and a weight above 0."""
    is_complete = np.asarray(~missing_cells(batch).any(axis=1))
    return is_complete if batch.weight is None else is_complete & np.asarray(batch.weight > 0)


def missing_cells(batch: Batch) -> Bool[Array, "rows columns+2"]:
    """Which of [columns, y, weight] is missing in each row. A row of weight 0 lacks nothing."""
    X, y, weight, _ = take(batch, range(len(batch.X)))
    xp = X.__array_namespace__()
    sides = [xp.zeros(len(X), bool) if side is None else xp.isnan(side) for side in (y, weight)]
    missing = xp.column_stack([xp.isnan(X), *sides])
    return missing if weight is None else missing & (weight != 0)[:, None]


def _refuse(design: Design, batch: Batch, row: int) -> None:
    features, where = design.features, f"in row {batch.start + row + 1:,}"
    X, y, *_ = take(batch, range(row, row + 1))
    columns, cells = features.schema.columns, np.asarray(X[0], float)
    named = [*zip((column.name for column in columns), cells, strict=True)]
    for name, cell in [*named, (features.schema.target, 0.0 if y is None else float(y[0]))]:
        if np.isinf(cell):
            raise InputError(f"column {name!r} is infinite {where}. Remove the row, or mark it as missing")
    values = np.asarray(features.factor_values(X, y))[1:-1, 0]
    for factor, source, value in zip(features.factors, features.sources, values, strict=True):
        if not np.isfinite(value):
            name = factor_name(factor, columns[source])
            raise InputError(f"{name} is undefined {where}, where {factor.column!r} is {cells[source]:g}")
    name = features.names[int(np.isfinite(np.asarray(design.expand(X, y))[1:-1, 0]).argmin())]
    raise InputError(f"{name} overflows {where}. Rescale its columns, or lower the degree")
