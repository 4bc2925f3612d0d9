"""Choose the best trial of a sweep, where its trials can be compared."""

from typing import Any

import numpy as np

from jaxreg.errors import option
from jaxreg.results.sweep import Outcome


def choose_best(
    columns: dict[str, Any], varied: list[str], outcomes: list[Outcome]
) -> tuple[int | None, str]:
    """The winner's position, or None and the reason."""
    changes = {name for name in varied if len(set(columns[name].tolist())) > 1}
    measure = next(name for name in ("cv_loss", "cv_mse", "cost") if name in columns)
    scores = columns["cv_mse" if measure == "cv_loss" and "loss" in changes else measure]
    is_sound = (columns["status"] != "diverged") & np.isfinite(scores)
    if not is_sound.any() and (columns["status"] == "interrupted").any():
        return None, "No trial had a result when the sweep was interrupted."
    if not is_sound.any():
        limit = min(
            np.fmin(each.trials.stable_rate, each.trials.max_learning_rate).min() for each in outcomes
        )
        return None, (
            f"Every trial diverged, so none is best. The largest stable rate is {limit:.4g}: "
            f"try {limit / 2:.1g}, or give no learning_rate"
        )
    is_penalised = any(outcome.l2.any() for outcome in outcomes)
    unlike = changes & {"l2", "loss", *(("scale", "ddof") if is_penalised else ())}
    if unlike and measure == "cost":
        return None, (
            f"Costs under different values of {' and '.join(sorted(unlike))} cannot be compared, so no trial "
            f"is best. Rank them by validation error: pass {option('cv', 5)}"
        )
    # Trials that reached one optimum differ only in rounding. The quickest of them wins.
    least, negligible = scores[is_sound].min(), min(outcome.negligible_cost for outcome in outcomes)
    tied = np.flatnonzero(
        is_sound & (scores <= least + (1e-10 if measure == "cost" else 1e-6) * abs(least) + negligible)
    )
    keys = (scores, np.nan_to_num(columns["gap"]), columns["steps"], columns["status"] != "converged")
    return int(tied[np.lexsort([key[tied] for key in keys])[0]]), ""


def edges(columns: dict[str, Any], varied: list[str], best: int) -> list[str]:
    """The options of which the winner has the least or greatest value tried, with room beyond it."""
    found = []
    for name in varied:
        values = columns[name]
        if values.dtype.kind not in "if" or name in ("seed", "steps", "max_steps", "epsilon", "ddof"):
            continue
        if name == "degree" and "cv_mse" not in columns:  # The highest always has the least cost.
            continue
        tried = np.unique(values[~np.isnan(values)])
        at_limit = values[best] == (1 if name == "degree" else 0)
        if (
            len(tried) > (1 if name == "learning_rate" else 2)
            and values[best] in tried[[0, -1]]
            and not at_limit
        ):
            found.append(f"{name}={values[best]:g}")
    return found
