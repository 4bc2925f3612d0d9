"""Validation curves: the steps at which folds measure their held-out error, and what they measure it on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxreg.core.basis import Basis
from jaxreg.core.landscape import Landscape
from jaxreg.core.watch import HeldOutSummary, Watch
from jaxreg.run.batch import each
from jaxreg.run.options import Options
from jaxreg.run.task import Task

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Matrix

_POINTS = 50


def marks_for(options: Sequence[Options], pauses: Sequence[int]) -> Indices:
    """Evenly spaced; or ever further apart, where a run may end at any time."""
    limits = [own.step_limit for own in options]
    if all(own.steps is not None for own in options):
        spaced = np.linspace(0, max(limits), _POINTS + 1)
    else:
        spaced = np.maximum(np.geomspace(1, max(limits), _POINTS), np.arange(1, _POINTS + 1))
    return np.unique([0, *np.minimum(spaced.round(), max(limits)), *pauses, *limits]).astype(int)


def padded_marks(marks: Indices) -> Indices:
    """To one of a few lengths, so that new steps do not compile again."""
    return np.pad(marks, (0, -len(marks) % 64), mode="edge")


def as_it_predicts(basis: Basis) -> Basis:
    """A feature that is constant in the training rows may vary in those held out."""
    return replace(basis, is_constant=np.zeros_like(basis.is_constant))


def watch_on_summary(task: Task, landscape: Landscape, is_rotated: bool) -> Watch | None:
    if task.test is None:
        return None
    basis, summary = landscape.basis, task.survey.merged(task.test.parts).summary
    # The mean row, and then the few rows of deviations from it.
    deviations = np.vstack([summary.mean_X - basis.mean_X, summary.X / summary.weight**0.5])
    y = np.append(summary.mean_Y + basis.centring.target, summary.Y / summary.weight**0.5)
    rows = _scaled(basis, deviations)
    if basis.intercept:
        rows = np.column_stack([np.eye(len(rows), 1), rows])

    axes, gain = None, np.ones((len(landscape.trials), 1))
    if basis.whitening is not None:
        axes = None if is_rotated else landscape.axes
        gain = np.pad(basis.whitening.gain, ((0, 0), (int(basis.intercept), 0)), constant_values=1)
    elif is_rotated:
        rows = rows @ landscape.axes
    axes, rows = jax.device_put((axes, rows))
    return Watch(padded_marks(task.test.marks), HeldOutSummary(axes, each(gain), rows, y))


def _scaled(basis: Basis, deviations: Matrix) -> Matrix:
    """Whitened rows are left along the axes, since each trial stretches those by a gain of its own."""
    if basis.whitening is not None:
        return deviations @ basis.whitening.readout
    rows = np.array(basis.centring.mixed(deviations)) / basis.scaling.spread
    rows[0] += basis.scaled_mean
    return rows
