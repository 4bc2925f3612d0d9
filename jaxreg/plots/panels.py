"""Whole figures. They are made without pyplot, so they need no display, and no closing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from jaxreg.errors import InputError
from jaxreg.plots import settings
from jaxreg.plots.canvas import figure_size, limit_heights
from jaxreg.plots.curves import has_held_out_curves, held_out_curves, learning_curves
from jaxreg.plots.descent import contours, is_quadratic
from jaxreg.plots.features import feature_scatter, scaling
from jaxreg.plots.predictions import fitted_curve, residuals
from jaxreg.plots.rows import has_rows
from jaxreg.plots.scores import cost_against, heat_map
from jaxreg.plots.traces import CEILING
from jaxreg.plots.weights import PENALTIES, has_path, weight_path
from jaxreg.results import Fit, Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from jaxreg.run.arguments import Data, Side

# Past this, two features say little about the cost, and their contours are slow to compute.
_MOST_CONTOUR_FEATURES = 100
_MOST_COLUMNS, _MOST_PANELS = 4, 40
_ROW_HEIGHT = 4.2  # inches
_PAIRS = (contours, feature_scatter, scaling)

T = TypeVar("T")
Plot = partial[Any]  # which lacks only its Axes


def overview(result: Fit | Sweep, *, X: Data | None = None, y: Side | None = None) -> Figure:
    """A matplotlib Figure with the plots that suit a result. `X` and `y` supply rows to a fit."""
    return _figure(_of_sweep(result) if isinstance(result, Sweep) else _of_fit(result, X, y))


def curve_panels(result: Sweep, *, by: str | None = None) -> Figure:
    """A Figure of training curves above held-out ones, with a column for each value of `by`.

    By default that is the optimizer, if it and something else vary.
    """
    return _figure(_curve_rows(settings.as_sweep(result, varies=[by] if by else []), by))


def figure_of(plot: Callable[..., Any], result: Any, **options: Any) -> Figure:
    """Any of the plots, in a Figure of its own."""
    if plot in (overview, curve_panels):
        return plot(result, **options)
    return _figure([[partial(plot, result, **options)]])


def _figure(rows: list[list[Plot]]) -> Figure:
    from matplotlib.figure import Figure

    rows = [row for row in rows if row]
    width, height = figure_size(max(sum(map(_panel_count, row)) for row in rows))
    figure = Figure(figsize=(width, height * len(rows)), layout="constrained")
    grid = figure.add_gridspec(len(rows))
    kinds: dict[object, list[Axes]] = {}
    heights = []
    for at, row in enumerate(rows):
        panels = figure.add_subfigure(grid[at]).subplots(1, sum(map(_panel_count, row)), squeeze=False)[0]
        free = iter(panels)
        for plot in row:
            kinds.setdefault(plot.func, []).append(plot([next(free) for _ in range(_panel_count(plot))]))
        heights.append(_ROW_HEIGHT + max(map(_legend_drop, panels)) / figure.dpi)
    for alike in kinds.values():
        if len(alike) > 1:
            _share_heights(alike)
    grid.set_height_ratios(heights)
    figure.set_figheight(sum(heights))
    return figure


def _legend_drop(ax: Axes) -> float:
    """How far it hangs below the Axes, in pixels."""
    legend = ax.get_legend()
    return max(ax.bbox.y0 - legend.get_window_extent().y0, 0) if legend else 0


def _panel_count(plot: Plot) -> int:
    return 1 + (plot.func in _PAIRS)


def _share_heights(panels: Sequence[Axes]) -> None:
    """Panels of one kind are there to be compared. One with no sound trial must not set their scale."""
    limits = np.array([(ax.dataLim.y0, ax.get_ylim()[1]) for ax in panels])
    limits = limits[np.isfinite(limits[:, 0]) & (limits[:, 1] < CEILING)]
    for ax in panels if len(limits) else ():
        limit_heights(ax, limits[:, 0].min(), limits[:, 1].max(), is_cut=True)


def _of_fit(fit: Fit, X: Data | None, y: Side | None) -> list[list[Plot]]:
    is_shown = X is not None or has_rows(fit)
    outcome: list[Plot] = []
    if is_shown and fit.has_model:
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
    names = settings.choices(sweep)
    if names and set(names) <= set(PENALTIES) and has_path(sweep, min(names)):
        against = partial(cost_against, sweep, setting=min(names))
        return [[partial(weight_path, sweep), against, *[partial(heat_map, sweep)] * (len(names) > 1)]]
    curves = _curve_rows(sweep, None)
    scores: list[Plot] = [partial(cost_against, sweep, setting=name) for name in names or sweep.varied]
    if len(names) == 2 and "pruned" not in sweep.columns["status"]:  # Pruning leaves a heat map bare.
        scores = [partial(cost_against, sweep), partial(heat_map, sweep)]
    if scores and not sweep.columns["steps"].any():  # They were solved exactly.
        curves = [[]]
    if len(curves) == 1 and len(curves[0] + scores) < _MOST_COLUMNS:
        return [curves[0] + scores]
    return [*curves, *_wrapped(scores)]


def _wrapped(items: list[T]) -> list[list[T]]:
    """In rows of about one length."""
    parts = np.array_split(np.arange(len(items)), -(-len(items) // _MOST_COLUMNS)) if items else []
    return [[items[at] for at in part] for part in parts]


def _curve_rows(sweep: Sweep, by: str | None) -> list[list[Plot]]:
    table = settings.by_setting(sweep, settings.measure_of(sweep), pools_seeds=False)
    names = settings.differing(table, settings.choices(sweep))
    by = by or ("optimizer" if "optimizer" in names and len(names) > 1 else None)
    panels = [{by: value} for value in table[by].unique()] if by else [{}]
    if len(panels) > _MOST_PANELS:
        raise InputError(f"{by!r} has {len(panels):,} values; there is room for {_MOST_PANELS} panels")
    plots: list[Callable[..., Axes]] = [learning_curves, *[held_out_curves] * has_held_out_curves(sweep)]
    if len(panels) == 1:
        return [[partial(plot, sweep, where=panels[0]) for plot in plots]]
    plots[0] = _learning_curves_above if len(plots) > 1 else learning_curves
    return [
        [partial(plot, sweep, where=where) for where in row] for row in _wrapped(panels) for plot in plots
    ]


def _learning_curves_above(sweep: Sweep, ax: Axes, where: dict[str, object]) -> Axes:
    """The legend of the panel below names these curves too."""
    ax = learning_curves(sweep, ax, where=where)
    if rules := [line for line in ax.lines if line.get_linestyle() == ":"]:
        ax.legend(handles=rules, edgecolor="none", fontsize="small")
    elif legend := ax.get_legend():
        legend.remove()
    return ax
