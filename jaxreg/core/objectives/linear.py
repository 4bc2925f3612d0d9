"""Any loss of the linear model, in passes over the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.algebra import padded
from jaxreg.core.compiled import compiled, where_it_lies
from jaxreg.core.gram import gram_of
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objectives.passes import Block, InPasses, Point, row_bend
from jaxreg.core.spectrum import Spectrum, factorise

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Matrix, Scalar, Vector


@dataclass(frozen=True)
class Linear(InPasses):
    lift: Float[np.ndarray, "features+1 parameters"]  # [bias, slopes] = lift @ params
    moments: Float[np.ndarray, "few features+1"]  # F, with FᵀF the mean product of [1, features]
    penalised: Float[np.ndarray, "features parameters"]  # the weights in the units of the penalty

    def evaluate(self, params: Vector) -> Point:
        line, loss, length = self.lift @ params, self.objective.loss, self.rows.block_length

        def sums(block: Block) -> Vector:
            return np.asarray(where_it_lies(_sums, block.X)(loss, line, block, length=length))

        means, shrunk = self.mean(sums), self.penalty @ params
        gradient = means[2:] @ self.lift + shrunk @ self.penalty
        return Point(params, float(means[0]) + self.penalty_at(params), gradient, float(means[1] ** 0.5))

    def curvature(self, params: Vector, damping: float) -> Matrix:
        """F, with FᵀF the Hessian: the products of the features, each row weighted by `row_bend`."""
        return np.concatenate([self._products(self._roots_of_bends(params, damping)), self.penalty])

    def metric(self, params: Vector) -> Spectrum[np.ndarray]:
        return self._metric

    def penalty_at(self, params: Vector) -> float:
        return 0.5 * float(np.sum((self.penalty @ params) ** 2))

    def has_its_kink_in_every_row(self) -> bool:
        """A function's kink was seen at a few targets. At others it may be steeper, or lie elsewhere."""
        assert self.shape.kink is not None
        below, above = self.shape.kink

        def mismatches(block: Block) -> Vector:
            near = 1e-6 * np.maximum(self.unit, np.abs(block.y))
            sides = [(-below, -near), (above, near), (-below, -1e7 * near), (above, 1e7 * near)]
            slopes = [
                self.for_rows(loss_and_slope, block.y + offset, block.y)[1] / wanted
                for wanted, offset in sides
            ]
            return np.sum(~np.isclose(slopes, 1, rtol=1e-12, atol=0), dtype=float)

        return not self.rows.total(mismatches)

    def measured_metric(self) -> Matrix:
        """The matrix of `metric`, from a pass over these rows. They may be only a sample."""
        return self._with_penalty(self._products(lambda block: np.ones(len(block.y))))

    def for_rows(
        self, kernel: Callable[..., tuple[Array, ...]], prediction: Array, y: Array, *numbers: float
    ) -> list[Array]:
        return for_rows(kernel, self.objective.loss, self.rows.block_length, prediction, y, *numbers)

    @cached_property
    def penalty(self) -> Matrix:
        """The cost holds ½‖penalty @ params‖²."""
        ridge = float(self.objective.ridge)
        return ridge**0.5 * self.penalised if ridge else self.penalised[:0]

    @cached_property
    def _metric(self) -> Spectrum[np.ndarray]:
        return factorise(self._with_penalty(self.moments @ self.lift))

    def _with_penalty(self, moments: Matrix) -> Matrix:
        return np.concatenate([moments, self.penalty / self.typical_bend**0.5])

    def _roots_of_bends(self, params: Vector, damping: float) -> Callable[[Block], Array]:
        line = self.lift @ params
        return lambda block: self.for_rows(_root_of_bend, along(line, block), block.y, damping, self.unit)[0]

    def _products(self, roots_of: Callable[[Block], Array]) -> Matrix:
        """F, with FᵀF the mean product of the parameters' columns, each row times the square of its root."""
        is_narrow = 2 * self.lift.shape[1] < self.lift.shape[0]  # as with more features than rows

        def columns(block: Block) -> Array:
            roots = roots_of(block)
            scaled = where_it_lies(_weighted_columns, block.X)(block, roots)
            return self.lift.T @ np.asarray(scaled) if is_narrow else scaled

        factor = self.factor(self.mean(lambda block: gram_of(columns(block))), columns)
        return factor if is_narrow else factor @ self.lift


def _sums(loss: Loss, line: Vector, block: Block, *, length: int) -> Array:
    """Of the loss, of its squared slope, and of its gradient."""
    xp = block.X.__array_namespace__()
    losses, slopes = for_rows(loss_and_slope, loss, length, _along(line, block), block.y)
    pulls = block.weighted(slopes)
    return xp.append(xp.asarray([block.sum(losses), pulls @ slopes, pulls.sum()]), pulls @ block.X)


def along(line: Vector, block: Block) -> Array:
    """bias + X·slopes"""
    return where_it_lies(_along, block.X)(line, block)


def _along(line: Vector, block: Block) -> Array:
    values = block.X @ line[1:]
    values += line[0]
    return values


def for_rows(
    kernel: Callable[..., tuple[Array, ...]],
    loss: Loss,
    length: int,
    prediction: Array,
    y: Array,
    *numbers: float,
) -> list[Array]:
    """Call a compiled function of the loss of each row. On the host, rows are padded to share one."""
    if isinstance(prediction, jax.Array):
        return list(kernel(loss, prediction, y, *numbers))
    outputs = kernel(loss, padded(prediction, length), padded(np.asarray(y), length), *numbers)
    return [np.asarray(output)[: len(y)] for output in outputs]


@compiled
def loss_and_slope(loss: Loss, prediction: Array, y: Array) -> tuple[Array, Array]:
    return loss(prediction, y), loss.slope(prediction, y)


@compiled
def _root_of_bend(loss: Loss, prediction: Array, y: Array, damping: Scalar, unit: Scalar) -> tuple[jax.Array]:
    return (jnp.sqrt(row_bend(loss, prediction, y, damping, unit)),)


def _weighted_columns(block: Block, roots: Array) -> Array:
    return with_ones(block.X, roots if block.weight is None else roots * block.weight**0.5)


def with_ones(X: Array, roots: Array) -> Array:
    """[1, X] with each row times its root, transposed."""
    if not isinstance(X, np.ndarray):
        return jnp.concatenate([roots[None], X.T * roots[None]])
    # Long rows are scaled fastest as they lie, and short ones along the columns.
    lies_by_rows = X.shape[1] > 8 and X.strides[0] > X.strides[1]
    columns = np.empty((X.shape[1] + 1, len(X)), order="F" if lies_by_rows else "C")
    columns[0] = roots
    np.einsum("ij,i->ji", X, roots, out=columns[1:])  # It is quicker than `multiply` on short rows.
    return columns
