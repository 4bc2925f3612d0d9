"""`descend`: the product's own descent loop, for any function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jaxreg.core import loop
from jaxreg.core.objective import Gap
from jaxreg.core.optimizer import Optimizer, Recipe
from jaxreg.core.solver import Solution
from jaxreg.core.solvers.descent import Descent, Memory

if TYPE_CHECKING:
    from optax import GradientTransformation

    from jaxreg.core.arrays import Array, Float, PyTree


@dataclass(frozen=True)
class _Function:
    function: Callable[[PyTree], Array]
    is_cheap = False

    def cost(self, params: PyTree, _step: Array | int) -> tuple[Array, Gap]:
        return self.function(params), Gap(jnp.nan, is_closed=False)


def descend(
    objective: Callable[[PyTree], Array], optimizer: GradientTransformation, params: PyTree, steps: int
) -> tuple[PyTree, Float[jax.Array, " steps+1"]]:
    """Take `steps` updates from `params`. Returns the last parameters, and the cost at each iterate.

    The run can be differentiated, for instance with respect to the rate inside `optimizer`. If the cost
    overflows, the run stops there and the rest of the history is NaN.
    """
    solver, function = Descent(Optimizer(Recipe(lambda: optimizer), {}), steps), _Function(objective)

    def take_step(solution: Solution[Memory], step: jax.Array) -> tuple[Solution[Memory], jax.Array]:
        solution = loop.take_step(solver, function, solution, step)
        return solution, loop.recorded_cost(solution, step)

    first = loop.start(solver, function, params)
    last, costs = jax.lax.scan(take_step, first, jnp.arange(1, steps + 1))
    return last.iterate.params, jnp.append(first.iterate.cost, costs)
