"""The cost that descent sees: a problem, under penalties, in scaled or whitened units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxreg.core.quadratic import Quadratic
from jaxreg.engine.problem import Problem, spectrum

# Plain descent needs about ten steps for each unit of L/μ.
_SLOW_CONDITION = 1000


@dataclass(frozen=True)
class Landscape:
    """Trials that share principal axes. Each array but `axes` has a row for each trial."""

    problem: Problem
    trials: Any  # their positions among the penalties asked for
    axes: Any
    quadratic: Any  # a Quadratic
    stretch: Any = None  # when whitened: the z-scored weight along each axis, for a unit of θ

    @property
    def scale(self) -> str:
        return self.problem.scale if self.stretch is None else "whiten"

    @property
    def curvature(self) -> tuple[Any, Any]:
        """μ and L. Directions in which the cost is flat do not count."""
        return self.quadratic.singular.min(axis=1) ** 2, self.quadratic.singular.max(axis=1) ** 2

    def gap(self, along: Any) -> Any:
        """The cost above the optimum, for each row of θ measured along the axes."""
        return 0.5 * np.sum((self.quadratic.singular * along - self.quadratic.target) ** 2, axis=1)

    def is_slow(self) -> bool:
        """Whether plain descent would take too long, or lose a target's variation in its mean's rounding."""
        least, greatest = self.curvature
        is_remote = greatest * self.problem.size_y > 1e6 * self.problem.deviation_y
        return bool(np.any(is_remote | (greatest > _SLOW_CONDITION * least)))

    def coefficients(self, theta: Any) -> Any:
        """A column of coefficients for each row of θ."""
        problem = self.problem
        weights = theta[:, int(problem.intercept) :]
        if self.stretch is None:
            slopes = problem.unscale(weights.T)
        else:
            slopes = problem.readout @ (weights @ problem.axes * self.stretch * problem.singular).T
        return problem.with_intercept(slopes, (theta[:, 0] - problem.mean_y) + weights @ problem.scaled_mean)

    def scale_rows(self, centred: Any) -> Any:
        """Rows of centred features, in the units of θ. Whitened trials must share one penalty."""
        problem = self.problem
        if self.stretch is None:
            return problem.scale_rows(centred)
        whiten = problem.readout * (self.stretch[0] * problem.singular)
        return (centred - problem.shift[None, :-1]) @ whiten @ problem.axes.T


def landscapes(problem: Problem, l2: Any, *, may_whiten: bool = False) -> Iterator[Landscape]:
    """Cover trials with these penalties, in as few landscapes as can be."""
    ridge, trials = l2 / problem.summary.weight, np.arange(len(l2))
    if problem.intercept and not problem.is_centred:
        for value in np.unique(ridge):
            yield _uncentred(problem, trials[ridge == value], float(value))
        return
    whiten = problem.scale == "whiten"
    landscape = _separable(problem, trials, ridge, whiten)
    yield _separable(problem, trials, ridge, True) if may_whiten and landscape.is_slow() else landscape


def _separable(problem: Problem, trials: Any, ridge: Any, whiten: bool) -> Landscape:
    """With centred features the intercept is an axis of its own, and a penalty leaves the axes alone."""
    singular = np.hypot(problem.singular, np.sqrt(ridge)[:, None])
    target = problem.target * (problem.singular / singular)
    floor = problem.floor + 0.5 * ridge * np.sum((problem.target / singular) ** 2, axis=1)
    stretch, axes = None, problem.axes
    if whiten:
        stretch, singular = problem.unit / singular, np.full_like(singular, problem.unit)
    if problem.intercept:
        ones = np.ones((len(trials), 1))
        singular, target = np.hstack([ones, singular]), np.hstack([ones * problem.mean_y, target])
        axes = _with_intercept_axis(axes)
    return Landscape(problem, trials, axes, Quadratic(singular, target, floor, ridge), stretch)


def _uncentred(problem: Problem, trials: Any, ridge: float) -> Landscape:
    """The intercept is tied to the weights through the features' means, and is not penalised with them."""
    left, singular, right = spectrum(np.vstack([problem.scaled_mean, (problem.axes * problem.singular).T]))
    matrix = np.column_stack([np.eye(len(left), 1), left * singular])
    wanted = np.append(problem.mean_y, problem.target)
    if ridge:
        matrix = np.vstack([matrix, ridge**0.5 * np.eye(matrix.shape[1])[1:]])
        wanted = np.append(wanted, np.zeros(len(singular)))
    left, singular, turn = spectrum(matrix)
    target = left.T @ wanted
    floor = problem.floor + (0.5 * np.sum((wanted - left @ target) ** 2) if ridge else 0)
    each: Any = (
        np.repeat(np.asarray(part)[None], len(trials), axis=0) for part in (singular, target, floor, ridge)
    )
    return Landscape(problem, trials, _with_intercept_axis(right) @ turn, Quadratic(*each))


def _with_intercept_axis(axes: Any) -> Any:
    wider = np.zeros((axes.shape[0] + 1, axes.shape[1] + 1))
    wider[0, 0], wider[1:, 1:] = 1, axes
    return wider


def condition_number(problem: Problem) -> float:
    """Of the scaled [1, features], before any whitening or penalty."""
    if problem.is_deficient:
        return float("inf")
    if problem.intercept and not problem.is_centred:
        singular = _uncentred(problem, np.zeros(1, int), 0.0).quadratic.singular
    else:
        singular = np.append(problem.singular, [1.0] * problem.intercept)
    return float(singular.max() / singular.min()) if singular.min() else float("inf")
