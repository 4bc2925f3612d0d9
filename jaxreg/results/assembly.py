"""Put the outcomes of a study together as one Sweep."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.solver import Status
from jaxreg.results.fit import Fit
from jaxreg.results.outcome import STATUS_NAMES, Outcome
from jaxreg.results.ranking import choose_best
from jaxreg.results.sweep import Sweep
from jaxreg.run.grid import RUNG, Grid, is_numeric

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Matrix


@dataclass(frozen=True)
class Outcomes:
    """Trials that had not begun at a Ctrl-C have none."""

    each: list[Outcome]
    trials: int
    records: int  # the least width of the history

    @property
    def sources(self) -> tuple[Path, ...]:
        return self.each[0].facts["sources"]

    def fit(self, trial: int) -> Fit | None:
        outcome, row = self._places[trial].tolist()
        return None if outcome < 0 else self.each[outcome].fit(row)

    def history(self) -> Matrix:
        pieces = [np.asarray(outcome.trials.solution.history) for outcome in self.each]
        shape = (self.trials, max(self.records, *(piece.shape[1] for piece in pieces)))
        if pieces[0].shape == shape:
            return pieces[0]
        history = np.full(shape, np.nan)
        for outcome, piece in zip(self.each, pieces, strict=True):
            history[outcome.positions, : piece.shape[1]] = piece
        return history

    @cached_property
    def _places(self) -> Indices:
        places = np.full((self.trials, 2), -1)
        for at, outcome in enumerate(self.each):
            places[outcome.positions, 0], places[outcome.positions, 1] = at, range(len(outcome.positions))
        return places


def assemble(grid: Grid, marks: Indices | None, outcomes: list[Outcome]) -> Sweep:
    varied = ["learning_rate" if name == RUNG else name for name in grid.axes]
    measured = _measured_columns(grid, outcomes)
    labels = {name: grid.labels(name) for name in grid.axes if name != RUNG}
    labels["learning_rate"] = _rates(labels.get("learning_rate"), measured.pop("learning_rate"))
    columns = {name: labels[name] for name in (*varied, "learning_rate")} | measured
    if "steps" in labels:  # Else nothing would say which setting a pruned trial is.
        is_named = (columns["status"] == "pruned") & (labels["steps"].astype(float) >= 0)
        columns["steps"] = np.where(is_named, labels["steps"], columns["steps"]).astype(int)
    measure = grid.measure if grid.measure in columns else "cost"
    curves = None if marks is None else _curves(grid, marks, outcomes)
    if marks is not None and curves is not None:
        columns["best_step"] = _best_steps(curves, marks, columns["steps"])
    best_index, why_no_best = choose_best(grid, measure, columns, outcomes)
    every = outcomes[0].record_every
    return Sweep(
        columns=columns,
        varied=varied,
        settings=grid.settings,
        measure=measure,
        record_every=every,
        cv_steps=marks,
        cv_history=curves,
        best_index=best_index,
        why_no_best=why_no_best,
        _fits=Outcomes(outcomes, grid.size, max(steps or 0 for steps in grid.values("steps")) // every + 1),
    )


def _rates(given: np.ndarray | None, used: np.ndarray) -> np.ndarray:
    """As they were given, and else as jaxreg chose them."""
    if given is None:
        return used
    rates = [
        own if label is None or label != label else label
        for label, own in zip(given.tolist(), used.tolist(), strict=True)
    ]
    return np.array(rates, None if is_numeric(rates) else object)


def _measured_columns(grid: Grid, outcomes: list[Outcome]) -> dict[str, np.ndarray]:
    columns = {"status": STATUS_NAMES[np.full(grid.size, Status.RUNNING)], "steps": np.zeros(grid.size, int)}
    for outcome in outcomes:
        for name, values in outcome.columns().items():
            if name not in columns:
                columns[name] = np.full(grid.size, np.nan)
            columns[name][outcome.positions] = values
    if grid.values("loss") == [None]:
        columns.pop("cv_loss", None)
    return columns


def _curves(grid: Grid, marks: Indices, outcomes: list[Outcome]) -> Matrix:
    curves = np.full((grid.size, len(marks)), np.nan)
    for outcome in outcomes:
        if outcome.curves is not None:
            curves[outcome.positions] = outcome.curves.of(grid.measure)
    return curves


def _best_steps(curves: Matrix, marks: Indices, steps: Indices) -> Indices:
    """An exact solver's curve has only its end."""
    lowest = marks[np.where(np.isnan(curves), np.inf, curves).argmin(axis=1)]
    return np.where(np.isnan(curves[:, 0]), steps, lowest)
