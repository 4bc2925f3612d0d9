"""The least squares problem that a summary poses in a basis: its rank, its principal axes and its answer.

Along the principal axes of the scaled features there are *whitened* coordinates u, in which the
unpenalised cost is floor + ½‖u − target‖². Every ridge penalty then has its answer in O(n²).

Nothing is factored until it is read. One answer, the rank and the inverse of the Hessian need no axes, so
where the problem is large and well conditioned they come from Cholesky's factor.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS, column_lengths
from jaxreg.core.basis import Basis, Centring, Scaling, Whitening
from jaxreg.core.cholesky import ILL_CONDITIONED, Cholesky, cholesky
from jaxreg.core.columns import Columns, describe_columns, scaled_basis
from jaxreg.core.graded import graded_svd
from jaxreg.core.gram import SMALL_WORK
from jaxreg.core.spectrum import Spectrum, are_dependent, factorise
from jaxreg.core.summary import Summary

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Matrix, Vector

_WEAK_AXIS = 1e-6  # of the strongest
_FAITHFUL = 1e-6  # the share of a prediction that its weights may lose by cancelling
_LEEWAY = 16  # between errors that are both rounding


class Principal(NamedTuple):
    singular: Vector  # of the scaled features, over √m
    axes: Matrix
    target: Vector
    readout: Matrix  # slopes = readout @ u
    turn: Matrix | None = None  # from u to the spectrum's own axes, if they differ


@dataclass(frozen=True)
class LeastSquares:
    summary: Summary
    rows: int
    columns: Columns
    basis: Basis
    z_size: float  # the root mean square of a z-scored column
    factorising: Callable[[], AbstractContextManager[None]]  # is entered for each factorisation

    @cached_property
    def spectrum(self) -> Spectrum[np.ndarray]:
        """Of the centred features, cut to its real directions."""
        with self.factorising():
            return _real_spectrum(self._X(), self.basis, self.columns)

    @cached_property
    def principal(self) -> Principal:
        spectrum, basis = self.spectrum, self.basis
        with self.factorising():
            target = spectrum.left.T @ self._y
            if basis.centring.mix is None and basis.intercept and basis.scale in ("zscore", "whiten"):
                # Centred columns of equal length are z-scores already.
                return Principal(
                    spectrum.singular * self.z_size, spectrum.right, target, spectrum.inverse_root
                )
            return _principal_axes(spectrum, basis, target)

    @cached_property
    def floor(self) -> float:
        """The least cost."""
        left = self.spectrum.left
        with self.factorising():
            residual = self._y - left @ (self._y @ left)
        return 0.5 * float(residual @ residual)

    @property
    def null_cost(self) -> float:
        """With no features."""
        return 0.5 * float(self._y @ self._y)

    @property
    def rank(self) -> int:
        factor = self._factor_unless_spectrum()
        return (factor.rank if factor else len(self.spectrum.singular)) + self.basis.intercept

    @property
    def has_spectrum(self) -> bool:
        """Whether it has been worked out yet."""
        return "spectrum" in vars(self)

    @property
    def has_full_rank(self) -> bool:
        return self.rank == len(self.columns.mean) + self.basis.intercept

    @cached_property
    def is_dependent(self) -> Mask:
        """The features that others can stand in for."""
        if (factor := self._factor_unless_spectrum()) is None:
            return are_dependent(column_lengths(self.spectrum.right.T) ** 2) & ~self.basis.is_constant
        with self.factorising():
            return factor.is_dependent

    @cached_property
    def inverse_root(self) -> Matrix:
        """R, with RRᵀ the inverse of the slopes' Hessian: `principal.readout`, but for a rotation."""
        if self._factor is None:
            return self.principal.readout
        with self.factorising():
            return self.basis.slopes(self._factor.inverse_root.T).T

    @property
    def mean_y(self) -> float:
        return float(self.summary.mean_Y) + self.basis.centring.target

    @cached_property
    def deviation_y(self) -> float:
        return float(np.linalg.norm(self.summary.Y) / self.summary.weight**0.5)

    @property
    def size_y(self) -> float:
        return float(np.hypot(self.mean_y, self.deviation_y))

    @cached_property
    def projection(self) -> Matrix:
        """u = projection @ slopes"""
        turn = self.principal.turn
        return self.spectrum.as_rows() if turn is None else turn.T @ self.spectrum.as_rows()

    def ridge(self, l2: Vector) -> Vector:
        """The penalty's curvature."""
        return l2 / float(self.summary.weight)

    def reached(self, ridge: Vector) -> Matrix:
        """The whitened coordinates of the optimum under each penalty."""
        return self.principal.target / (1 + ridge[:, None] / self.principal.singular**2)

    def optimum(self, ridge: Vector) -> Matrix:
        """Its coefficients."""
        reached = self.reached(ridge)
        slopes = np.empty((len(ridge), len(self.columns.mean)))
        for some in self.alike_in_readout(ridge):
            slopes[some] = reached[some] @ self.readout_under(ridge[some[0]]).T
        return self._with_bias(slopes)

    def readout_under(self, ridge: float) -> Matrix:
        """Powers of a year are so nearly dependent that slopes which predict well may hide vast weights.

        A penalty that outweighs rounding rules those out, and then the weights are the surer start.
        """
        singular, axes, _, readout, _ = self.principal
        return _shortest(self.basis, axes, singular) if self._is_ruled_by(np.array(ridge)) else readout

    def alike_in_readout(self, ridge: Vector) -> list[Indices]:
        is_ruled = self._is_ruled_by(ridge)
        return [np.flatnonzero(is_ruled == each) for each in np.unique(is_ruled)]

    def least_penalty(self, ridge: float) -> float:
        """That of the optimum. An answer has more where the shortest weights could not be written down."""
        return 0.5 * ridge * float(np.sum((self.reached(np.array([ridge])) / self.principal.singular) ** 2))

    def plain_optimum(self, ridge: float) -> Vector | None:
        """The coefficients under one penalty, if Cholesky's factor gives them with no digits at risk."""
        if (factor := self._cholesky(ridge) if ridge else self._factor) is None:
            return None
        with self.factorising():
            return self._with_bias(self.basis.slopes(factor.solve(self._y)[None]))[0]

    def r2(self, mean_squared_error: Vector) -> Vector:
        if self.null_cost <= (4 * EPS * self.size_y) ** 2:  # A constant target is met, or it is not.
            return 1.0 * (mean_squared_error <= (1e-6 * self.size_y) ** 2)
        return 1 - mean_squared_error / (2 * self.null_cost)

    def scaling(self) -> Scaling:
        """The scaler of the original features."""
        if self.basis.scale != "whiten":
            return self.basis.scaling
        return self.basis.scaling._replace(
            axes=self.principal.axes, stretch=self.z_size / self.principal.singular
        )

    def whitened(self, ridge: Vector) -> Basis:
        """The basis in which the cost, with each of these penalties, curves alike in every direction."""
        (singular, axes, *_), readout = self.principal, self.readout_under(ridge.min())
        gain = self.z_size * singular / np.hypot(singular, np.sqrt(ridge)[:, None])
        return replace(self.basis, scale="whiten", whitening=Whitening(axes, readout, self.projection, gain))

    def _is_ruled_by(self, ridge: Vector) -> Mask:
        least, most = self.principal.singular.min(initial=np.inf), self.principal.singular.max(initial=0)
        return (least < _WEAK_AXIS * most) & (ridge > 64 * EPS * most**2)

    @cached_property
    def _y(self) -> Vector:
        without_features = self.summary._replace(mean_X=self.summary.mean_X[:0], X=self.summary.X[:, :0])
        return mean_square_rows(without_features, self.basis.intercept)[1]

    def _X(self) -> Matrix:
        """A copy, as large as the summary."""
        return mean_square_rows(self.summary, self.basis.intercept)[0]

    @cached_property
    def _factor(self) -> Cholesky | None:
        return self._cholesky(0.0)

    def _factor_unless_spectrum(self) -> Cholesky | None:
        """A descent has paid for the spectrum already."""
        return None if self.has_spectrum else self._factor

    def _cholesky(self, ridge: float) -> Cholesky | None:
        """Of the scaled features."""
        shape, basis = self.summary.X.shape, self.basis
        if min(shape) ** 2 * max(shape) <= SMALL_WORK or self.columns.remoteness.max() > ILL_CONDITIONED:
            return None
        with self.factorising():
            scaled = np.asarray(basis.centring.mixed(self._X()))
            scaled *= ~basis.is_constant / basis.scaling.spread
            return cholesky(scaled, ridge)

    def _with_bias(self, slopes: Matrix) -> Matrix:
        bias = (self.summary.mean_Y - slopes @ self.basis.mean_X) * self.basis.intercept
        return np.concatenate([bias[:, None], slopes], axis=1)


