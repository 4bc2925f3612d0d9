"""A least squares cost along its principal axes, where a step of descent takes O(n) work."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp

from jaxreg.core.algebra import dot
from jaxreg.core.losses.squared import squared_loss
from jaxreg.core.objective import Gap

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Scalar


class Quadratic(NamedTuple):
    """J(θ) = floor + ½‖singular·(axesᵀθ) − target‖² + ½·ridge·‖the part of θ off the axes‖²"""

    axes: Float[Array, "parameters rank"] | None  # None if θ is measured along them
    singular: Float[Array, " rank"]
    target: Float[Array, " rank"]
    floor: Scalar
    ridge: Scalar
    tolerance: Scalar  # the gap that counts as closed

    @property
    def is_cheap(self) -> bool:
        return self.axes is None

    def cost(self, theta: Float[Array, " parameters"], _step: Array | int = 0) -> tuple[Array, Gap]:
        along = theta if self.axes is None else dot(theta, self.axes)
        # As a product, since XLA takes a fifth longer over a sum of so few.
        gap = dot(squared_loss(self.singular * along, self.target), jnp.ones_like(along))
        if self.axes is not None and len(theta) > len(along):
            gap += self.ridge * jnp.sum(squared_loss(dot(self.axes, along), theta))
        return self.floor + gap, Gap(gap, gap <= self.tolerance)
