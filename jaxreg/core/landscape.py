"""A least squares cost as descent sees it: under given penalties, in the units of θ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.basis import Basis
from jaxreg.core.graded import graded_svd
from jaxreg.core.least_squares import LeastSquares

if TYPE_CHECKING:
    from jaxreg.core.arrays import Float, Indices, Matrix, Vector


class Landscape(NamedTuple):
    """J(θ) = floor + ½‖singular·(axesᵀθ) − target‖², for trials that share their axes."""

    trials: Indices  # their positions among the penalties asked for
    basis: Basis
    axes: Float[np.ndarray, "parameters rank"]
    singular: Float[np.ndarray, "trials rank"]
    target: Float[np.ndarray, "trials rank"]
    floor: Float[np.ndarray, " trials"]
    ridge: Float[np.ndarray, " trials"]

    @property
    def least_curvature(self) -> Vector:
        """μ. Directions in which the cost is flat do not count."""
        return self.singular.min(axis=1) ** 2

    @property
    def greatest_curvature(self) -> Vector:
        """L"""
        return self.singular.max(axis=1) ** 2


def landscapes(problem: LeastSquares, ridge: Vector, *, whiten: bool = False) -> Iterator[Landscape]:
    """Cover trials with these penalties, in as few landscapes as can be."""
    trials = np.arange(len(ridge))
    if _is_uncentred(problem):
        for value in np.unique(ridge):
            yield _uncentred(problem, trials[ridge == value], float(value))
    elif whiten or problem.basis.scale == "whiten":
        for some in problem.alike_in_readout(ridge):
            yield _centred(problem, some, ridge[some], whiten=True)
    else:
        yield _centred(problem, trials, ridge, whiten=False)


def condition_number(problem: LeastSquares) -> float:
    """Of the scaled [1, features], before any whitening or penalty."""
    if not problem.has_full_rank:
        return float("inf")
    if _is_uncentred(problem):
        with problem.factorising():
            singular = _uncentred(problem, np.zeros(1, int), 0.0).singular
    else:
        singular = np.append(problem.principal.singular, [1.0] * problem.basis.intercept)
    return float(singular.max() / singular.min()) if singular.min() else float("inf")


def max_learning_rates(problem: LeastSquares, ridge: float) -> Vector:
    """2/L, for a batch of one trial."""
    with problem.factorising():
        (landscape,) = landscapes(problem, np.array([ridge]))
        return 2 / landscape.greatest_curvature


def _is_uncentred(problem: LeastSquares) -> bool:
    return problem.basis.intercept and problem.basis.scale in ("none", "max")


def _centred(problem: LeastSquares, trials: Indices, ridge: Vector, whiten: bool) -> Landscape:
    """With centred features the intercept is an axis of its own, and a penalty leaves the axes alone."""
    basis, principal, axes = problem.basis, problem.principal, problem.principal.axes
    singular = np.hypot(principal.singular, np.sqrt(ridge)[:, None])
    target = principal.target * (principal.singular / singular)
    floor = problem.floor + 0.5 * ridge * np.sum((principal.target / singular) ** 2, axis=1)
    if whiten:
        basis, singular = problem.whitened(ridge), np.full_like(singular, problem.z_size)
    if basis.intercept:
        ones = np.ones((len(trials), 1))
        singular, target = np.hstack([ones, singular]), np.hstack([ones * problem.mean_y, target])
        axes = _with_intercept_axis(axes)
    return Landscape(trials, basis, axes, singular, target, floor, ridge)


def _uncentred(problem: LeastSquares, trials: Indices, ridge: float) -> Landscape:
    """The intercept is tied to the weights through the features' means, and is not penalised with them."""
    principal = problem.principal
    features = np.vstack([problem.basis.scaled_mean, (principal.axes * principal.singular).T])
    left, singular, right = graded_svd(features)
    matrix = np.column_stack([np.eye(len(left), 1), left * singular])
    wanted = np.append(problem.mean_y, principal.target)
    if ridge:
        matrix = np.vstack([matrix, ridge**0.5 * np.eye(matrix.shape[1])[1:]])
        wanted = np.append(wanted, np.zeros(len(singular)))

    left, singular, turn = graded_svd(matrix)
    target = left.T @ wanted
    floor = problem.floor + (0.5 * np.sum((wanted - left @ target) ** 2) if ridge else 0)
    count = len(trials)
    return Landscape(
        trials,
        problem.basis,
        axes=_with_intercept_axis(right) @ turn,
        singular=np.tile(singular, (count, 1)),
        target=np.tile(target, (count, 1)),
        floor=np.full(count, floor),
        ridge=np.full(count, ridge),
    )


def _with_intercept_axis(axes: Matrix) -> Matrix:
    wider = np.zeros((axes.shape[0] + 1, axes.shape[1] + 1))
    wider[0, 0], wider[1:, 1:] = 1, axes
    return wider
