"""Add up the rows of each cluster, wherever they lie: in any batch, and on any process."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import iadd
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from jaxreg.core.objectives.passes import Block
from jaxreg.data.blocks import counted_rows, reduce_runs, take
from jaxreg.data.dataset import Batch
from jaxreg.data.rows import SharedRows, StreamedRows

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
        length = max(stream.block_length, 4 * len(labels))
        of_run = partial(_of_run, stream, summand, batch, codes, len(labels))
        sums = reduce_runs(of_run, batch, None, length, iadd)
        is_met = sums[:, 0] > 0
        yield Totals(labels[is_met], sums[is_met, 1:])


def _of_run(
    stream: StreamedRows, summand: Summand, batch: Batch, codes: Indices, clusters: int, run: range | Indices
) -> Matrix:
    """For each cluster: its number of rows, and then its sums."""
    block, codes = stream.convert(batch, run), codes[run[0] : run[-1] + 1]
    if len(block.y) < len(run):
        codes = codes[counted_rows(take(batch, run))]
    multipliers, numbers = summand(block)
    counts, ones = (np.bincount(codes, each, clusters) for each in (None, multipliers))
    return np.column_stack([counts, ones, _scattered(codes, multipliers, numbers, clusters)])


def _merged(totals: Sequence[Totals]) -> Totals:
    if len(totals) == 1:
        return totals[0]
    codes, labels = _factorised(np.concatenate([each.labels for each in totals]))
    sums = np.concatenate([each.sums for each in totals])
    return Totals(labels, _scattered(codes, np.ones(len(codes)), sums, len(labels)))


def _factorised(labels: Vector) -> tuple[Indices, Vector]:
    """Each one's position among the distinct labels, and those. Hashing is faster than a sort."""
    import pandas as pd

    codes, distinct = pd.factorize(labels)
    return codes, distinct


def _scattered(codes: Indices, multipliers: Vector, numbers: Matrix, clusters: int) -> Matrix:
    from scipy.sparse import csc_array

    membership = csc_array((multipliers, codes, np.arange(len(codes) + 1)), shape=(clusters, len(codes)))
    return np.asarray(membership @ numbers)
