"""Cross-validation. Each fold learns its scaling and its weights from the other folds alone."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.solver import Status
from jaxreg.run.driver import Leg
from jaxreg.run.leave_one_out import leave_one_out
from jaxreg.run.measures import Errors, errors_of
from jaxreg.run.resuming import fit_or_recall
from jaxreg.run.task import Task, Test
from jaxreg.run.trials import Trials

if TYPE_CHECKING:
    from jaxreg.core.arrays import Float, Indices, Vector

_FOLDS_AT_ONCE = 64


class Validation(NamedTuple):
    """Each array has a row for each trial of the group."""

    errors: Errors  # the means over the folds
    standard_error: Vector  # of the mean squared error
    # The errors with the exact optimum in place of each fit that reached it, which only rounding sets apart.
    merits: Errors
    worst_status: Indices
    curves: Errors  # at each mark, up to the step at which the trial was to end
    first_fold: list[Trials]


class _Scores(NamedTuple):
    """Of one fold. The last axis is that of `Errors`."""

    status: Indices
    merits: Float[np.ndarray, "trials 2"]
    curve: Float[np.ndarray, "trials marks 2"]


def validate(
    task: Task, marks: Indices, legs: tuple[Leg, ...] = (), first: Callable[[], None] = lambda: None
) -> Validation | None:
    """None if it was interrupted. `first` is other work, which may go on beside the folds."""
    count, runtime = task.survey.folds.count, task.runtime
    # Folds on rows take turns: each may hold a copy of them. So do those of hosts, which must keep in step.
    is_light = task.options.is_least_squares and not task.group.descends_on_rows and runtime.hosts.count == 1
    threads, first_fold = runtime.spare_cores if is_light else 1, []
    total, finals, merits, statuses = np.zeros(()), [], [], []

    def score(fold: int) -> _Scores | None:
        if runtime.interrupted:
            return None
        own = _on_fold(task, fold, marks, legs)
        finished = list(fit_or_recall(own))
        first_fold.extend(finished * (fold == 0))
        return _scores(own, finished)

    work: list[Callable[[], _Scores | None]] = [first, *(partial(score, fold) for fold in range(count))]
    for start in range(0, len(work), _FOLDS_AT_ONCE):  # so that few curves are held at once
        for scores in filter(None, runtime.map(operator.call, work[start : start + _FOLDS_AT_ONCE], threads)):
            total = total + scores.curve
            finals.append(scores.curve[:, -1, 1].copy())
            merits.append(scores.merits)
            statuses.append(scores.status)
    if runtime.interrupted:
        return None
    curves = np.moveaxis(total / count, -1, 0)
    return Validation(
        Errors(*curves[..., -1]),
        np.std(finals, axis=0) / np.sqrt(count - 1),
        Errors(*np.mean(merits, axis=0).T),
        np.max(statuses, axis=0),
        Errors(*np.where(marks <= _ends(task, legs)[:, None], curves, np.nan)),
        first_fold,
    )


def validate_by_leaving_one_out(task: Task, marks: Indices) -> Validation:
    squared, standard_error = leave_one_out(task)
    errors, standard_error = (
        Errors(squared / 2, squared * task.target.spread**2),
        standard_error * task.target.spread**2,
    )
    curves = Errors(*(np.where(marks == task.options.step_limit, each[:, None], np.nan) for each in errors))
    return Validation(errors, standard_error, errors, np.full(len(squared), Status.CONVERGED), curves, [])


def with_fold_verdicts(trials: Trials, validation: Validation) -> Trials:
    """A trial whose score rests on an unfinished fit has not converged, whatever it did on all the rows."""
    status, worst = trials.solution.status, validation.worst_status[trials.lanes]
    is_let_down = (status == Status.CONVERGED) & (worst != Status.CONVERGED)
    causes = dict.fromkeys(
        np.flatnonzero(is_let_down).tolist(), "That was in a fold; on all the rows it converged."
    )
    solution = trials.solution._replace(status=np.where(is_let_down, worst, status))
    return trials.changed(solution=solution, causes=trials.causes | causes)


def _ends(task: Task, legs: tuple[Leg, ...]) -> Indices:
    limit = np.full(len(task.group.positions), task.options.step_limit)
    return np.minimum(limit, np.max([until * is_taken for until, is_taken in legs or [(limit, 1)]], axis=0))


def _on_fold(task: Task, fold: int, marks: Indices, legs: tuple[Leg, ...]) -> Task:
    """A fold keeps no history, but for the first, whose history is all that a pruned trial has."""
    group, (train, test) = task.group, task.survey.folds.train_and_test(fold)
    if fold or not legs:
        group = group._replace(options=replace(group.options, record_every=group.options.step_limit + 1))
    return task.part(f"fold {fold}", parts=train, group=group, test=Test(test, marks), legs=legs)


def _scores(task: Task, finished: list[Trials]) -> _Scores:
    assert task.test is not None
    count, marks = len(task.group.positions), len(task.test.marks)
    scores = _Scores(np.empty(count, int), np.empty((count, 2)), np.full((count, marks, 2), np.nan))
    for trials in finished:
        status, measure = trials.solution.status, partial(errors_of, task, trials, task.test.parts)
        if trials.curve is None:  # An exact solver has only its end.
            errors = np.where(status == Status.DIVERGED, np.inf, measure(trials.coefficients))
            end = np.searchsorted(task.test.marks, task.options.step_limit)
            scores.curve[trials.lanes, end:] = errors.T[:, None]
        else:
            scores.curve[trials.lanes] = trials.curve[:, :marks]
        merits, optima = scores.curve[trials.lanes, -1], trials.optima
        if optima is not None and optima.is_reached.any() and optima.coefficients is not trials.coefficients:
            merits = np.where(
                optima.is_reached & (status != Status.DIVERGED), measure(optima.coefficients), merits.T
            ).T
        scores.status[trials.lanes], scores.merits[trials.lanes] = status, merits
    for errors in scores.merits, scores.curve:
        errors[..., 1] *= task.target.spread**2
    return scores
