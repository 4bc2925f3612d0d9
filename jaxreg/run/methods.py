"""Choose how a task's trials are run."""

from collections.abc import Iterator

from jaxreg.run.exact import solve_exactly
from jaxreg.run.least_squares import is_ruled_by_outliers, solve_least_squares
from jaxreg.run.on_rows import descend_on_rows
from jaxreg.run.on_summary import descend_on_summary
from jaxreg.run.task import Task
from jaxreg.run.trials import Trials


def solve_task(task: Task) -> Iterator[Trials]:
    """The optimum of each trial."""
    return (solve_least_squares if task.options.is_least_squares else solve_exactly)(task)


def fit_task(task: Task) -> Iterator[Trials]:
    """The descent that was asked for. With nothing chosen, least squares still descends."""
    group = task.group
    if group.chooses_nothing and (not task.options.is_least_squares or is_ruled_by_outliers(task)):
        return solve_task(task)
    return (descend_on_rows if group.descends_on_rows else descend_on_summary)(task)
