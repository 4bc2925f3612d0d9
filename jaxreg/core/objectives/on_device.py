"""The cost of any model under any loss, on rows that a device holds in blocks that stay in cache."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.core.algebra import dot
from jaxreg.core.objective import Gap, Objective
from jaxreg.core.objectives.quadratic import Quadratic

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, PyTree, Scalar


class DeviceRows(NamedTuple):
    columns: Float[Array, "blocks features rows"]  # transposed: both products then run along memory
    y: Float[Array, "blocks rows"]
    share: Float[Array, "blocks rows"]  # each row's part of the total weight; 0 for padding


class Baseline(NamedTuple):
    """The exact optimum. A cost alone can hide a distance from it, as an outlier's huge loss does."""

    distance: Quadratic  # half the mean square of the predictions' differences
    cost: Scalar
    tolerance: Scalar


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OnDevice:
    objective: Objective  # its model is traced for a whole block, which runs faster than one for a row
    rows: DeviceRows
    penalised: Float[Array, "rank features"] | None = None  # from weights to the units of the penalty
    baseline: Baseline | None = None
    last_step: int | None = None  # given for minibatches: step t then sees block t alone, round and round
    intercept: bool = field(default=True, metadata={"static": True})
    hosts: str | None = field(default=None, metadata={"static": True})  # the mesh axis that shares the rows
    is_cheap = False

    def cost(self, params: PyTree, step: Array | int = 0) -> tuple[Array, Gap | None]:
        # Each block's gradient is taken while the block is in cache, not in a second pass over all rows.
        @jax.custom_jvp
        def mean_loss(point: PyTree) -> Array:
            return self._loss_and_gradient(point, step)[0]

        @mean_loss.defjvp
        def _(primals: tuple[PyTree], tangents: tuple[PyTree]) -> tuple[Array, Array]:
            value, gradient = self._loss_and_gradient(primals[0], step)
            return value, jax.tree.reduce(jnp.add, jax.tree.map(jnp.vdot, gradient, *tangents))

        cost = mean_loss(params) + self._penalty(params)
        return cost, self._gap(params, cost, step)

    def _loss_and_gradient(self, params: PyTree, step: Array | int) -> tuple[Array, PyTree]:
        total = self._of_all_rows(params) if self.last_step is None else self._of_minibatch(params, step)
        return total if self.hosts is None else jax.lax.psum(total, self.hosts)

    def _of_all_rows(self, params: PyTree) -> tuple[Array, PyTree]:
        def add_block(block: Array, total: PyTree) -> PyTree:
            return jax.tree.map(jnp.add, total, jax.value_and_grad(self._of_block)(params, block))

        zero = jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)
        return jax.lax.fori_loop(0, len(self.rows.y), add_block, zero)

    def _of_minibatch(self, params: PyTree, step: Array | int) -> tuple[Array, PyTree]:
        blocks = len(self.rows.y)
        estimate, gradient = jax.value_and_grad(lambda at: blocks * self._of_block(at, step % blocks))(params)
        # A run is judged by its two ends, so there the cost is that of all the rows.
        is_end = (step == 0) | (step == self.last_step)
        return jax.lax.cond(is_end, lambda: self._of_all_rows(params)[0], lambda: estimate), gradient

    def _of_block(self, params: PyTree, block: Array | int) -> Array:
        columns, y, share = (part[block] for part in self.rows)
        return dot(self.objective.loss(self._predict(params, columns), y), share)

    def _predict(self, params: PyTree, columns: Array) -> Array:
        if self.objective.model is not None:
            return self.objective.model(params, columns.T).reshape(-1).astype(float)
        return dot(params[1:], columns) + params[0] if self.intercept else dot(params, columns)

    def _penalty(self, params: PyTree) -> Scalar:
        weights = params[int(self.intercept) :] if self.objective.model is None else params
        if self.penalised is not None:
            weights = dot(self.penalised, weights)
        return 0.5 * self.objective.ridge * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(weights))

    def _gap(self, params: PyTree, cost: Array, step: Array | int) -> Gap | None:
        if self.baseline is None:
            return None
        gap, is_exact = cost - self.baseline.cost, self.last_step is None or step == self.last_step
        is_beaten = is_exact & (gap < -10 * self.baseline.tolerance)  # So the loss was not convex after all.
        gap = jnp.where(is_beaten, jnp.nan, jnp.maximum(gap, 0))
        is_near = self.baseline.distance.cost(params)[1].is_closed
        return Gap(gap, is_near & is_exact & (gap <= self.baseline.tolerance))
