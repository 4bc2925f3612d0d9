"""Descent on the least squares cost, at a price for each step that does not depend on the rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.core.landscape import Landscape
from jaxreg.run.baselines import quadratic_of
from jaxreg.run.curves import watch_on_summary
from jaxreg.run.descent import Course, finished
from jaxreg.run.driver import legs_of
from jaxreg.run.optimizers import factory_of
from jaxreg.run.proximal import descend_proximally
from jaxreg.run.rates import Scales, descend_at_good_rates
from jaxreg.run.stretch import Job
from jaxreg.run.task import Task
from jaxreg.run.trials import Optima, Trials
from jaxreg.run.whitening import landscapes_for

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector

_CPU_BATCH_CELLS, _ACCELERATOR_BATCH_CELLS = 1 << 14, 1 << 22


def descend_on_summary(task: Task) -> Iterator[Trials]:
    return (_descend(task, landscape) for landscape in landscapes_for(task))


def _descend(task: Task, landscape: Landscape) -> Trials:
    import optax

    options, problem, axes = task.options, task.problem, landscape.axes
    lanes, (factory, _) = task.group.lanes.take(landscape.trials), factory_of(options.optimizer)
    # Plain, momentum and Nesterov descent are the same in any rotation, so they run along the axes.
    is_rotated = factory is optax.sgd and not lanes.l1.any()
    size = axes.shape[int(is_rotated)]
    cells = _CPU_BATCH_CELLS if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_CELLS
    step_seconds = 1e-9 * (size if is_rotated else size + axes.size / 4)
    # Each process has the whole summary, so the job spans no mesh.
    job = Job(task.runtime, task.page.turn(), step_seconds, max(cells // size, 16), options.record_every or 1)
    objective = quadratic_of(
        landscape, _tolerance(task, landscape, is_tight=task.group.is_free and is_rotated), is_rotated
    )
    greatest = landscape.greatest_curvature
    course = Course(
        job,
        objective,
        np.zeros(size),
        factory,
        options.settings,
        lanes.settings,
        greatest,
        is_quadratic=True,
        watch=watch_on_summary(task, landscape, is_rotated),
        legs=legs_of(task.legs, landscape.trials),
    )
    scales = Scales(landscape.least_curvature, greatest, problem.size_y)
    if lanes.l1.any():
        return descend_proximally(task, landscape, course, scales)
    solution, rate, stable, curve = descend_at_good_rates(course, options, lanes.rungs, scales)

    theta = solution.iterate.params @ axes.T if is_rotated else solution.iterate.params
    return Trials(
        landscape.trials,
        finished(solution._replace(iterate=solution.iterate._replace(params=theta))),
        landscape.basis.scale,
        learning_rate=rate,
        max_learning_rate=2 / greatest,
        stable_rate=stable,
        coefficients=landscape.basis.coefficients(theta),
        optima=Optima(
            problem.optimum(landscape.ridge), landscape.floor, np.asarray(solution.iterate.memory.is_optimal)
        ),
        curve=curve,
    )


def _tolerance(task: Task, landscape: Landscape, is_tight: bool) -> Vector:
    """The gap at which every prediction is within 1e-6 of the target's deviation from the exact one.

    The gap is half the mean squared difference, and no row's exceeds √rows times the root of that mean.
    """
    problem, condition = task.problem, landscape.greatest_curvature / landscape.least_curvature
    rounding = 4 * EPS * problem.size_y
    deviation = problem.deviation_y if problem.deviation_y > rounding else problem.size_y
    distance = np.full_like(condition, 1e-6 * deviation / problem.rows**0.5)
    if is_tight:  # At the best rate, more digits take few more steps.
        distance = np.minimum(distance, np.maximum(1e-11 * deviation, 2 * rounding * condition))
    return 0.5 * np.maximum(distance, rounding) ** 2
