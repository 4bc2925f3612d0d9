"""Why a solver stopped short of an optimum, and the mend."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxreg.core.covariance import are_determined
from jaxreg.core.objectives.nonlinear import MOST_JACOBIAN_PARAMETERS, Nonlinear
from jaxreg.core.objectives.passes import InPasses
from jaxreg.core.solver import Solution, Status
from jaxreg.errors import listing, option
from jaxreg.run.task import Task

if TYPE_CHECKING:
    from jaxreg.core.arrays import PyTree, Vector


def cause_of(task: Task, objective: InPasses, solution: Solution[Any]) -> str:
    if solution.status == Status.UNBOUNDED:
        return _of_escape(task, solution.iterate.memory.escape)
    return (
        cause_of_stall(task, objective, solution.iterate.params) if solution.status == Status.STALLED else ""
    )


def cause_of_stall(task: Task, objective: InPasses, params: Vector) -> str:
    if isinstance(objective, Nonlinear) and (idle := _undetermined(task, objective, params)):
        return (
            f"Here the predictions do not determine {listing(idle)}: this is a plateau, or the model has "
            f"parameters to spare. Try another {option('init')}, or add a small {option('l2')}."
        )
    if isinstance(objective, Nonlinear) and objective.is_at_a_saddle(params):
        return f"This is a saddle, as zero or equal parameters can be. Try another {option('init')}."
    if not objective.shape.bend:
        return (
            "The loss has a kink, where no gradient can show an optimum. Of such losses, the quantile "
            "and the absolute are solved exactly, for the linear model."
        )
    of_rate = "" if task.group.chooses_nothing else "the rate is too small, or "
    return f"Perhaps {of_rate}the function has a kink, a wrong derivative, too few digits or no optimum."


def parameter_names(params: PyTree) -> list[str]:
    """One for each number, in the order of the leaves: "rate", "w[0]", "layer.bias[2]"."""
    names = []
    for path, leaf in jax.tree.leaves_with_path(params):
        keys = (
            f"[{key.idx}]" if hasattr(key, "idx") else "." + jax.tree_util.keystr((key,), simple=True)
            for key in path
        )
        name = "".join(keys)
        name = name[1:] if name.startswith(".") else "params" + name
        names += [name + (str(list(index)) if index else "") for index in np.ndindex(np.shape(leaf))]
    return names


def _of_escape(task: Task, direction: Vector) -> str:
    names = [task.survey.design.features.names[at] for at in np.flatnonzero(direction[1:])]
    if not names:
        return "The cost falls for ever along the intercept. Check that the targets are not all the same."
    return (
        f"The cost falls for ever along {listing(names)}, as it does when features separate the classes, or "
        f"a level has only zero counts. Add a penalty, such as {option('l2', 1)}, or drop those features."
    )


def _undetermined(task: Task, objective: Nonlinear, params: Vector) -> list[str]:
    is_small = len(params) <= MOST_JACOBIAN_PARAMETERS
    is_seen = are_determined(objective.metric(params)) if is_small else objective.sensitivities(params) > 0
    return [name for name, seen in zip(parameter_names(task.options.init), is_seen, strict=True) if not seen]
