"""The covariance of the estimates of `solve`, or the reason that there is none. It follows statsmodels."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import column_lengths
from jaxreg.core.covariance import (
    DEVIATIONS,
    Sandwich,
    are_determined,
    are_undetermined,
    bread_of,
    unseen_slopes,
)
from jaxreg.core.losses.squared import Squared
from jaxreg.core.objectives.nonlinear import MOST_JACOBIAN_PARAMETERS
from jaxreg.core.solver import Status
from jaxreg.errors import InputError, option
from jaxreg.results.predictor import LinearPredictor, ModelPredictor, Predictor
from jaxreg.results.scores import Scores
from jaxreg.results.tangent import as_reported
from jaxreg.run.task import Task
from jaxreg.run.trials import Trials
from jaxreg.runtime.blas import factorising

if TYPE_CHECKING:
    from jaxreg.core.arrays import Mask, Matrix, Vector

NAN = float("nan")
_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}


class Inference(NamedTuple):
    """Fields of a Fit."""

    inference_note: str
    sandwich: Sandwich | None = None
    residual_sd: float = NAN
    stderr: Vector | None = None
    degrees_of_freedom: float = NAN
    cov_type: str = ""
    clusters: int = 0


def infer(task: Task, trials: Trials) -> Inference:
    """For the single trial of `solve`."""
    options = task.options
    if options.cluster is not None and options.cov_type in _LEVERAGE_POWERS:
        raise InputError(
            f"{option('cluster')} does not go with {option('cov_type', options.cov_type)}. Leave that out, "
            f"or use {option('cov_type', 'HC0')} for no small-sample correction"
        )
    if reason := _why_not(task, trials):
        return _none(reason)
    rank = task.problem.rank if trials.jacobian is None else int(trials.jacobian.is_real.sum())
    rows = float(task.problem.summary.weight) if options.counts else task.problem.rows
    is_estimated = isinstance(options.loss, Squared) or _is_robust(task)  # the scatter, from the residuals
    if is_estimated and rows - rank <= 1e-9 * rows:
        counted = f"{rows:g} rows" if rows == task.problem.rows else f"weights that count as {rows:g} rows"
        return _none(f"{counted} leave nothing over for {rank} parameters")
    scores = Scores(task, _predictor(task, trials))
    with factorising(rank):
        found = _classical(scores, trials, rows - rank)
        if found.sandwich is not None and _is_robust(task):
            found = _robust(scores, found, rows, rank)
        return _in_units_of_y(task, _with_errors(scores, trials, found) if found.cov_type else found)


def _in_units_of_y(task: Task, found: Inference) -> Inference:
    """Weights grow with y. The parameters of a user's model stay those of its z-scores."""
    if (spread := task.target.spread) == 1 or (sandwich := found.sandwich) is None:
        return found
    growth = spread if task.model is None else 1.0
    return found._replace(
        sandwich=replace(
            sandwich, bread=sandwich.bread * growth / spread, deviation=sandwich.deviation * spread
        ),
        residual_sd=found.residual_sd * spread,
        stderr=None if found.stderr is None else found.stderr * growth,
    )


def _is_robust(task: Task) -> bool:
    return task.options.cov_type != "nonrobust" or task.options.cluster is not None


def _none(reason: str, classical: Inference | None = None) -> Inference:
    """The classical sandwich stays, for diagnostics."""
    note = f"Standard errors do not apply: {reason}."
    return (
        Inference(note) if classical is None else Inference(note, classical.sandwich, classical.residual_sd)
    )


def _why_not(task: Task, trials: Trials) -> str:
    options = task.options
    if options.l1 or options.l2:
        return "the penalty biases the weights"
    if options.loss.name not in DEVIATIONS:
        has_kink = options.loss.shape(task.survey.targets, task.typical_y.spread).kink
        fault = "has a kink, where they need a curvature" if has_kink else "does not say how y scatters"
        return f"this loss {fault}. They are for the squared, logistic and Poisson losses"
    if trials.solution.status[0] != Status.CONVERGED:
        return "this is not an optimum"
    if options.model is not None and trials.jacobian is None:
        return f"they need a Jacobian, which is formed for up to {MOST_JACOBIAN_PARAMETERS} parameters"
    if trials.jacobian is not None and not trials.jacobian.is_real.any():
        return "no parameter moves the predictions"
    return ""


