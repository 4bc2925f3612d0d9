"""Huber's loss, which outliers in y move little."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.losses.loss import Loss, Shape, require_between

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Vector


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Huber(Loss):
    delta: float
    name = "huber"

    def __call__(self, prediction: Array, y: Array) -> Array:
        error = prediction - y
        size = jnp.abs(error)
        return jnp.where(size <= self.delta, 0.5 * error**2, self.delta * (size - 0.5 * self.delta))

    def derivative(self, prediction: Array, y: Array) -> Array:
        return jnp.clip(prediction - y, -self.delta, self.delta)

    def shape(self, y: Vector, spread: float) -> Shape:
        return Shape(bend=1)


def huber(delta: float = 1.0) -> Huber:
    """½e² for an error e of up to `delta`, in the units of y, and δ(|e| − ½δ) beyond."""
    require_between("delta", delta, 0, np.inf)
    return Huber(1.0 * delta)
