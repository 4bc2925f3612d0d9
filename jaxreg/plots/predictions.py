"""Fitted models over their rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.data.dataset import Batch
from jaxreg.errors import InputError, listing
from jaxreg.plots.canvas import GREY, ORANGE, axes, finish, hues, name_ticks
from jaxreg.plots.rows import MOST_POINTS, draw_dots, fit_of, rows_of
from jaxreg.plots.selection import select
from jaxreg.plots.slices import Slice, most_telling, slice_along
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
    """The model along one column, over the data, with its 95% intervals if it has them.

    The default is the column most correlated with the target. A term such as a/b may stand for its columns.
    """
    fit = _usable(result)
    rows = rows_of(fit, X, y, MOST_POINTS)
    cut, ax = slice_along(fit, rows, column or most_telling([fit], rows)), axes(ax)
    draw_dots(ax, cut.places, rows.y, label="data")
    _draw_model(ax, fit, cut, "model", ORANGE)
    if fit.has_intervals:
        _draw_intervals(ax, fit, cut)
    title = f"Fit: training {_score(fit)}" if fit.has_response else "Fit"
    return _finish(ax, title, [cut], rows.y, fit.target)


def fitted_curves(
    fits: Sweep | Sequence[Fit] | Mapping[str, Fit],
    ax: Axes | None = None,
    *,
    column: str | None = None,
    X: Data | None = None,
    y: Side | None = None,
) -> Axes:
    """Several models of one target along one column, over the data of the first.

    The keys of a mapping name the curves. Otherwise they are named by their terms, or by their settings.
    """
    labels, models = zip(*_named(fits), strict=True)
    if len(targets := list(dict.fromkeys(fit.target for fit in models))) > 1:
        raise InputError(
            f"these fits have different targets, {listing(targets)}, so they cannot share a plot"
        )
    tables = [rows_of(fit, X, y, MOST_POINTS) for fit in models]
    column = column or most_telling(models, tables[0])
    cuts, ax = [slice_along(fit, rows, column) for fit, rows in zip(models, tables, strict=True)], axes(ax)
    draw_dots(ax, cuts[0].places, tables[0].y, label="data", colour="#909090")
    for label, fit, cut, colour in zip(labels, models, cuts, hues(len(models)), strict=True):
        _draw_model(ax, fit, cut, label + f": {_score(fit)}" * fit.has_response, colour)
    return _finish(ax, "Fits, with their training scores", cuts, tables[0].y, targets[0])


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


def _draw_model(ax: Axes, fit: Fit, cut: Slice, label: str, colour: ColorType) -> None:
    ax.plot(cut.along, _response(fit, cut.line), "D" if cut.levels else "-", color=colour, lw=2, label=label)


def _draw_intervals(ax: Axes, fit: Fit, cut: Slice) -> None:
    limits = fit.intervals_of(Batch(cut.line, None, None, 0), response=fit.has_response)
    for prefix, subject, alpha in (("mean_", "the mean", 0.4), ("", "a new row", 0.13)):
        low, high = limits[f"{prefix}low"], limits[f"{prefix}high"]
        if np.isnan(low).all():
            continue
        style: dict[str, Any] = {"color": ORANGE, "alpha": alpha, "label": f"95% interval for {subject}"}
        if cut.levels:
            ax.vlines(cut.along, low, high, lw=min(16, 160 / len(cut.levels)), zorder=0.5, **style)
        else:
            ax.fill_between(cut.along, low, high, lw=0, zorder=0.5, **style)


def _finish(ax: Axes, title: str, cuts: Sequence[Slice], y: Vector, target: str) -> Axes:
    # A curve may swing so far between the rows that they would shrink to a line.
    if reach := np.ptp(y):
        ax.set_ylim(*np.clip(ax.get_ylim(), y.min() - reach, y.max() + reach))
    if levels := cuts[0].levels:
        name_ticks(ax.xaxis, levels, most=16)
        ax.set_xlim(-0.5, len(levels) - 0.5)
    title += "\nother columns at typical values" * any(cut.holds_others for cut in cuts)
    return finish(
        ax, title, short(cuts[0].name, 48), short(target, 48), is_crowded=len(cuts) > 4 or bool(levels)
    )


def _score(fit: Fit) -> str:
    return f"{'R²' if fit.loss in ('squared', 'function') else 'share of deviance explained'} = {fit.r2:.4g}"


def _response(fit: Fit, X: Matrix) -> Vector:
    return fit.as_response(fit.predictor(Batch(X, None, None, 0)))


def _usable(result: Fit | Sweep) -> Fit:
    if not (fit := fit_of(result)).has_model:
        raise InputError(f"a {fit.status} fit has no predictions to plot. {fit.explain()}")
    return fit
