"""The trials of a sweep, as a table and as fits."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxreg.data.design import Design
from jaxreg.engine.predictor import Predictor
from jaxreg.engine.trials import STATUSES, Trials
from jaxreg.errors import InputError
from jaxreg.results.fit import Fit

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Outcome:
    """Trials that ran together. A Fit is made of one only when it is asked for."""

    positions: Any
    trials: Trials
    l2: Any
    r2: Any
    design: Design
    model: Any
    facts: dict[str, Any]
    negligible_cost: float
    validation: dict[str, Any]

    def columns(self) -> dict[str, Any]:
        trials, runs = self.trials, self.trials.runs
        outcome = {"status": STATUSES[runs.status], "steps": runs.steps, "cost": runs.cost, "gap": trials.gap}
        return {"learning_rate": trials.learning_rate, **outcome, **self.validation}

    def fit(self, row: int, record_every: int) -> Fit:
        trials = self.trials
        params, status, steps, cost, history = jax.tree.map(lambda leaf: np.array(leaf[row]), trials.runs)
        linear: dict[str, Any] = {}
        if self.model is None:
            predictor = Predictor(self.design, trials.coefficients[row].copy())
            with np.errstate(all="ignore"):
                original = self.design.original(predictor.coefficients)
            linear = {"theta": params, "weights": original[1:], "bias": float(original[0])}
        else:
            predictor = Predictor(self.design, None, self.model, params, trials.scaling)
        return Fit(
            **self.facts,
            **linear,
            predictor=predictor,
            scale=trials.scale,
            l2=float(self.l2[row]),
            status=str(STATUSES[status]),
            steps=int(steps),
            cost=float(cost),
            history=history[: steps // record_every + 1].copy(),
            record_every=record_every,
            learning_rate=float(trials.learning_rate[row]),
            max_learning_rate=float(trials.max_learning_rate[row]),
            stable_rate=float(trials.stable_rate[row]),
            gap=float(trials.gap[row]),
            r2=float(self.r2[row]),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The result of `sweep`. `sweep[i]` is the Fit of row i of `table`."""

    columns: dict[str, Any]  # `table`, without pandas
    varied: list[str]
    record_every: int
    best_index: int | None
    why_no_best: str
    _outcomes: list[Outcome]
    _records: int  # the least width of `history`

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each trial, in grid order."""
        import pandas as pd

        return pd.DataFrame(self.columns)

    @cached_property
    def history(self) -> Any:
        """The cost of each trial at every `record_every`-th step; NaN after the trial has stopped."""
        pieces = [outcome.trials.runs.history for outcome in self._outcomes]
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
                return outcome.fit(row, self.record_every)
        raise InputError(f"trial {position} had not begun when the sweep was interrupted")

    def __repr__(self) -> str:
        best = self.why_no_best if self.best_index is None else f"The best is trial {self.best_index}."
        return f"Sweep of {len(self):,} trials. {best}\n{self.table}"
