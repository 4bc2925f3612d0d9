"""Walk a batch in blocks that fit in cache, making the features and leaving out rows that do not count."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import numpy as np

from jaxreg.core.algebra import round_up
from jaxreg.core.compiled import compiled, where_it_lies
from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design, Features
from jaxreg.data.terms import factor_name
from jaxreg.errors import InputError
from jaxreg.runtime.threads import CORES, reduce_in_parallel

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Bool, Float, Indices, Vector

T = TypeVar("T")

# Shorter blocks would fit the cache better, but threads queue for the GIL at each step on each.
_HOST_CELLS, _DEVICE_CELLS = 1 << 19, 1 << 23
_LONGEST_CELLS = 1 << 22


class Expansion(NamedTuple):
    """A block of rows, as features."""

    values: Float[Array, "terms+2 rows"]  # the centred [1, terms, y]
    source: Batch  # the raw rows behind them


def block_length(design: Design, batch: Batch, rows: Indices | None = None, bulk: int = 1) -> int:
    """Each core gets about as many rows as the next. A round number of them is quicker to work on."""
    count, width = len(batch.X if rows is None else rows), len(design.features.terms) + 2
    cells = (_HOST_CELLS if isinstance(batch.X, np.ndarray) else _DEVICE_CELLS) // bulk
    # A product of a block with itself needs some rows to be worth the n² numbers that it writes.
    blocks = -(-count // max(cells // width, min(4 * width, _LONGEST_CELLS // width), 1))
    if blocks > CORES:
        blocks += -blocks % CORES
    return round_up(-(-count // blocks), bits=6) if blocks > 1 else max(count, 1)


def map_blocks(function: Callable[[Expansion], T], design: Design, batch: Batch) -> list[T]:
    """For every row, one with a missing value too."""

    def of_run(run: range | Indices) -> list[T]:
        return [function(expand(design, batch, run, keep_missing=True))]

    return reduce_runs(of_run, batch, None, block_length(design, batch), operator.iadd)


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
    if isinstance(batch.X, np.ndarray):
        return gathered(batch, _as_slice(rows))
    index = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
    return compiled(gathered)(batch, index)._replace(start=batch.start)


def fetch(batch: Batch, rows: range | Indices) -> Batch:
    """A few rows, on the host, where work on them compiles nothing."""
    taken = take(batch, rows)
    return taken if isinstance(taken.X, np.ndarray) else jax.device_get(taken)


def gathered(batch: Batch, index: slice | Array) -> Batch:
    xp = batch.X.__array_namespace__()
    y, weight = (
        None if side is None else xp.asarray(xp.asarray(side)[index], "float64")
        for side in (batch.y, batch.weight)
    )
    return Batch(batch.X[index], y, weight, batch.start)


def expand(
    design: Design, batch: Batch, rows: range | Indices, *, keep_missing: bool = False, on_host: bool = False
) -> Expansion:
    source = (fetch if on_host else take)(batch, rows)
    values, is_clean = where_it_lies(_expanded, source.X)(source, design.origin, features=design.features)
    if is_clean:
        return Expansion(values, source)
    counted = counted_rows(source)
    broken = counted & np.asarray(~values.__array_namespace__().isfinite(values).all(axis=0))
    if broken.any():
        refuse_row(design, batch, rows[int(broken.argmax())])
    kept = np.flatnonzero(counted)
    return Expansion(values, source) if keep_missing else Expansion(values[:, kept], take(source, kept))


def counted_rows(batch: Batch) -> Bool[np.ndarray, " rows"]:
    return np.asarray(where_it_lies(counts, batch.X)(batch))


def counts(batch: Batch) -> Bool[Array, " rows"]:
    """The rows with no missing value, and a weight above 0."""
    xp = batch.X.__array_namespace__()
    is_counted = ~xp.isnan(batch.X).any(axis=1)
    if batch.y is not None:
        is_counted &= ~xp.isnan(batch.y)
    return is_counted if batch.weight is None else is_counted & (xp.asarray(batch.weight) > 0)


def missing_cells(batch: Batch) -> Bool[np.ndarray, "rows columns+2"]:
    """Which of [columns, y, weight] is missing in each row. A row of weight 0 lacks nothing."""
    return np.asarray(where_it_lies(_missing, batch.X)(batch))


def _as_slice(rows: range | Indices) -> slice | Indices:
    """If they are consecutive, as a splitter's often are. Such rows need not be copied."""
    if isinstance(rows, range):
        return slice(rows.start, rows.stop)
    is_run = len(rows) > 1 and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
    return slice(rows[0], rows[-1] + 1) if is_run else rows


def _expanded(source: Batch, origin: Vector, *, features: Features) -> tuple[Array, Bool[Array, ""]]:
    """One sum of squares finds that a block is clean, as most are."""
    values = Design(features, origin).expand(source.X, source.y)
    xp, cells = values.__array_namespace__(), values.ravel("K") if isinstance(values, np.ndarray) else values
    is_finite = xp.isfinite(xp.vdot(cells, cells))
    return values, is_finite if source.weight is None else is_finite & (source.weight > 0).all()


def _missing(batch: Batch) -> Bool[Array, "rows columns+2"]:
    X, y, weight, *_ = gathered(batch, slice(None))
    xp = X.__array_namespace__()
    sides = [xp.zeros(len(X), bool) if side is None else xp.isnan(side) for side in (y, weight)]
    missing = xp.column_stack([xp.isnan(X), *sides])
    return missing if weight is None else missing & (weight != 0)[:, None]


def refuse_row(design: Design, batch: Batch, row: int) -> None:
    features, where = design.features, f"in row {batch.start + row + 1:,}"
    X, y, *_ = fetch(batch, range(row, row + 1))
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
