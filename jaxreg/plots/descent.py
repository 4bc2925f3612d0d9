"""The path of plain descent over the cost, before and after scaling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.landscape import landscapes
from jaxreg.core.least_squares import LeastSquares
from jaxreg.errors import InputError
from jaxreg.plots.canvas import BLUE, GREY, ORANGE, STAR, finish, pair_of_axes
from jaxreg.plots.rows import before_and_after, fit_of, two_features
from jaxreg.plots.text import short
from jaxreg.results import Fit, Sweep
from jaxreg.run.options import checked
from jaxreg.run.rates import plain_rate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxreg.core.arrays import Indices, Matrix, Vector
    from jaxreg.run.arguments import Data, Side

_GRID, _RINGS = 121, 14
_USUAL_STEPS = 30  # for a fit that took none, or diverged
_EVERY_STEP = 1000  # Later ones are thinned.


class Bowl(NamedTuple):
    """J(θ) = floor + ½(θ − optimum)ᵀH(θ − optimum). Along the axes of H, descent has a closed form."""

    axes: Matrix
    curvatures: Vector
    along: Vector  # the optimum, on the axes
    floor: float
    ridge: float  # the curvature off the axes

    @property
    def optimum(self) -> Vector:
        return self.axes @ self.along

    @property
    def limit(self) -> float:
        """2/L"""
        return float(2 / self.curvatures.max())

    def errors(self, rate: float, steps: Indices) -> Matrix:
        """θ − optimum after each of these numbers of steps, on the axes."""
        return -self.along * (1 - rate * self.curvatures) ** steps[:, None]

    def gap(self, errors: Matrix) -> Vector:
        return errors**2 @ self.curvatures / 2

    def products(self, directions: Matrix) -> Matrix:
        """DᵀHD"""
        on_axes = self.axes.T @ directions
        off_axes = directions - self.axes @ on_axes
        return on_axes.T * self.curvatures @ on_axes + self.ridge * off_axes.T @ off_axes


def contours(
    result: Fit | Sweep,
    ax: Sequence[Axes] | None = None,
    *,
    features: Sequence[str] | None = None,
    steps: int | None = None,
    X: Data | None = None,
    y: Side | None = None,
) -> Sequence[Axes]:
    """The path of plain descent in two weights, over the cost, before and after scaling. `ax` is a pair.

    Both panels take the fit's number of steps, at the same share of their greatest stable rate, 2/L.
    """
    fit = fit_of(result)
    if not is_quadratic(fit):
        raise InputError(
            "contours draws the squared cost of a linear model; this fit has l1, or its own loss or model"
        )
    two = np.array(two_features(fit, features))
    names = [f"weight of {short(fit.feature_names[at])}" for at in two]
    steps = checked("steps", steps if steps is not None else _steps_of(fit))
    problems, pair = before_and_after(fit, X, y), pair_of_axes(ax)
    bowls = [_bowl(problem, fit.l2) for problem in problems.values()]
    for panel, title, bowl, rate in zip(pair, problems, bowls, _rates(fit, *bowls), strict=True):
        path = _descend(bowl, rate, steps)
        _draw(panel, bowl, path, two + fit.intercept, is_stable=rate < bowl.limit, is_square=bowl is bowls[1])
        title += f"\n{_count(steps)} at α = {rate:.3g} = {rate / bowl.limit:.2g} × 2/L"
        finish(panel, f"{title}\n{_progress(bowl, rate, path)}", *names, is_crowded=True)
    return pair


def is_quadratic(fit: Fit) -> bool:
    return fit.weights is not None and fit.loss == "squared" and not fit.l1


def _steps_of(fit: Fit) -> int:
    return fit.steps if fit.steps and fit.status != "diverged" else _USUAL_STEPS


def _bowl(problem: LeastSquares, l2: float) -> Bowl:
    ((_, _, axes, singular, target, floor, ridge),) = landscapes(problem, problem.ridge(np.array([l2])))
    return Bowl(axes, singular[0] ** 2, target[0] / singular[0], floor[0], ridge[0])


def _rates(fit: Fit, unscaled: Bowl, scaled: Bowl) -> tuple[float, float]:
    """The fit's own rate in its own scaling, if it ran plain descent, and the like of it in the other."""
    usual = float(plain_rate(scaled.curvatures.min(), scaled.curvatures.max()))
    was_plain = np.isclose(fit.stable_rate, fit.max_learning_rate, rtol=1e-9, atol=0)
    if was_plain and fit.scale == "none":
        share = fit.learning_rate / unscaled.limit
        return fit.learning_rate, share * scaled.limit if share < 1 else usual  # Else show the mend.
    rate = fit.learning_rate if was_plain else usual
    return rate / scaled.limit * unscaled.limit, rate


