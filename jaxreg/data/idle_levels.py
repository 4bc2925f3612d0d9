"""A level that is only in rows left out gets no feature, and cannot be the base of the others."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.data.blocks import counted_rows
from jaxreg.data.dataset import Dataset
from jaxreg.runtime import Runtime

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector


def without_idle_levels(dataset: Dataset, runtime: Runtime) -> Dataset:
    """One pass. It is the same dataset if there are none."""
    columns, idle_levels = list(dataset.schema.columns), {}
    places = [place for place, column in enumerate(columns) if column.levels]
    shares = runtime.hosts.gather(lambda: _count_levels(dataset, places, runtime))
    for place, *counts in zip(places, *shares, strict=True):
        levels, is_met = np.array(columns[place].levels, object), np.sum(counts, axis=0) > 0
        if not is_met.all():
            idle_levels[columns[place].name] = list(levels[~is_met])
            columns[place] = replace(columns[place], levels=tuple(levels[is_met]))
    if not idle_levels:
        return dataset
    schema = replace(dataset.schema, columns=tuple(columns), idle_levels=idle_levels)
    return replace(dataset, schema=schema, held=None)  # The rows that were held have the old codes.


def _count_levels(dataset: Dataset, places: list[int], runtime: Runtime) -> list[Vector]:
    counts = [np.zeros(len(dataset.schema.columns[place].levels)) for place in places]
    for batch in dataset.batches(runtime.progress("Reading")):
        rows = counted_rows(batch)
        for place, count in zip(places, counts, strict=True):
            count += np.bincount(np.asarray(batch.X[:, place])[rows].astype(int), minlength=len(count))
    return counts
