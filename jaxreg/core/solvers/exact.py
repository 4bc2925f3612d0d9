"""Choose the solver that reaches an objective's optimum."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from jaxreg.core.objectives.passes import InPasses
from jaxreg.core.solver import Solver, Status
from jaxreg.core.solvers.interior_point import InteriorPoint
from jaxreg.core.solvers.lbfgs import Lbfgs
from jaxreg.core.solvers.newton import Newton
from jaxreg.core.solvers.relay import Relay

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector


class ExactSolver(Protocol):
    def __call__(self, steps: int) -> Solver[Any, Any]: ...

    def suits(self, objective: InPasses, params: Vector, /) -> bool: ...


# The first that suits an objective is taken.
EXACT_SOLVERS: list[ExactSolver] = [InteriorPoint, Newton, Relay, Lbfgs]
# The cost is then within about 1e-9 of the optimum's, which is as near as a descent can see.
_NEAR_ENOUGH = 3e-5


def exact_solver(objective: InPasses, params: Vector, steps: int) -> Solver[InPasses, Any]:
    return next(solver for solver in EXACT_SOLVERS if solver.suits(objective, params))(steps)


def examine(objective: InPasses, params: Vector, is_out_of_steps: bool) -> Status:
    """The verdict on where a descent has settled, by the evidence that the exact solver asks of itself."""
    if objective.shape.kink is None:  # At a kink the gradient shows nothing.
        evidence = exact_solver(objective, params, steps=0).init(objective, params).memory.record.latest
        if evidence.allows_optimum(_NEAR_ENOUGH) and not evidence.is_refuted():
            return Status.CONVERGED
    return Status.MAX_STEPS if is_out_of_steps else Status.STALLED
