"""Whole figures. They are made without pyplot, so they need no display, and no closing."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from jaxreg.plots.canvas import figure_size
from jaxreg.plots.descent import contours, is_quadratic
from jaxreg.plots.features import feature_scatter, scaling
from jaxreg.plots.predictions import fitted_curve, residuals
from jaxreg.plots.rows import has_rows
from jaxreg.plots.trials import cost_against, heat_map, learning_curves
from jaxreg.results import Fit, Sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxreg.run.arguments import Data, Side

# Past this, two features say little about the cost, and their contours are slow to compute.
_MOST_CONTOUR_FEATURES = 100
_PAIRS = (contours, feature_scatter, scaling)

Plot = partial[Any]  # which lacks only its Axes


def overview(result: Fit | Sweep, *, X: Data | None = None, y: Side | None = None) -> Figure:
    """A matplotlib Figure with the plots that suit a result. `X` and `y` supply rows to a fit."""
    return _figure(_of_sweep(result) if isinstance(result, Sweep) else _of_fit(result, X, y))


def figure_of(plot: Callable[..., Any], result: Any, **options: Any) -> Figure:
    """Any of the plots, in a Figure of its own."""
    if plot is overview:
        return plot(result, **options)
    return _figure([[partial(plot, result, **options)]])


def _figure(rows: list[list[Plot]]) -> Figure:
    from matplotlib.figure import Figure

    rows = [row for row in rows if row]
    widths = [[1 + (plot.func in _PAIRS) for plot in row] for row in rows]
    figure = Figure(figsize=figure_size(max(map(sum, widths)), len(rows)), layout="constrained")
    for part, row, counts in zip(figure.subfigures(len(rows), squeeze=False).flat, rows, widths, strict=True):
        free = iter(part.subplots(1, sum(counts), squeeze=False).flat)
        for plot, count in zip(row, counts, strict=True):
            plot([next(free) for _ in range(count)])
    return figure


def _of_fit(fit: Fit, X: Data | None, y: Side | None) -> list[list[Plot]]:
    is_shown = X is not None or has_rows(fit)
    outcome: list[Plot] = []
    if is_shown and fit.status != "diverged":
        outcome = [partial(plot, fit, X=X, y=y) for plot in (fitted_curve, residuals)]
    if fit.steps or not outcome:
        outcome.insert(0, partial(learning_curves, fit))
    effects: list[Plot] = []
    if is_shown and fit.steps and fit.weights is not None and len(fit.feature_names) > 1:
        effects.append(partial(scaling, fit, X=X))
        if is_quadratic(fit) and len(fit.feature_names) <= _MOST_CONTOUR_FEATURES:
            effects.append(partial(contours, fit, X=X, y=y))
    return [outcome, effects]


def _of_sweep(sweep: Sweep) -> list[list[Plot]]:
    plots: list[Plot] = [partial(learning_curves, sweep)]
    if sweep.varied:
        setting = "learning_rate" if "learning_rate" in sweep.varied else sweep.varied[0]
        plots.append(partial(cost_against, sweep, setting=setting))
    if len(sweep.varied) > 1:
        plots.append(partial(heat_map, sweep))
    return [plots]
