"""Descent with l1: a step of plain descent on the smooth part, then every weight shrinks by rate × l1."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.landscape import Landscape
from jaxreg.core.objectives.with_l1 import WithL1
from jaxreg.core.optimizer import is_plain_descent
from jaxreg.core.solver import Status
from jaxreg.core.solvers.exact import examine_sparse
from jaxreg.errors import InputError, option
from jaxreg.run.baselines import baseline_of, column_of, lasso_optima
from jaxreg.run.batch import each
from jaxreg.run.causes import cause_of_stall
from jaxreg.run.descent import Course, finished
from jaxreg.run.lasso import original_of
from jaxreg.run.optimizers import factory_of, is_built
from jaxreg.run.rates import Scales, descend_at_good_rates
from jaxreg.run.sparse import require_linear_model, sparse_objective
from jaxreg.run.task import Task
from jaxreg.run.trials import Optima, Trials

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector


def require_proximal(task: Task) -> None:
    """Under any other optimizer or metric, shrinking each weight alike would end at the wrong point."""
    require_linear_model(task)
    if task.options.scale == "whiten":
        raise InputError(
            f"{option('l1')} is on the z-scored weights, which a whitened descent mixes. "
            f"Use {option('scale', 'zscore')}, or give no rate, optimizer or steps"
        )
    if not _is_plain(task):
        raise InputError(
            f"with {option('l1')}, a descent is proximal gradient descent, and this {option('optimizer')} "
            f"has no such form. Give {option('learning_rate')} alone, or nothing for the exact optimum"
        )


def descend_proximally(task: Task, landscape: Landscape, smooth: Course, scales: Scales) -> Trials:
    """`smooth` is the course that these trials would take without l1, in the units of θ."""
    import optax

    options, lanes, basis = task.options, task.group.lanes.take(landscape.trials), landscape.basis
    optima, is_weight = lasso_optima(task, lanes), np.arange(len(smooth.start)) >= options.intercept
    objective = WithL1(
        smooth.objective,
        each(np.outer(lanes.l1, is_weight)),
        # The ridge draws θ onto the axes, but this optimum need not lie there.
        baseline_of(optima, landscape._replace(ridge=0 * landscape.ridge)),
        options.step_limit if (options.batch_size or np.inf) < task.problem.rows else None,
    )
    course = replace(
        smooth,
        objective=objective,
        factory=smooth.factory if options.optimizer else optax.sgd,
        is_quadratic=False,
        at_the_limit=column_of(optima, "status"),
    )
    descended = descend_at_good_rates(course, options, lanes.rungs, scales)

    solution, theta = descended.solution, np.asarray(descended.solution.iterate.params)
    coefficients, is_reached = basis.coefficients(theta), np.asarray(solution.iterate.memory.is_optimal)
    status = np.array(solution.status)
    causes = {row: optima[row].cause for row in np.flatnonzero(status == Status.UNBOUNDED).tolist()}
    for row in np.flatnonzero(status == Status.SETTLED).tolist():
        is_out_of_steps = bool(solution.steps[row] >= options.step_limit)
        status[row], causes[row] = _verdict(task, landscape.trials[row], theta[row], is_out_of_steps)
    return Trials(
        landscape.trials,
        finished(solution._replace(status=status)),
        basis.scale,
        learning_rate=descended.learning_rate,
        max_learning_rate=2 / smooth.curvature,
        stable_rate=descended.stable_rate,
        coefficients=coefficients,
        original=original_of(task, coefficients, theta[:, is_weight]),
        optima=Optima(column_of(optima, "coefficients"), column_of(optima, "cost"), is_reached),
        causes=causes,
        curve=descended.curve,
    )


def _is_plain(task: Task) -> bool:
    import optax

    optimizer = task.options.optimizer
    if is_built(optimizer):
        return is_plain_descent(factory_of(optimizer)[0]())
    momentum = task.group.lanes.settings.get("momentum", bool(task.options.settings.get("momentum")))
    return factory_of(optimizer)[0] is optax.sgd and not np.any(momentum)


def _verdict(task: Task, lane: int, theta: Vector, is_out_of_steps: bool) -> tuple[Status, str]:
    """And its cause, on a trial that has settled where no optimum is known."""
    lanes, params = task.group.lanes, theta.copy()
    objective = sparse_objective(task, lanes.losses[lane], lanes.l2[lane])
    params[: objective.free] += theta[objective.free :] @ task.problem.basis.scaled_mean
    status = examine_sparse(objective, lanes.l1[lane], params, is_out_of_steps)
    return status, cause_of_stall(task, objective, params) if status == Status.STALLED else ""
