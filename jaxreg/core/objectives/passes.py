"""An objective that is evaluated in passes over rows. They may stream from a file, or lie on several hosts.

Python walks the blocks and BLAS takes their products. Only what needs autodiff is compiled, for one
length of block, so the first call is quick and a new row count compiles nothing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import jax.numpy as jnp
import numpy as np

from jaxreg.core.gram import factor_of
from jaxreg.core.losses.loss import Loss, Shape
from jaxreg.core.objective import Objective
from jaxreg.core.spectrum import Spectrum

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Matrix, Scalar, Vector


class Block(NamedTuple):
    X: Float[Array, "rows features"]
    y: Float[Array, " rows"]
    weight: Float[Array, " rows"] | None

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else values * self.weight

    def dot(self, left: Array, right: Array) -> Scalar:
        return self.weighted(left) @ right

    def sum(self, values: Array) -> Scalar:
        return values.sum() if self.weight is None else values @ self.weight


class Rows(Protocol):
    @property
    def count(self) -> int: ...

    @property
    def weight(self) -> float: ...

    @property
    def block_length(self) -> int:
        """No block is longer."""

    def total(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        """One pass: the sum over all the blocks."""

    def sample(self) -> Rows | None:
        """Evenly spaced rows, in memory, if there are so many that a sample saves time."""

    def condensed(self, function: Callable[[Block], Block]) -> Rows:
        """In memory: the few rows that `function` makes of each block."""


@dataclass(frozen=True)
class Shifted:
    """The same rows, with y measured from an origin."""

    rows: Rows
    origin: float
    count = property(lambda self: self.rows.count)
    weight = property(lambda self: self.rows.weight)
    block_length = property(lambda self: self.rows.block_length)

    def total(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        return self.rows.total(lambda block: function(block._replace(y=block.y - self.origin)))

    def condensed(self, function: Callable[[Block], Block]) -> Rows:
        return self.rows.condensed(lambda block: function(block._replace(y=block.y - self.origin)))

    def sample(self) -> Rows | None:
        return None if (rows := self.rows.sample()) is None else Shifted(rows, self.origin)


class Point(NamedTuple):
    params: Vector
    cost: float
    gradient: Vector
    pull: float  # the root mean square of the rows' slopes, which cancel in the gradient at an optimum

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.cost + self.pull + self.gradient.sum()))


@dataclass(frozen=True)
class InPasses(ABC):
    """Parameters are one flat vector here."""

    objective: Objective
    rows: Rows
    shape: Shape
    unit: float  # a typical difference between predictions, whatever outliers there are
    size: float  # and a typical prediction's distance from 0, or the unit if that is greater

    @abstractmethod
    def evaluate(self, params: Vector) -> Point: ...

    @abstractmethod
    def metric(self, params: Vector) -> Spectrum[np.ndarray]:
        """Of a matrix M such that ‖M·step‖ is how far a step moves the predictions, in root mean square."""

    @abstractmethod
    def penalty_at(self, params: Vector) -> float: ...

    def on_sample(self) -> Self | None:
        return None if (rows := self.rows.sample()) is None else replace(self, rows=rows)

    def briefly(self) -> Self:
        """On as few rows as will do for an estimate."""
        return self.on_sample() or self

    def mean(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        return self.rows.total(function) / self.rows.weight

    def factor(self, gram: Matrix, columns: Callable[[Block], Array]) -> Matrix:
        """F with FᵀF = gram, the mean product of these columns. Overflow leaves nothing determined."""
        if not np.isfinite(gram).all():
            return np.zeros_like(gram)
        return factor_of(gram, lambda function: self.mean(lambda block: function(columns(block))))

    @property
    def typical_bend(self) -> float:
        """Turns a penalty, which is a cost, into the square of a distance between predictions."""
        return self.shape.bend or 1 / self.unit


def row_bend(loss: Loss, prediction: Array, y: Array, damping: Scalar, unit: Scalar) -> Array:
    """Each row's weight in the normal equation: the second derivative of its loss.

    Where that is 0 or less, as in Huber's tails, a share of the secant's from y takes its place. With
    `damping` 1 a step is one of reweighted least squares, and with 0 it is Newton's.
    """
    secant = jnp.abs(loss.slope(prediction, y)) / (jnp.abs(prediction - y) + 1e-12 * unit)
    bend = loss.bend(prediction, y)
    return jnp.maximum(jnp.where(jnp.isfinite(bend), bend, 0), damping * secant)
