"""Descent on the rows themselves, for other losses, a user's own model, and minibatches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxreg.core.basis import Basis
from jaxreg.core.landscape import Landscape, landscapes
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objective import Objective
from jaxreg.core.objectives.nonlinear import flattened
from jaxreg.core.objectives.on_device import Deck, DeviceRows, Draws, OnDevice
from jaxreg.core.solver import Status
from jaxreg.core.solvers.exact import examine
from jaxreg.core.watch import Watch
from jaxreg.data.device_rows import WORKING_CELLS, Load, lay_out, lay_out_deck
from jaxreg.run.baselines import Optimum, baseline_of, column_of, find_optimum
from jaxreg.run.batch import each
from jaxreg.run.causes import cause_of_stall
from jaxreg.run.curves import as_it_predicts, padded_marks
from jaxreg.run.descent import Course, finished
from jaxreg.run.driver import legs_of
from jaxreg.run.exact import greatest_curvature, require_finite
from jaxreg.run.ledger import Entry
from jaxreg.run.optimizers import factory_of, long_search_lbfgs
from jaxreg.run.proximal import descend_proximally
from jaxreg.run.rates import Scales, descend_at_good_rates
from jaxreg.run.stretch import Job
from jaxreg.run.task import Task
from jaxreg.run.trials import Optima, Trials
from jaxreg.run.whitening import landscapes_for
from jaxreg.runtime.hosts import AXIS

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, PyTree, Vector
    from jaxreg.core.optimizer import Factory

_CPU_BATCH, _ACCELERATOR_BATCH = 32, 256
_OVERHEAD_CELLS = 2048  # A step on fewer is mostly overhead, which trials do well to share.
_SHORT_BLOCK, _COPIES = 256, 8  # of the parameters, in a trial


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
    basis, size, draws = landscape.basis, _batch_size(task), None
    if size is None:
        rows: DeviceRows | Deck = lay_out(task.rows, _scaler(task, basis), _load(task, landscape))
    else:
        rows = lay_out_deck(task.rows, _scaler(task, basis), size)
        draws = Draws(task.options.seed, task.options.step_limit)
    penalised = None
    if task.options.model is None and basis.whitening is not None:
        penalised = (basis.whitening.axes * basis.whitening.gain[0] / task.problem.principal.singular).T
    return replace(_on(rows, task, landscape), penalised=penalised, draws=draws)


def _watch(task: Task, landscape: Landscape) -> Watch | None:
    if task.test is None:
        return None
    scale = _scaler(task, as_it_predicts(landscape.basis))
    rows = lay_out(task.rows_of(task.test.parts), scale, _load(task, landscape))
    return Watch(padded_marks(task.test.marks), _on(rows, task, landscape), _batch_size(task) is None)


def _on(rows: DeviceRows | Deck, task: Task, landscape: Landscape) -> OnDevice:
    loss = _as_one(task.group.lanes.losses[landscape.trials])
    return OnDevice(
        Objective(loss, each(landscape.ridge), task.model_for_blocks(rows.y.shape[1])),
        rows,
        intercept=task.options.intercept,
        hosts=None if task.runtime.hosts.mesh is None else AXIS,
    )


def _scaler(task: Task, basis: Basis) -> Callable[[Array], Array]:
    """The rows of a user's model come scaled."""
    return partial(basis.rows, shift=task.shift) if task.options.model is None else lambda X: X


def _descend(task: Task, landscape: Landscape) -> Trials:
    options, lanes = task.options, task.group.lanes.take(landscape.trials)
    start = np.zeros(len(landscape.axes)) if options.model is None else options.init
    optima, curvature = _pose_each(task, landscape, start)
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
        watch=_watch(task, landscape),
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
        found["curvature"] = greatest_curvature(objective, params, least_squares_curvature)
        return {name: np.asarray(value) for name, value in found.items()}

    @cache
    def pose(*objective: Any) -> tuple[Optimum, float]:
        found = task.page.turn().recall(partial(find, *objective))
        return Optimum._make(found[name][()] for name in Optimum._fields), float(found["curvature"])

    lanes = task.group.lanes.take(landscape.trials)
    optima, curvatures = zip(*map(pose, lanes.losses, lanes.l2, landscape.greatest_curvature), strict=True)
    return list(optima), np.array(curvatures)


def _factory(task: Task) -> Factory:
    """With only a number of steps, the rate of plain descent would be a guess."""
    wants_lbfgs = task.group.names_no_optimizer and _batch_size(task) is None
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


def _as_one(losses: np.ndarray) -> Loss:
    if all(loss is losses[0] for loss in losses):
        return losses[0]
    return each(jax.tree.map(lambda *numbers: np.array(numbers), *losses))


def _batch_size(task: Task) -> int | None:
    size = task.options.batch_size
    return size if size is not None and size < task.problem.rows else None


def _is_in_turn(task: Task) -> bool:
    """A vmap shares the reading of rows. A CPU gains nothing by that if a model makes more than it reads."""
    width, rows = task.model_width, _batch_size(task) or task.problem.rows
    is_heavy = width > len(task.shift) and width * rows >= _OVERHEAD_CELLS
    return is_heavy and jax.default_backend() == "cpu" and len(task.group.positions) > 1


def _most_trials(task: Task) -> int:
    """In a batch: no more than there is room for, with the optimizer's state and a block of rows for each."""
    parameters = len(task.shift) if task.options.model is None else len(flattened(task.options.init))
    rows = 0 if _is_in_turn(task) else _batch_size(task) or _SHORT_BLOCK
    room = WORKING_CELLS // (_COPIES * parameters + rows * Load(1, task.model_width).cells_per_row)
    return min(max(room, 1), _CPU_BATCH if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH)


def _load(task: Task, landscape: Landscape) -> Load:
    trials = 1 if _is_in_turn(task) else min(len(landscape.trials), _most_trials(task))
    return Load(trials, task.model_width)


def _job(task: Task, start: PyTree) -> Job:
    runtime, rows = task.runtime, _batch_size(task) or task.problem.rows
    return Job(
        runtime,
        task.page.turn(),
        step_seconds=1e-10 * rows * (len(flattened(start)) + 16 + 4 * task.model_width),
        most_trials=_most_trials(task),
        record_every=task.options.record_every or 1,
        mesh=runtime.hosts.mesh,
        in_turn=_is_in_turn(task),
    )


def _scales(task: Task, objective: OnDevice, start: PyTree, greatest: Vector) -> Scales:
    if size := _batch_size(task):
        # One row's curvature is up to `parameters` times the mean's, and it has its own weight.
        own = jax.numpy.asarray(objective.rows.share).addressable_data(0)
        heaviest = max(task.runtime.hosts.gather(lambda: float(np.max(np.asarray(own)))))
        greatest = greatest * (1 + len(flattened(start)) * heaviest * task.problem.rows / size)
    return Scales(greatest, greatest, task.problem.size_y if task.options.model is None else 1.0)
