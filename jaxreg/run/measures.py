"""How well finished trials predict: on their own rows, for R², and on rows that they have not seen."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.deviance import Deviance, deviance_of, mean_loss
from jaxreg.core.least_squares import mean_squared_error
from jaxreg.core.losses.function import Function
from jaxreg.core.losses.loss import Loss
from jaxreg.core.losses.squared import Squared
from jaxreg.core.objectives.linear import along
from jaxreg.core.objectives.nonlinear import block_predictions, flattened
from jaxreg.core.objectives.passes import Block
from jaxreg.data.rows import SharedRows
from jaxreg.run.task import Task
from jaxreg.run.trials import Trials

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Matrix, Vector


class Errors(NamedTuple):
    loss: Vector  # the mean of each trial
    squared: Vector  # of predictions in the units of y

    def of(self, measure: str) -> Vector:
        return self.loss if measure == "cv_loss" else self.squared


def errors_of(task: Task, trials: Trials, parts: list[int], coefficients: Matrix | None) -> Errors:
    """On these parts of the data. For the linear model, `coefficients` stand in for the trials' own."""
    if coefficients is not None and task.options.is_least_squares:
        squared = mean_squared_error(task.survey.merged(parts).summary, coefficients)
        return Errors(squared / 2, squared)
    rows = task.rows if parts == task.parts else task.rows_of(parts)
    if coefficients is None:
        params = [flattened(trials.params(row)) for row in range(len(trials.lanes))]
    else:
        params = list(map(task.line, coefficients))
    losses = task.group.lanes.losses[trials.lanes]
    return Errors(*np.transpose([_on_rows(task, rows, *pair) for pair in zip(losses, params, strict=True)]))


def r2_of(task: Task, trials: Trials) -> Vector:
    """The share of deviance explained. A user's function has the usual R², if it is least at y."""
    if isinstance(loss := task.options.loss, Function):
        return _usual_r2(task, trials)
    achieved = _training_loss(task, trials)
    if isinstance(loss, Squared):
        return task.problem.r2(2 * achieved)

    @cache
    def deviance(loss: Loss) -> Deviance:
        return deviance_of(loss, task.rows, *task.typical_y, task.options.intercept)

    losses = task.group.lanes.losses[trials.lanes]
    return np.array(
        [deviance(loss).share_explained(mean) for loss, mean in zip(losses, achieved, strict=True)]
    )


def _usual_r2(task: Task, trials: Trials) -> Vector:
    if not task.options.loss.shape(task.survey.targets, task.typical_y.spread).is_least_at_y:
        return np.full(len(trials.lanes), np.nan)
    if trials.coefficients is None:
        return task.problem.r2(errors_of(task, trials, task.parts, None).squared)
    return task.problem.r2(mean_squared_error(task.problem.summary, trials.coefficients))


def _training_loss(task: Task, trials: Trials) -> Vector:
    """The cost without the penalty."""
    if trials.mean_loss is not None:
        return trials.mean_loss
    # A minibatch's cost is only an estimate.
    lanes = task.group.lanes.take(trials.lanes)
    if lanes.l1.any() or lanes.l2.any() or task.options.batch_size:
        return errors_of(task, trials, task.parts, trials.coefficients).loss
    return np.asarray(trials.solution.iterate.cost)


def _on_rows(task: Task, rows: SharedRows, loss: Loss, params: Vector) -> Vector:
    def predict(block: Block) -> Array:
        if task.model is None:
            return along(params, block)
        return block_predictions(task.model, params, block.X, rows.block_length)

    return mean_loss(loss, rows, predict)[[0, 2]]
