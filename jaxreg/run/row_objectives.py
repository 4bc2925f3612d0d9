"""The objectives of a descent on rows, laid out on the device: that of training, and the one held out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxreg.core.basis import Basis
from jaxreg.core.landscape import Landscape
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objective import Objective
from jaxreg.core.objectives.on_device import Deck, DeviceRows, Draws, OnDevice
from jaxreg.core.watch import Watch
from jaxreg.data.device_rows import lay_out, lay_out_deck
from jaxreg.run.batch import each
from jaxreg.run.curves import as_it_predicts, padded_marks
from jaxreg.run.sizing import load_of, minibatch_size
from jaxreg.run.task import Task
from jaxreg.runtime.hosts import AXIS

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array


def on_device(task: Task, landscape: Landscape) -> OnDevice:
    """The objective of each trial."""
    basis, size, draws = landscape.basis, minibatch_size(task), None
    if size is None:
        rows: DeviceRows | Deck = lay_out(task.rows, _scaler(task, basis), load_of(task, landscape))
    else:
        rows = lay_out_deck(task.rows, _scaler(task, basis), size)
        draws = Draws(task.options.seed, task.options.step_limit)
    penalised = None
    if task.options.model is None and basis.whitening is not None:
        penalised = (basis.whitening.axes * basis.whitening.gain[0] / task.problem.principal.singular).T
    return replace(_on(rows, task, landscape), penalised=penalised, draws=draws)


def watch_on_rows(task: Task, landscape: Landscape) -> Watch | None:
    if task.test is None:
        return None
    scale = _scaler(task, as_it_predicts(landscape.basis))
    rows = lay_out(task.rows_of(task.test.parts), scale, load_of(task, landscape))
    return Watch(padded_marks(task.test.marks), _on(rows, task, landscape), minibatch_size(task) is None)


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


def _as_one(losses: np.ndarray) -> Loss:
    if all(loss is losses[0] for loss in losses):
        return losses[0]
    return each(jax.tree.map(lambda *numbers: np.array(numbers), *losses))
