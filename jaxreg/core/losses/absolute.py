"""The absolute error, for the median of y."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jaxreg.core.losses.loss import Loss, Shape

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Vector


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Absolute(Loss):
    """|e|, for the error e = prediction − y."""

    name = "absolute"

    def __call__(self, prediction: Array, y: Array) -> Array:
        return jnp.abs(prediction - y)

    def derivative(self, prediction: Array, y: Array) -> Array:
        return jnp.where(prediction < y, -1.0, 1.0)

    def shape(self, y: Vector, spread: float) -> Shape:
        return Shape(bend=0, kink=(1, 1))


absolute = Absolute()
