"""The path of plain descent over the cost, before and after scaling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxreg.core import descend
from jaxreg.core.landscape import Landscape, landscapes
from jaxreg.core.objectives.quadratic import Quadratic
from jaxreg.errors import InputError, listing
from jaxreg.plots.canvas import BLUE, ORANGE, STAR, finish, pair_of_axes, short
from jaxreg.plots.data import before_and_after, fit_of, position_of
from jaxreg.results import Fit, Sweep
from jaxreg.run.options import checked
from jaxreg.run.rates import plain_rate
from jaxreg.runtime import float64

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxreg.core.arrays import Array, Indices, Matrix
    from jaxreg.run.arguments import Data, Side

_GRID = 121


def contours(
    result: Fit | Sweep,
    ax: Sequence[Axes] | None = None,
    *,
    features: Sequence[str] | None = None,
    steps: int = 30,
    X: Data | None = None,
    y: Side | None = None,
) -> Sequence[Axes]:
    """The path of plain descent in two weights, over the cost, before and after scaling. `ax` is a pair.

    Descent moves every parameter. The contours hold the others where it left them.
    """
    fit = fit_of(result)
    if not is_least_squares(fit):
        raise InputError(
            "contours draws the squared cost of a linear model; this fit has its own loss or model"
        )
    if len(features := features or fit.feature_names[:2]) != 2 or features[0] == features[1]:
        raise InputError(f"contours needs two different features, not [{listing(features)}]")
    two = np.array([position_of(name, fit.feature_names, "features") + fit.intercept for name in features])
    was_plain = np.isclose(fit.stable_rate, fit.max_learning_rate, rtol=1e-9, atol=0)
    problems, pair = before_and_after(fit, X, y), pair_of_axes(ax)
    for panel, (title, problem) in zip(pair, problems, strict=True):
        with float64():
            (landscape,) = landscapes(problem, problem.ridge(np.array([fit.l2])))
            rate = plain_rate(landscape.least_curvature, landscape.greatest_curvature)[0]
            rate = fit.learning_rate if was_plain and problem.basis.scale == fit.scale else rate
            gap = _draw_descent(panel, landscape, two, rate, checked("steps", steps))
        title += f"\n{steps:,} steps at α = {rate:.3g}: gap {gap:.3g}"
        finish(
            panel,
            title,
            f"weight of {short(features[0])}",
            f"weight of {short(features[1])}",
            is_crowded=True,
        )
    return pair


def is_least_squares(fit: Fit) -> bool:
    return fit.weights is not None and fit.loss == "squared"


def _draw_descent(ax: Axes, landscape: Landscape, two: Indices, rate: float, steps: int) -> float:
    _, basis, axes, singular, target, floor, ridge = landscape
    quadratic = Quadratic(axes, singular[0], target[0], floor[0], ridge[0], tolerance=0.0)
    path = _path(quadratic, np.zeros(len(axes)), rate, steps)
    gaps = np.asarray(jax.jit(jax.vmap(quadratic.cost))(path)[1].size)
    optimum = (axes @ (target[0] / singular[0]))[two]

    # The frame holds a diverging path only until its cost has grown tenfold.
    near = path[: max(int(np.argmin([*(gaps <= 10 * gaps[0]), False])), 1)]
    across, up = _frame(np.vstack([near[:, two], optimum]), is_square=basis.scale != "none")
    plane = np.tile(near[-1], (_GRID, _GRID, 1))
    plane[..., two] = np.stack(np.meshgrid(across, up), axis=-1)
    costs = np.asarray(jax.jit(jax.vmap(jax.vmap(quadratic.cost)))(plane)[0])

    if len(levels := np.unique(costs.min() + np.ptp(costs) * np.linspace(0, 1, 15) ** 2)) > 2:
        ax.contourf(across, up, costs, levels, colors=[(BLUE, at / 30) for at in range(len(levels))])
        ax.contour(across, up, costs, levels[1:-1], colors=BLUE, linewidths=0.5, alpha=0.5)
    ax.plot([], [], color=BLUE, lw=0.7, label="cost, the rest held as at the end")
    ax.plot(*path[: len(near) + 1, two].T, ".-", color=ORANGE, lw=1.2, label="plain descent")
    ax.plot(*optimum, label="exact optimum", **STAR)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]], box_aspect=1)
    return float(gaps[-1])


def _path(quadratic: Quadratic, start: Array, rate: float, steps: int) -> Matrix:
    import optax

    def step(theta: Array, _: None) -> tuple[Array, Array]:
        return descend(lambda point: quadratic.cost(point)[0], optax.sgd(rate), theta, 1)[0], theta

    return np.asarray(jax.lax.scan(step, start, length=steps + 1)[1])


def _frame(points: Matrix, is_square: bool) -> Matrix:
    """Ticks across and up. Scaled weights share a unit, so a square frame keeps their circles round."""
    middle, reach = (points.max(axis=0) + points.min(axis=0)) / 2, 0.7 * np.ptp(points, axis=0)
    if is_square or not reach.all():
        reach = np.full(2, reach.max() or 1)
    return np.linspace(middle - reach, middle + reach, _GRID).T
