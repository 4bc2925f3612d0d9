"""Plots that need the data: the fit over its rows, and what scaling does to the features and the cost."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxreg.core import descend
from jaxreg.core.quadratic import quadratic_cost
from jaxreg.data.dataset import NO_TARGET, Batch, reopen_dataset
from jaxreg.engine.landscape import Landscape, landscapes
from jaxreg.engine.precision import float64
from jaxreg.engine.predictor import scaled_features
from jaxreg.engine.problem import Problem
from jaxreg.engine.summary import summarise
from jaxreg.engine.trials import optimizer_settings
from jaxreg.errors import InputError, listing
from jaxreg.options import Options, checked, read_options
from jaxreg.plots.canvas import BLUE, GREY, ORANGE, STAR, axes, finish, name_ticks, short
from jaxreg.results import Fit, Sweep

_MOST_POINTS, _MOST_FEATURES, _GRID = 2000, 16, 121


def fitted_curve(
    result: Fit | Sweep, ax: Any = None, *, column: str | None = None, X: Any = None, y: Any = None
) -> Any:
    """The model along one raw column (default: the one most correlated with the target), over the data."""
    fit = _usable(result)
    rows, columns = _rows(fit, X, y, _MOST_POINTS), fit.predictor.design.features.schema.columns
    if column is None:
        centred = rows.X - rows.X[:1]
        links = abs((rows.y - rows.y.mean()) @ centred) / np.maximum(centred.std(axis=0), 1e-300)
        column = columns[int(np.where([bool(each.levels) for each in columns], -1, links).argmax())].name
    at, ax = _position(column, [each.name for each in columns], "column"), axes(ax)
    x, levels = rows.X[:, at], columns[at].levels
    typical = [
        np.bincount(values.astype(int)).argmax() if each.levels else np.quantile(values, 0.5, method="lower")
        for each, values in zip(columns, rows.X.T, strict=True)
    ]
    along = np.arange(len(levels)) if levels else np.linspace(x.min(), x.max(), 200)
    grid = np.tile(np.array(typical, float), (len(along), 1))
    grid[:, at] = along
    _dots(ax, x, rows.y, label="data")
    label = "model" + ", other columns at typical values" * (len(columns) > 1)
    ax.plot(
        along, fit.predictor(Batch(grid, None, None, 0)), "D" if levels else "-", c=ORANGE, lw=2, label=label
    )
    if levels:
        name_ticks(ax.xaxis, levels)
    return finish(ax, f"Fit: training R² = {fit.r2:.4g}", short(column), short(fit.target))


def residuals(result: Fit | Sweep, ax: Any = None, *, X: Any = None, y: Any = None) -> Any:
    """The target less the prediction, against the prediction."""
    fit = _usable(result)
    rows, ax = _rows(fit, X, y, _MOST_POINTS), axes(ax)
    prediction = fit.predictor(rows)
    _dots(ax, prediction, rows.y - prediction)
    ax.axhline(0, color=GREY, lw=1)
    title = f"Residuals of {len(prediction):,} rows"
    return finish(ax, title, f"predicted {short(fit.target)}", "actual − predicted")


def scaling(
    result: Fit | Sweep, ax: Any = None, *, features: Sequence[str] | None = None, X: Any = None
) -> Any:
    """Each feature's range, quartiles and median, before and after scaling. `ax` is a pair."""
    fit = _fit_of(result)
    names = fit.feature_names
    shown = [_position(name, names, "features") for name in features or names[:_MOST_FEATURES]]
    rows, pair = _rows(fit, X, NO_TARGET)._replace(y=None), axes(ax, 2)
    for ax, (title, problem) in zip(pair, _before_and_after(fit, X, NO_TARGET), strict=True):
        values = scaled_features(problem.design, problem.scaling(), rows)[:, shown]
        least, lower, median, upper, greatest = np.quantile(values, [0, 0.25, 0.5, 0.75, 1], axis=0)
        places = range(len(shown))
        ax.hlines(places, least, greatest, color=BLUE, lw=1.2)
        ax.hlines(places, lower, upper, color=BLUE, lw=7)
        ax.plot(median, places, "|", color=ORANGE, ms=11, mew=2)
        ax.set_ylim(len(shown) - 0.5, -0.5)
        name_ticks(ax.yaxis, [names[at] for at in shown], most=len(shown))
        part = f"{len(shown)} of {len(names):,} features" * (len(shown) < len(names))
        finish(ax, title, "range, quartiles and median", part)
    return pair


def contours(
    result: Fit | Sweep,
    ax: Any = None,
    *,
    features: Sequence[str] | None = None,
    steps: int = 30,
    X: Any = None,
    y: Any = None,
) -> Any:
    """The path of plain descent in two weights, over the cost, before and after scaling. `ax` is a pair.

    Descent moves every parameter. The contours hold the others where it left them.
    """
    fit = _fit_of(result)
    if not is_least_squares(fit):
        raise InputError(
            "contours draws the squared cost of a linear model; this fit has its own loss or model"
        )
    if len(features := features or fit.feature_names[:2]) != 2 or features[0] == features[1]:
        raise InputError(f"contours needs two different features, not [{listing(features)}]")
    two = np.array([_position(name, fit.feature_names, "features") + fit.intercept for name in features])
    was_plain = np.isclose(fit.stable_rate, fit.max_learning_rate, rtol=1e-9, atol=0)
    problems, pair = _before_and_after(fit, X, y), axes(ax, 2)
    for ax, (title, problem) in zip(pair, problems, strict=True):
        with float64():
            (landscape,) = landscapes(problem, np.array([fit.l2]))
            rate = optimizer_settings(Options(), {}, landscape.curvature, 1)["learning_rate"][0]
            rate = fit.learning_rate if was_plain and problem.scale == fit.scale else rate
            gap = _draw_descent(ax, landscape, two, rate, checked("steps", steps))
        title += f"\n{steps:,} steps at α = {rate:.3g}: gap {gap:.3g}"
        finish(ax, title, *(f"weight of {short(name)}" for name in features), is_crowded=True)
    return pair


