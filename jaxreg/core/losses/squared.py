"""Least squares, for the mean of y."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax

from jaxreg.core.losses.loss import Loss, Shape

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Vector


def squared_loss(prediction: Array, y: Array) -> Array:
    """Half the squared error of each row."""
    return 0.5 * (prediction - y) ** 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Squared(Loss):
    """½e², for the error e = prediction − y."""

    name = "squared"

    def __call__(self, prediction: Array, y: Array) -> Array:
        return squared_loss(prediction, y)

    def derivative(self, prediction: Array, y: Array) -> Array:
        return prediction - y

    def shape(self, y: Vector, spread: float) -> Shape:
        return Shape(bend=1)


squared = Squared()
