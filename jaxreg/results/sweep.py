"""The trials of a sweep, as a table and as fits."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.solver import Status
from jaxreg.errors import InputError
from jaxreg.results.fit import Fit
from jaxreg.results.outcome import STATUS_NAMES, Outcome
from jaxreg.results.ranking import choose_best
from jaxreg.run.grid import RUNG, Grid

if TYPE_CHECKING:
    import pandas as pd

    from jaxreg.core.arrays import Matrix


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The result of `sweep`. `sweep[i]` is the Fit of row i of `table`."""

    columns: dict[str, np.ndarray]  # `table`, without pandas
    varied: list[str]
    record_every: int
    best_index: int | None
    why_no_best: str
    _outcomes: list[Outcome]
    _records: int  # the least width of `history`

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each trial, in grid order."""
        import pandas as pd

        return pd.DataFrame(self.columns)

    @cached_property
    def history(self) -> Matrix:
        """The cost of each trial at every `record_every`-th step; NaN after the trial has stopped."""
        pieces = [np.asarray(outcome.trials.solution.history) for outcome in self._outcomes]
        shape = (len(self), max(self._records, *(piece.shape[1] for piece in pieces)))
        if pieces[0].shape == shape:
            return pieces[0]
        history = np.full(shape, np.nan)
        for outcome, piece in zip(self._outcomes, pieces, strict=True):
            history[outcome.positions, : piece.shape[1]] = piece
        return history

    @cached_property
    def best(self) -> Fit:
        """The best trial that did not diverge, fitted on all rows."""
        if self.best_index is None:
            raise InputError(self.why_no_best)
        return self[self.best_index]

    def __len__(self) -> int:
        return len(self.columns["status"])

    def __iter__(self) -> Iterator[Fit]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Fit:
        position = range(len(self))[operator.index(index)]
        for outcome in self._outcomes:
            row = int(np.searchsorted(outcome.positions, position))
            if position in outcome.positions[row : row + 1]:
                return outcome.fit(row)
        raise InputError(f"trial {position} had not begun when the sweep was interrupted")

    def __repr__(self) -> str:
        best = self.why_no_best if self.best_index is None else f"The best is trial {self.best_index}."
        return f"Sweep of {len(self):,} trials. {best}\n{self.table}"


def assemble(grid: Grid, outcomes: list[Outcome]) -> Sweep:
    varied = ["learning_rate" if name == RUNG else name for name in grid.axes]
    measured = _measured_columns(grid, outcomes)
    labels = {name: grid.labels(name) for name in grid.axes if name != RUNG}
    rate = labels.get("learning_rate", measured.pop("learning_rate"))
    columns = {name: labels.get(name, rate) for name in (*varied, "learning_rate")} | measured
    every = outcomes[0].record_every
    records = max(steps or 0 for steps in grid.values("steps")) // every + 1
    return Sweep(columns, varied, every, *choose_best(grid, columns, outcomes), outcomes, records)


def _measured_columns(grid: Grid, outcomes: list[Outcome]) -> dict[str, np.ndarray]:
    """Trials that had not begun at a Ctrl-C have no outcome."""
    columns = {"status": STATUS_NAMES[np.full(grid.size, Status.RUNNING)], "steps": np.zeros(grid.size, int)}
    for outcome in outcomes:
        for name, values in outcome.columns().items():
            if name not in columns:
                columns[name] = np.full(grid.size, np.nan)
            columns[name][outcome.positions] = values
    if grid.values("loss") == [None]:
        columns.pop("cv_loss", None)
    return columns
