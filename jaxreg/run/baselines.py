"""The exact optimum that each descent on rows is measured against, wherever the problem is convex."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.core.landscape import Landscape
from jaxreg.core.objectives.linear import Linear
from jaxreg.core.objectives.on_device import Baseline
from jaxreg.core.objectives.passes import InPasses
from jaxreg.core.solver import Status
from jaxreg.run.batch import each
from jaxreg.run.causes import cause_of
from jaxreg.run.exact import optimum_of
from jaxreg.run.on_summary import quadratic_of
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
    if not isinstance(objective, Linear) or not objective.shape.is_convex:
        return Optimum(unknown)
    solution = optimum_of(task, objective, _MOST_STEPS)
    if solution.status == Status.UNBOUNDED:
        return Optimum(unknown, status=Status.UNBOUNDED, cause=cause_of(task, objective, solution))
    if solution.status != Status.CONVERGED:
        return Optimum(unknown)
    params, cost, *_ = solution.iterate
    rounding, nearly_nothing = (
        16 * EPS * objective.size,
        objective.typical_bend * (1e-10 * objective.unit) ** 2,
    )
    return Optimum(
        task.coefficients(objective.lift @ params),
        float(cost),
        distance=1e-6 * objective.unit + rounding,
        tolerance=1e-10 * abs(float(cost))
        + objective.briefly().evaluate(params).pull * rounding
        + nearly_nothing,
    )


def baseline_of(optima: Sequence[Optimum], landscape: Landscape) -> Baseline | None:
    """For the compiled loop. The distance from the optimum is a least squares cost centred on it."""
    if np.isnan(cost := column_of(optima, "cost")).all():
        return None
    theta = landscape.basis.theta(column_of(optima, "coefficients"))
    centred_there = landscape._replace(target=landscape.singular * (theta @ landscape.axes))
    distance = quadratic_of(centred_there, tolerance=0.5 * column_of(optima, "distance") ** 2)
    return Baseline(distance, each(cost), each(column_of(optima, "tolerance")))
