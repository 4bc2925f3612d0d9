"""How far estimates would scatter from one sample to the next.

A row's *gradient* is that of its prediction: [1, centred features], or [1, derivatives] for a user's model.
Where there is no intercept the 1 is idle, and its parameter has no variance.

Covariances are held as roots and never multiplied out, since that would square their condition number.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.algebra import column_lengths, nonzero
from jaxreg.core.least_squares import LeastSquares
from jaxreg.core.spectrum import Spectrum

if TYPE_CHECKING:
    from jaxreg.core.arrays import Float, Mask, Matrix, Vector

# The losses that are likelihoods, with the standard deviation that each gives y at a prediction.
DEVIATIONS: dict[str, Callable[[Vector], Vector]] = {
    "squared": np.ones_like,
    "logistic": lambda logit: 0.5 / np.cosh(logit / 2),
    "poisson": lambda log_rate: np.exp(log_rate / 2),
}


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The covariance is deviation² · bread · meat · meatᵀ · breadᵀ."""

    bread: Float[np.ndarray, "parameters+1 rank"]  # R, with RRᵀ the inverse of the information
    meat: Float[np.ndarray, "rank few"] | None  # a root of the scatter of Rᵀ·scores; None for the identity
    deviation: float  # of a row of weight 1, in units of what the loss implies
    unseen: Matrix | None  # changes of the parameters that move no fitted row; see `unseen_slopes`
    has_precisions: bool  # whether a row's weight divides its variance, and does not count repeats

    @cached_property
    def root(self) -> Matrix:
        """Of the covariance over deviation²."""
        return self.bread if self.meat is None else self.bread @ self.meat

    def errors(self, gradients: Matrix) -> Vector:
        """The standard error of each row's prediction."""
        return self.deviation * self._where_determined(lengths_along(self.root, gradients), gradients)

    def reaches(self, gradients: Matrix) -> Vector:
        """Each row's leverage, for a unit of weight and of curvature."""
        return self._where_determined(lengths_along(self.bread, gradients) ** 2, gradients)

    def testable(self, constraints: Matrix) -> Matrix:
        """The mixtures of these that no unseen change can meet: those on which the data have a say."""
        assert self.unseen is not None
        spreads = column_lengths(self.bread.T)
        of_live_columns = (constraints @ self.bread).any(axis=1)
        asked = _orthonormal_rows(constraints[of_live_columns] * spreads)
        unseen, _ = np.linalg.qr(self.unseen[:, 1:] / nonzero(spreads)[:, None])
        mixtures, cosines, _ = np.linalg.svd(asked @ unseen)
        return np.asarray(mixtures.T[np.sum(cosines > 1e-7) :] @ asked / nonzero(spreads))

    def wald(self, constraints: Matrix, params: Vector) -> float:
        """The squared distance, in standard errors, of constraints·params from 0. NaN if some has none."""
        spreads = column_lengths(self.bread.T)
        independent = _orthonormal_rows(constraints * spreads) / nonzero(spreads)
        axes, triangle = np.linalg.qr((independent @ self.bread).T)
        whitened = np.linalg.solve(triangle.T, independent @ params) / self.deviation
        if self.meat is None:
            return float(whitened @ whitened)
        turn, singular, _ = np.linalg.svd(axes.T @ self.meat, full_matrices=False)
        rounding = 1e-7 * np.abs(self.meat).max(initial=1)  # The identity is the meat that the loss expects.
        if np.sum(singular > rounding) < len(constraints):
            return np.nan
        return float(np.sum((whitened @ turn / singular) ** 2))

    def _where_determined(self, values: Vector, gradients: Matrix) -> Vector:
        """The data say nothing of a row that breaks a dependence which all of them share."""
        if self.unseen is None:
            return values
        height, slopes = self.unseen[0, 0], self.unseen[1:, 0]  # One random change shows any break.
        moved, size = gradients @ slopes + height, abs(gradients) @ abs(slopes)
        return np.where(abs(moved) > 1e-6 * (1 + size), np.nan, values)


def lengths_along(root: Matrix, gradients: Matrix) -> Vector:
    """Of each row of [1, gradients] @ root."""
    turned = gradients @ root[1:]
    turned += root[0]
    return column_lengths(turned.T)


def bread_of(inverse_root: Matrix, mean: Vector | None, weight: float) -> Matrix:
    """Of least squares, from the mean products of the columns: about `mean`, if there is an intercept."""
    bread = np.zeros((len(inverse_root) + 1, inverse_root.shape[1] + (mean is not None)))
    np.divide(inverse_root, weight**0.5, out=bread[1:, : inverse_root.shape[1]])
    if mean is not None:  # The height at the mean is uncorrelated with the slopes.
        bread[0] = -mean @ bread[1:]
        bread[0, -1] = weight**-0.5
    return bread


def are_determined(spectrum: Spectrum[np.ndarray]) -> Mask:
    """The columns that no others can stand in for."""
    return column_lengths(spectrum.right[:, spectrum.is_real].T) ** 2 > 1 - 1e-9


def unseen_slopes(spectrum: Spectrum[np.ndarray]) -> Matrix:
    """Random mixtures of the columns that are 0 in every row.

    The first is of all the columns. The rest span the dependences among those that are not 0 by themselves.
    """
    seen = spectrum.right[:, spectrum.is_real]
    is_live = seen.any(axis=1)
    unseen = np.random.default_rng(0).normal(size=(len(seen), 1 + is_live.sum() - seen.shape[1]))
    unseen[~is_live, 1:] = 0
    unseen -= seen @ (seen.T @ unseen)
    return unseen * (~are_determined(spectrum) / spectrum.lengths)[:, None]


def are_undetermined(problem: LeastSquares, origin_offset: Vector) -> Mask:
    """Which of [bias, weights] change along a direction that the data do not see.

    `origin_offset` is the centred features where the original ones are 0.
    """
    is_constant, unmix = problem.basis.is_constant, problem.basis.centring.unmix
    slopes = unseen_slopes(problem.spectrum)[:, 0] * ~is_constant
    from_mean = origin_offset - problem.basis.mean_X
    moves = slopes != 0 if unmix is None else abs(unmix @ slopes) > 1e-9 * (abs(unmix) @ abs(slopes))
    moves_bias = abs(from_mean @ slopes) > 1e-9 * abs(from_mean * slopes).sum()
    return np.append(moves_bias, moves | is_constant)


def _orthonormal_rows(matrix: Matrix) -> Matrix:
    """With the same span. Sorting and pivoting keep the digits of a column far shorter than others."""
    from scipy.linalg import qr

    order = np.argsort(-np.abs(matrix).max(axis=0, initial=0))
    basis, *_ = qr(matrix.T[order], mode="economic", pivoting=True)
    return np.asarray(basis[np.argsort(order)].T)
