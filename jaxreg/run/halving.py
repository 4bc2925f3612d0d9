"""Successive halving (Jamieson and Talwalkar, 2016): at each of a few steps, the best third go on."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Vector

_THIRD, _ROUNDING = 3, 1e-12
# The first cut drops settings that are far off, which soon shows. The order of the rest settles late.
SHARES_OF_THE_STEPS = (1 / 36, 2 / 9, 2 / 3)
_LEAST_STEPS = 10  # Any earlier, and the error says little but how large the rate is.


def pauses_for(settings: int, steps: int) -> list[int]:
    """A small sweep has only the later ones, so that two settings reach the end."""
    shares = [share for cuts, share in enumerate(SHARES_OF_THE_STEPS[::-1], 1) if settings > _THIRD**cuts]
    pauses = {max(round(share * steps), _LEAST_STEPS) for share in shares}
    return sorted(pause for pause in pauses if pause < steps)


def best_third(errors: Vector, settings: Indices, is_alive: Mask) -> Mask:
    """The seeds of a setting go on or stop together, by their mean. So do settings that tie."""
    means = np.bincount(settings, errors) / np.bincount(settings)
    alive = np.unique(settings[is_alive])
    best = alive[np.argsort(means[alive], kind="stable")[: math.ceil(len(alive) / _THIRD)]]
    is_tied = np.isfinite(means) & np.isclose(means, means[best[-1]], rtol=_ROUNDING, atol=0)
    return np.isin(settings, best) | (is_alive & is_tied[settings])
