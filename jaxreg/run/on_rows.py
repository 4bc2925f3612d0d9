"""Descent on the rows themselves, for other losses, a user's own model, and minibatches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jaxreg.core.landscape import Landscape, landscapes
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objective import Objective
from jaxreg.core.objectives.nonlinear import flattened
from jaxreg.core.objectives.on_device import DeviceRows, OnDevice
from jaxreg.core.objectives.passes import InPasses
from jaxreg.core.rowwise import trace_model
from jaxreg.core.solver import Status
from jaxreg.core.solvers.exact import examine
from jaxreg.core.traced import Traced
from jaxreg.data.device_rows import Minibatches, lay_out
from jaxreg.run.baselines import Optimum, baseline_of, column_of, find_optimum
from jaxreg.run.batch import each
from jaxreg.run.causes import cause_of_stall
from jaxreg.run.descent import Course, finished
from jaxreg.run.driver import Job
from jaxreg.run.exact import greatest_curvature, require_finite
from jaxreg.run.functions import tracing
from jaxreg.run.optimizers import factory_of, long_search_lbfgs
from jaxreg.run.rates import Scales, descend_at_good_rates
from jaxreg.run.task import Task
from jaxreg.run.trials import Optima, Trials
from jaxreg.run.whitening import landscapes_for
from jaxreg.runtime.hosts import AXIS

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, PyTree, Vector
    from jaxreg.core.optimizer import Factory

_CPU_BATCH, _ACCELERATOR_BATCH = 32, 256


def descend_on_rows(task: Task) -> Iterator[Trials]:
    for landscape in landscapes_for(task):
        if landscape.basis.whitening is None:
            yield _descend(task, landscape)
            continue
        for ridge in np.unique(landscape.ridge):  # Each penalty whitens the rows in its own way.
            chosen = landscape.ridge == ridge
            (single,) = landscapes(task.problem, landscape.ridge[chosen], whiten=True)
            yield _descend(task, single._replace(trials=landscape.trials[chosen]))


def on_device(task: Task, landscape: Landscape) -> OnDevice:
    """The objective of each trial."""
    options, basis, losses = task.options, landscape.basis, task.group.lanes.losses[landscape.trials]
    is_linear, minibatches = options.model is None, _minibatches(task)

    def scale(X: Array) -> Array:
        return basis.rows(X, task.shift) if is_linear else X

    rows = lay_out(task.rows, scale, minibatches, is_lone_product=is_linear and len(losses) == 1)
    penalised = None
    if is_linear and basis.whitening is not None:
        penalised = (basis.whitening.axes * basis.whitening.gain[0] / task.problem.principal.singular).T
    return OnDevice(
        Objective(_as_one(losses), each(landscape.ridge), _model_for(task, rows)),
        rows,
        penalised,
        last_step=options.step_limit if minibatches else None,
        intercept=options.intercept,
        hosts=None if task.runtime.hosts.mesh is None else AXIS,
    )


class _Posed(NamedTuple):
    """What the exact solvers know of a trial's objective."""

    objective: InPasses
    optimum: Optimum
    curvature: float


def _descend(task: Task, landscape: Landscape) -> Trials:
    options, lanes = task.options, task.group.lanes.take(landscape.trials)
    start = np.zeros(len(landscape.axes)) if options.model is None else options.init
    posed = _pose_each(task, landscape, start)
    optima, curvature = [each.optimum for each in posed], np.array([each.curvature for each in posed])

    objective = replace(on_device(task, landscape), baseline=baseline_of(optima, landscape))
    course = Course(
        _job(task, start),
        objective,
        start,
        _factory(task),
        options.settings,
        lanes.settings,
        curvature,
        at_the_limit=column_of(optima, "status"),
    )
    scales = _scales(task, objective, start, curvature)
    solution, rate, stable = descend_at_good_rates(course, options, lanes.rungs, scales)

    done = Trials(landscape.trials, finished(solution), landscape.basis.scale, rate, 2 / curvature, stable)
    if options.model is None:
        is_reached = np.asarray(solution.iterate.memory.is_optimal)
        done = replace(
            done,
            coefficients=landscape.basis.coefficients(solution.iterate.params),
            optima=Optima(column_of(optima, "coefficients"), column_of(optima, "cost"), is_reached),
        )
    return _examined(task, landscape, done, posed)


