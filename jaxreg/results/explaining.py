"""A fit's status in words: what it means, and what to do about it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.errors import option

if TYPE_CHECKING:
    from jaxreg.results.fit import Fit


def explain(fit: Fit) -> str:
    steps = f"{fit.steps:,} step{'s' * (fit.steps != 1)}"
    if not np.isnan(fit.learning_rate):
        steps += f" at learning rate {fit.learning_rate:.4g}"
    gap = "" if np.isnan(fit.gap) else f"; the cost is {fit.gap:.3g} above the optimum"
    is_unscaled = fit.scale in ("none", "max") and fit.weights is not None
    scale = f", or scale the features ({option('scale', 'zscore')})" if is_unscaled else ""
    meanings = {
        "converged": f"Converged in {steps}{gap}.",
        "diverged": f"Diverged within {steps}. {_smaller_rate(fit)}{scale}.",
        "stalled": f"Not converged: stalled after {steps}, with no evidence of an optimum.",
        "unbounded": "There is no optimum, so the weights are only where the search stopped.",
        "pruned": f"Pruned after {steps} for its held-out error, and so never fitted on all the rows.",
    }
    unfinished = (
        f"Not converged after {steps}{gap}. Allow more steps, or try another rate or optimizer{scale}."
    )
    return f"{meanings.get(fit.status, unfinished)} {fit.cause}".rstrip()


def _smaller_rate(fit: Fit) -> str:
    if fit.stable_rate > 0:
        return f"The largest stable rate is {fit.stable_rate:.4g}: use one below it"
    return f"Use a smaller rate (for plain descent, 2/L is {fit.max_learning_rate:.4g})"
