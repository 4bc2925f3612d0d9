"""A smooth objective plus l1·‖w‖₁, for proximal gradient descent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jaxreg.core.algebra import dot
from jaxreg.core.objective import Differentiable, Gap
from jaxreg.core.objectives.baseline import Baseline

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WithL1:
    smooth: Differentiable
    l1: Float[Array, " parameters"]  # 0 for the intercept
    baseline: Baseline | None
    last_step: int | None  # given for minibatches, whose other costs are estimates
    is_cheap = False

    def cost(self, theta: Float[Array, " parameters"], step: Array | int) -> tuple[Array, Gap | None]:
        """Its gradient is that of the smooth part alone. The penalty acts through its proximal map."""
        cost = self.smooth.cost(theta, step)[0] + jax.lax.stop_gradient(dot(self.l1, jnp.abs(theta)))
        is_exact = self.last_step is None or step == self.last_step
        return cost, None if self.baseline is None else self.baseline.gap(theta, cost, is_exact)