def _descend(bowl: Bowl, rate: float, steps: int) -> Matrix:
    """Each θ − optimum, on the axes. A diverging path is followed until its gap has grown tenfold."""
    later = np.geomspace(1, max(steps, 1), _EVERY_STEP).round().astype(int)
    with np.errstate(over="ignore", invalid="ignore"):
        errors = bowl.errors(rate, np.union1d(np.arange(min(steps, _EVERY_STEP)), later.clip(max=steps)))
        is_near = bowl.gap(errors) <= 10 * bowl.gap(errors[0])
    return np.nan_to_num(errors[: 1 + np.argmin([*is_near, False])]).clip(-1e100, 1e100)


def _progress(bowl: Bowl, rate: float, path: Matrix) -> str:
    """A short run can flatter either panel, so this tells the pace in the long run too."""
    if rate >= bowl.limit:
        return "diverges"
    strides = rate * bowl.curvatures
    with np.errstate(divide="ignore"):
        slowest = np.log1p(-np.minimum(strides, 2 - strides).min())
    tenfold = max(np.ceil(np.log(0.1) / (2 * slowest)), 1)
    return f"gap {bowl.gap(path[-1]):.3g}; a tenfold fall takes {_count(float(f'{tenfold:.2g}'))}"


def _count(steps: float) -> str:
    return f"{steps:,.6g} step{'s' * (steps != 1)}"


def _draw(ax: Axes, bowl: Bowl, path: Matrix, two: Indices, *, is_stable: bool, is_square: bool) -> None:
    optimum = bowl.optimum[two]
    points = optimum + path @ bowl.axes[two].T
    near = len(path) if is_stable else max(len(path) - 1, 1)  # The last may be any distance away.
    across, up = _frame(np.vstack([points[:near], optimum]), is_square)

    offsets = np.stack(np.meshgrid(across, up), axis=-1) - optimum
    hessian = bowl.products(_plane(bowl, bowl.axes @ path[near - 1], two))
    costs = bowl.floor + np.sum(offsets @ hessian * offsets, axis=-1) / 2
    if len(levels := np.unique(costs.min() + np.ptp(costs) * np.linspace(0, 1, _RINGS + 1) ** 2)) > 2:
        ax.contourf(across, up, costs, levels, colors=[(BLUE, at / 30) for at in range(len(levels))])
        ax.contour(across, up, costs, levels[1:-1], colors=BLUE, linewidths=0.5, alpha=0.5)

    ax.plot(*points.T, ".-", color=ORANGE, lw=1.2, ms=4, label="plain descent from 0")
    ax.plot(*points[0], "s", color=GREY, ms=5)
    if is_stable:
        ax.plot(*points[-1], "o", color=ORANGE, mec="black", ms=6, zorder=6, label="end")
    ax.plot(*optimum, label="exact optimum", **STAR)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])


def _plane(bowl: Bowl, error: Vector, two: Indices) -> Matrix:
    """A direction for each of two weights. Their plane through the optimum is where the cost is drawn.

    Were the other parameters held still, a path that ends on a valley's floor would seem to end on its
    side. So they move with the two, as far along their own part of the `error` as lowers the cost.
    """
    plane = np.zeros((len(error), 2))
    plane[two] = np.eye(2)
    seen = plane @ error[two]
    (_, coupling), (_, curvature) = bowl.products(np.column_stack([seen, error - seen]))
    if not curvature * (seen @ seen):
        return plane
    return plane - coupling / curvature * np.outer(error - seen, error[two]) / (seen @ seen)


def _frame(points: Matrix, is_square: bool) -> Matrix:
    """Ticks across and up. Scaled weights share a unit, so they get equal ranges."""
    middle, reach = (points.max(axis=0) + points.min(axis=0)) / 2, 0.7 * np.ptp(points, axis=0)
    if is_square or not reach.all():
        reach = np.full(2, reach.max() or 1)
    return np.linspace(middle - reach, middle + reach, _GRID).T
