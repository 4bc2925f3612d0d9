"""How the trials of a sweep ended, against their settings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.errors import InputError
from jaxreg.plots import settings
from jaxreg.plots.canvas import GREY, RED, STAR, axes, finish, hues, is_wide, place_along
from jaxreg.plots.rules import draw_optima, draw_rules
from jaxreg.plots.settings import MOST_LINES, as_sweep, by_setting, describe, differing, title_of, values_of
from jaxreg.results import Sweep

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

    from jaxreg.core.arrays import Vector


_MOST_MIXED_LINES = 6  # that differ in several settings


def cost_against_rate(result: Sweep, ax: Axes | None = None, *, measure: str | None = None) -> Axes:
    """The final cost, or the validation error, against α, with 2/L and the exact optimum."""
    return cost_against(result, ax, setting="learning_rate", measure=measure)


def cost_against(
    result: Sweep, ax: Axes | None = None, *, setting: str | None = None, measure: str | None = None
) -> Axes:
    """A column of the table against a varied setting.

    Each choice of the others has a line. Where they are too many, or do not recur, each trial is a dot.
    """
    setting = setting or settings.foremost(as_sweep(result))
    measure = settings.measure_of(as_sweep(result, varies=[setting]), measure)
    ax, table = axes(ax), by_setting(result, measure, pools_seeds=setting != "seed")
    table["x"] = place_along(ax.xaxis, table[setting])
    others = differing(table, [name for name in settings.choices(result) if name != setting])
    table["line"] = table.groupby(others, sort=False, dropna=False).ngroup() if others else 0
    lines = table.line.nunique()

    title = f"{title_of(measure).capitalize()} by {title_of(setting)}"
    optima: Vector = np.empty(0)
    if lines == 1 or (2 * lines <= len(table) and (lines <= _MOST_MIXED_LINES or len(others) == 1)):
        shown = table[table.line.isin(settings.spaced(lines, MOST_LINES))]
        title += _draw_lines(ax, result, shown, others, measure)
        title += f"\n{MOST_LINES} of {lines:,} lines" * (lines > MOST_LINES)
        if setting == "learning_rate" and settings.is_ordered(table[setting]):
            firsts = shown[shown.fate != "pruned"].drop_duplicates("line").index
            limits = [fit.max_learning_rate for fit in settings.linear_fits(result, firsts)]
            draw_rules(
                ax.axvline,
                limits,
                MOST_LINES,
                "2/L",
                RED,
            )
    else:
        _draw_dots(ax, result, shown := table, setting, others)
    if measure == "cost":
        optima = draw_optima(
            ax, table.cost[table.fate == ""], table.gap[table.fate == ""], min(lines, MOST_LINES)
        )

    _mark_fates(ax, shown)
    for at in table.index[table.is_best & (setting != "seed")]:  # No seed is best.
        ax.plot(
            table.x[at], table.score[at], label=f"best: {describe(values_of(result, at, [setting]))}", **STAR
        )
    ax.set_yscale("log" if is_wide(np.append(table.score, optima)) else "linear")
    ax.margins(y=0.1)
    ax.tick_params(labelleft=bool(table.score.notna().any()))
    return finish(ax, title, title_of(setting), title_of(measure), is_crowded=True)


def _draw_lines(ax: Axes, sweep: Sweep, table: pd.DataFrame, others: list[str], measure: str) -> str:
    """Returns words for their bands."""
    firsts, band = table.drop_duplicates("line"), ""
    if table.seeds.max() > 1:
        band = f"\nmean and range of {table.seeds.max()} seeds"
    elif measure == "cv_mse":
        table = table.assign(
            low=np.fmax(table.score - table.cv_se, table.score / 10), high=table.score + table.cv_se
        )
        band = "\n± one standard error"
    for first, colour in zip(firsts.index, settings.colours_of(firsts, others), strict=True):
        line = table[(table.line == table.line[first]) & (table.fate != "pruned")].sort_values("x")
        label = describe(values_of(sweep, first, others))
        ax.plot(line.x, line.score, "o-" if len(line) <= 40 else "-", ms=4, color=colour, label=label)
        if band:
            ax.fill_between(line.x, line.low, line.high, color=colour, alpha=0.15, lw=0)
    return band


def _draw_dots(ax: Axes, sweep: Sweep, table: pd.DataFrame, setting: str, others: list[str]) -> None:
    """Coloured by a setting such as the optimizer. On a grid, a line joins the least at each value."""
    kinds = [name for name in others if not settings.is_ordered(table[name])]
    kind = [name for name in kinds if table[name].nunique(dropna=False) <= MOST_LINES][:1]
    groups = [group for _, group in table.groupby(kind, sort=False, dropna=False)] if kind else [table]
    is_grid = 2 * table.x.nunique() <= len(table)
    for group, colour in zip(groups, hues(len(groups)), strict=True):
        label, ended = describe(values_of(sweep, group.index[0], kind)), group[group.fate == ""]
        ax.plot(ended.x, ended.score, "o", ms=4.5, mew=0, alpha=0.65, color=colour, label=label)
        if is_grid and settings.is_ordered(table[setting]):
            ax.plot(ended.groupby("x").score.min(), color=colour, lw=1.2)


def _mark_fates(ax: Axes, table: pd.DataFrame) -> None:
    if len(pruned := table[table.fate == "pruned"]):
        ax.plot(pruned.x, pruned.score, "o", ms=3.5, mfc="none", mec="#999999", zorder=1, label="when pruned")
    if len(failed := np.unique(table.x[table.fate == "diverged"])):
        edge = ax.get_xaxis_transform()
        ax.plot(failed, np.ones(len(failed)), "x", c=RED, label="diverged", transform=edge, clip_on=False)


def heat_map(
    result: Sweep,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    measure: str | None = None,
) -> Axes:
    """A column of the table over two varied settings. Where more vary, each cell shows its least value.

    Listed trials that fill no grid are coloured dots.
    """
    x, y = _two_settings(as_sweep(result, varies=[name for name in (x, y) if name]), x, y)
    measure = settings.measure_of(result, measure)
    ax, table = axes(ax), by_setting(result, measure, pools_seeds="seed" not in (x, y))
    table["score"] = table.score.where(table.fate == "")
    # A cell's fate is that of its best setting.
    cells = table.sort_values(["is_best", "score", "fate"], ascending=[False, True, False]).drop_duplicates(
        [x, y]
    )
    is_grid = table[x].nunique(dropna=False) * table[y].nunique(dropna=False) <= 3 * len(cells)
    across, up = (
        place_along(axis, table[name], in_turn=is_grid)[cells.index]
        for axis, name in ((ax.xaxis, x), (ax.yaxis, y))
    )
    image = (_draw_cells if is_grid else _draw_spots)(ax, across, up, cells.score)
    if cells.score.notna().any():
        ax.figure.colorbar(image, ax=ax, label=title_of(measure))

    size = np.clip(150 / len(cells) ** 0.5, 1, 6)
    for fate, marker, colour in (("diverged", "x", RED), ("pruned", "+", GREY)):
        if (has_fate := cells.fate == fate).any():
            ax.plot(across[has_fate], up[has_fate], marker, c=colour, ms=size, label=fate)
    if cells.is_best.any():
        ax.plot(across[cells.is_best], up[cells.is_best], label="best", **STAR)
    spare = ", ".join(name for name in settings.choices(result) if name not in (x, y))
    title = title_of(measure).capitalize() + f"\nleast over {spare}" * (len(cells) < len(table))
    return finish(ax, title, title_of(x), title_of(y), is_crowded=True)


def _two_settings(sweep: Sweep, x: str | None, y: str | None) -> tuple[str, str]:
    """By default the last across and the first up; the seed only for want of another."""
    wanted = (x, y).count(None)
    spare = [name for name in settings.choices(sweep) if name not in (x, y)]
    if len(spare) < wanted:
        spare = [name for name in sweep.varied if name not in (x, y)]
    if len(spare) < wanted or (x and x == y):
        raise InputError("a heat map needs a sweep in which two settings vary. Use cost_against for one")
    return x or spare.pop(), y or spare.pop(0)


def _draw_cells(ax: Axes, across: pd.Series, up: pd.Series, scores: pd.Series) -> ScalarMappable:
    grid = np.full((up.max() + 1, across.max() + 1), np.nan)
    grid[up, across] = scores
    norm = "log" if is_wide(grid) else "linear"
    return ax.imshow(grid, origin="lower", aspect="auto", cmap="viridis_r", norm=norm, interpolation="none")


def _draw_spots(ax: Axes, across: pd.Series, up: pd.Series, scores: pd.Series) -> ScalarMappable:
    norm = "log" if is_wide(scores.to_numpy()) else "linear"
    # The best come first, and should lie on top.
    return ax.scatter(across[::-1], up[::-1], 50, scores[::-1], cmap="viridis_r", norm=norm, lw=0)
