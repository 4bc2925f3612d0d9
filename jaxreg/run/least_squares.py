"""The exact answer of least squares: one factorisation, refined on the rows where digits are at risk."""

from collections.abc import Iterator

import numpy as np

from jaxreg.core.algebra import column_lengths
from jaxreg.core.landscape import landscapes
from jaxreg.core.solver import Status
from jaxreg.run.refine import Answer, refine
from jaxreg.run.task import Task
from jaxreg.run.trials import Optima, Trials, batch_of_one

# Tables this small are refined in under a millisecond, so their last digits are always worth having.
_SMALL_CELLS = 2000
# Three of the sixteen digits are at risk.
_ILL_CONDITIONED = 1e3


def solve_least_squares(task: Task) -> Iterator[Trials]:
    problem, none = task.problem, np.array([np.nan])
    for lane, ridge in enumerate(problem.ridge(task.group.lanes.l2)):
        answer = _answer(task, ridge)
        (landscape,) = landscapes(problem, np.array([ridge]))
        coefficients, scaled = answer.coefficients[None], answer.original[1:] * problem.basis.scaling.spread
        theta = landscape.basis.theta(coefficients)[0]
        if landscape.basis.whitening is None:  # These weights have more digits than the coefficients give.
            theta[int(problem.basis.intercept) :] = scaled
        cost = answer.mean_loss + (0.5 * ridge * float(scaled @ scaled) if ridge else 0)
        yield Trials(
            np.array([lane]),
            batch_of_one(theta, cost, 0.0, Status.CONVERGED, np.array([cost]), 1),
            landscape.basis.scale,
            learning_rate=none,
            max_learning_rate=2 / landscape.greatest_curvature,
            stable_rate=none,
            coefficients=coefficients,
            original=answer.original[None],
            optima=Optima(coefficients, np.array([cost]), np.array([True])),
            mean_loss=np.array([answer.mean_loss]),
        )


def is_ruled_by_outliers(task: Task) -> bool:
    """A summary holds y to a share of its deviation, and a few wild rows can make that more than the rest."""
    return task.problem.deviation_y > 1e4 * task.typical_y.spread


def _answer(task: Task, ridge: float) -> Answer:
    problem = task.problem
    (coefficients,) = problem.optimum(np.array([ridge]))
    if _needs_refinement(task):
        return refine(task, coefficients, ridge)
    shortfall = problem.principal.target - problem.reached(np.array([ridge]))[0]
    return Answer(
        coefficients,
        task.survey.design.original(coefficients),
        problem.floor + 0.5 * float(shortfall @ shortfall),
    )


def _needs_refinement(task: Task) -> bool:
    problem, columns = task.problem, task.problem.columns
    if problem.rows * len(columns.mean) <= _SMALL_CELLS or is_ruled_by_outliers(task):
        return True
    risks = [problem.spectrum.condition, columns.remoteness.max()]
    if (unmix := problem.basis.centring.unmix) is not None:
        # The original powers are far nearer to dependent than the centred ones.
        inflations = column_lengths((unmix @ problem.principal.readout).T) * columns.deviation
        risks.append(inflations.max() * len(inflations) ** 0.5)
    return bool(max(risks) > _ILL_CONDITIONED)
