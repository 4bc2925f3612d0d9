"""Where a target typically lies, whatever outliers it has. Tolerances are measured against this."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector


class Typical(NamedTuple):
    middle: float
    spread: float  # above 0


def typical(y: Vector, deviation: float) -> Typical:
    """From a sample of y. `deviation` is that of all of it, in case the sample is constant."""
    middle = _median(y)
    distances = abs(y[y != middle] - middle)
    return Typical(middle, _median(distances) if len(distances) else deviation or abs(middle) or 1.0)


def _median(values: Vector) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
