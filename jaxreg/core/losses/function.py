"""Any function as a loss. It declares nothing, so its shape is found by trying it.

That is a guess from some points. A solver takes it as a guide, and rests its verdict on all the rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxreg.core.compiled import compiled
from jaxreg.core.losses.loss import Loss, Shape
from jaxreg.core.rowwise import row_losses
from jaxreg.core.traced import Traced

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Mask, Matrix, Vector

_TRIED_TARGETS = 32
# Irregular, so that none falls on a point where autodiff takes a convention.
_DISTANCES = 0.777 * np.geomspace(1e-7, 1e3, 21)
_OFFSETS = np.concatenate([-_DISTANCES[::-1], _DISTANCES])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Function(Loss):
    traced: Traced
    name = "function"

    def __call__(self, prediction: Array, y: Array) -> Array:
        return row_losses(self.traced, prediction, y)

    def shape(self, y: Vector, spread: float) -> Shape:
        targets = np.quantile(np.unique(y), np.linspace(0, 1, _TRIED_TARGETS), method="nearest")[:, None]
        near_y = targets + np.maximum(spread, 1e-6 * abs(targets)) * _OFFSETS[None]
        near_zero = np.broadcast_to(_OFFSETS, near_y.shape)  # where a logit or a log would be
        (slopes, bends), (other_slopes, other_bends) = (
            self._tried(at, targets) for at in (near_y, near_zero)
        )

        below, above = np.split(slopes, 2, axis=1)
        is_defined_at_y = (
            np.isfinite(below[:, -1] + above[:, 0]).mean() > 0.5
        )  # A log link may overflow there.
        is_least_at_y = bool(is_defined_at_y) and not (below > 0).any() and not (above < 0).any()
        is_convex = _never_falls(slopes) and _never_falls(other_slopes)
        is_kinked = _is_constant(below) and _is_constant(above) and below[0, 0] < 0 < above[0, 0]
        # Descent goes from 0 to the optimum. Only where that is at y does the bend there count.
        nearest = len(_DISTANCES)
        met = np.append(other_bends[:, nearest], bends[:, nearest] if is_least_at_y else [])
        bend = float(met[np.isfinite(met)].max(initial=0))
        return Shape(bend, is_convex, is_least_at_y, (-below[0, 0], above[0, 0]) if is_kinked else None)

    def _tried(self, predictions: Matrix, targets: Matrix) -> list[Matrix]:
        found = _slopes_and_bends(self, predictions.ravel(), targets.repeat(predictions.shape[1]))
        return [np.asarray(part).reshape(predictions.shape) for part in found]

    def __str__(self) -> str:
        return self.name


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class FunctionOfSigns(Function):
    targets = "labels of −1 and 1"

    def allows(self, y: Vector) -> Mask:
        return abs(y) == 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class FunctionOfLabels(Function):
    targets = "labels from 0 to 1"

    def allows(self, y: Vector) -> Mask:
        return (y >= 0) & (y <= 1)


@compiled
def _slopes_and_bends(loss: Loss, prediction: Array, y: Array) -> tuple[Array, Array]:
    return loss.slope(prediction, y), loss.bend(prediction, y)


def _never_falls(slopes: Matrix) -> bool:
    """Along each row, but for rounding. NaN, outside the loss's domain, says nothing."""
    rounding = 1e-9 * np.maximum(abs(slopes[:, 1:]), np.median(np.nan_to_num(abs(slopes))))
    return not (np.diff(slopes, axis=1) < -rounding).any()


def _is_constant(slopes: Matrix) -> bool:
    return bool(np.isfinite(slopes).all() and np.ptp(slopes) <= 1e-12 * abs(slopes[0, 0]))
