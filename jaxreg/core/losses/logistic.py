"""Logistic regression, for the probability of a 1."""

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
class Logistic(Loss):
    """log(1 + eᶻ) − y·z, for the logit z."""

    name = "logistic"
    targets = "labels from 0 to 1"
    link = "logit"

    def __call__(self, prediction: Array, y: Array) -> Array:
        # Mirrored onto z ≤ 0, where nothing overflows and a confident row keeps its digits.
        is_positive = prediction > 0
        z, label = jnp.where(is_positive, -prediction, prediction), jnp.where(is_positive, 1 - y, y)
        return jnp.log1p(jnp.exp(z)) - label * z

    def derivative(self, prediction: Array, y: Array) -> Array:
        return jax.nn.sigmoid(prediction) - y

    def shape(self, y: Vector, spread: float) -> Shape:
        return Shape(bend=0.25, is_least_at_y=False)

    def allows(self, y: Vector) -> Mask:
        return (y >= 0) & (y <= 1)

    def response(self, prediction: Array) -> Array:
        xp = prediction.__array_namespace__()
        return xp.exp(xp.minimum(prediction, 0)) / (1 + xp.exp(-xp.abs(prediction)))

    def linked(self, mean: float) -> float:
        return float(np.log(mean) - np.log1p(-mean))

    def least(self, y: Vector) -> Vector:
        least, is_share = np.zeros(len(y)), (y > 0) & (y < 1)
        least[is_share] = -x_log_x(y[is_share]) - x_log_x(1 - y[is_share])
        return least


logistic = Logistic()
