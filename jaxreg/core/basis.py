"""The units of a linear model, and the maps between them.

    original  the features as the user named them          bias and weights, for people to read
    centred   powers taken about a point inside the data   coefficients, which predict
    scaled    (original − centre) / spread, or whitened    θ, which descent moves and l2 penalises

Arrays of parameters have a row for each trial.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from jaxreg.core.arrays import Array, Mask, Matrix, Vector


class Centring(NamedTuple):
    """original features = centred features @ mix + offset, and y = centred y + target."""

    mix: csr_array | None  # None for the identity
    unmix: csr_array | None  # its inverse
    offset: Vector
    target: float
    is_product: Mask  # of several factors

    def mixed(self, centred: Array) -> Array:
        if self.mix is None:
            return centred
        return centred @ (self.mix if isinstance(centred, np.ndarray) else self.mix.toarray())


class Scaling(NamedTuple):
    """z = (original − centre) / spread; then, to whiten, z is stretched along orthonormal `axes`."""

    centre: Vector
    spread: Vector
    axes: Matrix | None = None
    stretch: Vector | None = None

    def apply(self, original: Array) -> Array:
        return self._stretched((original - self.centre[None]) / self.spread[None], 1)

    def undo(self, scaled: Array) -> Array:
        return self._stretched(scaled, -1) * self.spread[None] + self.centre[None]

    def _stretched(self, scaled: Array, power: int) -> Array:
        if self.axes is None or self.stretch is None:
            return scaled
        return scaled + (scaled @ self.axes * (self.stretch**power - 1)[None]) @ self.axes.T


class Whitening(NamedTuple):
    """Straight from slopes to whitened θ and back. By way of z-scores, powers would lose their digits."""

    axes: Matrix  # of the z-scored features
    readout: Matrix  # slopes = readout @ u, for coordinates u in which the Hessian is the identity
    projection: Matrix  # u = projection @ slopes
    gain: Matrix  # u along each axis for a unit of θ, in each trial


@dataclass(frozen=True)
class Basis:
    scale: str
    intercept: bool
    centring: Centring
    scaling: Scaling  # before any whitening
    is_constant: Mask  # such a feature scales to 0, but for its mean
    mean_X: Vector  # of the centred features; 0 if there is no intercept to take them up
    scaled_mean: Vector
    whitening: Whitening | None = None

    def rows(self, shifted: Array, shift: Vector) -> Array:
        """Rows of centred features plus `shift`, in scaled units. Whitened trials must share one penalty."""
        deviations = shifted - (self.mean_X + shift)[None]
        if self.whitening is not None:
            axes, readout, _, gain = self.whitening
            return deviations @ (readout * gain[0]) @ axes.T
        scaled = self.centring.mixed(deviations)
        scaled *= (~self.is_constant / self.scaling.spread)[None]
        return scaled + self.scaled_mean[None] if self.scaled_mean.any() else scaled

    def coefficients(self, theta: Matrix) -> Matrix:
        weights = theta[:, int(self.intercept) :]
        if self.whitening is None:
            slopes = self.slopes(weights)
        else:
            slopes = (weights @ self.whitening.axes * self.whitening.gain) @ self.whitening.readout.T
        bias = theta[:, 0] - self.centring.target + weights @ self.scaled_mean - slopes @ self.mean_X
        return np.column_stack([bias * self.intercept, slopes])

    def theta(self, coefficients: Matrix) -> Matrix:
        """The inverse of `coefficients`."""
        slopes = coefficients[:, 1:]
        if self.whitening is None:
            weights = self.scaled_weights(slopes)
        else:
            weights = (slopes @ self.whitening.projection.T / self.whitening.gain) @ self.whitening.axes.T
        bias = coefficients[:, 0] + self.centring.target - weights @ self.scaled_mean + slopes @ self.mean_X
        return np.column_stack([bias, weights]) if self.intercept else weights

    def slopes(self, scaled_weights: Matrix) -> Matrix:
        """Of the centred features, from weights that are scaled but not whitened."""
        original, mix = scaled_weights / self.scaling.spread, self.centring.mix
        return original if mix is None else original @ mix.T

    def scaled_weights(self, slopes: Matrix) -> Matrix:
        unmix = self.centring.unmix
        return (slopes if unmix is None else slopes @ unmix.T) * self.scaling.spread
