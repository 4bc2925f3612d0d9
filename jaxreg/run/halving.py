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
    """At 1/18, 1/6 and 1/2 of the steps; or at the last of these, so that two settings reach the end.

    The last cut is among the best few, whose order settles late.
    """
    rounds = [at for at in reversed(range(_MOST_ROUNDS)) if settings > _THIRD ** (at + 1)]
    return [pause for at in rounds if (pause := steps // 2 // _THIRD**at) >= _LEAST_STEPS]


def best_third(errors: Vector, settings: Indices, is_alive: Mask) -> Mask:
    """The seeds of a setting go on or stop together, by their mean."""
    means = np.bincount(settings, errors) / np.bincount(settings)
    alive = np.unique(settings[is_alive])
    best = alive[np.argsort(means[alive], kind="stable")[: math.ceil(len(alive) / _THIRD)]]
    return np.isin(settings, best)
