"""The one pass over the data: summaries of each part, a count of what is missing, and rows to plot."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from jaxreg.data.blocks import missing_cells
from jaxreg.data.dataset import Batch, Dataset, open_dataset
from jaxreg.data.design import Design, Features
from jaxreg.data.tables import Column
from jaxreg.data.terms import expand_terms
from jaxreg.data.threads import one_blas_thread
from jaxreg.engine.folds import Folds
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.summary import Summary, merge, summarise
from jaxreg.engine.watch import Watch
from jaxreg.errors import InputError, listing
from jaxreg.options import Options

LISTED_ROWS = 1000
_WIDE = 1200
_SAMPLE_ROWS, _SAMPLE_CELLS = 1000, 50_000


@dataclass(frozen=True)
class Survey:
    design: Design
    folds: Folds
    parts: list[Summary]
    rows_dropped: int
    dropped_rows: list[int]  # the first of them, as positions in this process's input
    missing_in: list[str]
    columns_dropped: Mapping[str, str]
    sample: tuple[Any, Any]  # raw X and y of evenly spaced rows
    sources: tuple[Path, ...]

    def merged(self, parts: list[int]) -> Summary:
        return merge([self.parts[part] for part in parts])

    @cached_property
    def whole(self) -> Summary:
        return self.merged(self.folds.whole)

    def blas_threads(self) -> AbstractContextManager[None]:
        """Only the factorisations of a large summary gain from BLAS's own threads."""
        return one_blas_thread(
            min(sum(part.rows for part in self.parts), self.parts[0].factor.shape[1]) < _WIDE
        )


def open_data(X: Any, y: Any, options: Options, hosts: Hosts) -> Dataset:
    """Open the data in every process, and agree on its columns."""
    chosen = {"features": options.features, "sample_weight": options.sample_weight, "read": options.read}
    dataset = hosts.each(lambda: open_dataset(X, y, **chosen, share=(hosts.index, hosts.count)))
    if hosts.count == 1:
        return dataset
    everywhere = hosts.gather(lambda: [astuple(column) for column in dataset.schema.columns])
    headings = [[f"{name} ({kind})" for name, kind, _ in columns] for columns in everywhere]
    for index, heading in enumerate(headings):
        if heading != headings[0]:
            raise InputError(f"process {index} has {listing(heading)}; process 0 has {listing(headings[0])}")
    columns = tuple(
        Column(
            versions[0][0],
            versions[0][1],
            tuple(sorted({level for *_, levels in versions for level in levels})),
        )
        for versions in zip(*everywhere, strict=True)
    )
    return replace(dataset, schema=replace(dataset.schema, columns=columns))


def take_survey(dataset: Dataset, options: Options, folds: Folds, hosts: Hosts, watch: Watch) -> Survey:
    features = Features(
        dataset.schema, expand_terms(dataset.terms, dataset.schema.columns, options.degree, options.intercept)
    )
    if not features.terms:
        raise InputError("X has no column to use as a feature: each text column holds a single value")
    stream = dataset.batches(partial(watch.show, "Reading"))
    nothing = Batch(np.empty((0, len(dataset.schema.columns))), np.empty(0), None, 0)
    first = hosts.each(lambda: list(islice(stream, 1)) or [nothing])
    origins = hosts.gather(lambda: features.origin_of(first[0]) if options.intercept else None)
    origin = next((each for each in origins if each is not None), np.zeros(len(features.factors) + 2))
    design, tally = Design(features, origin), _Tally(len(dataset.schema.columns))

    def summarise_all() -> tuple[list[Summary], int, Any]:
        totals: list[Summary] = []
        for batch in chain((first.pop() for _ in range(1)), stream):
            parts = [
                summarise(design, batch, rows, extremes=options.scale in ("max", "mean"))
                for rows in folds.parts(batch)
            ]
            tally.add(batch, is_complete=sum(parts[part].rows for part in folds.whole) == len(batch.X))
            totals = [merge(pair) for pair in zip(totals, parts, strict=True)] if totals else parts
        return totals, tally.dropped, tally.by_column

    with one_blas_thread(len(features.terms) < _WIDE):
        summaries, dropped, by_column = zip(*hosts.gather(summarise_all), strict=True)
    parts = [merge([Summary(*each) for each in part]) for part in zip(*summaries, strict=True)]
    schema, counts = dataset.schema, np.sum(by_column, axis=0)
    names = [*(column.name for column in schema.columns), schema.target, schema.weight or "sample_weight"]
    missing_in = [names[at] for at in np.argsort(-counts, kind="stable") if counts[at]]
    rows, lost = sum(parts[part].rows for part in folds.whole), sum(dropped)
    if lost > rows:
        raise InputError(
            f"{lost:,} of {rows + lost:,} rows have a missing value, most of all in {missing_in[0]!r} "
            f"({counts.max():,}). Fill them in, or name the other columns in features"
        )
    if not rows:
        raise InputError("X has no rows" + (" of weight above 0" if dataset.weight is not None else ""))
    if not all(part.rows for part in parts):
        raise InputError(f"cv: one of {folds.count} folds gets none of the {rows:,} rows. Use fewer folds")
    sources = tuple(path.absolute() for path in dataset.table.paths)
    return Survey(
        design, folds, parts, lost, tally.listed, missing_in, dataset.left_out, tally.sample(), sources
    )


class _Tally:
    """What goes by in the stream besides the sums."""

    def __init__(self, columns: int) -> None:
        self.dropped = 0
        self.listed: list[int] = []
        self.by_column = np.zeros(columns + 2, int)
        self._room = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // columns), 20)
        self._stride = 1
        self._sample = np.empty((0, columns + 2))  # position, y and X

    def add(self, batch: Batch, *, is_complete: bool) -> None:
        if not is_complete:
            missing = missing_cells(batch)
            rows = np.flatnonzero(missing.any(axis=1))
            self.by_column += np.asarray(missing[rows].sum(axis=0))
            self.dropped += len(rows)
            self.listed += (batch.start + rows[: LISTED_ROWS - len(self.listed)]).tolist()
        while batch.start + len(batch.X) > self._room * self._stride:
            self._stride *= 2
        picks = np.arange(-batch.start % self._stride, len(batch.X), self._stride)
        if batch.weight is not None:
            picks = picks[np.asarray(batch.weight[picks] > 0)]
        y = np.zeros(len(picks)) if batch.y is None else batch.y[picks]
        kept = self._sample[self._sample[:, 0] % self._stride == 0]
        self._sample = np.concatenate([kept, np.column_stack([batch.start + picks, y, batch.X[picks]])])

    def sample(self) -> tuple[Any, Any]:
        complete = self._sample[np.isfinite(self._sample).all(axis=1)]
        return complete[:, 2:], complete[:, 1]
