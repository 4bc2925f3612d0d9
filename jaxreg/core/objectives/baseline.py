"""The exact optimum that a compiled descent is measured against."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp

from jaxreg.core.objective import Gap
from jaxreg.core.objectives.quadratic import Quadratic

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Scalar


class Baseline(NamedTuple):
    """A cost alone can hide a distance from the optimum, as an outlier's huge loss does."""

    distance: Quadratic  # half the mean square of the predictions' differences
    cost: Scalar
    tolerance: Scalar

    def gap(self, theta: Array, cost: Array, is_exact: Array | bool) -> Gap:
        """`is_exact` unless the cost is only that of a minibatch."""
        gap = cost - self.cost
        is_beaten = is_exact & (gap < -10 * self.tolerance)  # So the loss was not convex after all.
        gap = jnp.where(is_beaten, jnp.nan, jnp.maximum(gap, 0))
        is_near = self.distance.cost(theta)[1].is_closed
        return Gap(gap, is_near & is_exact & (gap <= self.tolerance))
