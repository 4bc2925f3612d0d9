"""How a descent on rows is cut up to suit the machine: its batches of trials, and its blocks of rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax

from jaxreg.core.landscape import Landscape
from jaxreg.core.objectives.nonlinear import flattened
from jaxreg.data.device_rows import WORKING_CELLS, Load
from jaxreg.run.stretch import Job
from jaxreg.run.task import Task

if TYPE_CHECKING:
    from jaxreg.core.arrays import PyTree

_CPU_BATCH, _ACCELERATOR_BATCH = 32, 256
_OVERHEAD_CELLS = 2048  # A step on fewer is mostly overhead, which trials do well to share.
_SHORT_BLOCK, _COPIES = 256, 8  # of the parameters, in a trial


def minibatch_size(task: Task) -> int | None:
    size = task.options.batch_size
    return size if size is not None and size < task.problem.rows else None


def _is_in_turn(task: Task) -> bool:
    """A vmap shares the reading of rows. A CPU gains nothing by that if a model makes more than it reads."""
    width, rows = task.model_width, minibatch_size(task) or task.problem.rows
    is_heavy = width > len(task.shift) and width * rows >= _OVERHEAD_CELLS
    return is_heavy and jax.default_backend() == "cpu"


def _most_trials(task: Task) -> int:
    """In a batch: no more than there is room for, with the optimizer's state and a block of rows for each."""
    parameters = len(task.shift) if task.options.model is None else len(flattened(task.options.init))
    rows = 0 if _is_in_turn(task) else minibatch_size(task) or _SHORT_BLOCK
    room = WORKING_CELLS // (_COPIES * parameters + rows * Load(1, task.model_width).cells_per_row)
    return min(max(room, 1), _CPU_BATCH if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH)


def load_of(task: Task, landscape: Landscape) -> Load:
    trials = 1 if _is_in_turn(task) else min(len(landscape.trials), _most_trials(task))
    return Load(trials, task.model_width)


def job_of(task: Task, start: PyTree) -> Job:
    runtime, rows = task.runtime, minibatch_size(task) or task.problem.rows
    return Job(
        runtime,
        task.page.turn(),
        step_seconds=1e-10 * rows * (len(flattened(start)) + 16 + 4 * task.model_width),
        most_trials=_most_trials(task),
        record_every=task.options.record_every or 1,
        mesh=runtime.hosts.mesh,
        in_turn=_is_in_turn(task),
    )
