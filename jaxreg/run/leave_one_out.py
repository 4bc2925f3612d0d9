"""`cv="loo"`: the exact error of leaving out each row in turn, for all ridge penalties in one pass.

The scaling is that of all the rows. If weights are counts, one of a row's repeats is left out at a time.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.leverage import Whitened, held_out_errors, influences, whitened, with_measured_slack
from jaxreg.core.objectives.passes import Block
from jaxreg.errors import InputError, option
from jaxreg.run.plan import Group
from jaxreg.run.task import Task

if TYPE_CHECKING:
    from jaxreg.core.arrays import Mask, Matrix, Vector

_TIGHT = 1e-4  # With less slack than this, a row's leverage is measured in a second pass.
_CACHED_CELLS = 1 << 16


def require_leave_one_out(group: Group) -> None:
    """Only the optimum of least squares has such a formula."""
    obstacles = {
        f"a {option('model')}": group.options.model is not None,
        f"another {option('loss')}": not group.options.is_least_squares,
        option("l1"): group.lanes.l1.any(),
        "a descent with its own rate, steps or batches": not group.is_free or group.options.batch_size,
    }
    if found := [name for name, is_there in obstacles.items() if is_there]:
        raise InputError(
            f"{option('cv', 'loo')} is for the optimum of least squares or ridge, and not for {found[0]}. "
            f"Use a number of folds, such as {option('cv', 10)}"
        )


def leave_one_out(task: Task) -> tuple[Vector, Vector]:
    """The mean squared error of each trial of the group, and its standard error."""
    problem = task.problem
    if (count := float(problem.summary.weight) if task.options.counts else problem.rows) < 2:
        raise InputError(f"{option('cv', 'loo')} needs at least two rows")
    ridge, positions = np.unique(problem.ridge(task.group.lanes.l2), return_inverse=True)
    unit = problem.deviation_y or 1.0  # Fourth powers of errors could overflow.

    def of_block(block: Block) -> tuple[Matrix, Whitened]:
        """The sums of most rows, and the tight ones, to be dealt with later."""
        rows = _whitened(task, block)
        is_tight = rows.slack < _TIGHT
        return _sums(task, _some(rows, ~is_tight), ridge, unit), _some(rows, is_tight)

    own = task.rows.collect(of_block)
    blocks = [block for share in task.runtime.hosts.gather(lambda: own) for block in share]
    sums = np.sum([sums for sums, _ in blocks], axis=0)
    tight = Whitened(*map(np.concatenate, zip(*(rows for _, rows in blocks), strict=True)))
    if len(tight.slack):
        sums += _sums(task, _measured(task, tight), ridge, unit)

    mean, zeroth, first, second = sums
    variance = np.maximum(second - 2 * mean * first + mean**2 * zeroth, 0) * count / (count - 1)
    return (unit**2 * mean)[positions], (unit**2 * variance**0.5)[positions]


def _whitened(task: Task, block: Block) -> Whitened:
    problem, basis = task.problem, task.problem.basis
    X = np.asarray(block.X) - (basis.mean_X + task.shift)[None]
    y = (np.asarray(block.y) - basis.centring.target) - problem.summary.mean_Y * basis.intercept
    weight = np.ones(len(y)) if block.weight is None else np.asarray(block.weight)
    return whitened(problem, X, y, weight, np.minimum(weight, 1) if task.options.counts else weight)


def _sums(task: Task, rows: Whitened, ridge: Vector, unit: float) -> Matrix:
    """For each penalty: Σ weight·e², and for its variance Σ weight·share·eᵏ with k = 0, 2 and 4."""
    sums, length = np.zeros((4, len(ridge))), max(_CACHED_CELLS // len(ridge), 16)
    for start in range(0, len(rows.slack), length):
        run = _some(rows, slice(start, start + length))
        squares, twice = (held_out_errors(task.problem, run, ridge) / unit) ** 2, run.weight * run.share
        sums += [run.weight @ squares, np.full(len(ridge), twice.sum()), twice @ squares, twice @ squares**2]
    return sums


def _measured(task: Task, tight: Whitened) -> Whitened:
    def over_the_others(block: Block) -> Matrix:
        rows = _whitened(task, block)
        return influences(task.problem, rows, (rows.weight * (rows.slack >= _TIGHT))[None], on=tight)

    among_themselves = influences(task.problem, tight, tight.weight[None] - np.diag(tight.share), on=tight)
    return with_measured_slack(task.problem, tight, *task.rows.total(over_the_others) + among_themselves)


def _some(rows: Whitened, chosen: Mask | slice) -> Whitened:
    return Whitened(*(part[chosen] for part in rows))
