"""The order of a study's work: prune on the folds, then fit what is left on all the rows, and score it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.solver import Status
from jaxreg.run.driver import Leg, legs_of
from jaxreg.run.halving import best_third
from jaxreg.run.methods import fit_task
from jaxreg.run.resuming import fit_or_recall, fit_some
from jaxreg.run.study import Study
from jaxreg.run.task import Task
from jaxreg.run.trials import Trials
from jaxreg.run.validation import Validation, validate, validate_by_leaving_one_out, with_fold_verdicts

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask


class Result(NamedTuple):
    task: Task
    trials: Trials
    validation: Validation | None = None
    is_fitted: bool = True  # on all the rows


def conduct(study: Study) -> Iterator[Result]:
    """After a Ctrl-C it soon ends, with the trials as they stand."""
    tasks = (study.task(group) for group in study.groups if not study.runtime.interrupted)
    if study.pauses:
        yield from _pruned(study, [_with_its_ladder(task) for task in tasks])
        return
    for task in tasks:
        if study.marks is None:
            yield from (Result(task, trials) for trials in fit_or_recall(task))
        elif study.search.leaves_one_out:
            yield from _scored(
                task, list(fit_or_recall(task)), validate_by_leaving_one_out(task, study.marks)
            )
        else:
            yield from _validated(_with_its_ladder(task), study.marks)


def _validated(task: Task, marks: Indices) -> Iterator[Result]:
    finished: list[Trials] = []
    validation = validate(task, marks, first=lambda: finished.extend(fit_or_recall(task)))
    return _scored(task, finished, validation)


def _pruned(study: Study, tasks: list[Task]) -> Iterator[Result]:
    is_alive = np.ones(study.grid.size, bool)
    validations: dict[int, Validation] = {}  # of each task, so far
    try:
        _halve(study, tasks, is_alive, validations)
    except KeyboardInterrupt:
        study.runtime.interrupted = True
    for at, validation in validations.items():
        task, is_kept = tasks[at], is_alive[tasks[at].group.positions]
        is_fitted = is_kept & (not study.runtime.interrupted)
        yield from _scored(task, list(fit_some(task, np.flatnonzero(is_fitted))), validation)
        status = np.where(is_kept, Status.RUNNING, Status.PRUNED)
        yield from _left_in_the_folds(task, validation, ~is_fitted, status)


def _halve(study: Study, tasks: list[Task], is_alive: Mask, validations: dict[int, Validation]) -> None:
    """It updates the last two as it goes, so that a Ctrl-C leaves them as they stood."""
    assert study.marks is not None
    legs, errors = [], np.full(study.grid.size, np.nan)
    for until in (*study.pauses, int(study.marks[-1])):
        legs.append(Leg(until, is_alive.copy()))
        for at, task in enumerate(tasks):
            if not is_alive[positions := task.group.positions].any():
                continue
            if (found := validate(task, study.marks, legs_of(legs, positions))) is None:
                return
            validations[at], errors[positions] = found, found.merits.of(study.grid.measure)
        if until in study.pauses:
            is_alive[:] = best_third(errors, study.grid.settings, is_alive)


def _scored(task: Task, finished: list[Trials], validation: Validation | None) -> Iterator[Result]:
    for trials in finished:
        yield Result(
            task, trials if validation is None else with_fold_verdicts(trials, validation), validation
        )


def _left_in_the_folds(
    task: Task, validation: Validation, is_left: Mask, status: Indices
) -> Iterator[Result]:
    """Such trials are shown as they stood in the first."""
    status = np.where(np.isinf(validation.errors.squared), Status.DIVERGED, status)
    for trials in validation.first_fold:
        if len(rows := np.flatnonzero(is_left[trials.lanes])):
            left = trials.take(rows)
            solution = left.solution._replace(status=status[left.lanes])
            if task.options.batch_size:  # The cost of one minibatch does not show how far the optimum is.
                solution = solution._replace(
                    iterate=solution.iterate._replace(gap=np.full(len(rows), np.nan))
                )
            left = replace(left, solution=solution, optima=None)
            yield Result(task, left, validation, is_fitted=False)


def _with_its_ladder(task: Task) -> Task:
    """Every fold tries the rates that all the rows call for."""
    lanes = task.group.lanes
    if lanes.rungs is None:
        return task
    rates = np.empty(len(lanes.rungs))
    for trials in fit_task(task.part("ladder", legs=(Leg(0, np.ones(len(rates), bool)),))):
        rates[trials.lanes] = trials.learning_rate
    lanes = lanes._replace(settings=lanes.settings | {"learning_rate": rates}, rungs=None)
    return task.part("rates", group=task.group._replace(lanes=lanes))
