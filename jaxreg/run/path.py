"""The penalties that `l1="path"` stands for."""

from collections.abc import Iterable

import numpy as np

from jaxreg.run.lasso import zeroing_penalty
from jaxreg.run.task import Task

PATH_LENGTH, _SPAN = 100, 1e-3


def penalty_path(tasks: Iterable[Task]) -> list[float]:
    """Evenly spaced in their logarithm, down from the least that sets every weight of every trial to 0."""
    top = max(
        zeroing_penalty(task, loss) for task in tasks for loss in dict.fromkeys(task.group.lanes.losses)
    )
    # Where no feature has any bearing on y, all penalties give the same fit.
    return ((top or 1.0) * np.geomspace(1, _SPAN, PATH_LENGTH)).tolist()
