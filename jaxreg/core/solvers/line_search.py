"""Find where the cost levels off along a direction. Slopes lead, since they keep digits that costs lose."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.objectives.passes import Point

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector

_MOST_TRIES = 60


class Probe(NamedTuple):
    length: float
    slope: float
    point: Point


def search(
    evaluate: Callable[[Vector], Point],
    start: Point,
    direction: Vector,
    is_convex: bool,
    flatness: float = 0.5,
    longest: float = np.inf,
) -> Probe:
    """A lower point whose slope is at most `flatness` of the start's; failing that, the last one downhill."""
    short = first = Probe(0.0, float(start.gradient @ direction), start)
    if not first.slope < 0:
        return first
    long, length, streak = None, 1.0, 0
    for _ in range(_MOST_TRIES):
        point = evaluate(start.params + length * direction)
        probe = Probe(length, float(point.gradient @ direction), point)
        is_lower = point.cost <= start.cost + 1e-13 * abs(start.cost) or (is_convex and probe.slope <= 0)
        if point.is_finite and is_lower and abs(probe.slope) <= -flatness * first.slope:
            return probe
        if point.is_finite and is_lower and probe.slope < 0:
            short, streak = probe, max(streak, 0) + 1
        else:
            long, streak = probe, min(streak, 0) - 1
        if short.length >= longest:
            break
        if long is not None and long.length - short.length <= 0.01 * flatness * long.length:  # a kink
            break
        length = 4 * length if long is None else _between(short, long, streak)
    return short


def _between(short: Probe, long: Probe, streak: int) -> float:
    """Where the slope would cross 0. An end that stays put counts for less and less (the Illinois rule)."""
    share = 0.1
    if long.point.is_finite and long.slope > 0:
        odds = -short.slope / long.slope * 4.0 ** (streak - np.sign(streak))
        share = float(np.clip(odds / (1 + odds), 0.01, 0.99))
    return short.length + share * (long.length - short.length)