def _predictor(task: Task, trials: Trials) -> Predictor:
    if task.model is not None:
        return ModelPredictor(task.survey.design, task.model, trials.params(0), task.problem.scaling())
    assert trials.coefficients is not None
    return LinearPredictor(task.survey.design, trials.coefficients[0])


def _classical(scores: Scores, trials: Trials, freedom: float) -> Inference:
    """With y scattered as the loss supposes."""
    task, weight = scores.task, float(scores.task.problem.summary.weight)
    if trials.jacobian is None:
        mean = task.problem.basis.mean_X if task.options.intercept else None
        bread = bread_of(task.problem.inverse_root, mean, weight)
    else:
        bread = bread_of(trials.jacobian.real_part().inverse_root, None, weight)
    unseen, has_precisions = (
        _unseen(task, trials),
        task.dataset.weight is not None and not task.options.counts,
    )

    if isinstance(task.options.loss, Squared):
        deviation = (2 * float(np.asarray(trials.solution.iterate.cost)[0]) * weight / freedom) ** 0.5
        sandwich = Sandwich(bread, None, deviation, unseen, has_precisions)
        return Inference("", sandwich, deviation, None, float(freedom), "nonrobust")
    if (reweighted := scores.reweighted(bread)) is None:
        return _none("the loss is flat in some direction at this optimum")
    return Inference(
        "", Sandwich(reweighted, None, 1.0, unseen, has_precisions), NAN, None, np.inf, "nonrobust"
    )


def _robust(scores: Scores, classical: Inference, rows: float, rank: int) -> Inference:
    """With y scattered as the residuals are."""
    sandwich = classical.sandwich
    assert sandwich is not None
    options, bread, deviation = scores.task.options, sandwich.bread, sandwich.deviation or 1.0
    if options.cluster is not None:
        meat, clusters = scores.clustered_meat(bread, deviation)
        if clusters < 2:
            return _none("all the rows are in one cluster", classical)
        correction = (
            1 if options.cov_type == "HC0" else clusters / (clusters - 1) * (rows - 1) / (rows - rank)
        )
        found = classical._replace(cov_type="cluster", clusters=clusters, degrees_of_freedom=clusters - 1.0)
    else:
        cov_type = options.cov_type if isinstance(options.loss, Squared) else "HC0"
        meat = scores.meat(bread, deviation, _LEVERAGE_POWERS.get(cov_type, 0))
        correction = rows / (rows - rank) if cov_type == "HC1" else 1
        note = f"For this loss {options.cov_type} is HC0, as in statsmodels." * (cov_type != options.cov_type)
        found = classical._replace(cov_type=cov_type, inference_note=note)
    if meat is not None:
        return found._replace(sandwich=replace(sandwich, meat=meat * correction**0.5))
    if found.cov_type not in _LEVERAGE_POWERS:
        return _none("the squares of the weighted residuals overflow", classical)
    mend = f"diagnostics finds it, and {option('cov_type', 'HC1')} allows it"
    return _none(f"a row has leverage 1, so {found.cov_type} would divide by 0; {mend}", classical)


def _with_errors(scores: Scores, trials: Trials, found: Inference) -> Inference:
    sandwich = found.sandwich
    assert sandwich is not None
    task, note = scores.task, found.inference_note
    stderr = sandwich.deviation * column_lengths(as_reported(scores.predictor, sandwich.root).T)
    if sandwich.unseen is not None:
        stderr[_undetermined(task, trials)] = np.nan
        note = f"A coefficient that the data do not determine has no standard error. {note}".strip()
    has_intercept = task.options.intercept and task.model is None
    return found._replace(stderr=stderr[1 - has_intercept :], inference_note=note)


def _unseen(task: Task, trials: Trials) -> Matrix | None:
    if (jacobian := trials.jacobian) is not None:
        return None if jacobian.has_full_rank else np.pad(unseen_slopes(jacobian), ((1, 0), (0, 0)))
    if task.problem.has_full_rank:
        return None
    slopes = unseen_slopes(task.problem.spectrum)
    return np.vstack([-task.problem.basis.mean_X @ slopes, slopes])


def _undetermined(task: Task, trials: Trials) -> Mask:
    if trials.jacobian is None:
        return are_undetermined(task.problem, task.survey.design.zero)
    return np.append(False, ~are_determined(trials.jacobian))
