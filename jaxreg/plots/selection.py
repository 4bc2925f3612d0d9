"""Which settings of a sweep a plot names, and how: a legend says only what tells them apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.errors import InputError
from jaxreg.plots import settings
from jaxreg.plots.settings import MOST_LINES, describe, differing, is_ordered, spaced, values_of
from jaxreg.results import Sweep

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.typing import ColorType

    from jaxreg.core.arrays import Indices

_LEADERS, _MOST_IN_BACKGROUND = 6, 100


@dataclass(frozen=True)
class Selection:
    sweep: Sweep
    where: Mapping[str, object]
    named: pd.DataFrame  # rows of `by_setting`, as is the next
    background: pd.DataFrame
    out_of: int

    @property
    def is_pooled(self) -> bool:
        return bool((self.named.seeds > 1).any())

    def seeds_of(self, trial: int) -> Indices:
        numbers = self.sweep.settings
        return np.flatnonzero(numbers == numbers[trial]) if self.is_pooled else np.array([trial])

    def labels(self) -> list[str]:
        return [describe(values_of(self.sweep, at, self._telling())) or "mean" for at in self.named.index]

    def colours(self) -> Sequence[ColorType]:
        return settings.colours_of(self.named, self._telling())

    def title(self, subject: str) -> str:
        """With what the legend leaves unsaid."""
        count, unit = len(self.named), "settings" if self.is_pooled else "trials"
        unsaid = [name for name in self._free() if name not in self._telling()]
        shared = describe(values_of(self.sweep, self.named.index[0], unsaid))
        notes = [
            f"{'best ' * bool(len(self.background))}{count} of {self.out_of:,} {unit}"
            * (count < self.out_of),
            f"all with {shared}" * bool(shared),
            f"mean and range of {self.named.seeds.max()} seeds" * self.is_pooled,
        ]
        return f"{subject}{': ' * bool(self.where)}{describe(self.where)}\n{'; '.join(filter(None, notes))}"

    def _free(self) -> list[str]:
        names = settings.choices(self.sweep) if self.is_pooled else self.sweep.varied
        return [name for name in names if name not in self.where]

    def _telling(self) -> list[str]:
        return differing(self.named, self._free()) or self._free()


def select(
    sweep: Sweep, trials: Sequence[int] | None = None, where: Mapping[str, object] | None = None
) -> Selection:
    """These trials, or as many settings as a legend can name."""
    where = where or {}
    measure = settings.measure_of(settings.as_sweep(sweep, varies=list(where)))
    table = settings.by_setting(sweep, measure, pools_seeds=trials is None and "seed" not in where)
    for name, value in where.items():
        table = table[table[name].isin([value])]
    out_of = len(table) if where or (table.seeds > 1).any() else len(sweep)
    if trials is not None:
        table = table[table.index.isin(np.arange(len(sweep))[list(trials)])]
    if table.empty:
        raise InputError("no trial that has begun is left to draw. Check trials and where against the table")
    if trials is not None or len(table) <= MOST_LINES:
        return Selection(sweep, where, table, table[:0], out_of)
    return Selection(sweep, where, *_split(sweep, table), out_of)


def _split(sweep: Sweep, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Along one setting, evenly spaced ones are named. Among several there is no order but that of merit."""
    names = differing(table, settings.choices(sweep))
    if len(names) > 1 and sweep.best_index is not None:
        lasted = table.steps.where(table.fate == "pruned", 0)
        ranked = table.iloc[np.lexsort([table.score, -lasted, table.fate != "", ~table.is_best])]
        rest = ranked[_LEADERS:]
        return ranked[:_LEADERS], rest.iloc[spaced(len(rest), _MOST_IN_BACKGROUND)]
    table = table.sort_values([name for name in names if is_ordered(table[name])], kind="stable")
    return table[np.isin(np.arange(len(table)), spaced(len(table), MOST_LINES)) | table.is_best], table[:0]
