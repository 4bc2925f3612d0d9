"""The optimum under l1: on the summary for least squares, and by proximal Newton for other smooth losses.

Trials that differ only in l1 form a path, on which each starts from the last.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.landscape import max_learning_rates
from jaxreg.core.lazy import Later
from jaxreg.core.least_squares import LeastSquares, mean_square_rows
from jaxreg.core.loop import minimise
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objectives.sparse import Sparse
from jaxreg.core.solver import Iterate, Solution, Status
from jaxreg.core.solvers.active_set import Lasso, lasso_path
from jaxreg.core.solvers.proximal_newton import ProximalNewton
from jaxreg.errors import option
from jaxreg.run.causes import cause_of
from jaxreg.run.exact import linear_curvature
from jaxreg.run.sparse import null_model, sparse_objective
from jaxreg.run.task import Task
from jaxreg.run.trials import Optima, Trials
from jaxreg.runtime.blas import factorising

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Matrix, Vector

# A small path is all Python. Threads that passed the GIL to and fro would take longer than in turn.
_SMALL_CELLS, _in_turn = 1 << 16, threading.Lock()


class Path(NamedTuple):
    """Each array has a row for each penalty."""

    level: Vector  # the prediction at the features' means, less the origin of y; 0 with no intercept
    weights: Matrix  # scaled, but not whitened
    mean_loss: Vector
    cost: Vector
    pull: Vector  # the root mean square of the rows' slopes
    status: Indices
    steps: Indices
    history: Matrix
    causes: dict[int, str]


def solve_lasso(task: Task) -> Iterator[Trials]:
    lanes = task.group.lanes
    for chosen in paths_among(lanes.losses, lanes.l2):
        loss, l2 = lanes.losses[chosen[0]], lanes.l2[chosen[0]]
        yield _as_trials(
            task, chosen, optima_along(task, loss, lanes.l1[chosen], l2, task.options.step_limit)
        )


def paths_among(losses: np.ndarray, l2: Vector) -> list[Indices]:
    """The positions of the trials that share each loss and ridge."""
    paths: dict[tuple[Loss, float], list[int]] = {}
    for position, key in enumerate(zip(losses, l2.tolist(), strict=True)):
        paths.setdefault(key, []).append(position)
    return list(map(np.array, paths.values()))


def optima_along(task: Task, loss: Loss, l1: Vector, l2: float, steps: int) -> Path:
    with factorising(len(task.problem.summary.X)):
        if task.options.is_least_squares:
            return _on_summary(task.problem, l1, l2)
        return _in_passes(task, sparse_objective(task, loss, l2), l1, steps)


def zeroing_penalty(task: Task, loss: Loss) -> float:
    """The least l1 under which every weight is 0: the steepest slope of the best constant prediction."""
    if task.options.is_least_squares:
        return _lasso_of(task.problem, 0.0).zeroing_penalty
    objective = sparse_objective(task, loss, 0.0)
    gradient = objective.evaluate(null_model(task, objective).iterate.params).gradient
    return float(abs(gradient[objective.free :]).max())


def coefficients_of(problem: LeastSquares, path: Path) -> Matrix:
    slopes = problem.basis.slopes(path.weights)
    return np.column_stack([path.level - slopes @ problem.basis.mean_X, slopes])


def original_of(task: Task, coefficients: Matrix, weights: Matrix) -> Matrix:
    """[bias, weights]. By way of the centred powers, a weight of 0 would not come back as 0."""
    design = task.survey.design
    bias = coefficients[:, 0] + coefficients[:, 1:] @ design.zero + design.origin[-1]
    return np.column_stack([bias, weights / task.problem.basis.scaling.spread[None]])


def _lasso_of(problem: LeastSquares, ridge: float) -> Lasso:
    basis = problem.basis
    X, y = mean_square_rows(problem.summary, basis.intercept)
    scales = ~basis.is_constant / basis.scaling.spread
    columns = np.multiply(np.asarray(basis.centring.mixed(X)).T, scales[:, None], order="C")
    return Lasso(columns, y, ridge, tilt=np.zeros(len(columns)))


def _on_summary(problem: LeastSquares, l1: Vector, l2: float) -> Path:
    lasso = _lasso_of(problem, l2 / float(problem.summary.weight))
    with _in_turn if lasso.columns.size < _SMALL_CELLS else nullcontext():
        weights, mean_loss, cost, is_optimal = lasso_path(lasso, l1)
    level = np.full(len(l1), problem.summary.mean_Y * problem.basis.intercept)
    status = np.where(is_optimal, Status.CONVERGED, Status.STALLED)
    cause = (
        f"The features are too nearly dependent for so light a penalty. Raise {option('l1')}, or centre them."
    )
    causes = dict.fromkeys(np.flatnonzero(~is_optimal).tolist(), cause)
    return Path(
        level,
        weights,
        mean_loss,
        cost,
        np.sqrt(2 * mean_loss),
        status,
        np.zeros(len(l1), int),
        cost[:, None],
        causes,
    )


def _in_passes(task: Task, objective: Sparse, l1: Vector, steps: int) -> Path:
    null = null_model(task, objective)
    solutions, neighbour = [null] * len(l1), None
    if null.status != Status.UNBOUNDED:  # Only the intercept can run off, and no penalty would stop it.
        for row in np.argsort(-l1):
            solutions[row] = minimise(
                ProximalNewton(steps, l1[row], neighbour), objective, null.iterate.params
            )
            neighbour = solutions[row].iterate.memory

    params, cost = (np.array([each.iterate[field] for each in solutions]) for field in (0, 1))
    weights, taken = params[:, objective.free :], np.array([each.steps for each in solutions])
    history = np.full((len(l1), taken.max() + 1), np.nan)
    for row, solution in enumerate(solutions):
        history[row, : taken[row] + 1] = solution.history
    return Path(
        (params[:, 0] - task.problem.basis.centring.target) * objective.free,
        weights,
        cost - l1 * abs(weights).sum(axis=1) - np.array(list(map(objective.penalty_at, params))),
        cost,
        np.array([each.iterate.memory.point.pull for each in solutions]),
        np.array([each.status for each in solutions]),
        taken,
        history,
        {row: cause for row, each in enumerate(solutions) if (cause := cause_of(task, objective, each))},
    )


def _as_trials(task: Task, lanes: Indices, path: Path) -> Trials:
    problem, own, none = task.problem, task.group.lanes.take(lanes), np.full(len(lanes), np.nan)
    ridge, coefficients = problem.ridge(own.l2), coefficients_of(problem, path)
    shape = own.losses[0].shape(task.survey.targets, task.typical_y.spread)
    is_optimum = (path.status == Status.CONVERGED) & shape.is_convex
    iterate = Iterate(
        _theta(problem, path, coefficients, ridge),
        path.cost,
        np.where(is_optimum, 0.0, np.nan),
        None,
    )
    return Trials(
        lanes,
        Solution(iterate, path.status, path.steps, path.history[:, :: task.options.record_every or 1]),
        problem.basis.scale,
        learning_rate=none,
        max_learning_rate=Later(partial(_max_learning_rates, problem, shape.bend, ridge)),
        stable_rate=none,
        coefficients=coefficients,
        original=original_of(task, coefficients, path.weights),
        optima=Optima(coefficients, path.cost, is_optimum),
        mean_loss=path.mean_loss,
        causes=path.causes,
    )


def _theta(problem: LeastSquares, path: Path, coefficients: Matrix, ridge: Vector) -> Matrix:
    basis = problem.basis
    if basis.scale == "whiten":
        return problem.whitened(ridge).theta(coefficients)
    bias = path.level + basis.centring.target - path.weights @ basis.scaled_mean
    return np.column_stack([bias, path.weights]) if basis.intercept else path.weights


def _max_learning_rates(problem: LeastSquares, bend: float, ridge: Vector) -> Vector:
    """The trials have one ridge."""
    (of_least_squares,) = 2 / max_learning_rates(problem, ridge[0])
    return np.full(len(ridge), 2 / linear_curvature(bend, ridge[0], of_least_squares))
