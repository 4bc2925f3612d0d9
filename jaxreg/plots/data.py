"""Plots that need the data: the fit over its rows, and what scaling does to the features and the cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.least_squares import LeastSquares
from jaxreg.data.dataset import NO_TARGET, Batch, reopen_dataset
from jaxreg.data.parts import pose_part, summarise_part
from jaxreg.data.reading import read_options
from jaxreg.errors import InputError, listing
from jaxreg.plots.canvas import BLUE, GREY, ORANGE, axes, finish, name_ticks, pair_of_axes, short
from jaxreg.results import Fit, Sweep
from jaxreg.results.predictor import scaled_features
from jaxreg.runtime import float64

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxreg.core.arrays import Matrix, Vector
    from jaxreg.run.arguments import Data, Side

_MOST_POINTS, _MOST_FEATURES = 2000, 16


class Points(NamedTuple):
    X: Matrix
    y: Vector

    @property
    def batch(self) -> Batch:
        return Batch(self.X, self.y, None, 0)


def fitted_curve(
    result: Fit | Sweep,
    ax: Axes | None = None,
    *,
    column: str | None = None,
    X: Data | None = None,
    y: Side | None = None,
) -> Axes:
    """The model along one raw column (default: the one most correlated with the target), over the data."""
    fit = _usable(result)
    rows, columns = _rows(fit, X, y, _MOST_POINTS), fit.predictor.design.features.schema.columns
    if column is None:
        centred = rows.X - rows.X[:1]
        links = abs((rows.y - rows.y.mean()) @ centred) / np.maximum(centred.std(axis=0), 1e-300)
        column = columns[int(np.where([bool(each.levels) for each in columns], -1, links).argmax())].name
    at, ax = position_of(column, [each.name for each in columns], "column"), axes(ax)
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
        along, _response(fit, Batch(grid, None, None, 0)), "D" if levels else "-", c=ORANGE, lw=2, label=label
    )
    if levels:
        name_ticks(ax.xaxis, levels)
    measure = "R²" if fit.loss in ("squared", "function") else "share of deviance explained"
    return finish(
        ax,
        f"Fit: training {measure} = {fit.r2:.4g}" if fit.has_response else "Fit",
        short(column),
        short(fit.target),
    )


def residuals(
    result: Fit | Sweep, ax: Axes | None = None, *, X: Data | None = None, y: Side | None = None
) -> Axes:
    """The target less the prediction, against the prediction."""
    fit = _usable(result)
    rows, ax = _rows(fit, X, y, _MOST_POINTS), axes(ax)
    prediction = _response(fit, rows.batch)
    _dots(ax, prediction, rows.y - prediction)
    ax.axhline(0, color=GREY, lw=1)
    title = f"Residuals of {len(prediction):,} rows"
    return finish(ax, title, f"predicted {short(fit.target)}", "actual − predicted")


def scaling(
    result: Fit | Sweep,
    ax: Sequence[Axes] | None = None,
    *,
    features: Sequence[str] | None = None,
    X: Data | None = None,
) -> Sequence[Axes]:
    """Each feature's range, quartiles and median, before and after scaling. `ax` is a pair."""
    fit = fit_of(result)
    names = fit.feature_names
    shown = [position_of(name, names, "features") for name in features or names[:_MOST_FEATURES]]
    rows, pair = _rows(fit, X, NO_TARGET).batch, pair_of_axes(ax)
    for panel, (title, problem) in zip(pair, before_and_after(fit, X, NO_TARGET), strict=True):
        values = scaled_features(fit.predictor.design, problem.scaling(), rows)[:, shown]
        least, lower, median, upper, greatest = np.quantile(values, [0, 0.25, 0.5, 0.75, 1], axis=0)
        places = range(len(shown))
        panel.hlines(places, least, greatest, color=BLUE, lw=1.2)
        panel.hlines(places, lower, upper, color=BLUE, lw=7)
        panel.plot(median, places, "|", color=ORANGE, ms=11, mew=2)
        panel.set_ylim(len(shown) - 0.5, -0.5)
        name_ticks(panel.yaxis, [names[at] for at in shown], most=len(shown))
        part = f"{len(shown)} of {len(names):,} features" * (len(shown) < len(names))
        finish(panel, title, "range, quartiles and median", part)
    return pair


def _response(fit: Fit, rows: Batch) -> Vector:
    return fit.as_response(fit.predictor(rows))


def _dots(ax: Axes, x: Vector, y: Vector, label: str = "") -> None:
    style = {"s": 28, "zorder": 3} if len(x) <= 100 else {"s": 12, "alpha": 0.5}
    ax.scatter(x, y, color=BLUE, lw=0, label=label, **style)


def before_and_after(fit: Fit, X: Data | None, y: object) -> list[tuple[str, LeastSquares]]:
    """The problem unscaled, and in the fit's scaling, or as z-scores if it had none."""
    design, after = fit.predictor.design, "zscore" if fit.scale == "none" else fit.scale
    titles, ddof = {"none": "Unscaled", after: f"Scaled ({after})"}, fit.training.ddof if fit.training else 0
    with float64():
        if X is None and fit.training is not None:
            part = fit.training.survey.whole
        else:
            part = summarise_part(design, _rows(fit, X, y).batch, None, wants_extremes=True)
        return [
            (title, pose_part(part, design, scale, fit.intercept, ddof)) for scale, title in titles.items()
        ]


def _rows(fit: Fit, X: Data | None, y: object, most: int | None = None) -> Points:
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
    return Points(table[:, :-1], table[:, -1])


def fit_of(result: Fit | Sweep) -> Fit:
    return result.best if isinstance(result, Sweep) else result


def _usable(result: Fit | Sweep) -> Fit:
    if (fit := fit_of(result)).status == "diverged":
        raise InputError(f"a diverged fit has no predictions to plot. {fit.explain()}")
    return fit


def position_of(name: str, names: Sequence[str], argument: str) -> int:
    if name not in names:
        raise InputError(f"{argument}: the model has no {name!r}. It has {listing(names)}")
    return names.index(name)
