"""Gradient descent: `jax.grad` and any optax optimizer, for one trial of a vmap."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.core.l1 import least_subgradient, shrunk
from jaxreg.core.objective import Differentiable, Gap
from jaxreg.core.objectives.with_l1 import WithL1
from jaxreg.core.optimizer import Optimizer, answer_of
from jaxreg.core.solver import Iterate, Status

if TYPE_CHECKING:
    from typing import TypeAlias

    from optax import OptState

    from jaxreg.core.arrays import Array, Bool, PyTree, Scalar

    Flag: TypeAlias = Bool[Array, ""] | bool

_CEILING = 1e250  # Past this, one more step may overflow.
_RUNAWAY = 1e12  # times the first cost
_PATIENCE = 100  # steps with no new low


class Progress(NamedTuple):
    lowest: Scalar
    idle_steps: Array | int  # since that low
    calm_steps: Array | int  # the last of those, in which the cost hardly changed at all
    first_slope: Scalar  # the squared length of the first gradient
    slowdown: Scalar  # of the rate


class Memory(NamedTuple):
    optimizer: OptState
    gradient: PyTree | None  # None where it is quicker to take it again than to keep it
    first_cost: Scalar
    is_optimal: Flag
    meets_epsilon: Flag | None
    progress: Progress | None  # kept only if the optimum is unknown, or the rate anneals
    trained: (
        tuple[PyTree, Scalar] | None
    )  # a point and its cost, if the optimizer trains apart from its answer


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Descent:
    """All but `anneals` is traced, so that new values do not compile again."""

    optimizer: Optimizer
    steps: int
    is_open: bool = False  # `steps` is only a limit
    epsilon: float | None = None  # the textbook's test on the change in cost, in place of the gap
    curvature: Scalar = 1.0  # L
    is_unstable: Flag | None = None  # where theory tells whether the rate is too large
    at_the_limit: Array | int = int(Status.MAX_STEPS)  # or UNBOUNDED, if the baseline found no optimum
    anneals: bool = field(default=False, metadata={"static": True})  # halve the rate when progress stops

    def init(self, objective: Differentiable, params: PyTree) -> Iterate[Memory]:
        iterate = self._arrive(objective, params, self.optimizer.init(params), 0)
        memory = iterate.memory
        if self.anneals or memory.progress is not None:
            memory = memory._replace(progress=Progress(jnp.inf, 0, 0, _squared_length(memory.gradient), 1.0))
        if objective.is_cheap and self.epsilon is None and memory.progress is None:
            memory = memory._replace(gradient=None)
        return iterate._replace(memory=memory)

    def step(
        self, objective: Differentiable, iterate: Iterate[Memory], step: Array | int, is_running: Flag = True
    ) -> Iterate[Memory]:
        def cost_at(params: PyTree) -> Array:
            return objective.cost(params, step - 1)[0]

        memory, optimizer = iterate.memory, self.optimizer
        if self.anneals and memory.progress is not None:
            optimizer = optimizer.slowed(memory.progress.slowdown)
        params, cost = memory.trained or (iterate.params, iterate.cost)
        gradient = jax.grad(cost_at)(params) if memory.gradient is None else memory.gradient
        update = optimizer.step(params, memory.optimizer, cost, gradient, cost_at)
        if isinstance(objective, WithL1):
            # Rate × l1, under any schedule: how far this step would go for a gradient of −l1.
            threshold, _ = optimizer.step(0 * objective.l1, memory.optimizer, cost, -objective.l1, cost_at)
            update = shrunk(update[0], threshold), update[1]
        params, state = jax.tree.map(partial(jnp.where, is_running), update, (params, memory.optimizer))
        moved = self._arrive(objective, params, state, step)
        carried = moved.memory._replace(
            gradient=None if memory.gradient is None else moved.memory.gradient,
            first_cost=memory.first_cost,
            meets_epsilon=self._meets_epsilon(objective, iterate, moved),
            progress=self._progress(iterate, moved),
        )
        return moved._replace(memory=carried)

    def terminate(self, objective: Differentiable, iterate: Iterate[Memory], step: Array | int) -> jax.Array:
        memory, is_last = iterate.memory, step >= self.steps
        may_stop = (self.is_open & (self.epsilon is None)) | is_last
        meets_epsilon = False if memory.meets_epsilon is None else memory.meets_epsilon
        is_doomed = (is_last | meets_epsilon) & (step > 0) & self._is_doomed(iterate)
        verdicts = [  # The first that holds.
            (self._has_run_away(iterate), Status.DIVERGED),
            (may_stop & memory.is_optimal, Status.CONVERGED),
            (is_doomed, Status.DIVERGED),
            ((is_last | meets_epsilon) & (self.at_the_limit == Status.UNBOUNDED), Status.UNBOUNDED),
            (meets_epsilon, Status.CONVERGED),
            (may_stop & self._has_settled(iterate), Status.SETTLED),
            (is_last, Status.MAX_STEPS),
        ]
        status = jnp.asarray(int(Status.RUNNING))
        for holds, verdict in reversed(verdicts):
            status = jnp.where(holds, int(verdict), status)
        return status

    def _arrive(
        self, objective: Differentiable, params: PyTree, state: OptState, step: Array | int
    ) -> Iterate[Memory]:
        """The cost and the gradient are always taken afresh: what an optimizer has cached may be stale."""
        (cost, gap), gradient = jax.value_and_grad(objective.cost, has_aux=True)(params, step)
        trained = None
        if (answer := answer_of(params, state)) is not None:
            trained, params = (params, cost), answer
            cost, gap = objective.cost(answer, step)
        progress = Progress(jnp.inf, 0, 0, 0.0, 1.0) if gap is None else None
        size, is_closed = gap or Gap(jnp.nan, False)
        meets_epsilon = None if self.epsilon is None else False
        return Iterate(
            params, cost, size, Memory(state, gradient, cost, is_closed, meets_epsilon, progress, trained)
        )

    def _meets_epsilon(
        self, objective: Differentiable, before: Iterate[Memory], after: Iterate[Memory]
    ) -> Flag | None:
        """Some optimizers leave a parameter idle for a step. What moving it would have gained counts too."""
        if self.epsilon is None:
            return None
        gradient = after.memory.gradient
        if isinstance(objective, WithL1) and gradient is not None:
            gradient = least_subgradient(gradient, after.params, objective.l1)
        unused = jax.tree.map(
            lambda old, new, slope: jnp.where(old == new, slope, 0), before.params, after.params, gradient
        )
        forgone = _squared_length(unused) / (2 * self.curvature)
        return (jnp.abs(after.cost - before.cost) <= self.epsilon) & (
            (forgone <= self.epsilon) | after.memory.is_optimal
        )

    def _progress(self, before: Iterate[Memory], after: Iterate[Memory]) -> Progress | None:
        if (progress := before.memory.progress) is None:
            return None
        height = jnp.where(jnp.isnan(after.gap), after.cost, after.gap)
        perfect_fit = 1e-26 * jnp.abs(before.memory.first_cost)
        is_new_low = height < progress.lowest - 1e-14 * jnp.abs(height) - perfect_fit
        is_calm = ~is_new_low & (
            jnp.abs(after.cost - before.cost) <= 1e-11 * jnp.abs(after.cost) + perfect_fit
        )
        idle_steps = jnp.where(is_new_low, 0, progress.idle_steps + 1)
        return progress._replace(
            lowest=jnp.fmin(progress.lowest, height),
            idle_steps=idle_steps,
            calm_steps=jnp.where(is_calm, progress.calm_steps + 1, 0),
            slowdown=progress.slowdown / jnp.where(idle_steps % _PATIENCE == _PATIENCE - 1, 2, 1),
        )

    def _has_settled(self, iterate: Iterate[Memory]) -> Flag:
        """A tiny rate makes no progress either, but it does not flatten the gradient."""
        if (progress := iterate.memory.progress) is None:
            return False
        is_flat = _squared_length(iterate.memory.gradient) <= 1e-8 * progress.first_slope
        return jnp.isnan(iterate.gap) & (progress.calm_steps >= jnp.where(is_flat, 3, _PATIENCE))

    def _has_run_away(self, iterate: Iterate[Memory]) -> Flag:
        cost, first = jnp.asarray(iterate.cost), jnp.abs(iterate.memory.first_cost)
        overflows = ~(jnp.abs(cost) < min(_CEILING, float(jnp.finfo(cost.dtype).max)))
        return overflows | (self.is_open & (cost > _RUNAWAY * first) & (first != 0))

    def _is_doomed(self, iterate: Iterate[Memory]) -> Flag:
        """A run on its way to infinity can still be finite. Theory tells, or else a cost that has risen."""
        if self.is_unstable is not None:
            return self.is_unstable
        cost, first = iterate.cost, iterate.memory.first_cost
        has_no_floor = jnp.isnan(iterate.gap) & (cost < -_RUNAWAY * jnp.abs(first)) & (first != 0)
        return (cost > first + 0.1 * jnp.abs(first)) | has_no_floor


def _squared_length(tree: PyTree) -> Scalar:
    return sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(tree))
