"""Standard errors of a least squares fit, and the tests and intervals that follow from them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.covariance import linear_spreads, model_spreads
from jaxreg.core.losses.squared import Squared
from jaxreg.core.objectives.nonlinear import MOST_JACOBIAN_PARAMETERS
from jaxreg.core.solver import Status
from jaxreg.errors import InputError
from jaxreg.run.task import Task
from jaxreg.run.trials import Trials

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector

NAN = float("nan")


class Inference(NamedTuple):
    """Fields of a Fit."""

    inference_note: str
    stderr: Vector | None = None
    residual_sd: float = NAN
    degrees_of_freedom: float = NAN


def infer(task: Task, trials: Trials) -> Inference:
    """For the single trial of `solve`."""
    if reason := _why_not(task, trials):
        return Inference(f"Standard errors do not apply: {reason}.")
    rank = task.problem.rank if trials.jacobian is None else int(trials.jacobian.is_real.sum())
    weight = float(task.problem.summary.weight)
    rows = weight if task.options.counts else task.problem.rows
    if (freedom := rows - rank) <= 1e-9 * rows:
        counted = f"{rows:g} rows" if rows == task.problem.rows else f"weights that count as {rows:g} rows"
        return Inference(f"Standard errors do not apply: {counted} leave nothing over for {rank} parameters.")
    spreads = _spreads(task, trials)
    variance = (
        2 * float(np.asarray(trials.solution.iterate.cost)[0]) * weight / freedom
    )  # of a row of weight 1
    note = "A coefficient that the data do not determine has no standard error." * bool(
        np.isnan(spreads).any()
    )
    return Inference(note, spreads * np.sqrt(variance / weight), variance**0.5, float(freedom))


def table(values: Vector, stderr: Vector | None, freedom: float, confidence: float) -> dict[str, Vector]:
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence!r}; it must be between 0 and 1, such as 0.95")
    if stderr is None:
        return {"coef": values} | dict.fromkeys(("stderr", "t", "p", "ci_low", "ci_high"), values * np.nan)
    from scipy.special import stdtr, stdtrit

    with np.errstate(all="ignore"):
        t, reach = values / stderr, stderr * stdtrit(freedom, (1 + confidence) / 2)
    p = 2 * stdtr(freedom, -np.abs(t))
    return {
        "coef": values,
        "stderr": stderr,
        "t": t,
        "p": p,
        "ci_low": values - reach,
        "ci_high": values + reach,
    }


def _why_not(task: Task, trials: Trials) -> str:
    options = task.options
    if options.l1 or options.l2:
        return "the penalty biases the weights"
    if not isinstance(options.loss, Squared):
        return "jaxreg has them for the squared loss only"
    if trials.solution.status[0] != Status.CONVERGED:
        return "this is not an optimum"
    if options.model is not None and trials.jacobian is None:
        return f"they need a Jacobian, which is formed for up to {MOST_JACOBIAN_PARAMETERS} parameters"
    return ""


def _spreads(task: Task, trials: Trials) -> Vector:
    if trials.jacobian is None:
        return linear_spreads(task.problem, task.survey.design.zero)[1 - task.options.intercept :]
    return model_spreads(trials.jacobian)
