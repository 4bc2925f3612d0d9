"""Dotted lines at values known in advance: the exact optimum, and the greatest stable rate."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.plots.canvas import GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from jaxreg.core.arrays import Vector


def draw_optima(ax: Axes, costs: ArrayLike, gaps: ArrayLike, most: int) -> Vector:
    """Draw each exact optimum that is not lost in the rounding of the costs, unless there are too many."""
    with np.errstate(invalid="ignore"):  # Both are infinite where a trial diverged.
        optima = np.subtract(costs, gaps)
    return draw_rules(ax.axhline, optima[optima > 1e-9 * np.asarray(costs)], most, "exact optimum", GREY)


def draw_rules(draw: Callable[..., object], values: ArrayLike, most: int, name: str, colour: str) -> Vector:
    values = np.sort(np.asarray(values, float)[np.isfinite(values)])
    distinct = values[np.diff(values, prepend=-np.inf) > 1e-4 * np.abs(values)]
    shown = distinct if len(distinct) <= most else distinct[:0]
    for at, value in enumerate(shown):
        label = f"{name} = {value:.4g}" if len(shown) == 1 else name * (at == 0)
        draw(value, color=colour, ls=":", lw=1.2, label=label)
    return shown
