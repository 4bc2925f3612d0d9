"""Trials that go straight to their optima are kept in a checkpoint as they finish."""

from collections.abc import Iterator

import numpy as np

from jaxreg.run.methods import fit_task
from jaxreg.run.task import Task
from jaxreg.run.trials import Trials


def fit_or_recall(task: Task) -> Iterator[Trials]:
    """`fit_task`. A descent needs no more than that, since its driver keeps each batch as it stands."""
    if not (task.page.is_kept and task.group.chooses_nothing):
        yield from fit_task(task)
        return
    left = np.arange(len(task.group.positions))
    while len(left) and (entry := task.page.under(f"{len(left)} left").read()) is not None:
        yield (trials := Trials.from_entry(entry, task.options.init))
        left = np.setdiff1d(left, trials.lanes)
    count = len(left)
    for trials in fit_some(task, left):
        task.page.under(f"{count} left").write(trials.as_entry)
        count -= len(trials.lanes)
        yield trials


def fit_some(task: Task, lanes: np.ndarray) -> Iterator[Trials]:
    if len(lanes):
        some = task.part(f"last {len(lanes)}", group=task.group.take(lanes))
        yield from (trials.changed(lanes=lanes[trials.lanes]) for trials in fit_task(some))
