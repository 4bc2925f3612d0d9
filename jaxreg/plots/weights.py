"""How a penalty shrinks the weights: the lasso path, and the ridge path."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.data.dataset import NO_TARGET
from jaxreg.errors import InputError, option
from jaxreg.plots import settings
from jaxreg.plots.canvas import GREY, PALE, axes, finish, hues, place_along
from jaxreg.plots.rows import before_and_after
from jaxreg.plots.settings import MOST_LINES, by_setting, describe, values_of
from jaxreg.plots.text import short
from jaxreg.results import Fit, Sweep

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from jaxreg.core.arrays import Matrix

PENALTIES = ("l1", "l2")


def weight_path(result: Sweep, ax: Axes | None = None, *, setting: str | None = None) -> Axes:
    """Each scaled weight against `setting`, "l1" or "l2". Other settings are held as in the best trial.

    The legend names the ten weights that are largest in the best trial, and then those that last longest.
    """
    setting = setting or next((name for name in PENALTIES if name in settings.as_sweep(result).varied), "l1")
    if setting not in PENALTIES:
        raise InputError(f"setting is {setting!r}; a path is along {option('l1')} or {option('l2')}")
    table, held = _along(settings.as_sweep(result, varies=[setting]), setting)
    fits = [result[at] for at in table.index]
    if not fits or fits[0].weights is None:
        raise InputError("a path shows the weights of a linear model, and this sweep has none")
    ax, names, weights = axes(ax), fits[0].feature_names, _scaled_weights(fits)
    x, is_best = place_along(ax.xaxis, table[setting]), table.is_best.to_numpy()

    sizes = np.abs(weights)
    order = np.lexsort([-sizes.max(axis=0), -np.count_nonzero(sizes, axis=0), -sizes[is_best].sum(axis=0)])
    named, rest = np.split(order[sizes.any(axis=0)[order]], [MOST_LINES])
    ax.plot(x, weights[:, rest], color=PALE, lw=0.7)
    for at, colour in zip(named, hues(len(named)), strict=True):
        ax.plot(x, weights[:, at], ".-" if len(x) <= 20 else "-", color=colour, label=short(names[at], 26))
    ax.axhline(0, color=GREY, lw=0.8, zorder=1)

    title = f"Weights by {setting}" + f", at {held}" * bool(held)
    for at, kept in zip(table.index[is_best], np.count_nonzero(weights[is_best], axis=1), strict=True):
        ax.axvline(x[at], color=GREY, ls=":", lw=1.2)
        title += f"\nbest: {describe(values_of(result, at, [setting]))}"
        title += f", which keeps {kept:,} of {len(names):,}" * (setting == "l1")
    return finish(
        ax, title, setting, "weight" if fits[0].scale == "none" else "scaled weight", is_crowded=True
    )


def _along(sweep: Sweep, setting: str) -> tuple[pd.DataFrame, str]:
    """The fitted trials that differ in this setting alone, in its order, and words for what they share."""
    table = by_setting(sweep, settings.measure_of(sweep))
    others = [name for name in settings.choices(sweep) if name != setting]
    anchor = table.is_best.idxmax()
    for name in others:
        table = table[table[name].isin([table[name][anchor]])]
    if len(table) < 2:
        raise InputError(f"a path needs trials that differ in {option(setting)} alone")
    return table[table.fate == ""].sort_values(setting), describe(values_of(sweep, anchor, others))


def _scaled_weights(fits: list[Fit]) -> Matrix:
    """Those that the penalty sees. Whitening mixes them in θ, so they are found from the original ones."""
    if all(fit.scale != "whiten" for fit in fits):
        return np.array([np.asarray(fit.theta)[int(fit.intercept) :] for fit in fits])
    _, scaled = before_and_after(fits[0], None, NO_TARGET).values()
    return np.array([fit.weights for fit in fits]) * scaled.basis.scaling.spread
