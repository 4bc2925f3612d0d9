"""Trials that ran together, with all that a Fit of any of them needs. It is made only when asked for."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.core.basis import Scaling
from jaxreg.core.landscape import condition_number
from jaxreg.core.lazy import Later
from jaxreg.core.solver import Status
from jaxreg.core.traced import Traced
from jaxreg.data.design import Design
from jaxreg.data.scaled_target import TargetScale
from jaxreg.results.estimate import Training
from jaxreg.results.fit import Fit
from jaxreg.results.predictor import LinearPredictor, ModelPredictor
from jaxreg.run import batch
from jaxreg.run.measures import Errors, r2_of
from jaxreg.run.task import Task
from jaxreg.run.trials import Trials
from jaxreg.run.validation import Validation

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Vector

# A trial that is still running when it is reported was stopped by Ctrl-C.
STATUS_NAMES = np.array([each.name.lower() if each != Status.RUNNING else "interrupted" for each in Status])


@dataclass(frozen=True)
class Outcome:
    positions: Indices  # in the grid
    trials: Trials
    l1: Vector
    l2: Vector
    losses: list[str]
    r2: Vector
    record_every: int
    design: Design  # for y as it was given
    target: TargetScale
    model: tuple[Traced, Scaling] | None
    facts: dict[str, Any]  # the fields of a Fit that all these trials share
    validation: dict[str, Vector]  # columns of the table
    curves: Errors | None
    merits: dict[str, Vector]  # for each column that can rank trials, its value free of the solver's error
    rounding: float  # of a mean squared error

    def columns(self) -> dict[str, np.ndarray]:
        iterate, status, steps, _ = self.trials.solution
        measured = {"status": STATUS_NAMES[status], "steps": steps, "cost": iterate.cost, "gap": iterate.gap}
        columns = {"learning_rate": self.trials.learning_rate, **measured, **self.validation}
        return {name: np.asarray(values) for name, values in columns.items()}

    def fit(self, row: int, **more: Any) -> Fit:
        """`more` are further fields. Adding them by `replace` would work out the lazy ones."""
        trials = self.trials
        iterate, status, steps, history = trials.solution
        assert history is not None
        return Fit(
            **self.facts,
            **self._model(row),
            **more,
            scale=trials.scale,
            l1=float(self.l1[row]),
            l2=float(self.l2[row]),
            loss=self.losses[row],
            status=STATUS_NAMES[status[row]].item(),
            cause=trials.causes.get(row, ""),
            steps=int(steps[row]),
            cost=float(np.asarray(iterate.cost)[row]),
            history=history[row, : steps[row] // self.record_every + 1].copy(),
            record_every=self.record_every,
            learning_rate=float(trials.learning_rate[row]),
            max_learning_rate=Later(lambda: float(trials.max_learning_rate[row])),
            stable_rate=float(trials.stable_rate[row]),
            gap=float(np.asarray(iterate.gap)[row]),
            r2=float(self.r2[row]),
        )

    def _model(self, row: int) -> dict[str, Any]:
        trials = self.trials
        if trials.coefficients is None:
            assert self.model is not None
            model, scaling = self.model
            return {"predictor": ModelPredictor(self.design, model, trials.params(row), scaling, self.target)}
        centre, spread = self.target
        with np.errstate(all="ignore"):
            predictor = LinearPredictor(self.design, spread * trials.coefficients[row])
            if trials.original is None:
                original = self.design.original(predictor.coefficients)
            else:
                original = spread * trials.original[row]
                original[0] += centre
        return {
            "predictor": predictor,
            "theta": trials.params(row),
            "weights": original[1:],
            "bias": float(original[0]),
        }


def outcome_of(
    task: Task, trials: Trials, validation: Validation | None = None, is_fitted: bool = True
) -> Outcome:
    lanes, optima, cost = trials.lanes, trials.optima, np.asarray(trials.solution.iterate.cost)
    columns, merits = {}, {"cost": cost if optima is None else np.where(optima.is_reached, optima.cost, cost)}
    if validation is not None:
        errors, standard_error, ideal, *_ = validation
        columns = {
            "cv_mse": errors.squared[lanes],
            "cv_se": standard_error[lanes],
            "cv_loss": errors.loss[lanes],
        }
        merits |= {"cv_mse": ideal.squared[lanes], "cv_loss": ideal.loss[lanes]}
    losses = task.group.lanes.losses[lanes]
    names = {loss: str(loss) for loss in {id(loss): loss for loss in losses}.values()}
    return Outcome(
        task.group.positions[lanes],
        trials,
        l1=task.group.lanes.l1[lanes],
        l2=task.group.lanes.l2[lanes],
        losses=[names[loss] for loss in losses],
        r2=r2_of(task, trials) if is_fitted else np.full(len(lanes), np.nan),
        record_every=task.options.record_every or 1,
        design=task.given_survey.design,
        target=task.target,
        model=None if task.model is None else (task.model, task.problem.scaling()),
        facts=_facts(task),
        validation=columns,
        curves=validation and batch.rows(validation.curves, lanes),
        merits=merits,
        rounding=(64 * EPS * task.problem.size_y * (task.target.spread if validation else 1)) ** 2
        * task.options.is_least_squares,
    )


def _facts(task: Task) -> dict[str, Any]:
    survey, problem, names = task.given_survey, task.problem, task.survey.design.features.names
    return {
        "feature_names": list(names),
        "target_spread": task.target.spread,
        "intercept": task.options.intercept,
        "rank": Later(lambda: problem.rank),
        "condition_number": Later(lambda: condition_number(problem)),
        "constant_features": [names[at] for at in np.flatnonzero(problem.basis.is_constant)],
        "dependent_features": Later(lambda: list(compress(names, problem.is_dependent.tolist()))),
        "rows": problem.rows,
        "rows_dropped": survey.rows_dropped,
        "dropped_rows": survey.dropped_rows,
        "columns_dropped": dict(survey.columns_dropped),
        "sources": survey.sources,
        "training": Training(survey, task.options.ddof),
    }
