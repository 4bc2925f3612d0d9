"""A sweep as its plots see it: a row for each setting, over its seeds.

This reads only the sweep's table, so it serves one that was loaded from a file too.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.errors import InputError, listing
from jaxreg.plots.canvas import hues, shades
from jaxreg.plots.text import short
from jaxreg.results import Fit, Sweep

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.typing import ColorType

    from jaxreg.core.arrays import Indices

MOST_LINES = 10
_MEASURES = ("cv_loss", "cv_mse", "cost", "gap", "steps", "best_step")
_TITLES = {
    "learning_rate": "learning rate α",
    "cost": "final cost",
    "cv_mse": "validation mean squared error",
    "cv_loss": "validation loss",
}


def as_sweep(result: object, varies: Sequence[str] = ()) -> Sweep:
    if not isinstance(result, Sweep):
        raise InputError(f"this plot compares trials, so it takes a Sweep, not a {type(result).__name__}")
    if unvaried := [name for name in varies if name not in result.varied]:
        raise InputError(f"this sweep does not vary {unvaried[0]!r}. It varies [{listing(result.varied)}]")
    return result


def choices(sweep: Sweep) -> list[str]:
    """What the sweep varies, but for the seed, which only repeats a setting."""
    return [name for name in sweep.varied if name != "seed"]


def foremost(sweep: Sweep) -> str:
    """The setting to plot against, if none is named."""
    return (
        "learning_rate"
        if "learning_rate" in sweep.varied
        else [*choices(sweep), *sweep.varied, "learning_rate"][0]
    )


def measure_of(sweep: Sweep, measure: str | None = None) -> str:
    measures = [name for name in _MEASURES if name in sweep.columns]
    if measure not in (None, *measures):
        raise InputError(f"measure is {measure!r}; it must be one of {listing(measures)}")
    return measure or sweep.measure


def by_setting(sweep: Sweep, measure: str, *, pools_seeds: bool = True) -> pd.DataFrame:
    """The first trial of each setting that has begun, with these columns for all its seeds.

    `score`, `low` and `high` are the measure's mean, least and greatest: NaN if any seed diverged.
    `fate` is "diverged", "pruned" or "". `is_best` marks the setting of the best trial.
    """
    table = sweep.table.assign(setting=sweep.settings if pools_seeds else np.arange(len(sweep)))
    table = table[(table.status != "interrupted") | (table.steps > 0)]
    seeds = table.assign(
        score=table[measure].where(np.isfinite(table[measure])),
        diverged=(table.status == "diverged") | np.isinf(table[measure]),
        pruned=table.status == "pruned",
        is_best=table.index == sweep.best_index,
    ).groupby("setting", sort=False)
    scores = seeds.score.agg(score="mean", low="min", high="max")
    flags = seeds[["diverged", "pruned", "is_best"]].any()
    return (
        table.drop_duplicates("setting")
        .join(scores.mask(flags.diverged), on="setting")
        .assign(
            fate=np.select([flags.diverged, flags.pruned], ["diverged", "pruned"], ""),
            is_best=flags.is_best.to_numpy(),
            seeds=seeds.size().to_numpy(),
        )
    )


def linear_fits(sweep: Sweep, trials: Iterable[int]) -> list[Fit]:
    """None at all of a user's model, whose fits a loaded sweep cannot even make."""
    try:
        return [fit for trial in trials if (fit := sweep[trial]).weights is not None]
    except InputError:
        return []


def differing(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if table[name].nunique(dropna=False) > 1]


def is_ordered(values: pd.Series) -> bool:
    return values.dtype.kind in "if"


def spaced(count: int, most: int) -> Indices:
    """Positions from the first to the last."""
    return np.unique(np.linspace(0, count - 1, min(most, count)).round().astype(int))


def colours_of(table: pd.DataFrame, names: Sequence[str]) -> Sequence[ColorType]:
    """For each row: a shade, where they differ in one number, and else a hue."""
    names = differing(table, names)
    if len(names) == 1 and is_ordered(table[names[0]]):
        palette = shades(len(table))
        return [palette[rank] for rank in table[names[0]].to_numpy().argsort().argsort()]
    return hues(len(table))


def describe(values: Mapping[str, object]) -> str:
    """A setting in words. NaN stands for an option that its optimizer does not have."""
    return ", ".join(
        short(value) if name == "optimizer" else f"{name.replace('learning_rate', 'α')} = {short(value)}"
        for name, value in values.items()
        if value == value
    )


def values_of(sweep: Sweep, trial: int, names: Sequence[str]) -> dict[str, object]:
    return {name: sweep.columns[name][trial] for name in names}


def title_of(name: str) -> str:
    return _TITLES.get(name, name)
