"""Prove that a convex cost has no optimum: find a direction along which it never rises again."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.algebra import column_lengths
from jaxreg.core.objectives.linear import Linear, along, loss_and_slope
from jaxreg.core.objectives.passes import Block

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector


def endless_descent(objective: Linear, params: Vector, step: Vector) -> Vector | None:
    """[bias, slopes] of such a direction, if Newton's step has become one."""
    line, direction = objective.lift @ params, _main_part(objective, objective.lift @ step)

    def slopes_along(block: Block) -> Vector:
        """Of the cost, further on and at infinity."""
        prediction, move = along(line, block), along(direction, block)
        terms = np.abs(direction[0]) + np.abs(block.X) @ np.abs(direction[1:])
        move = move * (np.abs(move) > 1e-8 * terms)  # Rows on the boundary stay put, but for rounding.
        way = np.sign(move)
        # A loss such as the squared hinge ends its fall a little past 0, and then has an optimum.
        further = way * (np.maximum(way * prediction, 0) + 4 * objective.unit)
        far = prediction + way * 1e6 * (objective.unit + np.abs(prediction) + np.abs(block.y))
        return np.array(
            [block.dot(objective.for_rows(loss_and_slope, at, block.y)[1], move) for at in (further, far)]
        )

    further_on, at_infinity = objective.mean(slopes_along)
    return direction if further_on < 0 and at_infinity <= 0 else None


def _main_part(objective: Linear, direction: Vector) -> Vector:
    """Without the parameters that are still settling, or that a penalty holds."""
    effects = np.abs(direction) * column_lengths(objective.moments)
    is_free = (np.arange(len(direction)) == 0) | (not objective.objective.ridge)
    return direction * (is_free & (effects > 1e-6 * effects.max()))
