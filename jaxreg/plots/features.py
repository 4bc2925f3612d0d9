"""What scaling does to the features."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.data.dataset import NO_TARGET
from jaxreg.plots.canvas import BLUE, ORANGE, finish, name_ticks, pair_of_axes
from jaxreg.plots.rows import (
    MOST_POINTS,
    before_and_after,
    draw_dots,
    fit_of,
    position_of,
    rows_of,
    two_features,
)
from jaxreg.plots.text import short
from jaxreg.results import Fit, Sweep
from jaxreg.results.predictor import scaled_features

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxreg.core.arrays import Matrix
    from jaxreg.run.arguments import Data

_MOST_FEATURES = 16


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
    tables, pair, places = _both_tables(fit, X), pair_of_axes(ax), range(len(shown))
    for panel, (title, table) in zip(pair, tables.items(), strict=True):
        least, lower, median, upper, greatest = np.quantile(table[:, shown], [0, 0.25, 0.5, 0.75, 1], axis=0)
        panel.hlines(places, least, greatest, color=BLUE, lw=1.2)
        panel.hlines(places, lower, upper, color=BLUE, lw=7)
        panel.plot(median, places, "|", color=ORANGE, ms=11, mew=2)
        panel.set_ylim(len(shown) - 0.5, -0.5)
        name_ticks(panel.yaxis, [names[at] for at in shown], most=len(shown))
        part = f"{len(shown)} of {len(names):,} features" * (len(shown) < len(names))
        finish(panel, title, "range, quartiles and median", part)
    return pair


def feature_scatter(
    result: Fit | Sweep,
    ax: Sequence[Axes] | None = None,
    *,
    features: Sequence[str] | None = None,
    X: Data | None = None,
) -> Sequence[Axes]:
    """The rows in two features, before and after scaling. `ax` is a pair.

    A unit is as long across as it is up, for that is how descent sees them.
    """
    fit = fit_of(result)
    two = two_features(fit, features)
    names = [short(fit.feature_names[at]) for at in two]
    tables, pair = _both_tables(fit, X, MOST_POINTS), pair_of_axes(ax)
    for panel, (title, table) in zip(pair, tables.items(), strict=True):
        across, up = table[:, two].T
        draw_dots(panel, across, up)
        panel.set_aspect("equal", adjustable="datalim")
        title += f"\nranges {np.ptp(across):.4g} across and {np.ptp(up):.4g} up"
        finish(panel, title, *names)
    return pair


def _both_tables(fit: Fit, X: Data | None, most: int | None = None) -> dict[str, Matrix]:
    rows = rows_of(fit, X, NO_TARGET, most).batch
    return {
        title: scaled_features(fit.predictor.design, problem.scaling(), rows)
        for title, problem in before_and_after(fit, X, NO_TARGET).items()
    }
