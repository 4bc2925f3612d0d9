"""Pass over a batch in blocks that fit in cache, on every core, leaving out rows that do not count."""

import operator
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design
from jaxreg.data.terms import factor_name
from jaxreg.data.threads import CORES, one_blas_thread
from jaxreg.errors import InputError

T = TypeVar("T")

_HOST_CELLS, _DEVICE_CELLS = 1 << 17, 1 << 25


class Block(NamedTuple):
    values: Any  # the centred [1, terms, y], one row for each
    source: Batch  # the raw rows behind them
    rows: Any  # their positions in the batch: a range or an array


def reduce_blocks(
    function: Callable[[Block], T],
    design: Design,
    batch: Batch,
    rows: Any = None,
    *,
    combine: Callable[[T, T], T] = operator.add,
    keep_missing: bool = False,
    cells: int = _HOST_CELLS,
) -> T:
    """Combine `function` over the blocks of `rows` (default: all), in order."""
    rows = range(len(batch.X)) if rows is None else rows
    width = len(design.features.products)
    on_host = isinstance(batch.X, np.ndarray)
    # A product of a block with itself needs some rows to be worth the n² numbers that it writes.
    size = max((cells if on_host else _DEVICE_CELLS) // width, min(2 * width, 16 * cells // width), 1)
    starts = range(0, max(len(rows), 1), size)
    abandoned = threading.Event()

    def reduce_part(part: range) -> T:
        results = (function(_block(design, batch, rows[at : at + size], keep_missing)) for at in part)
        with np.errstate(all="ignore"):
            total = next(results)
            for result in results:
                if abandoned.is_set():
                    break
                total = combine(total, result)
        return total

    workers = min(CORES, len(starts) // 2) if on_host else 1
    if workers < 2:
        return reduce_part(starts)
    parts = [starts[len(starts) * at // workers : len(starts) * (at + 1) // workers] for at in range(workers)]
    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        try:
            total, *others = pool.map(reduce_part, parts)
        finally:
            abandoned.set()
    for other in others:
        total = combine(total, other)
    return total


def map_blocks(function: Callable[[Block], T], design: Design, batch: Batch, **options: Any) -> list[T]:
    return reduce_blocks(lambda block: [function(block)], design, batch, combine=operator.iadd, **options)


def missing_cells(batch: Batch) -> Any:
    """Which of [columns, y, weight] is missing in each row. A row of weight 0 lacks nothing."""
    xp = batch.X.__array_namespace__()
    sides = [xp.zeros(len(batch.X), bool) if side is None else xp.isnan(side) for side in batch[1:3]]
    missing = xp.column_stack([xp.isnan(batch.X), *sides])
    return missing if batch.weight is None else missing & (batch.weight != 0)[:, None]


def _take(batch: Batch, rows: Any) -> Batch:
    index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
    X, y, weight = (None if part is None else part[index] for part in batch[:3])
    return Batch(X, y, None if weight is None else weight.astype("float64"), batch.start)


def _block(design: Design, batch: Batch, rows: Any, keep_missing: bool) -> Block:
    source = _take(batch, rows)
    values = design.expand(source.X, source.y)
    # One sum finds that a block is clean, as most are.
    if np.isfinite(float(values.sum())) and (source.weight is None or (source.weight > 0).all()):
        return Block(values, source, rows)
    counts = np.asarray(~missing_cells(source).any(axis=1))
    if source.weight is not None:
        counts = counts & np.asarray(source.weight > 0)
    broken = counts & np.asarray(~values.__array_namespace__().isfinite(values).all(axis=0))
    if broken.any():
        _refuse(design, batch, rows[int(broken.argmax())])
    if keep_missing:
        return Block(values, source, rows)
    return Block(values[:, counts], _take(source, counts), np.asarray(rows)[counts])


def _refuse(design: Design, batch: Batch, row: int) -> None:
    features, where = design.features, f"in row {batch.start + row + 1:,}"
    X, y, *_ = _take(batch, range(row, row + 1))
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
