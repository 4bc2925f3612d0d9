"""The least squares problem that a summary poses: its scaling, its rank and its exact answer.

Three sets of units meet here. *Coefficients* belong to the centred features of the design, and predict.
*Theta* belongs to the scaled original features, and is what descent moves and `l2` penalises. *Whitened*
coordinates u are those in which the unpenalised cost is floor + ½‖u − target‖².
"""

from typing import Any

import numpy as np

from jaxreg.core.quadratic import decompose, decompose_gram
from jaxreg.core.scaling import Scaling
from jaxreg.data.design import Design
from jaxreg.engine.summary import WEAK, Summary, out_of_range
from jaxreg.errors import InputError
from jaxreg.options import Options

EPS = float(np.finfo(float).eps)
_LARGE = 128


class Problem:
    def __init__(self, summary: Summary, design: Design, options: Options) -> None:
        self.summary, self.design, self.intercept = summary, design, options.intercept
        self.scale = options.scale
        if options.scale == "auto":
            self.scale = "zscore" if options.model is None else "none"
        if summary.weight <= options.ddof:
            raise InputError(f"ddof=1 needs more than one row; the weights add up to {summary.weight:g}")
        self.unit = (1 - options.ddof / summary.weight) ** 0.5  # the size of a z-scored column
        factor = summary.factor / summary.weight**0.5
        sizes = np.abs(factor).max(axis=0)
        if (extreme := ~(sizes < 1e140) | ((sizes > 0) & (sizes < 1e-140))).any():
            raise out_of_range(design, int(extreme.argmax()))

        means, deviations = factor[:, 0] @ factor[:, 1:], _less_means(factor)
        self.mean_y = float(means[-1] + design.origin[-1])
        self.deviation_y = float(np.linalg.norm(deviations[:, -1]))
        self.size_y = float(np.hypot(self.mean_y, self.deviation_y))
        # What is taken from the centred [features, y] before the slopes are found.
        self.shift = means if self.intercept else np.zeros_like(means)
        self._scale(means[:-1], deviations[:, :-1])
        self._decompose(deviations if self.intercept else factor[:, 1:])

    def _scale(self, means: Any, deviations: Any) -> None:
        mix = self.design.mix
        mean, deviation = self._mixed(means) + self.design.offset, _lengths(self._mixed(deviations))
        sizes = np.hypot(means, _lengths(deviations))
        rounding = 4 * EPS * np.abs(mean) + 1e-13 * (sizes if mix is None else sizes @ abs(mix))
        is_flat = deviation <= rounding
        # Without an intercept, a constant column stands in for one.
        self.is_constant = is_flat & (self.intercept | (mean == 0))
        self.remoteness = np.abs(mean) / np.where(is_flat, np.inf, deviation)

        if self.scale == "none":
            spread = np.ones_like(mean)
        elif self.scale == "max":
            spread = self.summary.extremes.max(axis=0)
        else:
            spread = self.summary.extremes.sum(axis=0) if self.scale == "mean" else deviation / self.unit
            spread = np.where(is_flat, 0, spread)
        self.spread = np.where(spread > 0, spread, 1)
        self.is_centred = self.intercept and self.scale not in ("none", "max")
        self.centre = mean if self.is_centred else np.zeros_like(mean)
        self.scaled_mean = (mean - self.centre) / self.spread * self.intercept

    def _decompose(self, data: Any) -> None:
        """Rank and accuracy come from centred columns of one length, whatever scaling was asked for."""
        X, y, products = data[:, :-1], data[:, -1], self.design.features.products
        is_single = ~products[1:-1, 1:].any(axis=1)
        lengths = _lengths(X)
        is_dead = (self.is_constant & is_single) | (lengths <= 1e-13 * np.abs(self.shift[:-1]))
        self.lengths = np.where(is_dead, 1, lengths)
        left, singular, right = spectrum(X * (~is_dead / self.lengths))
        # Far from 0 a column is known to fewer digits, and so is its dependence on others.
        input_noise = 2 * _lengths(right * (self.remoteness * is_single * self.intercept)[:, None])
        is_real = singular > EPS * np.maximum(max(64, len(lengths)) * singular[0], input_noise)
        left, singular, right = left[:, is_real], singular[is_real], right[:, is_real] * ~is_dead[:, None]
        self.row_space, self.rank = right, len(singular) + self.intercept
        if not self.rank:
            raise InputError("every feature is 0 and there is no intercept, so there is nothing to fit")
        self.is_deficient = len(singular) < len(lengths)
        self.is_dependent = (_lengths(right.T) ** 2 < 1 - 1e-9) & ~is_dead & ~self.is_constant
        self.centred_condition = float(singular[0] / singular[-1]) if len(singular) else 1.0
        self.target = left.T @ y
        self.floor = 0.5 * float(np.sum((y - left @ self.target) ** 2))
        self.total_cost = 0.5 * float(y @ y)

        # `readout` turns whitened coordinates into coefficients; `singular` and `axes` are the scaled X's.
        readout = right / singular
        if self.design.mix is None and self.is_centred and self.scale != "mean":
            self.singular, self.axes = singular * self.unit, right
        else:
            scaled = self._mixed(singular[:, None] * right.T * self.lengths) / self.spread
            turn, singular, axes = spectrum(scaled * ~self.is_constant)
            self.singular, self.axes = np.maximum(singular, 1e-150), axes * ~self.is_constant[:, None]
            self.target, readout = turn.T @ self.target, readout @ turn
            if self.is_deficient:  # Of all equally good answers, take the shortest in scaled units.
                shortest = self.lengths[:, None] * self.unscale(self.axes / self.singular)
                readout += shortest - right @ (right.T @ shortest)
        self.readout = readout / self.lengths[:, None]

    def _mixed(self, centred: Any) -> Any:
        return centred if self.design.mix is None else centred @ self.design.mix

    def unscale(self, weights: Any) -> Any:
        """Coefficients from scaled weights, a column for each trial."""
        original = weights / self.spread[:, None]
        return original if self.design.mix is None else self.design.mix @ original

    def scale_rows(self, centred: Any) -> Any:
        """Scaled features from rows of centred ones."""
        mix, shifted = self.design.mix, centred - self.shift[None, :-1]
        if mix is not None:
            shifted = shifted @ (mix if isinstance(shifted, np.ndarray) else mix.toarray())
        shifted *= (~self.is_constant / self.spread)[None]
        return shifted if self.is_centred else shifted + self.scaled_mean[None]

    def scaling(self) -> Scaling:
        """The scaler of the original features."""
        whitening = (self.axes, self.unit / self.singular) if self.scale == "whiten" else ()
        return Scaling(self.centre, self.spread, *whitening)

    def with_intercept(self, slopes: Any, mean_error: Any = 0.0) -> Any:
        """All the coefficients, given the slopes and the mean of prediction − y."""
        intercept = (self.shift[-1] + mean_error - self.shift[:-1] @ slopes) * self.intercept
        return np.concatenate([intercept[None], slopes])

    def r2(self, mean_squared_error: Any) -> Any:
        if self.total_cost <= (4 * EPS * self.size_y) ** 2:  # A constant target is met, or it is not.
            return 1.0 * (mean_squared_error <= (1e-6 * self.size_y) ** 2)
        return 1 - mean_squared_error / (2 * self.total_cost)


