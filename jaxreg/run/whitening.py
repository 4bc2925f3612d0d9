"""When jaxreg whitens the features of its own accord."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core import loop
from jaxreg.core.compiled import compiled
from jaxreg.core.landscape import Landscape, landscapes
from jaxreg.core.objectives.quadratic import Quadratic
from jaxreg.core.optimizer import Optimizer, recipe_of
from jaxreg.core.solvers.descent import Descent
from jaxreg.run.functions import blaming
from jaxreg.run.optimizers import EMPTY, defaults_of, factory_of
from jaxreg.run.task import Task

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array

# Plain descent needs about ten steps for each unit of L/μ.
_SLOW_CONDITION = 1000
_TEST_STEPS, _FAR = 8, -1e6


def landscapes_for(task: Task) -> list[Landscape]:
    """In the scale that was asked for; or whitened, if that is left open, and helps, and does no harm."""
    problem, options = task.problem, task.options
    ridge = problem.ridge(task.group.lanes.l2)
    found = list(landscapes(problem, ridge))
    is_left_open = task.group.is_free and options.scale == "auto" and options.model is None
    has_l1 = task.group.lanes.l1.any()  # It shrinks the weights themselves.
    if (
        is_left_open
        and not has_l1
        and _is_slow(task, found[0])
        and _means_the_same_whitened(task, len(found[0].axes))
    ):
        return list(landscapes(problem, ridge, whiten=True))
    return found


def _is_slow(task: Task, landscape: Landscape) -> bool:
    """Whether plain descent would take too long, or lose a target's variation in its mean's rounding."""
    least, greatest = landscape.least_curvature, landscape.greatest_curvature
    is_remote = greatest * task.problem.size_y > 1e6 * task.problem.deviation_y
    return bool(np.any(is_remote | (greatest > _SLOW_CONDITION * least)))


def _means_the_same_whitened(task: Task, parameters: int) -> bool:
    """A constraint, a decay or a mask is about the weights themselves, and would apply to their mixtures.

    An optimizer with none of these takes the same path when the problem is moved, and its axes renamed.
    """
    import optax

    factory, _ = factory_of(task.options.optimizer)
    if factory is optax.sgd:
        return True
    numbers = {name: float(values[0]) for name, values in task.group.lanes.settings.items()}
    rate = {"learning_rate": 0.1} if defaults_of(factory).get("learning_rate", 0) is EMPTY else {}
    with blaming("optimizer"):
        recipe = recipe_of(factory, {**task.options.settings, **numbers, **rate}, (), np.zeros(parameters))
    here, there = np.asarray(_two_paths(Optimizer(recipe, {}), np.cos(np.arange(parameters))))
    return bool(np.abs(here - there).max() < 1e-4 * np.abs(here).max())


@compiled
def _two_paths(optimizer: Optimizer, optimum: Array) -> Array:
    def travelled(start: Array, turn: Array) -> Array:
        singular = jnp.roll(0.5 + jnp.abs(optimum) / 2, turn)
        bowl = Quadratic(None, singular, singular * (start + jnp.roll(optimum, turn)), 0.0, 0.0, -1.0)
        solver = Descent(optimizer, _TEST_STEPS)
        first = loop.start(solver, bowl, jnp.full_like(optimum, start))
        last = jax.lax.fori_loop(
            1, _TEST_STEPS + 1, lambda step, at: loop.take_step(solver, bowl, at, step), first
        )
        return jnp.roll(last.iterate.params - start, -turn)

    return jax.vmap(travelled)(jnp.array([0, _FAR]), jnp.array([0, 1]))
