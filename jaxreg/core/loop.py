"""The loop. It knows nothing of regression: it takes a solver, an objective and a pytree."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.solver import BatchedSolver, Solution, Solver, Status

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Int, PyTree, Scalar

Cost = TypeVar("Cost")
Memory = TypeVar("Memory")


class Stint(NamedTuple, Generic[Memory]):
    """A batch in the course of one compiled call."""

    batch: Solution[Memory]
    taken: Int[Array, ""]  # steps, before the call
    costs: Float[Array, "capacity trials"]
    recorded: Int[Array, ""]  # of those

    @property
    def step(self) -> Int[Array, ""]:
        return self.taken + self.recorded


def start(solver: Solver[Cost, Memory], objective: Cost, params: PyTree) -> Solution[Memory]:
    iterate, step = solver.init(objective, params), jnp.zeros((), int)
    solution = Solution(iterate, jnp.asarray(solver.terminate(objective, iterate, step)), step)
    return jax.tree.map(_firmly_typed, solution)


def take_step(
    solver: BatchedSolver[Cost, Memory], objective: Cost, solution: Solution[Memory], step: Int[Array, ""]
) -> Solution[Memory]:
    """One step under jit. A run that has stopped keeps its result."""
    is_running = solution.status == Status.RUNNING

    def newest(new: Scalar, old: Scalar) -> jax.Array:
        return jnp.where(is_running, new, old)

    before, after = solution.iterate, solver.step(objective, solution.iterate, step, is_running)
    status = solver.terminate(objective, after, step)
    after = after._replace(cost=newest(after.cost, before.cost), gap=newest(after.gap, before.gap))
    return Solution(after, newest(status, solution.status), newest(step, solution.steps))


def recorded_cost(solution: Solution[Memory], step: Int[Array, ""]) -> jax.Array:
    """NaN for a run that stopped before this step."""
    return jnp.where(solution.steps == step, solution.iterate.cost, jnp.nan)


def stint_from(batch: Solution[Memory], step: Int[Array, ""], capacity: int) -> Stint[Memory]:
    return Stint(batch, step, jnp.full((capacity, len(batch.status)), jnp.nan), jnp.zeros((), "uint32"))


def goes_on(stint: Stint[Memory], until: Int[Array, ""], fewest: Int[Array, ""]) -> Array:
    return (stint.step < until) & (jnp.sum(stint.batch.status == Status.RUNNING) > fewest)


def advance(
    step_all: Callable[[Solution[Memory], Array], Solution[Memory]],
    stint: Stint[Memory],
    until: Int[Array, ""],
    fewest: Int[Array, ""],
    burst: int = 1,
) -> Stint[Memory]:
    """Step a batch to step `until`, or until no more than `fewest` trials are running.

    That is asked once in a `burst` of steps. A burst has a known length, so it never leaves the device.
    """

    def one_step(stint: Stint[Memory]) -> Stint[Memory]:
        step = stint.step + 1
        batch = jax.tree.map(_firmly_typed, step_all(stint.batch, step))
        costs = jax.lax.dynamic_update_index_in_dim(
            stint.costs, recorded_cost(batch, step), stint.recorded, 0
        )
        return Stint(batch, stint.taken, costs, stint.recorded + 1)

    def one_burst(stint: Stint[Memory]) -> Stint[Memory]:
        return jax.lax.scan(lambda at, _: (one_step(at), None), stint, length=burst)[0]

    if burst > 1:
        stint = jax.lax.while_loop(lambda at: goes_on(at, until - burst + 1, fewest), one_burst, stint)
    return jax.lax.while_loop(lambda at: goes_on(at, until, fewest), one_step, stint)


def minimise(solver: Solver[Cost, Memory], objective: Cost, params: PyTree) -> Solution[Memory]:
    """The same loop in Python, for a solver whose steps are passes over the rows."""
    iterate, step = solver.init(objective, params), 0
    history = [iterate.cost]
    while (status := solver.terminate(objective, iterate, step)) == Status.RUNNING:
        step += 1
        iterate = solver.step(objective, iterate, step)
        history.append(iterate.cost)
    return Solution(iterate, np.asarray(status), np.asarray(step), np.array(history))


def _firmly_typed(leaf: Array) -> jax.Array:
    """A weak type that hardens in the loop would compile the next call again."""
    array = jnp.asarray(leaf)
    return array.astype(array.dtype) if jax.typeof(array).weak_type else array
