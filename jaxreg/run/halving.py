"""Successive halving (Jamieson and Talwalkar, 2016): at each of a few steps, the best third go on."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Vector

_THIRD = 3
# Any earlier, and the error says little but how large the rate is.
_MOST_ROUNDS, _LEAST_STEPS = 3, 10


def pauses_for(settings: int, steps: int) -> list[int]:
    """At 1/27, 1/9 and 1/3 of the steps; or at the last of these, so that two settings reach the end."""
    rounds = [at for at in range(_MOST_ROUNDS, 0, -1) if settings > _THIRD**at]
    return [steps // _THIRD**at for at in rounds if steps // _THIRD**at >= _LEAST_STEPS]


def best_third(errors: Vector, settings: Indices, is_alive: Mask) -> Mask:
    """The seeds of a setting go on or stop together, by their mean."""
    means = np.bincount(settings, errors) / np.bincount(settings)
    alive = np.unique(settings[is_alive])
    best = alive[np.argsort(means[alive], kind="stable")[: math.ceil(len(alive) / _THIRD)]]
    return np.isin(settings, best)
