"""Add up the rows of each cluster, wherever they lie: in any batch, and on any process."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import iadd
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from jaxreg.core.objectives.passes import Block
from jaxreg.data.blocks import counted_rows, take
from jaxreg.data.dataset import Batch
from jaxreg.data.rows import SharedRows, StreamedRows
from jaxreg.runtime.threads import CORES, reduce_in_parallel

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Matrix, Vector

# It gives a multiplier and a row of numbers for each row of a block.
Summand: TypeAlias = Callable[[Block], tuple["Vector", "Matrix"]]


class Totals(NamedTuple):
    labels: Vector
    sums: Matrix  # a row for each label


def sums_by_cluster(rows: SharedRows, summand: Summand) -> Matrix:
    """Of multiplier × [1, numbers], for each cluster that has a row that counts. One pass."""
    stream = rows.stream
    shares = rows.runtime.hosts.gather(lambda: _own_totals(stream, summand))
    return _merged([Totals(*share) for share in shares if share is not None]).sums


def _own_totals(stream: StreamedRows, summand: Summand) -> Totals | None:
    kept: list[Totals] = []
    for totals in _of_batches(stream, summand):
        kept.append(totals)
        # Merging only when the clusters in hand have doubled keeps the work in step with the rows.
        if sum(len(each.labels) for each in kept) >= 2 * len(kept[0].labels):
            kept = [_merged(kept)]
    return _merged(kept) if kept else None


def _of_batches(stream: StreamedRows, summand: Summand) -> Iterator[Totals]:
    for batch in stream.dataset.batches(stream.runtime.progress("Clustering")):
        codes, labels = _factorised(np.asarray(batch.cluster))
        # A run writes a row for every cluster, so it should read several times as many.
        length = max(stream.block_length, min(8 * len(labels), -(-len(codes) // CORES)))
        runs = [range(start, min(start + length, len(codes))) for start in range(0, len(codes), length)]
        of_run = partial(_of_run, stream, summand, batch, codes, len(labels))
        counts, *sums = reduce_in_parallel(of_run, runs, lambda left, right: list(map(iadd, left, right)))
        met = slice(None) if counts.all() else counts > 0
        yield Totals(labels[met], np.column_stack(sums)[met])


def _of_run(
    stream: StreamedRows, summand: Summand, batch: Batch, codes: Indices, clusters: int, run: range
) -> list[np.ndarray]:
    """For each cluster: its number of rows, the sum of their multipliers, and that of the multiples."""
    block, codes = stream.convert(batch, run), codes[run.start : run.stop]
    if len(block.y) < len(run):
        codes = codes[counted_rows(take(batch, run))]
    multipliers, numbers = summand(block)
    counts, ones = (np.bincount(codes, each, clusters).astype(float) for each in (None, multipliers))
    return [counts, ones, _scattered(codes, multipliers, numbers, clusters)]


def _merged(totals: Sequence[Totals]) -> Totals:
    if len(totals) == 1:
        return totals[0]
    codes, labels = _factorised(np.concatenate([each.labels for each in totals]))
    sums = np.concatenate([each.sums for each in totals])
    return Totals(labels, _scattered(codes, np.ones(len(codes)), sums, len(labels)))


def _factorised(labels: np.ndarray) -> tuple[Indices, Vector]:
    """Each one's position in a list of labels, and the list. Whole numbers of a short range are their own."""
    if (
        labels.dtype.kind == "i"
        and (high := int(labels.max())) - (low := int(labels.min())) < len(labels) // 8
    ):
        return labels - low, np.arange(low, high + 1.0)
    import pandas as pd

    codes, distinct = pd.factorize(labels)
    return codes, distinct.astype(float)


def _scattered(codes: Indices, multipliers: Vector, numbers: Matrix, clusters: int) -> Matrix:
    from scipy.sparse import csc_array

    membership = csc_array((multipliers, codes, np.arange(len(codes) + 1)), shape=(clusters, len(codes)))
    return np.asarray(membership @ numbers)
