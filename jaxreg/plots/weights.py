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
    if not has_path(settings.as_sweep(result, varies=[setting]), setting):
        raise InputError(f"a path needs fits of a linear model that differ in {option(setting)} alone")
    table, held = _along(result, setting)
    fits = settings.linear_fits(result, table.index)
    ax, names, (weights, unit) = axes(ax), fits[0].feature_names, _weights(fits)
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
    return finish(ax, title, setting, unit, is_crowded=True)


def has_path(sweep: Sweep, setting: str) -> bool:
    trials = _along(sweep, setting)[0].index
    return len(trials) > 1 and bool(settings.linear_fits(sweep, trials[:1]))


def _along(sweep: Sweep, setting: str) -> tuple[pd.DataFrame, str]:
    """The fitted trials that differ in this setting alone, in its order, and words for what they share."""
    table = by_setting(sweep, settings.measure_of(sweep))
    others = [name for name in settings.choices(sweep) if name != setting]
    anchor = table.is_best.idxmax()
    for name in others:
        table = table[table[name].isin([table[name][anchor]])]
    return table[table.fate == ""].sort_values(setting), describe(values_of(sweep, anchor, others))


def _weights(fits: list[Fit]) -> tuple[Matrix, str]:
    """Those that the penalty sees, and their name."""
    original = np.array([fit.weights for fit in fits])
    if all(fit.scale not in ("none", "whiten") for fit in fits):
        return np.array([np.asarray(fit.theta)[int(fit.intercept) :] for fit in fits]), "scaled weight"
    if fits[0].scale == "none" or fits[0].training is None:
        return original, "weight"
    _, scaled = before_and_after(fits[0], None, NO_TARGET).values()  # since whitening mixes them in θ
    return original * scaled.basis.scaling.spread / fits[0].target_spread, "scaled weight"
