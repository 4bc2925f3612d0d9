"""Choose the best trial of a sweep, where its trials can be compared."""

from __future__ import annotations

import numpy as np

from jaxreg.errors import option
from jaxreg.results.outcome import Outcome
from jaxreg.results.replicates import firsts, means
from jaxreg.run.grid import Grid


def choose_best(
    grid: Grid, measure: str, columns: dict[str, np.ndarray], outcomes: list[Outcome]
) -> tuple[int | None, str]:
    """The winner's position, or None and the reason. Settings compete, by the means of their seeds."""
    own = np.full(grid.size, np.nan)
    for outcome in outcomes:
        own[outcome.positions] = outcome.merits.get(measure, np.nan)
    is_unfit = np.isin(columns["status"], ["diverged", "unbounded", "pruned"])
    merits = means(np.where(is_unfit, np.nan, own), grid.settings)
    if not (is_sound := np.isfinite(merits)).any():
        return None, _why_none_is_sound(columns["status"], outcomes)
    if measure == "cost" and (reason := why_costs_differ(grid)):
        return None, reason
    # Trials that reached one optimum have one merit, but for rounding. The quickest of them wins.
    least, rounding = merits[is_sound].min(), min(outcome.rounding for outcome in outcomes)
    tied = np.flatnonzero(
        is_sound & (merits <= least + 1e-14 * abs(least) + 2 * (rounding * abs(least)) ** 0.5 + rounding)
    )
    keys = (np.nan_to_num(columns["gap"]), columns["steps"], columns["status"] != "converged")
    winner = tied[np.lexsort([means(key, grid.settings)[tied] for key in keys])[0]]
    return int(firsts(grid.settings)[winner]), ""


def why_costs_differ(grid: Grid) -> str:
    """Why the grid's trials cannot be ranked without validation, if they cannot."""
    is_penalised = any(grid.values("l1", 0)) or any(grid.values("l2", 0))
    unlike = [
        name
        for name in ("l1", "l2", "loss", *(("ddof", "scale") if is_penalised else ()))
        if grid.varies(name)
    ]
    if not unlike:
        return ""
    return (
        f"Costs under different values of {' and '.join(sorted(map(option, unlike)))} cannot be "
        f"compared, so no trial is best. Rank them by validation error: pass {option('cv', 5)}"
    )


def edges(columns: dict[str, np.ndarray], varied: list[str], best: int) -> list[str]:
    """The options of which the winner has the least or greatest value tried, with room beyond it."""
    found = []
    for name in varied:
        values = columns[name]
        if values.dtype.kind not in "if" or name in ("seed", "steps", "max_steps", "epsilon", "ddof"):
            continue
        if name == "degree" and "cv_mse" not in columns:  # The highest always has the least cost.
            continue
        tried = np.unique(values[~np.isnan(values)])
        has_inside = len(tried) > (1 if name == "learning_rate" else 2)
        is_at_limit = values[best] == (1 if name == "degree" else 0)
        if has_inside and values[best] in tried[[0, -1]] and not is_at_limit:
            found.append(option(name, float(f"{values[best]:g}") if values[best] % 1 else int(values[best])))
    return found


def _why_none_is_sound(statuses: np.ndarray, outcomes: list[Outcome]) -> str:
    if "interrupted" in statuses:
        return "No trial had a result when the sweep was interrupted."
    if "unbounded" in statuses:
        causes = [cause for outcome in outcomes for cause in outcome.trials.causes.values()]
        return f"No trial has an optimum, so none is best. {causes[0]}"
    if (statuses != "diverged").any():
        return (
            f"Each setting was pruned, or has a trial that diverged. Try a smaller {option('learning_rate')}"
        )
    limit = min(np.fmin(each.trials.stable_rate, each.trials.max_learning_rate).min() for each in outcomes)
    return (
        f"Every trial diverged, so none is best. The largest stable rate is {limit:.4g}: "
        f"try {limit / 2:.1g}, or give no {option('learning_rate')}"
    )
