"""The cost of any model under any loss, on rows that a device holds in blocks that stay in cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from jaxreg.core.algebra import dot
from jaxreg.core.objective import Gap, Objective
from jaxreg.core.objectives.baseline import Baseline
from jaxreg.core.shuffle import shuffled

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, PyTree, Scalar

Columns: TypeAlias = "tuple[Array, Array, Array]"  # of one block: its features, y and shares


class DeviceRows(NamedTuple):
    columns: Float[Array, "blocks features rows"]  # transposed: both products then run along memory
    y: Float[Array, "blocks rows"]
    share: Float[Array, "blocks rows"]  # each row's part of the total weight; 0 for padding

    def block(self, index: Array) -> Columns:
        return self.columns[index], self.y[index], self.share[index]


class Deck(NamedTuple):
    """Rows to draw minibatches from, so each lies in one piece. An epoch has a step for each block."""

    X: Float[Array, "blocks rows features"]
    y: Float[Array, "blocks rows"]
    share: Float[Array, "blocks rows"]

    def block(self, index: Array) -> Columns:
        return self.X[index].T, self.y[index], self.share[index]

    def draw(self, seed: int, step: Array | int) -> Columns:
        """Every epoch deals all the rows once, in an order of its own."""
        blocks, length = self.y.shape
        epoch, turn = jnp.divmod(step, blocks)
        rows = shuffled(turn * length + jnp.arange(length), self.y.size, seed, epoch)
        X, y, share = (jnp.reshape(part, (self.y.size, *part.shape[2:]))[rows] for part in self)
        return X.T, y, share * blocks


class Draws(NamedTuple):
    seed: int
    last_step: int


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OnDevice:
    objective: Objective  # its model is traced for a whole block, which runs faster than one for a row
    rows: DeviceRows | Deck
    penalised: Float[Array, "rank features"] | None = None  # from weights to the units of the penalty
    baseline: Baseline | None = None
    draws: Draws | None = None  # of minibatches, from a deck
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

    def errors(self, params: PyTree) -> Float[Array, " 2"]:
        """The mean loss, and the mean squared error in the units of y."""
        loss = self.objective.loss

        def of_block(block: Columns) -> Array:
            columns, y, share = block
            prediction = self._predict(params, columns)
            return dot(jnp.stack([loss(prediction, y), (loss.response(prediction) - y) ** 2]), share)

        return self._over_hosts(self._total(of_block, jnp.zeros(2)))

    def _loss_and_gradient(self, params: PyTree, step: Array | int) -> tuple[Array, PyTree]:
        of_block = jax.value_and_grad(self._loss)
        if self.draws is None:
            zero = jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)
            return self._over_hosts(self._total(lambda block: of_block(params, block), zero))

        assert isinstance(self.rows, Deck)
        estimate, gradient = of_block(params, self.rows.draw(self.draws.seed, step))
        # A run is judged by its two ends, so there the cost is that of all the rows.
        loss = jax.lax.cond(
            (step == 0) | (step == self.draws.last_step),
            lambda: self._total(lambda block: self._loss(params, block), jnp.zeros(())),
            lambda: estimate,
        )
        return self._over_hosts((loss, gradient))

    def _total(self, of_block: Callable[[Columns], PyTree], zero: PyTree) -> PyTree:
        def add_block(index: Array, total: PyTree) -> PyTree:
            return jax.tree.map(jnp.add, total, of_block(self.rows.block(index)))

        return jax.lax.fori_loop(0, len(self.rows.y), add_block, zero)

    def _over_hosts(self, own: PyTree) -> PyTree:
        return own if self.hosts is None else jax.lax.psum(own, self.hosts)

    def _loss(self, params: PyTree, block: Columns) -> Array:
        columns, y, share = block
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
        is_exact = self.draws is None or step == self.draws.last_step
        return None if self.baseline is None else self.baseline.gap(params, cost, is_exact)
