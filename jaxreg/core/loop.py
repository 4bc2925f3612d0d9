"""The loop. It knows nothing of regression: it takes a solver, an objective and a pytree."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.solver import BatchedSolver, Solution, Solver, Status

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Int, PyTree, Scalar

Cost = TypeVar("Cost")
Memory = TypeVar("Memory")
_Carry = tuple[Solution[Memory], jax.Array, jax.Array]  # the batch, its costs, and how many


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


def advance(
    step_all: Callable[[Solution[Memory], Array], Solution[Memory]],
    batch: Solution[Memory],
    taken: Int[Array, ""],
    until: Int[Array, ""],
    fewest: Int[Array, ""],
    capacity: int,
) -> tuple[Solution[Memory], Float[jax.Array, "capacity trials"]]:
    """Step a batch from step `taken` to step `until`, or until no more than `fewest` trials are running."""

    def goes_on(carry: _Carry[Memory]) -> jax.Array:
        batch, _, count = carry
        return (count < until - taken) & (jnp.sum(batch.status == Status.RUNNING) > fewest)

    def record(carry: _Carry[Memory]) -> _Carry[Memory]:
        batch, costs, count = carry
        step = taken + count + 1
        batch = jax.tree.map(_firmly_typed, step_all(batch, step))
        return (
            batch,
            jax.lax.dynamic_update_index_in_dim(costs, recorded_cost(batch, step), count, 0),
            count + 1,
        )

    costs = jnp.full((capacity, len(batch.status)), jnp.nan)
    batch, costs, _ = jax.lax.while_loop(goes_on, record, (batch, costs, jnp.zeros((), "uint32")))
    return batch, costs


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
