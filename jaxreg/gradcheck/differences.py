"""Slopes with error bars, from function values alone.

Each side of the point is measured on its own, so kinks and domain edges need no special treatment.
A walk climbs a geometric ladder of steps. Every five neighbouring rungs give a slope, by Richardson
extrapolation, and a misfit, which is rounding noise at small steps and truncation at large ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import mul
from typing import NamedTuple

import numpy as np

RATIO = 2.236  # not a power of two, whose steps would all round alike and hide the noise
RUNGS = 5
_SPAN = RATIO ** (RUNGS - 1)
_FIT = np.linalg.inv(np.vander(RATIO ** np.arange(RUNGS), RUNGS + 1, increasing=True)[:, 1:])
_SLOPE_WEIGHTS = _FIT[0].tolist()
_MISFIT_WEIGHTS = (_FIT[-1] / np.abs(_FIT[-1]).max()).tolist()
_BAR = 20  # an error bar, in units of noise / step
_ENOUGH = 1e-8  # a relative error at which a walk that confirms the claim may stop
_USELESS = 1e-2  # a relative error that confirms nothing
_SMALLEST, _LARGEST = 1e-40, 1e40  # the steps tried where the point gives no scale


class Side(NamedTuple):
    slope: float = 0.0
    error: float = math.inf
    step: float = 0.0  # the lowest of the five rungs
    noise: float = 0.0  # of the function's value
    rise: float = 0.0  # the function's largest change on the five rungs
    steepest: float = 0.0  # the steepest clear secant from there up: the yardstick for `error`
    jumps: bool = False

    def within(self, share: float) -> bool:
        return self.error <= share * self.steepest

    def admits(self, claim: float) -> bool:
        return abs(claim - self.slope) <= self.error + _ENOUGH * abs(claim)


@dataclass(frozen=True)
class Slope:
    """What differences say: the derivative, or at a kink every subgradient, lies in [low, high]."""

    low: float
    high: float
    error: float
    doubt: float  # the error if detail finer than the function's rounding hides between the steps
    resolved: bool
    step: float = 0.0  # signed
    scale: float = 0.0  # the distance over which the function changes appreciably
    jumps: bool = False

    @property
    def kink(self) -> bool:
        return self.low < self.high

    def distance(self, claim: float) -> float:
        return max(self.low - claim, claim - self.high, 0.0) if math.isfinite(claim) else math.inf


@dataclass(frozen=True)
class Line:
    change: Callable[[float], float]  # t -> f(x + t·direction) − f(x)
    height: float  # |f(x)|
    size: float  # |x| in units of the direction, or 0
    eps: float

    def slope_at(self, step: float) -> float:
        return sum(w * self.change(step * RATIO**k) for k, w in enumerate(_SLOPE_WEIGHTS)) / step

    def measure(self, claim: float) -> Slope:
        """The claim decides how hard to look. It never enters the estimate."""
        right = self._side(claim)
        left = replace(self, change=lambda t: -self.change(-t))._side(claim)
        sides = [side for side in (left, right) if side.within(_USELESS)]
        if left.jumps or right.jumps:
            return Slope(0.0, 0.0, math.inf, math.inf, resolved=False, jumps=True)
        flat = [side for side in (left, right) if side.step and not side.noise > self.eps * self.height]
        if not sides:
            noise = max(left.noise, right.noise)
            doubt = 1e6 * noise / self.size if flat and self.size else math.inf
            return Slope(0.0, 0.0, doubt, doubt, resolved=len(flat) == 2 and claim == 0, scale=self.size)
        best = min(sides, key=lambda side: side.error)
        sides += [side for side in flat if not side.rise]
        noise = max(side.noise for side in sides)  # more samples of it than one side has
        errors = [max(side.error, _BAR * side.noise / side.step) for side in sides]
        low, high = min(side.slope for side in sides), max(side.slope for side in sides)
        error = max(errors)
        if high - low <= 2 * sum(errors):
            error = max(best.error, min(high - low, error), min(_BAR * noise / best.step, 3 * best.error))
            low = high = best.slope
        scale = best.step * _SPAN
        reach = max(self.size, scale * math.sqrt(best.noise / max(best.rise, best.noise)))
        doubt = max(error, _BAR * best.noise / reach)
        return Slope(low, high, error, doubt, True, best.step if best is right else -best.step, scale)

    def _side(self, claim: float) -> Side:
        # A likely step settles most cases. It is believed only if the misfit there is mere rounding.
        quick = self._walk(max(1e-4, self.eps**0.4) * (self.size or 1.0), claim, thorough=False)
        rounding = 1e3 * self.eps * (self.height + abs(claim) * self.size)
        if quick.admits(claim) and quick.within(max(1e-6, 1e4 * self.eps)) and quick.noise <= rounding:
            return quick
        step = 4 * self.eps * self.size or _SMALLEST
        first = self.change(step)
        if (
            abs(first) > max(1e-5, 100 * self.eps) * self.height
            and abs(self.change(step * 99) / first - 1) < 1e-3
        ):
            return Side(jumps=True)
        while first == 0 and step < _LARGEST and self.change(step * _SPAN**3) == 0:
            step *= _SPAN
        return self._walk(step, claim, thorough=True)

    def _walk(self, step: float, claim: float, *, thorough: bool) -> Side:
        best, noise, bend = Side(), 0.0, 0.0
        changes: list[float] = []
        for _ in range(250 if thorough else 20):
            change = self.change(step)
            if not math.isfinite(change):
                break
            floor = self.eps * (self.height + abs(change)) + 1e-300
            leap = abs(change - RATIO * changes[-1]) if changes else 0.0
            if best.step and leap > 50 * max(bend, floor) and self._is_rounding(best, claim, step, leap):
                best, changes, noise = Side(), [], leap / 4
            bend = max(bend, leap)
            changes = [*changes[1 - RUNGS :], change]
            if len(changes) == RUNGS:
                misfit = abs(sum(map(mul, _MISFIT_WEIGHTS, changes)))
                broken = best.step and misfit > 10 * max(noise, floor)
                noise = max(noise, misfit, self.eps * (self.height + abs(changes[1])) + 1e-300)
                lowest = step / _SPAN
                error = _BAR * noise / lowest
                if error < best.error and not broken:
                    slope = sum(map(mul, _SLOPE_WEIGHTS, changes)) / lowest
                    best = Side(slope, error, lowest, noise, max(map(abs, changes)))
                if abs(change) > 100 * best.noise and abs(change) / step > best.steepest:
                    best = best._replace(steepest=abs(change) / step)
                if broken or error > 1e3 * best.error or (best.within(_ENOUGH) and best.admits(claim)):
                    break
            if step > _LARGEST * max(self.size, 1.0) and best.step:
                break
            step *= RATIO
        return best

    def _is_rounding(self, below: Side, claim: float, step: float, leap: float) -> bool:
        """Is this sudden change a stair cut by rounding inside the function, as in (x + 1e9) − 1e9?

        Slopes measured below such a stair mean nothing. Below a true kink or step they are the answer.
        """
        if below.admits(claim) and below.rise > 1e3 * below.noise:
            return False
        if step < 4 * self.eps:
            return True
        if below.admits(claim) and not below.rise:
            return step < 1e-7 * self.size or (step > 1e3 * self.size and leap < 1e-9 * self.height)
        return step < 1e-5 * self.size or leap < 1e-5 * self.height
