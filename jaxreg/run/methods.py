"""Choose how a task's trials are run."""

from collections.abc import Callable, Iterator

import numpy as np

from jaxreg.run.driver import legs_of
from jaxreg.run.exact import solve_exactly
from jaxreg.run.lasso import solve_lasso
from jaxreg.run.least_squares import is_ruled_by_outliers, solve_least_squares
from jaxreg.run.on_rows import descend_on_rows
from jaxreg.run.on_summary import descend_on_summary
from jaxreg.run.proximal import require_proximal
from jaxreg.run.task import Task
from jaxreg.run.trials import Trials

Method = Callable[[Task], Iterator[Trials]]


def solve_task(task: Task) -> Iterator[Trials]:
    """The optimum of each trial."""
    return _apart_by_l1(task, _solve)


def fit_task(task: Task) -> Iterator[Trials]:
    """The descent that was asked for. With nothing chosen, least squares without l1 still descends."""
    return _apart_by_l1(task, _fit)


def _solve(task: Task) -> Iterator[Trials]:
    if task.group.lanes.l1.any():
        return solve_lasso(task)
    return (solve_least_squares if task.options.is_least_squares else solve_exactly)(task)


def _fit(task: Task) -> Iterator[Trials]:
    group = task.group
    is_quadratic = task.options.is_least_squares and not group.lanes.l1.any()
    if group.chooses_nothing and (not is_quadratic or is_ruled_by_outliers(task)):
        return _solve(task)
    if group.lanes.l1.any():
        require_proximal(task)
    return (descend_on_rows if group.descends_on_rows else descend_on_summary)(task)


def _apart_by_l1(task: Task, method: Method) -> Iterator[Trials]:
    """A trial with l1 = 0 is run as it would be in a sweep that had no l1."""
    group, has_l1 = task.group, task.group.lanes.l1 > 0
    if has_l1.all() or not has_l1.any():
        yield from method(task)
        return
    for name, lanes in ("no l1", np.flatnonzero(~has_l1)), ("l1", np.flatnonzero(has_l1)):
        half = task.part(name, group=group.take(lanes), legs=legs_of(task.legs, lanes))
        yield from (trials.changed(lanes=lanes[trials.lanes]) for trials in method(half))