def mean_squared_error(summary: Summary, coefficients: Any) -> Any:
    errors = summary.factor[:, :-1] @ coefficients - summary.factor[:, -1:]
    return _lengths(errors) ** 2 / summary.weight


def spectrum(matrix: Any) -> tuple[Any, Any, Any]:
    """U, s and V of the matrix U·diag(s)·Vᵀ, with s falling."""
    rows, columns = matrix.shape
    if not matrix.size:
        return np.empty((rows, 0)), np.empty(0), np.empty((columns, 0))
    is_wide = rows < columns
    if min(rows, columns) > _LARGE:
        tall = matrix.T if is_wide else matrix
        singular, short = map(np.asarray, decompose_gram(tall.T @ tall))
        if singular[-1] ** 2 > WEAK * singular[0] ** 2:
            long = tall @ short / singular
            return (short, singular, long) if is_wide else (long, singular, short)
    # With the long columns first, the short ones keep their digits.
    order = np.argsort(-_lengths(matrix))
    left, singular, right = map(np.asarray, decompose(matrix[:, order].T if is_wide else matrix[:, order]))
    left, right = (right, left) if is_wide else (left, right)
    return left, singular, right[np.argsort(order)]


def _lengths(matrix: Any) -> Any:
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def _less_means(factor: Any) -> Any:
    """A summary of the other columns less their means: reflect the first column onto one row, and drop it."""
    if len(factor) == 1:
        return np.zeros((1, factor.shape[1] - 1))
    if not factor[1:, 0].any():
        return factor[1:, 1:]
    mirror = factor[:, 0].copy()
    mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
    return factor[1:, 1:] - np.outer(mirror[1:], mirror @ factor[:, 1:] * (2 / (mirror @ mirror)))
