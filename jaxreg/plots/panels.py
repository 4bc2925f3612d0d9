"""One figure with the plots that suit a result."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from jaxreg.plots.data import fitted_curve, residuals, scaling
from jaxreg.plots.descent import contours, is_least_squares
from jaxreg.plots.trials import cost_against, heat_map, learning_curves
from jaxreg.results import Fit, Sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Past this, two features say little about the cost, and their contours are slow to compute.
_MOST_CONTOUR_FEATURES = 100

Plot = Callable[..., object]


def overview(result: Fit | Sweep) -> Figure:
    """A matplotlib Figure, made without pyplot: it needs no display, and no closing."""
    from matplotlib.figure import Figure

    rows = [row for row in (_of_sweep(result) if isinstance(result, Sweep) else _of_fit(result)) if row]
    widths = [[1 + (plot in (contours, scaling)) for plot in row] for row in rows]
    columns = max(map(sum, widths))
    width, height = (5.4, 5.4) if isinstance(result, Sweep) else (4.8, 4.5)
    figure = Figure(figsize=(0.6 + width * columns, height * len(rows)), layout="constrained")
    for part, row, counts in zip(figure.subfigures(len(rows), squeeze=False).flat, rows, widths, strict=True):
        free = iter(part.subplots(1, sum(counts), squeeze=False).flat)
        for plot, count in zip(row, counts, strict=True):
            plot(result, [next(free) for _ in range(count)])
    return figure


def _of_fit(fit: Fit) -> list[list[Plot]]:
    has_rows = fit.training is not None and len(fit.training.survey.sample[1]) > 0
    predictions: list[Plot] = [fitted_curve, residuals] if has_rows and fit.status != "diverged" else []
    curves: list[Plot] = [learning_curves] if fit.steps or not predictions else []
    effects: list[Plot] = []
    if has_rows and fit.steps and fit.weights is not None and len(fit.feature_names) > 1:
        is_drawable = is_least_squares(fit) and len(fit.feature_names) <= _MOST_CONTOUR_FEATURES
        effects = [scaling, contours] if is_drawable else [scaling]
    return [curves + predictions, effects]


def _of_sweep(sweep: Sweep) -> list[list[Plot]]:
    plots: list[Plot] = [learning_curves]
    if sweep.varied:
        setting = "learning_rate" if "learning_rate" in sweep.varied else sweep.varied[0]
        plots.append(partial(cost_against, setting=setting))
    if len(sweep.varied) > 1:
        plots.append(heat_map)
    return [plots]
