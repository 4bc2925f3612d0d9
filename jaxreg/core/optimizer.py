"""An optax optimizer as a pytree: numeric settings are data, and all else is known by its program."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.traced import Traced, is_stateless, shapes_of, trace

if TYPE_CHECKING:
    from typing import TypeAlias

    from optax import GradientTransformation, OptState

    from jaxreg.core.arrays import Array, PyTree, Scalar, Vector

    Factory: TypeAlias = Callable[..., GradientTransformation]


@dataclass(frozen=True)
class Recipe:
    build: Factory = field(compare=False)  # from the numeric settings
    identity: Hashable = None
    digest: str = field(default="", compare=False)  # for processes to compare


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Optimizer:
    recipe: Recipe = field(metadata={"static": True})
    settings: Mapping[str, Scalar]

    def init(self, params: PyTree) -> OptState:
        return self.recipe.build(**self.settings).init(params)

    def step(
        self, params: PyTree, state: OptState, cost: Scalar, gradient: PyTree, cost_at: Callable[..., Array]
    ) -> tuple[PyTree, OptState]:
        """One update, with all that a line search asks for."""
        import optax

        update = optax.with_extra_args_support(self.recipe.build(**self.settings)).update
        updates, state = update(gradient, state, params, value=cost, grad=gradient, value_fn=cost_at)
        return optax.apply_updates(params, updates), state

    def slowed(self, factor: Scalar) -> Optimizer:
        return replace(
            self, settings={**self.settings, "learning_rate": factor * self.settings["learning_rate"]}
        )


def answer_of(params: PyTree, state: OptState) -> PyTree | None:
    """A schedule-free optimizer's answer, which is not the point that it trains at. None for any other."""
    from optax.contrib import ScheduleFreeState, schedule_free_eval_params

    parts = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, ScheduleFreeState))
    averages = [part for part in parts if isinstance(part, ScheduleFreeState)]
    return schedule_free_eval_params(averages[0], params) if averages else None


def recipe_of(
    factory: Factory, fixed: Mapping[str, object], numeric: tuple[str, ...], params: PyTree
) -> Recipe:
    """Raises what the optimizer raises when it takes a step with the settings `numeric` traced."""
    shapes, structure = jax.tree.flatten(shapes_of(params))
    is_plain = all(isinstance(value, int | float | str | None) for value in fixed.values())
    make = _remembered_recipe if is_stateless(factory) and is_plain else _recipe
    return make(factory, tuple(fixed.items()), numeric, structure, tuple(shapes))


def is_sgd(optimizer: Optimizer, parameters: int) -> bool:
    """Whether this is plain, momentum or Nesterov descent at a constant rate, however it was built."""
    first = {name: float(np.ravel(values)[0]) for name, values in optimizer.settings.items()}
    return _program_of(optimizer.recipe.build(**first), parameters) in _sgd_programs(parameters)


def is_plain_descent(transformation: GradientTransformation) -> bool:
    """Whether each update is the gradient times a constant, and no more."""
    import optax

    return _program_of(transformation, 2) == _program_of(optax.sgd(0.1), 2)


def stable_rate(optimizer: Optimizer, curvature: Vector) -> tuple[Vector, Vector]:
    """For `is_sgd`: each trial's rate, and the rate above which it diverges on a quadratic of this curvature.

    Both follow from the three steps that it takes after a single unit gradient.
    """
    transformation = optimizer.recipe.build(**optimizer.settings)
    state, moves = jax.tree.map(np.asarray, transformation.init(0 * curvature)), []
    for gradient in (-1, 0, 0):
        move, state = transformation.update(np.full_like(curvature, gradient), state)
        moves.append(np.asarray(move))
    first, second, third = moves
    momentum = third / np.where(second == 0, 1, second)
    rate = first * (1 - momentum) + second
    # Divergence begins as a gradient that changes sign at every step. This is the response to one.
    gain = first - second / (1 + momentum)
    return rate, np.where(abs(momentum) < 1, 2 / curvature * rate / gain, 0)


def _recipe(
    factory: Factory,
    fixed: tuple[tuple[str, object], ...],
    numeric: tuple[str, ...],
    structure: jax.tree_util.PyTreeDef,
    shapes: tuple[jax.ShapeDtypeStruct, ...],
) -> Recipe:
    build = partial(factory, **dict(fixed))
    traced = _trace_step(build, dict.fromkeys(numeric, np.ones(())), jax.tree.unflatten(structure, shapes))
    return Recipe(build, traced.identity(), traced.digest())


_remembered_recipe = lru_cache(64)(_recipe)


def _trace_step(build: Factory, settings: dict[str, Scalar], params: PyTree) -> Traced:
    def cost_at(point: PyTree) -> Array:
        return jnp.sum(jax.tree.leaves(point)[0])

    def first_step(settings: dict[str, Scalar], params: PyTree, gradient: PyTree, cost: Array) -> PyTree:
        optimizer = Optimizer(Recipe(build), settings)
        return optimizer.step(params, optimizer.init(params), cost, gradient, cost_at)

    return trace(first_step, settings, params, params, np.ones(()))


def _program_of(transformation: GradientTransformation, parameters: int) -> Hashable:
    return _trace_step(lambda: transformation, {}, np.ones(parameters)).program.key


@lru_cache(8)
def _sgd_programs(parameters: int) -> set[Hashable]:
    import optax

    kinds = optax.sgd(0.1), optax.sgd(0.1, 0.9), optax.sgd(0.1, 0.9, nesterov=True)
    return {_program_of(kind, parameters) for kind in kinds}