def _pose_each(task: Task, landscape: Landscape, start: PyTree) -> list[_Posed]:
    """Trials that differ only in how they descend share one."""

    @cache
    def pose(loss: Loss, l2: float, least_squares_curvature: float) -> _Posed:
        objective, params = task.objective(loss, l2), _flat(task, landscape, start)
        require_finite(objective, params)
        curvature = greatest_curvature(objective, params, least_squares_curvature)
        return _Posed(objective, find_optimum(task, objective), curvature)

    lanes = task.group.lanes.take(landscape.trials)
    return list(map(pose, lanes.losses, lanes.l2, landscape.greatest_curvature))


def _factory(task: Task) -> Factory:
    """With only a number of steps, the rate of plain descent would be a guess."""
    wants_lbfgs = task.group.names_no_optimizer and _minibatches(task) is None
    return long_search_lbfgs if wants_lbfgs else factory_of(task.options.optimizer)[0]


def _examined(task: Task, landscape: Landscape, done: Trials, posed: list[_Posed]) -> Trials:
    """With a verdict on each trial that settled where no optimum is known."""
    status, is_out_of_steps = np.array(done.solution.status), done.solution.steps >= task.options.step_limit
    causes = {row: posed[row].optimum.cause for row in np.flatnonzero(status == Status.UNBOUNDED).tolist()}
    for row in np.flatnonzero(status == Status.SETTLED).tolist():
        objective, params = posed[row].objective, _flat(task, landscape, done.params(row))
        status[row] = examine(objective, params, bool(is_out_of_steps[row]))
        if status[row] == Status.STALLED:
            causes[row] = cause_of_stall(task, objective, params)
    return replace(done, solution=done.solution._replace(status=status), causes=causes)


def _flat(task: Task, landscape: Landscape, params: PyTree) -> Vector:
    """A descent's parameters, as the exact solvers have them."""
    if task.options.model is not None:
        return flattened(params)
    return task.linear_params(landscape.basis.coefficients(params[None])[0])


def _model_for(task: Task, rows: DeviceRows) -> Traced | None:
    if task.options.model is None:
        return None
    with tracing("model"):
        return trace_model(task.options.model, task.options.init, *rows.columns.shape[1:])


def _as_one(losses: np.ndarray) -> Loss:
    if all(loss is losses[0] for loss in losses):
        return losses[0]
    return each(jax.tree.map(lambda *numbers: np.array(numbers), *losses))


def _minibatches(task: Task) -> Minibatches | None:
    size = task.options.batch_size
    return Minibatches(size, task.options.seed) if size is not None and size < task.problem.rows else None


def _job(task: Task, start: PyTree) -> Job:
    minibatches = _minibatches(task)
    rows = minibatches.size if minibatches else task.problem.rows
    step_seconds = 1e-10 * rows * (len(flattened(start)) + 16)
    most = _CPU_BATCH if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH
    return Job(task.runtime, step_seconds, most, task.options.record_every or 1, task.runtime.hosts.mesh)


def _scales(task: Task, objective: OnDevice, start: PyTree, greatest: Vector) -> Scales:
    if minibatches := _minibatches(task):
        # One row's curvature is up to `parameters` times the mean's, and it has its own weight.
        own = jax.numpy.asarray(objective.rows.share).addressable_data(0)
        heaviest = max(task.runtime.hosts.gather(lambda: float(np.max(np.asarray(own)))))
        greatest = greatest * (1 + len(flattened(start)) * heaviest * task.problem.rows / minibatches.size)
    return Scales(greatest, greatest, task.problem.size_y if task.options.model is None else 1.0)
