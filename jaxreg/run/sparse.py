"""Pose a smooth loss for l1, or refuse it; and find the constant prediction that a path starts from."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from jaxreg.core.loop import minimise
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objectives.linear import Linear
from jaxreg.core.objectives.sparse import Sparse
from jaxreg.core.solver import Iterate, Solution, Status
from jaxreg.core.solvers.newton import Newton
from jaxreg.core.solvers.proximal_newton import DOUBT
from jaxreg.errors import InputError, option
from jaxreg.run.exact import best_start, require_finite
from jaxreg.run.task import Task

_NULL_STEPS = 200


def sparse_objective(task: Task, loss: Loss, l2: float) -> Sparse:
    from scipy.sparse import block_array, csc_array, diags_array

    linear, basis, free = _smooth_objective(task, loss, l2), task.problem.basis, int(task.options.intercept)
    slopes = diags_array(~basis.is_constant / basis.scaling.spread)
    if basis.centring.mix is not None:
        slopes = basis.centring.mix @ slopes
    bias = csc_array(-((basis.mean_X + task.shift) @ slopes)[None])
    lift = block_array([[csc_array([[1.0]]), bias], [None, slopes]], format="csc")[:, 1 - free :]
    parts = linear.objective, linear.rows, linear.shape, linear.unit, linear.size
    return Sparse(*parts, lift, linear.moments, np.zeros((0, lift.shape[1])), free)


def require_linear_model(task: Task) -> None:
    if task.options.model is not None:
        raise InputError(
            f"{option('l1')} is for the linear model. To penalise a model of your own, use {option('l2')}"
        )


def _smooth_objective(task: Task, loss: Loss, l2: float) -> Linear:
    require_linear_model(task)
    linear = task.objective(loss, l2)
    if linear.shape.kink or not linear.shape.bend:
        raise InputError(
            f"{option('l1')} needs a smooth loss, and {str(loss)!r} has a kink. "
            f"Use {option('l2')}, or a smooth loss such as {option('loss', 'huber')}"
        )
    assert isinstance(linear, Linear)
    return linear


def null_model(task: Task, objective: Sparse) -> Solution[Any]:
    """The best constant prediction, to so many digits that the zeroing penalty leaves no weight."""
    params = np.zeros(objective.lift.shape[1])
    if not objective.free:
        require_finite(objective, params)
        return Solution(Iterate(params, np.nan, np.nan, None), np.asarray(Status.CONVERGED), np.asarray(0))
    constant = replace(objective, lift=np.eye(len(params), 1), penalised=np.zeros((0, 1)))
    start = best_start(task, constant)
    require_finite(constant, start)
    solution = minimise(Newton(_NULL_STEPS, tolerance=DOUBT), constant, start)
    params[:1] = solution.iterate.params
    return solution._replace(iterate=solution.iterate._replace(params=params))
