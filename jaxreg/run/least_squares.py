"""The exact answer of least squares: one factorisation, refined on the rows where digits are at risk."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from jaxreg.core.algebra import column_lengths
from jaxreg.core.cholesky import ILL_CONDITIONED
from jaxreg.core.landscape import max_learning_rates
from jaxreg.core.lazy import Later
from jaxreg.core.least_squares import LeastSquares, mean_squared_error
from jaxreg.core.solver import Status
from jaxreg.errors import option
from jaxreg.run.refine import Answer, refine
from jaxreg.run.task import Task
from jaxreg.run.trials import Optima, Trials, batch_of_one

# Tables this small are refined in under a millisecond, so their last digits are always worth having.
_SMALL_CELLS = 2000


def solve_least_squares(task: Task) -> Iterator[Trials]:
    problem, none = task.problem, np.array([np.nan])
    for lane, ridge in enumerate(problem.ridge(task.group.lanes.l2)):
        answer = _answer(task, ridge)
        coefficients, scaled = answer.coefficients[None], answer.original[1:] * problem.basis.scaling.spread
        basis = problem.whitened(np.array([ridge])) if problem.basis.scale == "whiten" else problem.basis
        theta = basis.theta(coefficients)[0]
        if basis.whitening is None:  # These weights have more digits than the coefficients give.
            theta[int(basis.intercept) :] = scaled
        penalty = 0.5 * ridge * float(scaled @ scaled) if ridge else 0
        cost, is_optimal = answer.mean_loss + penalty, _is_shortest(problem, ridge, penalty)
        gap, status = (0.0, Status.CONVERGED) if is_optimal else (np.nan, Status.STALLED)
        yield Trials(
            np.array([lane]),
            batch_of_one(theta, cost, gap, status, np.array([cost]), 1),
            basis.scale,
            learning_rate=none,
            max_learning_rate=Later(partial(max_learning_rates, problem, ridge)),
            stable_rate=none,
            coefficients=coefficients,
            original=answer.original[None],
            optima=Optima(coefficients, np.array([cost]), np.array([is_optimal])),
            mean_loss=np.array([answer.mean_loss]),
            causes={} if is_optimal else {0: _why_not_shortest()},
        )


def is_ruled_by_outliers(task: Task) -> bool:
    """A summary holds y to a share of its deviation, and a few wild rows can make that more than the rest."""
    return task.problem.deviation_y > 1e4 * task.typical_y.spread


def _is_shortest(problem: LeastSquares, ridge: float, penalty: float) -> bool:
    """Cholesky's factor is only taken where no digits are at risk."""
    if not ridge or not problem.has_spectrum:
        return True
    return penalty - problem.least_penalty(ridge) <= 1e-8 * problem.null_cost


def _why_not_shortest() -> str:
    return (
        "The least penalty needs the features to cancel in more digits than there are. "
        f"Scale them, raise {option('l2')}, lower the degree, or leave out a column that others add up to."
    )


def _answer(task: Task, ridge: float) -> Answer:
    problem = task.problem
    coefficients = problem.plain_optimum(ridge)
    is_at_risk = coefficients is None and problem.spectrum.condition > ILL_CONDITIONED
    if coefficients is None:
        (coefficients,) = problem.optimum(np.array([ridge]))
    if is_at_risk or _loses_digits_to_its_units(task):
        return refine(task, coefficients, ridge)
    (squared,) = mean_squared_error(problem.summary, coefficients[None])
    return Answer(coefficients, task.survey.design.original(coefficients), float(squared) / 2)


def _loses_digits_to_its_units(task: Task) -> bool:
    problem, columns = task.problem, task.problem.columns
    if problem.rows * len(columns.mean) <= _SMALL_CELLS or is_ruled_by_outliers(task):
        return True
    risks = [columns.remoteness.max()]
    if (unmix := problem.basis.centring.unmix) is not None:
        # The original powers are far nearer to dependent than the centred ones.
        inflations = column_lengths((unmix @ problem.inverse_root).T) * columns.deviation
        risks.append(inflations.max() * len(inflations) ** 0.5)
    return bool(max(risks) > ILL_CONDITIONED)
