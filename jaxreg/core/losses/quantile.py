"""The pinball loss, for a quantile of y."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jaxreg.core.losses.loss import Loss, Shape, require_between

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Vector


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Quantile(Loss):
    q: float
    name = "quantile"

    def __call__(self, prediction: Array, y: Array) -> Array:
        error = prediction - y
        return jnp.where(error < 0, -self.q * error, (1 - self.q) * error)

    def derivative(self, prediction: Array, y: Array) -> Array:
        return jnp.where(prediction < y, -self.q, 1 - self.q)

    def shape(self, y: Vector, spread: float) -> Shape:
        return Shape(bend=0, kink=(self.q, 1 - self.q))


def quantile(q: float) -> Quantile:
    """q·|e| for a prediction below y and (1 − q)·|e| for one above. A share q of y lies under the fit."""
    require_between("q", q, 0, 1)
    return Quantile(1.0 * q)
