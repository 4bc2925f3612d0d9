"""The descent loop. It knows nothing of regression: it takes an objective, an optimizer and a pytree."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

if TYPE_CHECKING:
    from jaxtyping import Array, ArrayLike, Float, PyTree
    from optax import GradientTransformation

# (params, step) -> (cost, its gap to the optimum where that is known)
Objective = Callable[[Any, Any], tuple[Any, Any]]

RUNNING, CONVERGED, MAX_STEPS, DIVERGED = range(4)
# Past this, one more step may overflow.
CEILING = 1e250
# With no known optimum, a cost has settled once it makes no new low for three steps. Rounding may jiggle it.
_NEW_LOW, _JIGGLE, _SETTLED_STEPS = 1e-14, 1e-11, 3


class Stop(NamedTuple):
    """When a run ends. All are traced, so that new values do not recompile."""

    steps: Any
    early: Any = False  # end on convergence, before `steps`
    tolerance: Any = -1.0  # on the gap; with no gap, on the change in cost
    epsilon: Any = -1.0  # the textbook's test on the change in cost
    growth: Any = float("inf")  # the multiple of the first cost that counts as divergence


class State(NamedTuple):
    params: PyTree
    optimizer_state: PyTree
    status: Array
    step: Array
    cost: Array
    first_cost: Array
    lowest_cost: Array
    first_slope: Array
    settled_steps: Array


def start(objective: Objective, optimizer: GradientTransformation, params: PyTree) -> State:
    import optax

    optimizer_state = optimizer.init(params)
    if searches_lines(optimizer_state):
        cost, grad = jax.value_and_grad(lambda point: objective(point, 0)[0])(params)
        optimizer_state = optax.tree.set(optimizer_state, value=cost, grad=grad)
    unknown = jnp.full((), jnp.nan, jax.eval_shape(objective, params, 0)[0].dtype)
    zero = jnp.zeros((), int)
    return State(params, optimizer_state, zero + RUNNING, zero, unknown, unknown, unknown, unknown, zero)


def searches_lines(optimizer_state: PyTree) -> bool:
    """Whether the optimizer ends each update holding the cost and gradient at the new point."""
    import optax

    return all(optax.tree.get(optimizer_state, field) is not None for field in ("value", "grad"))


def step(
    objective: Objective, optimizer: GradientTransformation, stop: Stop, state: State
) -> tuple[State, Array]:
    """Evaluate the cost, then stop or update. A run that has stopped stays as it is, and records NaN."""
    import optax

    (cost, gap), grad = jax.value_and_grad(objective, has_aux=True)(state.params, state.step)
    if searching := searches_lines(state.optimizer_state):
        # XLA drops the evaluation above, which is then unused.
        cost, grad = (optax.tree.get(state.optimizer_state, field) for field in ("value", "grad"))
    was_running, is_first = state.status == RUNNING, state.step == 0
    first_cost = jnp.where(is_first, cost, state.first_cost)
    change = jnp.abs(cost - state.cost)

    if gap is None:
        state, converged = _settle(
            state, cost, optax.tree.norm(grad, squared=True), stop.tolerance, searching
        )
    else:
        converged = gap <= stop.tolerance
    is_last = state.step >= stop.steps
    # A schedule may begin at a rate of 0, and a run that has not moved has not converged.
    meets_epsilon = (change <= stop.epsilon) & (converged | (cost != first_cost))
    converged = (converged & (stop.early | is_last)) | meets_epsilon
    ceiling = min(CEILING, float(jnp.finfo(cost.dtype).max))
    diverged = ~(jnp.abs(cost) < ceiling) | ((cost > stop.growth * jnp.abs(first_cost)) & (first_cost != 0))
    status = jnp.where(converged, CONVERGED, jnp.where(is_last, MAX_STEPS, RUNNING))
    status = jnp.where(was_running, jnp.where(diverged, DIVERGED, status), state.status)
    running = status == RUNNING

    if searching:  # With no slope, the search of a finished trial ends at once and holds up no other.
        grad = jax.tree.map(lambda leaf: jnp.where(running, leaf, 0), grad)
    updates, optimizer_state = optax.with_extra_args_support(optimizer).update(
        grad,
        state.optimizer_state,
        state.params,
        value=cost,
        grad=grad,
        value_fn=lambda point: objective(point, state.step)[0],
    )
    moved = optax.apply_updates(state.params, updates)
    state = state._replace(
        params=jax.tree.map(partial(jnp.where, running), moved, state.params),
        optimizer_state=optimizer_state,
        status=status,
        step=state.step + running,
        cost=jnp.where(was_running, cost, state.cost),
        first_cost=first_cost,
    )
    return state, jnp.where(was_running, cost, jnp.nan)


def _settle(
    state: State, cost: Array, slope: Array, tolerance: Array, searching: bool
) -> tuple[State, Array]:
    """Count the steps without progress, and say whether they amount to convergence."""
    is_calm = searching | (jnp.abs(cost - state.cost) <= _JIGGLE * jnp.abs(cost) + tolerance)
    settled = is_calm & (state.lowest_cost - cost <= _NEW_LOW * jnp.abs(cost) + tolerance)
    state = state._replace(
        lowest_cost=jnp.fmin(state.lowest_cost, cost),
        first_slope=jnp.where(state.step == 0, slope.astype(cost.dtype), state.first_slope),
        settled_steps=jnp.where(settled, state.settled_steps + 1, 0),
    )
    # A tiny rate makes no progress either, but it does not flatten the gradient.
    is_flat = searching | (slope <= 1e-8 * state.first_slope)
    needed = jnp.where(slope <= 1e-18 * state.first_slope, 1, _SETTLED_STEPS)
    return state, (state.settled_steps >= needed) & is_flat & (tolerance >= 0)


def advance(
    step_all: Callable[[State], tuple[State, Array]], state: State, count: ArrayLike, capacity: int
) -> tuple[State, Array, Array]:
    """Step a batch of trials `count` times, or until all have stopped. Returns their costs, and how many."""

    def unfinished(carry: tuple[State, Array, Array]) -> Array:
        state, _, taken = carry
        return (taken < count) & jnp.any(state.status == RUNNING)

    def record(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        state, costs, taken = carry
        state, cost = step_all(state)
        return state, lax.dynamic_update_index_in_dim(costs, cost, taken, 0), taken + 1

    costs = jnp.full((capacity, *state.cost.shape), jnp.nan, state.cost.dtype)
    return lax.while_loop(unfinished, record, (state, costs, jnp.zeros((), "uint32")))


def descend(
    objective: Callable[[PyTree], Array], optimizer: GradientTransformation, params: PyTree, steps: int
) -> tuple[PyTree, Float[Array, " steps+1"]]:
    """Take `steps` updates from `params`. Returns the last parameters, and the cost at each iterate.

    The run can be differentiated, for instance with respect to the rate inside `optimizer`.
    """

    def with_gap(point: PyTree, _step: Array) -> tuple[Array, float]:
        return objective(point), float("inf")

    state, history = lax.scan(
        lambda state, _: step(with_gap, optimizer, Stop(steps), state),
        start(with_gap, optimizer, params),
        length=steps + 1,
    )
    return state.params, history
