"""How far least squares estimates would scatter, for each unit of variance in the errors of the mean row."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.algebra import column_lengths
from jaxreg.core.least_squares import LeastSquares
from jaxreg.core.spectrum import Spectrum

if TYPE_CHECKING:
    from jaxreg.core.arrays import Mask, Vector


def linear_spreads(problem: LeastSquares, origin_offset: Vector) -> Vector:
    """Of [bias, weights]; NaN where the data do not determine one.

    `origin_offset` is the centred features where the original ones are 0.
    """
    readout, unmix = problem.inverse_root, problem.basis.centring.unmix
    from_mean = origin_offset - problem.basis.mean_X
    # Whitened coordinates and the mean of y are uncorrelated, and each has the variance 1.
    bias = np.hypot(1, np.linalg.norm(from_mean @ readout))
    spreads = np.append(bias, column_lengths((readout if unmix is None else unmix @ readout).T))
    return spreads if problem.has_full_rank else np.where(_undetermined(problem, from_mean), np.nan, spreads)


def model_spreads(jacobian: Spectrum[np.ndarray]) -> Vector:
    return np.where(are_determined(jacobian), column_lengths(jacobian.inverse_root.T), np.nan)


def are_determined(spectrum: Spectrum[np.ndarray]) -> Mask:
    """The columns that no others can stand in for."""
    return column_lengths(spectrum.right[:, spectrum.is_real].T) ** 2 > 1 - 1e-9


def _undetermined(problem: LeastSquares, from_mean: Vector) -> Mask:
    """Which of [bias, weights] change along a random direction that the data do not see."""
    seen, is_constant, unmix = problem.spectrum.right, problem.basis.is_constant, problem.basis.centring.unmix
    unseen = np.random.default_rng(0).normal(size=len(seen))
    unseen -= seen @ (seen.T @ unseen)
    slopes = unseen * (~are_determined(problem.spectrum) & ~is_constant) / problem.spectrum.lengths
    moves = slopes != 0 if unmix is None else abs(unmix @ slopes) > 1e-9 * (abs(unmix) @ abs(slopes))
    moves_bias = abs(from_mean @ slopes) > 1e-9 * abs(from_mean * slopes).sum()
    return np.append(moves_bias, moves | is_constant)
