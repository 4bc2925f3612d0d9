"""Fitted models over their rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.data.dataset import Batch
from jaxreg.data.tables import Column
from jaxreg.errors import InputError, listing
from jaxreg.plots.canvas import GREY, ORANGE, axes, finish, hues, name_ticks
from jaxreg.plots.rows import MOST_POINTS, Points, draw_dots, fit_of, position_of, rows_of
from jaxreg.plots.selection import select
from jaxreg.plots.text import short
from jaxreg.results import Fit, Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.typing import ColorType

    from jaxreg.core.arrays import Matrix, Vector
    from jaxreg.run.arguments import Data, Side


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
    rows = rows_of(fit, X, y, MOST_POINTS)
    at, ax = _position(fit, column or _most_telling([fit], rows)), axes(ax)
    draw_dots(ax, rows.X[:, at], rows.y, label="data")
    _draw_model(ax, fit, _line_through(fit, rows, at), at, "model", ORANGE)
    title = f"Fit: training {_score(fit)}" if fit.has_response else "Fit"
    return _finish(ax, title, [fit], _columns(fit)[at])


def fitted_curves(
    fits: Sweep | Sequence[Fit] | Mapping[str, Fit],
    ax: Axes | None = None,
    *,
    column: str | None = None,
    X: Data | None = None,
    y: Side | None = None,
) -> Axes:
    """Several models of one target along one raw column, over the data of the first.

    The keys of a mapping name the curves. Otherwise they are named by their terms, or by their settings.
    """
    labels, models = zip(*_named(fits), strict=True)
    if len(targets := list(dict.fromkeys(fit.target for fit in models))) > 1:
        raise InputError(
            f"these fits have different targets, {listing(targets)}, so they cannot share a plot"
        )
    tables = [rows_of(fit, X, y, MOST_POINTS) for fit in models]
    column = column or _most_telling(models, tables[0])
    places, ax = [_position(fit, column) for fit in models], axes(ax)
    draw_dots(ax, tables[0].X[:, places[0]], tables[0].y, label="data", colour="#909090")
    for label, fit, rows, at, colour in zip(labels, models, tables, places, hues(len(models)), strict=True):
        label += f": {_score(fit)}" * fit.has_response
        _draw_model(ax, fit, _line_through(fit, rows, at), at, label, colour)
    return _finish(ax, "Fits, with their training scores", models, _columns(models[0])[places[0]])


def residuals(
    result: Fit | Sweep, ax: Axes | None = None, *, X: Data | None = None, y: Side | None = None
) -> Axes:
    """The target less the prediction, against the prediction."""
    fit = _usable(result)
    rows, ax = rows_of(fit, X, y, MOST_POINTS), axes(ax)
    prediction = _response(fit, rows.X)
    draw_dots(ax, prediction, rows.y - prediction)
    ax.axhline(0, color=GREY, lw=1)
    title = f"Residuals of {len(prediction):,} rows"
    return finish(ax, title, f"predicted {short(fit.target)}", "actual − predicted")


def _named(fits: Sweep | Sequence[Fit] | Mapping[str, Fit]) -> list[tuple[str, Fit]]:
    if isinstance(fits, Sweep):
        return _named_trials(fits)
    if isinstance(fits, Fit) or not fits:
        raise InputError(
            "fitted_curves compares the trials of a sweep, or several fits. For one, use fitted_curve"
        )
    if isinstance(fits, Mapping):
        return [(short(name), _usable(fit)) for name, fit in fits.items()]
    models = [_usable(fit) for fit in fits]
    terms = [short(", ".join(fit.feature_names), 44) for fit in models]
    if len(set(terms)) < len(terms):
        terms = [f"fit {at + 1}" for at in range(len(terms))]
    return list(zip(terms, models, strict=True))


def _named_trials(sweep: Sweep) -> list[tuple[str, Fit]]:
    selection = select(sweep)
    rows = zip(selection.labels(), selection.named.fate.items(), strict=True)
    if not (named := [(label, sweep[trial]) for label, (trial, fate) in rows if not fate]):
        raise InputError(f"this sweep has no fit to plot. {sweep.why_no_best}")
    return named


def _most_telling(fits: Sequence[Fit], rows: Points) -> str:
    """Of the columns that all these read, the one most correlated with the target in the first's rows."""
    centred = rows.X - rows.X[:1]
    links = abs((rows.y - rows.y.mean()) @ centred) / np.maximum(centred.std(axis=0), 1e-300)
    shared = set.intersection(*({column.name for column in _columns(fit)} for fit in fits))
    pairs = zip(_columns(fits[0]), links, strict=True)
    merits = {column.name: -1 if column.levels else link for column, link in pairs if column.name in shared}
    if not merits:
        raise InputError("these fits have no column in common, so they cannot share a plot")
    return max(merits, key=merits.__getitem__)


def _line_through(fit: Fit, rows: Points, at: int) -> Matrix:
    """Raw rows that run along one column, and are typical in the others."""
    columns, x = _columns(fit), rows.X[:, at]
    typical = [
        np.bincount(values.astype(int)).argmax() if each.levels else np.quantile(values, 0.5, method="lower")
        for each, values in zip(columns, rows.X.T, strict=True)
    ]
    along = np.arange(len(columns[at].levels)) if columns[at].levels else np.linspace(x.min(), x.max(), 200)
    line = np.tile(np.array(typical, float), (len(along), 1))
    line[:, at] = along
    return line


def _draw_model(ax: Axes, fit: Fit, line: Matrix, at: int, label: str, colour: ColorType) -> None:
    style = "D" if _columns(fit)[at].levels else "-"
    ax.plot(line[:, at], _response(fit, line), style, color=colour, lw=2, label=label)


def _finish(ax: Axes, title: str, fits: Sequence[Fit], column: Column) -> Axes:
    # A curve of high degree may swing so far between the rows that they would shrink to a line.
    heights = np.asarray(ax.collections[0].get_offsets())[:, 1]
    if reach := np.ptp(heights):
        ax.set_ylim(*np.clip(ax.get_ylim(), heights.min() - reach, heights.max() + reach))
    if column.levels:
        name_ticks(ax.xaxis, column.levels, most=16)
    if any(len(_columns(fit)) > 1 for fit in fits):
        title += "\nother columns at typical values"
    return finish(ax, title, short(column.name, 48), short(fits[0].target, 48), is_crowded=len(fits) > 4 or bool(column.levels))


def _score(fit: Fit) -> str:
    return f"{'R²' if fit.loss in ('squared', 'function') else 'share of deviance explained'} = {fit.r2:.4g}"


def _columns(fit: Fit) -> tuple[Column, ...]:
    return fit.predictor.design.features.schema.columns


def _position(fit: Fit, column: str) -> int:
    return position_of(column, [each.name for each in _columns(fit)], "column")


def _response(fit: Fit, X: Matrix) -> Vector:
    return fit.as_response(fit.predictor(Batch(X, None, None, 0)))


def _usable(result: Fit | Sweep) -> Fit:
    if (fit := fit_of(result)).status in ("diverged", "pruned"):
        raise InputError(f"a {fit.status} fit has no predictions to plot. {fit.explain()}")
    return fit
