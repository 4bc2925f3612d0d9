"""The cost of any model under any loss, taken over rows in blocks that stay in cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.core.model import dot

if TYPE_CHECKING:
    from jaxtyping import Array, Float, PyTree


class Rows(NamedTuple):
    columns: Float[Array, "blocks columns rows"]  # transposed: both products then run along memory
    y: Float[Array, "blocks rows"]
    share: Float[Array, "blocks rows"]  # each row's part of the total weight; 0 for padding
    penalty: Float[Array, "rank columns"] | None  # maps weights to the units in which they are penalised


@dataclass(frozen=True)
class RowCost:
    """Hashable by value, so that the same model and loss compile once."""

    loss: Callable[[Any, Any], Any]
    model: Callable[[Any, Any], Any] | None = None
    intercept: bool = True
    minibatch: bool = False  # step t sees block t alone, round and round
    hosts: str | None = None  # the mesh axis over which the rows are shared out

    def predict(self, params: PyTree, columns: Array) -> Array:
        if self.model is not None:
            return self.model(params, columns.T)
        return dot(params[1:], columns) + params[0] if self.intercept else dot(params, columns)

    def __call__(self, params: PyTree, step: Any, rows: Rows, ridge: Array) -> tuple[Array, None]:
        def block_cost(point: PyTree, block: Array) -> Array:
            losses = self.loss(self.predict(point, rows.columns[block]), rows.y[block])
            return dot(losses, rows.share[block])

        def accumulate(point: PyTree) -> tuple[Array, PyTree]:
            def add_block(block: Array, total: PyTree) -> PyTree:
                return jax.tree.map(jnp.add, total, jax.value_and_grad(block_cost)(point, block))

            if self.minibatch:
                sample = jax.value_and_grad(block_cost)(point, step % len(rows.y))
                total = jax.tree.map(lambda leaf: leaf * len(rows.y), sample)
            else:
                zero = (jnp.zeros(()), jax.tree.map(jnp.zeros_like, point))
                total = lax.fori_loop(0, len(rows.y), add_block, zero)
            return total if self.hosts is None else lax.psum(total, self.hosts)

        # Each block's gradient is taken while the block is in cache, not in a second pass over all rows.
        @jax.custom_jvp
        def mean_loss(point: PyTree) -> Array:
            return accumulate(point)[0]

        @mean_loss.defjvp
        def _(primals: tuple[PyTree], tangents: tuple[PyTree]) -> tuple[Array, Any]:
            value, grad = accumulate(*primals)
            return value, sum(jax.tree.leaves(jax.tree.map(jnp.vdot, grad, *tangents)))

        return mean_loss(params) + 0.5 * ridge * self._squared_norm(params, rows), None

    def _squared_norm(self, params: PyTree, rows: Rows) -> Any:
        weights = params[int(self.intercept) :] if self.model is None else params
        if rows.penalty is not None:
            weights = dot(rows.penalty, weights)
        return sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(weights))
