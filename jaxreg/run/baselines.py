"""The exact optimum that each descent on rows is measured against, wherever the problem is convex."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.core.landscape import Landscape
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objectives.baseline import Baseline
from jaxreg.core.objectives.linear import Linear
from jaxreg.core.objectives.passes import InPasses
from jaxreg.core.objectives.quadratic import Quadratic
from jaxreg.core.solver import Status
from jaxreg.run.batch import each
from jaxreg.run.causes import cause_of
from jaxreg.run.exact import optimum_of
from jaxreg.run.lasso import coefficients_of, optima_along, paths_among
from jaxreg.run.plan import Lanes
from jaxreg.run.sparse import sparse_objective
from jaxreg.run.task import Task

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector

_MOST_STEPS = 500


class Optimum(NamedTuple):
    coefficients: Vector  # NaN if there is none, or it was not found
    cost: float = np.nan
    distance: float = np.nan  # between predictions, that counts as none
    tolerance: float = np.nan  # and the same for the cost
    status: Status = Status.MAX_STEPS  # of a descent that does not reach it
    cause: str = ""


def column_of(optima: Sequence[Optimum], field: str) -> np.ndarray:
    return np.array([getattr(optimum, field) for optimum in optima])


def find_optimum(task: Task, objective: InPasses) -> Optimum:
    unknown = np.full(len(task.shift) + 1, np.nan)
    # With l1, this objective is only the smooth part: see `lasso_optima`.
    if not isinstance(objective, Linear) or not objective.shape.is_convex or task.group.lanes.l1.any():
        return Optimum(unknown)
    solution = optimum_of(task, objective, _MOST_STEPS)
    if solution.status == Status.UNBOUNDED:
        return Optimum(unknown, status=Status.UNBOUNDED, cause=cause_of(task, objective, solution))
    if solution.status != Status.CONVERGED:
        return Optimum(unknown)
    params, cost, *_ = solution.iterate
    pull = objective.briefly().evaluate(params).pull
    sizes = objective.unit, objective.size, objective.typical_bend
    return _with_tolerances(task.coefficients(objective.lift @ params), float(cost), pull, *sizes)


def lasso_optima(task: Task, lanes: Lanes) -> list[Optimum]:
    """Of trials with l1."""
    optima: dict[int, Optimum] = {}
    for chosen in paths_among(lanes.losses, lanes.l2):
        l1, positions = np.unique(lanes.l1[chosen], return_inverse=True)
        found = _along_path(task, lanes.losses[chosen[0]], l1, lanes.l2[chosen[0]])
        optima.update(zip(chosen, (found[position] for position in positions), strict=True))
    return [optima[trial] for trial in range(len(optima))]


def _along_path(task: Task, loss: Loss, l1: Vector, l2: float) -> list[Optimum]:
    problem, unknown = task.problem, np.full(len(task.shift) + 1, np.nan)
    sizes = problem.deviation_y or problem.size_y, problem.size_y, 1.0
    if not task.options.is_least_squares:
        objective = sparse_objective(task, loss, l2)
        if not objective.shape.is_convex:
            return [Optimum(unknown)] * len(l1)
        sizes = objective.unit, objective.size, objective.typical_bend
    path = optima_along(task, loss, l1, l2, _MOST_STEPS)

    def optimum(row: int, coefficients: Vector) -> Optimum:
        if path.status[row] == Status.UNBOUNDED:
            return Optimum(unknown, status=Status.UNBOUNDED, cause=path.causes[row])
        if path.status[row] != Status.CONVERGED:
            return Optimum(unknown)
        return _with_tolerances(coefficients, path.cost[row], path.pull[row], *sizes)

    return [optimum(*each) for each in enumerate(coefficients_of(problem, path))]


def _with_tolerances(
    coefficients: Vector, cost: float, pull: float, unit: float, size: float, bend: float
) -> Optimum:
    rounding, nearly_nothing = 16 * EPS * size, bend * (1e-10 * unit) ** 2
    tolerance = 1e-10 * abs(cost) + pull * rounding + nearly_nothing
    return Optimum(coefficients, cost, distance=1e-6 * unit + rounding, tolerance=tolerance)


def quadratic_of(landscape: Landscape, tolerance: Vector, is_rotated: bool = False) -> Quadratic:
    """The least squares objective of each trial."""
    axes = None if is_rotated else jax.device_put(landscape.axes)
    return Quadratic(
        axes, *map(each, (landscape.singular, landscape.target, landscape.floor, landscape.ridge, tolerance))
    )


def baseline_of(optima: Sequence[Optimum], landscape: Landscape) -> Baseline | None:
    """For the compiled loop. The distance from the optimum is a least squares cost centred on it."""
    if np.isnan(cost := column_of(optima, "cost")).all():
        return None
    theta = landscape.basis.theta(column_of(optima, "coefficients"))
    centred_there = landscape._replace(target=landscape.singular * (theta @ landscape.axes))
    distance = quadratic_of(centred_there, tolerance=0.5 * column_of(optima, "distance") ** 2)
    return Baseline(distance, each(cost), each(column_of(optima, "tolerance")))