def is_least_squares(fit: Fit) -> bool:
    has_own_loss = np.isnan(fit.gap) if fit.training is None else fit.training.options.loss is not None
    return fit.weights is not None and not has_own_loss


def _dots(ax: Any, x: Any, y: Any, label: str = "") -> None:
    style = {"s": 28, "zorder": 3} if len(x) <= 100 else {"s": 12, "alpha": 0.5}
    ax.scatter(x, y, color=BLUE, lw=0, label=label, **style)


def _draw_descent(ax: Any, landscape: Landscape, two: Any, rate: float, steps: int) -> float:
    import optax

    quadratic = jax.tree.map(lambda part: part[0], landscape.quadratic)

    def cost_and_gap(theta: Any) -> Any:
        return quadratic_cost(theta, 0, landscape.axes, quadratic)  # type: ignore[arg-type]

    def step(theta: Any, _: None) -> tuple[Any, Any]:
        return descend(lambda point: cost_and_gap(point)[0], optax.sgd(rate), theta, 1)[0], theta

    path = np.asarray(jax.lax.scan(step, np.zeros(len(landscape.axes)), length=steps + 1)[1])
    gaps = np.asarray(jax.jit(jax.vmap(cost_and_gap))(path)[1])
    optimum = (landscape.axes @ (quadratic.target / quadratic.singular))[two]
    # The frame holds a diverging path only until its cost has grown tenfold.
    near = path[: max(np.argmin([*(gaps <= 10 * gaps[0]), False]), 1)]
    framed = np.vstack([near[:, two], optimum])
    middle, reach = (framed.max(axis=0) + framed.min(axis=0)) / 2, 0.7 * np.ptp(framed, axis=0)
    if landscape.scale != "none" or not reach.all():  # Scaled weights share a unit, so circles stay round.
        reach = np.full(2, reach.max() or 1)
    across, up = np.linspace(middle - reach, middle + reach, _GRID).T
    plane = np.tile(near[-1], (_GRID, _GRID, 1))
    plane[..., two] = np.stack(np.meshgrid(across, up), axis=-1)
    costs = np.asarray(jax.jit(jax.vmap(jax.vmap(cost_and_gap)))(plane)[0])
    if len(levels := np.unique(costs.min() + np.ptp(costs) * np.linspace(0, 1, 15) ** 2)) > 2:
        ax.contourf(across, up, costs, levels, colors=[(BLUE, at / 30) for at in range(len(levels))])
        ax.contour(across, up, costs, levels[1:-1], colors=BLUE, linewidths=0.5, alpha=0.5)
    ax.plot([], [], color=BLUE, lw=0.7, label="cost, the rest held as at the end")
    ax.plot(*path[: len(near) + 1, two].T, ".-", color=ORANGE, lw=1.2, label="plain descent")
    ax.plot(*optimum, label="exact optimum", **STAR)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]], box_aspect=1)
    return float(gaps[-1])


def _before_and_after(fit: Fit, X: Any, y: Any) -> list[tuple[str, Problem]]:
    """The problem unscaled, and in the fit's scaling, or as z-scores if it had none."""
    design, after = fit.predictor.design, "zscore" if fit.scale == "none" else fit.scale
    options = Options(intercept=fit.intercept) if fit.training is None else fit.training.options
    with float64():
        if X is None and fit.training is not None:
            summary = fit.training.survey.whole
        else:
            summary = summarise(design, _rows(fit, X, y), extremes=True)
        titles = {"none": "Unscaled", after: f"Scaled ({after})"}
        return [(title, Problem(summary, design, replace(options, scale=at))) for at, title in titles.items()]


def _rows(fit: Fit, X: Any, y: Any, most: int | None = None) -> Batch:
    """Complete rows, evenly spaced: the caller's, or those that the fit kept."""
    if X is not None:
        dataset = reopen_dataset(fit.predictor.design.features.schema, X, y, read_options({}))
        parts = [(part.X, np.zeros(len(part.X)) if part.y is None else part.y) for part in dataset.batches()]
    elif fit.training is not None:
        parts = [fit.training.survey.sample]
    else:
        raise InputError("a loaded or unpickled fit holds no rows. Pass X= (and y=, if X lacks the target)")
    table = np.concatenate([np.column_stack(part) for part in parts] or [np.empty((0, 1))], dtype=float)
    if not len(table := table[np.isfinite(table).all(axis=1)]):
        raise InputError("there is no complete row to plot. Pass X= and y=")
    table = table[:: -(-len(table) // (most or len(table)))]
    return Batch(table[:, :-1], table[:, -1], None, 0)


def _fit_of(result: Fit | Sweep) -> Fit:
    return result.best if isinstance(result, Sweep) else result


def _usable(result: Fit | Sweep) -> Fit:
    if (fit := _fit_of(result)).status == "diverged":
        raise InputError(f"a diverged fit has no predictions to plot. {fit.explain()}")
    return fit


def _position(name: str, names: Sequence[str], argument: str) -> int:
    if name not in names:
        raise InputError(f"{argument}: the model has no {name!r}. It has {listing(names)}")
    return names.index(name)