def pose(
    summary: Summary,
    rows: int,
    extremes: Matrix | None,
    centring: Centring,
    scale: str,
    intercept: bool,
    ddof: int,
    factorising: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> LeastSquares:
    z_size = float(1 - ddof / summary.weight) ** 0.5
    columns = describe_columns(summary, centring, extremes)
    basis = scaled_basis(summary, centring, columns, scale, intercept, z_size)
    return LeastSquares(summary, rows, columns, basis, z_size, factorising)


def mean_squared_error(summary: Summary, coefficients: Matrix) -> Vector:
    slopes = coefficients[:, 1:]
    mean_error = coefficients[:, 0] + slopes @ summary.mean_X - summary.mean_Y
    return mean_error**2 + column_lengths(summary.X @ slopes.T - summary.Y[:, None]) ** 2 / summary.weight


def mean_square_rows(summary: Summary, intercept: bool) -> tuple[Matrix, Vector]:
    """X and y such that ‖X·slopes − y‖² is the mean squared error. An intercept takes up the means."""
    X, y = np.asarray(summary.X) / summary.weight**0.5, np.asarray(summary.Y) / summary.weight**0.5
    return (X, y) if intercept else (np.vstack([summary.mean_X, X]), np.append(summary.mean_Y, y))


def _real_spectrum(X: Matrix, basis: Basis, columns: Columns) -> Spectrum[np.ndarray]:
    """Rank and accuracy come from the centred features, whatever scaling was asked for."""
    is_single = ~basis.centring.is_product  # A product is made after centring, and loses no digits.
    is_dead = (basis.is_constant & is_single) | (column_lengths(X) <= 1e-13 * abs(basis.mean_X))
    remoteness = np.where(is_dead, np.inf, columns.remoteness * is_single * basis.intercept)
    return factorise(X, remoteness).real_part()


def _principal_axes(spectrum: Spectrum[np.ndarray], basis: Basis, target: Vector) -> Principal:
    scaled = np.asarray(basis.centring.mixed(spectrum.as_rows())) / basis.scaling.spread * ~basis.is_constant
    turn, singular, axes = graded_svd(scaled)
    singular, axes = np.maximum(singular, 1e-150), axes * ~basis.is_constant[:, None]
    readout = _readout(spectrum, turn, _shortest(basis, axes, singular))
    return Principal(singular, axes, turn.T @ target, readout, turn)


def _shortest(basis: Basis, axes: Matrix, singular: Vector) -> Matrix:
    """The slopes of the weights that lie along each axis."""
    return basis.slopes((axes / singular).T).T


def _readout(spectrum: Spectrum[np.ndarray], turn: Matrix, shortest: Matrix) -> Matrix:
    """Slopes for each principal direction: the shortest in scaled units that really predict it.

    The spectrum's own always do, but a short column's weight drowns there in the rounding of the long ones'.
    The shortest may need long columns to cancel in more digits than there are.
    """
    rows, lengths, seen = spectrum.as_rows(), spectrum.lengths[:, None], spectrum.right

    def error(slopes: Matrix) -> Vector:
        return column_lengths(rows @ slopes - turn) + EPS * column_lengths(lengths * slopes)

    own = spectrum.inverse_root @ turn
    unseen = lengths * shortest - seen @ (seen.T @ (lengths * shortest))
    shortened = own if spectrum.has_full_rank else own + unseen / lengths
    best = np.where((error(shortest) <= _LEEWAY * error(shortened))[None], shortest, shortened)
    return np.where((error(best) <= np.maximum(_LEEWAY * error(own), _FAITHFUL))[None], best, own)
