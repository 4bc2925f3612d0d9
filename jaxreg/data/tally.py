"""What goes by in the stream besides the sums: the rows that are left out, and a sample of the others."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.data.blocks import fetch, missing_cells
from jaxreg.data.dataset import Batch

if TYPE_CHECKING:
    from jaxreg.core.arrays import Matrix, Vector

_LISTED_ROWS = 1000
_SAMPLE_ROWS, _SAMPLE_CELLS = 1000, 50_000


class Tally:
    def __init__(self, columns: int) -> None:
        self.is_clean, self.dropped = True, 0
        self.listed: list[int] = []
        self.by_column = np.zeros(columns + 3, int)  # then y, the weight and the cluster
        self._room = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // columns), 20)
        self._stride = 1
        self._sample = np.empty((0, columns + 2))  # position, y and X

    def add(self, batch: Batch, counted_rows: int) -> None:
        if counted_rows < len(batch.X):
            self.is_clean = False
            self._count_missing(batch)
        while batch.start + len(batch.X) > self._room * self._stride:
            self._stride *= 2
        picks = np.arange(-batch.start % self._stride, len(batch.X), self._stride)
        X, y, weight, *_ = fetch(batch, picks)
        new = np.column_stack([batch.start + picks, np.zeros(len(X)) if y is None else y, X])
        kept = self._sample[self._sample[:, 0] % self._stride == 0]
        self._sample = np.concatenate([kept, new if weight is None else new[np.asarray(weight > 0)]])

    def sample(self) -> tuple[Matrix, Vector]:
        complete = self._sample[np.isfinite(self._sample).all(axis=1)]
        return complete[:, 2:], complete[:, 1]

    def _count_missing(self, batch: Batch) -> None:
        missing = missing_cells(batch)
        rows = np.flatnonzero(missing.any(axis=1))
        is_unlabelled = np.zeros(len(rows), bool) if batch.cluster is None else np.isnan(batch.cluster[rows])
        lacking = np.column_stack([missing[rows], is_unlabelled])
        lacking[is_unlabelled, -3] = False  # y only stands in for the label
        self.by_column += lacking.sum(axis=0)
        self.dropped += len(rows)
        self.listed += (batch.start + rows[: _LISTED_ROWS - len(self.listed)]).tolist()
