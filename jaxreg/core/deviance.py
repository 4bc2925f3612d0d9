"""R² for any loss: the share of the best constant's deviance that a model explains."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objectives.linear import for_rows, loss_and_slope
from jaxreg.core.objectives.passes import Block, Point, Rows
from jaxreg.core.solvers.line_search import search

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Vector


class Deviance(NamedTuple):
    least: float  # the mean loss of perfect predictions
    null: float  # and that of the best constant

    def share_explained(self, achieved: float) -> float:
        total, rounding = self.null - self.least, 64 * EPS * abs(self.least)
        if total <= rounding:  # A constant target is met, or it is not.
            return 1.0 * (achieved - self.least <= 1e-6 * max(abs(self.least), 1e-3))
        return 1 - (achieved - self.least) / total


def deviance_of(loss: Loss, rows: Rows, middle: float, spread: float, intercept: bool = True) -> Deviance:
    """`middle` and `spread` say roughly where y lies. With no intercept, the constant is 0."""

    def sums(block: Block) -> Vector:
        block = _targets_on_host(block)
        return np.array([block.sum(loss.least(np.asarray(block.y))), block.sum(block.y)])

    def evaluate(constant: Vector) -> Point:
        cost, slope, _ = mean_loss(loss, rows, lambda block: np.full(len(block.y), constant[0]))
        return Point(constant, cost, np.array([slope]), 0.0)

    least, mean = rows.total(sums) / rows.weight
    if not intercept:
        return Deviance(least, evaluate(np.zeros(1)).cost)
    if loss.link != "identity":  # Under a canonical link the loss is linear in y, and the mean is best.
        return Deviance(least, float(loss.least(np.array([mean]))[0]))
    start = evaluate(np.array([middle]))
    found = search(evaluate, start, -0.1 * spread * np.sign(start.gradient), is_convex=True, flatness=1e-7)
    return Deviance(least, found.point.cost)


def mean_loss(loss: Loss, rows: Rows, predict: Callable[[Block], Array]) -> Vector:
    """With it, the mean slope, and the mean squared error in the units of y."""

    def sums(block: Block) -> Vector:
        prediction, block = np.asarray(predict(block)), _targets_on_host(block)
        losses, slopes = for_rows(loss_and_slope, loss, rows.block_length, prediction, block.y)
        errors = loss.response(prediction) - block.y
        return np.array([block.sum(losses), block.sum(slopes), block.dot(errors, errors)])

    return rows.total(sums) / rows.weight


def _targets_on_host(block: Block) -> Block:
    """They are a small part of the rows, and work on them there compiles nothing."""
    X, y, weight = block
    return Block(X, np.asarray(y), None if weight is None else np.asarray(weight))
