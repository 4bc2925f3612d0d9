"""Descent on the rows themselves, for other losses, a user's own model, and minibatches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxreg.core.landscape import Landscape, landscapes
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objectives.nonlinear import flattened
from jaxreg.core.objectives.on_device import OnDevice
from jaxreg.core.solver import Status
from jaxreg.core.solvers.exact import examine
from jaxreg.run.baselines import Optimum, baseline_of, column_of, find_optimum
from jaxreg.run.causes import cause_of_stall
from jaxreg.run.descent import Course, finished
from jaxreg.run.driver import legs_of
from jaxreg.run.exact import greatest_curvature, require_finite
from jaxreg.run.ledger import Entry
from jaxreg.run.optimizers import factory_of, long_search_lbfgs
from jaxreg.run.proximal import descend_proximally
from jaxreg.run.rates import Scales, descend_at_good_rates
from jaxreg.run.row_objectives import on_device, watch_on_rows
from jaxreg.run.sizing import job_of, minibatch_size
from jaxreg.run.task import Task
from jaxreg.run.trials import Optima, Trials
from jaxreg.run.whitening import landscapes_for

if TYPE_CHECKING:
    from jaxreg.core.arrays import PyTree, Vector
    from jaxreg.core.optimizer import Factory


def descend_on_rows(task: Task) -> Iterator[Trials]:
    if task.options.model is not None:  # The features' axes mean nothing to it, so all penalties share them.
        ridge = task.problem.ridge(task.group.lanes.l2)
        (landscape,) = landscapes(task.problem, 0 * ridge)
        yield _descend(task, landscape._replace(ridge=ridge))
        return
    for landscape in landscapes_for(task):
        if landscape.basis.whitening is None:
            yield _descend(task, landscape)
            continue
        for ridge in np.unique(landscape.ridge):  # Each penalty whitens the rows in its own way.
            chosen = landscape.ridge == ridge
            (single,) = landscapes(task.problem, landscape.ridge[chosen], whiten=True)
            yield _descend(task, single._replace(trials=landscape.trials[chosen]))


def _descend(task: Task, landscape: Landscape) -> Trials:
    options, lanes = task.options, task.group.lanes.take(landscape.trials)
    start = np.zeros(len(landscape.axes)) if options.model is None else options.init
    optima, curvature = _pose_each(task, landscape, start)
    objective = replace(on_device(task, landscape), baseline=baseline_of(optima, landscape))
    course = Course(
        job_of(task, start),
        objective,
        start,
        _factory(task),
        options.settings,
        lanes.settings,
        curvature,
        at_the_limit=column_of(optima, "status"),
        watch=watch_on_rows(task, landscape),
        legs=legs_of(task.legs, landscape.trials),
    )
    scales = _scales(task, objective, start, curvature)
    if lanes.l1.any():
        return descend_proximally(task, landscape, course, scales)
    solution, rate, stable, curve = descend_at_good_rates(course, options, lanes.rungs, scales)

    done = Trials(
        landscape.trials, finished(solution), landscape.basis.scale, rate, stable, 2 / curvature, curve=curve
    )
    if options.model is None:
        is_reached = np.asarray(solution.iterate.memory.is_optimal)
        done = replace(
            done,
            coefficients=landscape.basis.coefficients(solution.iterate.params),
            optima=Optima(column_of(optima, "coefficients"), column_of(optima, "cost"), is_reached),
        )
    return _examined(task, landscape, done, optima)


def _pose_each(task: Task, landscape: Landscape, start: PyTree) -> tuple[list[Optimum], Vector]:
    """Each trial's optimum and curvature, from the exact solvers. Like objectives share them."""

    def find(loss: Loss, l2: float, least_squares_curvature: float) -> Entry:
        objective, params = task.objective(loss, l2), _flat(task, landscape, start)
        require_finite(objective, params)
        found = find_optimum(task, objective)._asdict()
        is_wanted = _wants_curvature(task)
        found["curvature"] = (
            greatest_curvature(objective, params, least_squares_curvature) if is_wanted else np.nan
        )
        return {name: np.asarray(value) for name, value in found.items()}

    @cache
    def pose(*objective: Any) -> tuple[Optimum, float]:
        found = task.page.turn().recall(partial(find, *objective))
        return Optimum._make(found[name][()] for name in Optimum._fields), float(found["curvature"])

    lanes = task.group.lanes.take(landscape.trials)
    # A model has no known optimum, and a penalty only adds to its curvature.
    l2, added = (lanes.l2, 0) if task.options.model is None else (0 * lanes.l2, landscape.ridge)
    optima, curvatures = zip(*map(pose, lanes.losses, l2, landscape.greatest_curvature), strict=True)
    return list(optima), np.array(curvatures) + added


def _wants_curvature(task: Task) -> bool:
    """A model's takes its Jacobian. A fold reports none, and needs it only for a rate or for `epsilon`."""
    has_rate = "learning_rate" in task.group.lanes.settings
    return task.test is None or task.model is None or not has_rate or task.options.epsilon is not None


def _factory(task: Task) -> Factory:
    """With only a number of steps, the rate of plain descent would be a guess."""
    wants_lbfgs = task.group.names_no_optimizer and minibatch_size(task) is None
    return long_search_lbfgs if wants_lbfgs else factory_of(task.options.optimizer)[0]


def _examined(task: Task, landscape: Landscape, done: Trials, optima: list[Optimum]) -> Trials:
    """With a verdict on each trial that settled where no optimum is known."""
    status, is_out_of_steps = np.array(done.solution.status), done.solution.steps >= task.options.step_limit
    causes = {row: str(optima[row].cause) for row in np.flatnonzero(status == Status.UNBOUNDED).tolist()}
    for row in np.flatnonzero(status == Status.SETTLED).tolist():
        objective = task.objective(
            task.group.lanes.losses[done.lanes[row]], task.group.lanes.l2[done.lanes[row]]
        )
        params = _flat(task, landscape, done.params(row))
        status[row] = examine(objective, params, bool(is_out_of_steps[row]))
        if status[row] == Status.STALLED:
            causes[row] = cause_of_stall(task, objective, params)
    return replace(done, solution=done.solution._replace(status=status), causes=causes)


def _flat(task: Task, landscape: Landscape, params: PyTree) -> Vector:
    """A descent's parameters, as the exact solvers have them."""
    if task.options.model is not None:
        return flattened(params)
    return task.linear_params(landscape.basis.coefficients(params[None])[0])


def _scales(task: Task, objective: OnDevice, start: PyTree, greatest: Vector) -> Scales:
    if size := minibatch_size(task):
        # One row's curvature is up to `parameters` times the mean's, and it has its own weight.
        own = jax.numpy.asarray(objective.rows.share).addressable_data(0)
        heaviest = max(task.runtime.hosts.gather(lambda: float(np.max(np.asarray(own)))))
        greatest = greatest * (1 + len(flattened(start)) * heaviest * task.problem.rows / size)
    return Scales(greatest, greatest, task.problem.size_y if task.options.model is None else 1.0)
