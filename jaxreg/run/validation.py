"""Cross-validation. Each fold learns its scaling and its weights from the other folds alone."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.solver import Status
from jaxreg.run.measures import Errors, errors_of
from jaxreg.run.methods import fit_task
from jaxreg.run.plan import Group
from jaxreg.run.task import Task
from jaxreg.run.trials import Trials

if TYPE_CHECKING:
    from jaxreg.core.arrays import Float, Indices, Vector


class Validation(NamedTuple):
    """Each array has an entry for each trial of the group."""

    errors: Errors  # the means over the folds
    standard_error: Vector  # of the mean squared error
    # The errors with the exact optimum in place of each fit that reached it, which only rounding sets apart.
    merits: Errors
    worst_status: Indices


def validate(task: Task, finished: list[Trials]) -> Validation | None:
    """None if it was interrupted."""
    folds, group, runtime = task.survey.folds, _for_folds(task.group, finished), task.runtime
    shape = folds.count, len(group.positions)
    errors, merits, statuses = np.empty((2, *shape)), np.empty((2, *shape)), np.empty(shape, int)

    def score(fold: int) -> None:
        if runtime.interrupted:
            return
        train, test = folds.train_and_test(fold)
        own = task.on_fold(train, group)
        for trials in fit_task(own):
            statuses[fold, trials.lanes] = trials.solution.status
            errors[:, fold, trials.lanes], merits[:, fold, trials.lanes] = _held_out(own, trials, test)

    # Folds on rows take turns: each may hold a copy of them. So do those of hosts, which must keep in step.
    is_light = task.options.is_least_squares and not group.descends_on_rows and runtime.hosts.count == 1
    runtime.map(score, range(folds.count), runtime.spare_cores if is_light else 1)
    if runtime.interrupted:
        return None
    standard_error = errors[1].std(axis=0) / np.sqrt(max(folds.count - 1, 0))
    return Validation(
        Errors(*errors.mean(axis=1)), standard_error, Errors(*merits.mean(axis=1)), statuses.max(axis=0)
    )


def with_fold_verdicts(trials: Trials, validation: Validation) -> Trials:
    """A trial whose score rests on an unfinished fit has not converged, whatever it did on all the rows."""
    status, worst = trials.solution.status, validation.worst_status[trials.lanes]
    is_let_down = (status == Status.CONVERGED) & (worst != Status.CONVERGED)
    causes = dict.fromkeys(
        np.flatnonzero(is_let_down).tolist(), "That was in a fold; on all the rows it converged."
    )
    solution = trials.solution._replace(status=np.where(is_let_down, worst, status))
    return replace(trials, solution=solution, causes=trials.causes | causes)


def _for_folds(group: Group, finished: list[Trials]) -> Group:
    """Folds keep no history, and try the ladder of rates that all the rows gave."""
    lanes = group.lanes
    if lanes.rungs is not None:
        rates = np.empty(len(group.positions))
        for trials in finished:
            rates[trials.lanes] = trials.learning_rate
        lanes = lanes._replace(settings=lanes.settings | {"learning_rate": rates}, rungs=None)
    return Group(replace(group.options, record_every=group.options.step_limit + 1), lanes, group.positions)


def _held_out(task: Task, trials: Trials, test: list[int]) -> Float[np.ndarray, "2 2 trials"]:
    errors = merits = errors_of(task, trials, test, trials.coefficients)
    optima = trials.optima
    if optima is not None and optima.is_reached.any() and optima.coefficients is not trials.coefficients:
        assert trials.coefficients is not None
        merits = errors_of(
            task, trials, test, np.where(optima.is_reached[:, None], optima.coefficients, trials.coefficients)
        )
    return np.where(trials.solution.status == Status.DIVERGED, np.inf, np.array([errors, merits]))
