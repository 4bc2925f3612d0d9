"""Finished trials, as every method hands them on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxreg.core.solver import Iterate, Solution
from jaxreg.core.spectrum import Spectrum

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Matrix, PyTree, Vector


@dataclass(frozen=True)
class Optima:
    """The exact baseline of each trial. NaN where there is none."""

    coefficients: Matrix
    cost: Vector
    is_reached: Mask


@dataclass(frozen=True)
class Trials:
    """Each array has a row for each."""

    lanes: Indices  # their positions in the group
    solution: Solution[None]  # its params are θ, or a user's pytree
    scale: str
    learning_rate: Vector  # NaN for a schedule, a line search or an exact solver
    max_learning_rate: Vector
    stable_rate: Vector  # the limit for this optimizer, where theory gives one; else NaN
    coefficients: Matrix | None = None  # of the linear model
    original: Matrix | None = None  # its [bias, weights], if they are known to more digits than those give
    optima: Optima | None = None
    mean_loss: Vector | None = None  # the cost without the penalty, if it has been measured
    jacobian: Spectrum[np.ndarray] | None = None  # of a user's model, at the optimum of a single trial
    causes: dict[int, str] = field(default_factory=dict)  # of some rows' statuses

    def params(self, row: int) -> PyTree:
        return jax.tree.map(lambda leaf: np.array(leaf[row]), self.solution.iterate.params)


def batch_of_one(
    params: PyTree, cost: float, gap: float, status: int, history: Vector, record_every: int
) -> Solution[None]:
    iterate = jax.tree.map(lambda leaf: np.asarray(leaf)[None], Iterate(params, cost, gap, None))
    return Solution(iterate, np.array([status]), np.array([len(history) - 1]), history[None, ::record_every])
