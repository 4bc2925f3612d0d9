"""What every solver is, and what it leaves behind. The solvers themselves are in solvers/, one a file."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Int, Matrix, PyTree, Scalar

Cost = TypeVar("Cost", contravariant=True)
Memory = TypeVar("Memory")


class Status(IntEnum):
    RUNNING = 0
    CONVERGED = 1  # with evidence
    MAX_STEPS = 2
    STALLED = 3  # no progress, and no evidence of an optimum
    UNBOUNDED = 4  # there is no optimum
    DIVERGED = 5
    SETTLED = 6  # no verdict yet: a descent has come to rest where no optimum is known, and awaits `examine`
    PRUNED = 7  # by a sweep, for its held-out error


class Iterate(NamedTuple, Generic[Memory]):
    """Where a solver stands."""

    params: PyTree
    cost: Scalar
    gap: Scalar  # above the optimum; NaN where that is not known
    memory: Memory  # whatever else the solver carries from step to step


class Solver(Protocol[Cost, Memory]):
    def init(self, objective: Cost, params: PyTree) -> Iterate[Memory]: ...

    def step(self, objective: Cost, iterate: Iterate[Memory], step: Int[Array, ""] | int) -> Iterate[Memory]:
        """Take step number `step`, counted from 1."""

    def terminate(
        self, objective: Cost, iterate: Iterate[Memory], step: Int[Array, ""] | int
    ) -> Int[Array, ""] | Status:
        """The verdict on where that step arrived."""


class BatchedSolver(Solver[Cost, Memory], Protocol):
    """One that runs under jit and vmap, where a trial that has stopped must go through the motions."""

    def step(
        self,
        objective: Cost,
        iterate: Iterate[Memory],
        step: Int[Array, ""] | int,
        is_running: Array | bool = True,
    ) -> Iterate[Memory]:
        """A trial that is not running keeps its parameters."""


class Solution(NamedTuple, Generic[Memory]):
    """A run as it stands: all that it needs to go on. In a batch, each array has a row for each trial."""

    iterate: Iterate[Memory]
    status: Int[Array, " *trials"]
    steps: Int[Array, " *trials"]
    history: Matrix | None = None  # kept by whoever drives the loop
