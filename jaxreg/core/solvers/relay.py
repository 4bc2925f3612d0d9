"""For a user's model: the trust region first, and L-BFGS where that gets stuck.

Gauss-Newton trusts a smooth model that its data determine. On one with kinks or parameters to spare, such as
a small network, L-BFGS gets further. The trust region has the last word, since its evidence is the stronger.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxreg.core.loop import minimise
from jaxreg.core.objectives.nonlinear import Nonlinear
from jaxreg.core.solver import Iterate, Solver, Status
from jaxreg.core.solvers.evidence import Record
from jaxreg.core.solvers.lbfgs import Lbfgs
from jaxreg.core.solvers.trust_region import TrustRegion

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Vector

_LEGS: list[Solver[Nonlinear, Any]] = [TrustRegion(steps=1000), Lbfgs(steps=5000), TrustRegion(steps=200)]


class Memory(NamedTuple):
    leg: int
    began: int  # at this step
    iterate: Iterate[Any]
    status: Status

    @property
    def record(self) -> Record:
        return self.iterate.memory.record


@dataclass(frozen=True)
class Relay:
    steps: int
    suits = staticmethod(TrustRegion.suits)

    def init(self, objective: Nonlinear, params: Vector) -> Iterate[Memory]:
        """From the optimum of a sample of the rows, if there are many."""
        if self.steps and (sample := objective.on_sample()) is not None:
            solution = minimise(TrustRegion(min(self.steps, 1000), tolerance=1e-4), sample, params)
            params = solution.iterate.params if solution.status == Status.CONVERGED else params
        return _judged(objective, 0, 0, _LEGS[0].init(objective, params), 0)

    def step(self, objective: Nonlinear, iterate: Iterate[Memory], step: Array | int) -> Iterate[Memory]:
        leg, began, inner, status = iterate.memory
        if status != Status.RUNNING:
            leg, began = leg + 1, int(step) - 1
            inner = _LEGS[leg].init(objective, inner.params)
        return _judged(objective, leg, began, _LEGS[leg].step(objective, inner, step - began), int(step))

    def terminate(self, objective: Nonlinear, iterate: Iterate[Memory], step: Array | int) -> Status:
        leg, _, _, status = iterate.memory
        is_proven = status == Status.CONVERGED and isinstance(_LEGS[leg], TrustRegion)
        if is_proven or (leg == len(_LEGS) - 1 and status != Status.RUNNING):
            return status
        return Status.MAX_STEPS if int(step) >= self.steps else Status.RUNNING


def _judged(objective: Nonlinear, leg: int, began: int, inner: Iterate[Any], step: int) -> Iterate[Memory]:
    status = Status(int(_LEGS[leg].terminate(objective, inner, step - began)))
    return Iterate(inner.params, inner.cost, inner.gap, Memory(leg, began, inner, status))
