"""Poisson regression, for the rate of a count."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.losses.loss import Loss, Shape, x_log_x

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Mask, Vector


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Poisson(Loss):
    """eᶻ − y·z, for the log rate z: the negative log likelihood, less its constant log(y!)."""

    name = "poisson"
    targets = "counts or rates of 0 or more"
    link = "log"

    def __call__(self, prediction: Array, y: Array) -> Array:
        return jnp.exp(prediction) - y * prediction

    def derivative(self, prediction: Array, y: Array) -> Array:
        return jnp.exp(prediction) - y

    def shape(self, y: Vector, spread: float) -> Shape:
        return Shape(bend=float(y.max(initial=1)), is_least_at_y=False)

    def allows(self, y: Vector) -> Mask:
        return y >= 0

    def response(self, prediction: Array) -> Array:
        return prediction.__array_namespace__().exp(prediction)

    def linked(self, mean: float) -> float:
        return float(np.log(mean))

    def least(self, y: Vector) -> Vector:
        return y - x_log_x(y)


poisson = Poisson()
