"""Choose the solver that reaches an objective's optimum."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from jaxreg.core.objectives.passes import InPasses
from jaxreg.core.objectives.sparse import Sparse
from jaxreg.core.solver import Solver, Status
from jaxreg.core.solvers.interior_point import InteriorPoint
from jaxreg.core.solvers.lbfgs import Lbfgs
from jaxreg.core.solvers.newton import Newton
from jaxreg.core.solvers.proximal_newton import ProximalNewton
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
    is_smooth = objective.shape.kink is None  # At a kink the gradient shows nothing.
    is_optimum = is_smooth and _passes(exact_solver(objective, params, steps=0), objective, params)
    return _verdict(is_optimum, is_out_of_steps)


def examine_sparse(objective: Sparse, l1: float, params: Vector, is_out_of_steps: bool) -> Status:
    return _verdict(_passes(ProximalNewton(steps=0, l1=l1), objective, params), is_out_of_steps)


def _passes(solver: Solver[Any, Any], objective: InPasses, params: Vector) -> bool:
    evidence = solver.init(objective, params).memory.record.latest
    return bool(evidence.allows_optimum(_NEAR_ENOUGH) and not evidence.is_refuted())


def _verdict(is_optimum: bool, is_out_of_steps: bool) -> Status:
    return Status.CONVERGED if is_optimum else Status.MAX_STEPS if is_out_of_steps else Status.STALLED
