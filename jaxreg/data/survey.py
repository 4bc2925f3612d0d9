"""The one pass over the data: summaries of each part, a count of what is missing, and rows to plot."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.summary import Summary
from jaxreg.data.blocks import counted_rows, fetch
from jaxreg.data.dataset import Batch, Dataset, Schema
from jaxreg.data.design import Design, Features
from jaxreg.data.folds import Folds
from jaxreg.data.merging import PartTree
from jaxreg.data.parts import Part, merge_parts, summarise_part
from jaxreg.data.tables import Column
from jaxreg.data.tally import Tally
from jaxreg.data.terms import expand_terms
from jaxreg.errors import InputError, listing, option
from jaxreg.runtime import Runtime
from jaxreg.runtime.hosts import Hosts

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Matrix, Vector

_ORIGIN_ROWS, _ORIGIN_CELLS, _FEWEST_ORIGIN_ROWS = 101, 100_000, 21


@dataclass(frozen=True)
class Survey:
    design: Design
    folds: Folds
    parts: list[Part]
    is_clean: bool  # every row of this process counts
    rows_dropped: int
    dropped_rows: list[int]  # the first of them, as positions in this process's input
    missing_in: list[str]
    columns_dropped: Mapping[str, str]
    sample: tuple[Matrix, Vector]  # raw X and y of evenly spaced rows of this process
    targets: Vector  # the y of every process's sample; never empty
    sources: tuple[Path, ...]

    def merged(self, parts: Sequence[int]) -> Part:
        """`parts` rise. A fold trains on all but one of the whole, and those merges are shared."""
        if len(parts) == 1:
            return self.parts[parts[0]]
        if len(parts) == len(self.parts):
            return self._tree.whole
        if len(parts) == len(self.parts) - 1:
            return self._tree.all_but(bisect(range(len(parts)), False, key=lambda at: parts[at] > at))
        return merge_parts([self.parts[part] for part in parts])

    @cached_property
    def whole(self) -> Part:
        return self.merged(self.folds.whole)

    @cached_property
    def _tree(self) -> PartTree:
        return PartTree(self.parts)


def with_common_levels(dataset: Dataset, hosts: Hosts) -> Dataset:
    """Every process must have the same columns, and knows the levels that the others have met."""
    if hosts.count == 1:
        return dataset
    own = [(each.name, f"{each.kind} {each.unit}".strip(), each.levels) for each in dataset.schema.columns]
    everywhere = hosts.gather(lambda: own)
    headings = [[f"{name} ({kind})" for name, kind, _ in columns] for columns in everywhere]
    for index, heading in enumerate(headings):
        if heading != headings[0]:
            raise InputError(f"process {index} has {listing(heading)}; process 0 has {listing(headings[0])}")

    def joined(column: Column, versions: tuple[tuple[str, str, tuple[str, ...]], ...]) -> Column:
        orders = {tuple(levels) for *_, levels in versions}
        key = float if column.name in dataset.schema.categories else str
        return (
            column
            if len(orders) == 1
            else replace(column, levels=tuple(sorted(set(chain(*orders)), key=key)))
        )

    columns = tuple(map(joined, dataset.schema.columns, zip(*everywhere, strict=True)))
    return replace(dataset, schema=replace(dataset.schema, columns=columns))


def take_survey(
    dataset: Dataset, folds: Folds, runtime: Runtime, *, degree: int, intercept: bool, wants_extremes: bool
) -> Survey:
    schema, hosts = dataset.schema, runtime.hosts
    features = Features(schema, expand_terms(dataset.terms, schema.columns, degree, intercept))
    if not features.terms:
        raise InputError("X has no column to use as a feature: each text column holds a single value")
    tally, stream = Tally(len(schema.columns)), dataset.batches(runtime.progress("Reading"))
    batches, picks = hosts.each(lambda: _from_first_counted_row(stream, tally))
    design = Design(features, _common_origin(features, picks if intercept else None, hosts))
    parts = _merged(
        hosts.each(lambda: _summarise_stream(design, batches, folds, tally, wants_extremes)), hosts
    )

    dropped = sum(hosts.gather(lambda: tally.dropped))
    missing_in = _missing_by_column(tally, schema, hosts) if dropped else {}
    _require_rows(parts, folds, dropped, missing_in, is_weighted=dataset.weight is not None)
    sample = tally.sample()
    targets = np.concatenate(hosts.gather(lambda: sample[1]))
    return Survey(
        design,
        folds,
        parts,
        is_clean=tally.is_clean,
        rows_dropped=dropped,
        dropped_rows=tally.listed,
        missing_in=list(missing_in),
        columns_dropped=dataset.left_out,
        sample=sample,
        targets=targets if len(targets) else np.array([parts[0].summary.mean_Y + design.origin[-1]]),
        sources=tuple(path.absolute() for path in dataset.table.paths),
    )


def _common_origin(features: Features, picks: Batch | None, hosts: Hosts) -> Vector:
    """That of the first process that has rows to centre on; or 0."""
    origins = hosts.gather(lambda: None if picks is None else features.origin_of(picks.X, picks.y))
    return next((origin for origin in origins if origin is not None), np.zeros(len(features.factors) + 2))


def _merged(own: list[Part], hosts: Hosts) -> list[Part]:
    """Each part, over the processes that have rows."""
    if hosts.count == 1:
        return own
    shares = [[_as_part(*part) for part in share] for share in hosts.gather(lambda: own) if share]
    return [merge_parts(versions) for versions in zip(*shares, strict=True)]


def _missing_by_column(tally: Tally, schema: Schema, hosts: Hosts) -> dict[str, int]:
    """The most first."""
    counts = np.sum(hosts.gather(lambda: tally.by_column), axis=0)
    names = schema.inputs
    return {
        names[at]: int(counts[at]) for at in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    }


def _from_first_counted_row(stream: Iterator[Batch], tally: Tally) -> tuple[Iterator[Batch], Batch | None]:
    """The stream from its first batch with a row that counts, and a few such rows of it to centre on."""
    for batch in stream:
        count = min(max(_ORIGIN_CELLS // batch.X.shape[1], _FEWEST_ORIGIN_ROWS), _ORIGIN_ROWS)
        picks = fetch(batch, _spaced(np.arange(0, len(batch.X), max(len(batch.X) // count, 1)), count))
        if not counted_rows(picks).all():
            picks = fetch(batch, _spaced(np.flatnonzero(counted_rows(batch)), count))
        if len(picks.X):
            return chain(iter([batch]), stream), picks
        tally.add(batch, counted_rows=0)
    return stream, None


def _spaced(rows: Indices, count: int) -> Indices:
    return rows[:: max(-(-len(rows) // count), 1)]


def _summarise_stream(
    design: Design, batches: Iterator[Batch], folds: Folds, tally: Tally, wants_extremes: bool
) -> list[Part]:
    totals: list[Part] = []
    for batch in batches:
        parts = [summarise_part(design, batch, rows, wants_extremes) for rows in folds.parts(batch)]
        tally.add(batch, counted_rows=sum(parts[part].rows for part in folds.whole))
        totals = [merge_parts(pair) for pair in zip(totals, parts, strict=True)] if totals else parts
    return totals


def _as_part(summary: Summary, rows: int, extremes: Matrix | None) -> Part:
    """From another process, it comes as lists."""
    weight, mean_X, mean_Y, X, Y = map(np.asarray, summary[:5])
    return Part(Summary(weight, mean_X, mean_Y, X, Y), rows, extremes)


def _require_rows(
    parts: list[Part], folds: Folds, lost: int, missing_in: dict[str, int], is_weighted: bool
) -> None:
    rows = sum(parts[part].rows for part in folds.whole) if parts else 0
    if lost > rows:
        name, count = next(iter(missing_in.items()))
        raise InputError(
            f"{lost:,} of {rows + lost:,} rows have a missing value, most of all in {name!r} "
            f"({count:,}). Fill them in, or name the other columns in {option('features')}"
        )
    if not rows:
        raise InputError("X has no rows" + " of weight above 0" * is_weighted)
    if not all(part.rows for part in parts):
        raise InputError(
            f"{option('cv')}: {rows:,} rows are too few to hold out a share of {folds.share:g}"
            if folds.share
            else f"{option('cv')}: one of {folds.count} folds gets none of the {rows:,} rows. Use fewer folds"
        )
