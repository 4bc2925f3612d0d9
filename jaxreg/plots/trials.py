"""Plots of how descent went: the cost by step, and by setting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from jaxreg.errors import InputError, listing
from jaxreg.plots.canvas import BLUE, GREY, RED, STAR, axes, finish, is_wide, name_ticks
from jaxreg.plots.text import short
from jaxreg.results import Fit, Sweep
from jaxreg.results.ranking import ranking_measure

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.typing import ColorType
    from numpy.typing import ArrayLike

    from jaxreg.core.arrays import Vector

T = TypeVar("T")

_MOST_LINES = 10
# Much higher, and the margins of a log axis overflow.
_CEILING = 1e100
_TITLES = {
    "learning_rate": "learning rate α",
    "cost": "final cost",
    "cv_mse": "validation mean squared error",
    "cv_loss": "validation loss",
}


def learning_curves(
    result: Fit | Sweep, ax: Axes | None = None, *, trials: Sequence[int] | None = None
) -> Axes:
    """The cost at each step. Of a large sweep, a few evenly spaced trials and the best, or these `trials`."""
    if isinstance(result, Sweep):
        if trials is None:
            trials = sorted(
                at for at in {*_spaced(_begun(result).index), result.best_index} if at is not None
            )
        curves = [
            (_describe(result, at, result.varied), result[at], at == result.best_index) for at in trials
        ]
        title = "Learning curves" + f": {len(curves)} of {len(result):,} trials" * (len(curves) < len(result))
    else:
        rate = "cost" if np.isnan(result.learning_rate) else f"α = {result.learning_rate:.3g}"
        title, curves = f"Learning curve: {result.status.replace('_', ' ')}", [(rate, result, False)]
    ax, fits = axes(ax), [fit for _, fit, _ in curves]
    sound = [fit for fit in fits if fit.status != "diverged"]
    known = np.concatenate([fit.history[:1] for fit in fits] + [fit.history for fit in sound])
    top = 10 * np.abs(known[np.isfinite(known)]).max(initial=1e-300) if sound else _CEILING
    drawn, colours = [], iter(_colours(len(sound)))
    for label, fit, is_best in curves:
        steps = np.union1d(np.arange(len(fit.history)) * fit.record_every, fit.steps)
        costs = np.append(fit.history, fit.cost)[: len(steps)]
        style: dict[str, Any]
        if fit.status == "diverged":  # Follow it to the top of the chart and no further.
            costs = np.fmin(costs[: 1 + np.argmin([*(costs <= top), False])], top)
            style = {"color": RED, "ls": "--", "marker": "x", "clip_on": False, "in_layout": False}
            label += " (diverged)"
        else:
            style = {"color": next(colours), "marker": ".", "lw": 2.8 if is_best else 1.5}
        ax.plot(steps[: len(costs)], costs, markevery=[-1], label=label + " (best)" * is_best, **style)
        drawn.append((steps[len(costs) - 1], costs))
    optima = _draw_optima(ax, [fit.cost for fit in sound], [fit.gap for fit in sound], most=1)
    ends, heights = zip(*drawn, strict=True)
    if max(ends) > 1000 or is_wide(np.maximum(ends, 1)):
        ax.set_xscale("symlog", linthresh=1, linscale=0.5)
        ax.set_xlim(0, 1.3 * max(ends))
    else:
        ax.locator_params(axis="x", integer=True)
    ax.set_yscale("log" if is_wide(np.concatenate([*heights, optima])) else "linear")
    ax.set_ylim(top=top if any(top in costs for costs in heights) else None)
    return finish(ax, title, "step", "cost", is_crowded=len(curves) > 3)


def cost_against_rate(result: Sweep, ax: Axes | None = None, *, measure: str | None = None) -> Axes:
    """The final cost, or the validation error, against α, with 2/L and the exact optimum."""
    return cost_against(result, ax, setting="learning_rate", measure=measure)


def cost_against(
    result: Sweep, ax: Axes | None = None, *, setting: str | None = None, measure: str | None = None
) -> Axes:
    """A column of the table against any varied setting, with a line for each choice of the others."""
    setting = setting or next(iter(getattr(result, "varied", [])), "learning_rate")
    table, measure = _scored(result, measure, setting)
    ax, others = axes(ax), [name for name in result.varied if name != setting]
    groups = [group for _, group in table.groupby(others, sort=False, dropna=False)] if others else [table]
    is_numeric = table[setting].dtype.kind in "if"
    codes, values = table[setting].factorize(use_na_sentinel=False)
    table["x"] = table[setting] if is_numeric else codes
    shown = [table.loc[groups[at].index].sort_values("x") for at in _spaced(range(len(groups)))]
    for group, colour in zip(shown, _colours(len(shown)), strict=True):
        label = _describe(result, group.index[0], others)
        ax.plot(group.x, group.score, "o-" if len(group) <= 40 else "-", ms=4, color=colour, label=label)
        if measure == "cv_mse":
            low, high = np.maximum(group.score - group.cv_se, group.score / 10), group.score + group.cv_se
            ax.fill_between(group.x, low, high, color=colour, alpha=0.15, lw=0)
    if failed := sorted({x for group in shown for x in group.x[group.status == "diverged"]}):
        ax.plot(
            failed, [0.97] * len(failed), "x", c=RED, label="diverged", transform=ax.get_xaxis_transform()
        )
    if result.best_index is not None:
        best = table.loc[result.best_index]
        ax.plot(best.x, best.score, label=f"best: {_describe(result, best.name, [setting])}", **STAR)
    if setting == "learning_rate" and is_numeric:
        limits = _distinct([result[group.index[0]].max_learning_rate for group in shown])
        _draw_rules(ax.axvline, limits, "2/L", RED)
    sound = table[table.score.notna()]
    optima = _draw_optima(ax, sound.cost, sound.gap, most=len(shown)) if measure == "cost" else np.empty(0)
    if is_numeric:
        _scale_x(ax, table.x.to_numpy(float), setting)
    else:
        name_ticks(ax.xaxis, values)
    ax.set_yscale("log" if is_wide(np.append(sound.score, optima)) else "linear")
    ax.margins(y=0.1)
    ax.tick_params(labelleft=not sound.empty)
    title = f"{_title(measure).capitalize()} by {_title(setting)}"
    title += f": {len(shown)} of {len(groups):,} lines" * (len(shown) < len(groups))
    return finish(ax, title, _title(setting), _title(measure), is_crowded=True)


def heat_map(
    result: Sweep,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    measure: str | None = None,
) -> Axes:
    """A column of the table over two varied settings. Where more vary, each cell shows its least value."""
    spare = [name for name in getattr(result, "varied", []) if name not in (x, y)]
    if len(spare) < (x, y).count(None):
        raise InputError("a heat map needs a sweep in which two settings vary. Use cost_against for one")
    x, y = x or spare.pop(), y or spare.pop(0)
    table, measure = _scored(result, measure, x, y)
    (columns, across), (rows, up) = (
        table[name].factorize(sort=table[name].dtype.kind in "if", use_na_sentinel=False) for name in (x, y)
    )
    ax, cells = axes(ax), np.full((len(up), len(across)), np.nan)
    np.fmin.at(cells, (rows, columns), table.score.to_numpy())
    failed = np.zeros(cells.shape, bool)
    np.logical_or.at(failed, (rows, columns), (table.status == "diverged").to_numpy())
    failed &= np.isnan(cells)
    norm = "log" if is_wide(cells) else "linear"
    image = ax.imshow(cells, origin="lower", aspect="auto", cmap="viridis_r", norm=norm, interpolation="none")
    if table.score.notna().any():
        ax.figure.colorbar(image, ax=ax, label=_title(measure))
    if failed.any():
        size = min(6, 150 / max(cells.shape))
        ax.plot(*np.nonzero(failed)[::-1], "x", color=RED, ms=max(size, 1), label="diverged")
    if result.best_index is not None:
        at = table.index.get_loc(result.best_index)
        ax.plot(columns[at], rows[at], label="best", **STAR)
    name_ticks(ax.xaxis, across.tolist())
    name_ticks(ax.yaxis, up.tolist(), most=12)
    title = _title(measure).capitalize() + f", least over {', '.join(spare)}" * bool(spare)
    return finish(ax, title, _title(x), _title(y), is_crowded=True)


def _begun(sweep: Sweep) -> pd.DataFrame:
    return sweep.table[(sweep.table.status != "interrupted") | (sweep.table.steps > 0)]


def _scored(sweep: Sweep, measure: str | None, *settings: str) -> tuple[pd.DataFrame, str]:
    """The table, with the measure as `score`: NaN for a diverged trial."""
    if not isinstance(sweep, Sweep):
        raise InputError(f"this plot compares trials, so it takes a Sweep, not a {type(sweep).__name__}")
    if unvaried := [name for name in settings if name not in sweep.varied]:
        raise InputError(f"this sweep does not vary {unvaried[0]!r}. It varies [{listing(sweep.varied)}]")
    table = _begun(sweep)
    measures = [name for name in ("cv_loss", "cv_mse", "cost", "gap", "steps") if name in table]
    measure = measure or ranking_measure(measures, is_loss_varied="loss" in sweep.varied)
    if measure not in measures:
        raise InputError(f"measure is {measure!r}; it must be one of {listing(measures)}")
    is_sound = (table.status != "diverged") & np.isfinite(table[measure])
    return table.assign(score=table[measure].where(is_sound)), measure


def _scale_x(ax: Axes, values: Vector, setting: str) -> None:
    positive = values[values > 0]
    if setting == "degree" or not is_wide(positive):
        ax.locator_params(axis="x", integer=setting == "degree")
    elif (values <= 0).any():
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    else:
        ax.set_xscale("log")


def _draw_optima(ax: Axes, costs: ArrayLike, gaps: ArrayLike, most: int) -> Vector:
    """Draw each exact optimum that is not lost in the rounding of the costs, unless there are too many."""
    optima = np.subtract(costs, gaps)
    optima = _distinct(optima[optima > 1e-9 * np.asarray(costs)])
    return _draw_rules(ax.axhline, optima if len(optima) <= most else optima[:0], "exact optimum", GREY)


def _draw_rules(draw: Callable[..., object], values: Vector, name: str, colour: str) -> Vector:
    for at, value in enumerate(values):
        label = f"{name} = {value:.4g}" if len(values) == 1 else name * (at == 0)
        draw(value, color=colour, ls=":", lw=1.2, label=label)
    return values


def _distinct(values: ArrayLike) -> Vector:
    values = np.sort(np.asarray(values, float)[np.isfinite(values)])
    return values[np.diff(values, prepend=-np.inf) > 1e-4 * np.abs(values)]


def _spaced(items: Sequence[T]) -> list[T]:
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, _MOST_LINES).round().astype(int))]


def _colours(count: int) -> Sequence[ColorType]:
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0.85, 0, count))) if count > 1 else [BLUE]


def _title(name: str) -> str:
    return _TITLES.get(name, name)


def _describe(sweep: Sweep, trial: int, settings: Sequence[str]) -> str:
    return ", ".join(f"{name} = {short(sweep.columns[name][trial])}" for name in settings).replace(
        "learning_rate", "α"
    )
