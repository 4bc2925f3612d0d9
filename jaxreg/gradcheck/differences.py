"""Slopes with error bars, from function values alone.

Each side of the point is measured on its own, so kinks and domain edges need no special treatment.
A walk climbs a geometric ladder of steps. Every five neighbouring rungs give a slope, by Richardson
extrapolation, and a misfit, which is rounding noise at small steps and truncation at large ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import mul
from typing import NamedTuple

import numpy as np

from .precision import EPS

RATIO = 2.236  # not a power of two, whose steps would all round alike and hide the noise
RUNGS = 5
LIKELY_STEP = 1e-4  # relative to the parameter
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
    stiffness: float = 0.0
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
    stiffness: float = 0.0  # the root of the curvature, or more
    jumps: bool = False

    @property
    def kink(self) -> bool:
        return self.low < self.high

    def distance(self, claim: float) -> float:
        return max(self.low - claim, claim - self.high, 0.0) if math.isfinite(claim) else math.inf


@dataclass
class _Fits:
    """The best fit so far on a rising ladder. It freezes where the function stops being a polynomial."""

    best: Side = field(default_factory=Side)
    changes: list[float] = field(default_factory=list)
    noise: float = 0.0  # the largest misfit so far
    usual: float = 0.0  # the part of it that can be rounding
    frozen: bool = False
    spent: bool = False

    def add(self, step: float, change: float, floor: float) -> None:
        self.changes = changes = [*self.changes[1 - RUNGS :], change]
        if len(changes) < RUNGS:
            return
        best, misfit = self.best, abs(sum(map(mul, _MISFIT_WEIGHTS, changes)))
        if not best.within(_USELESS / 10):
            # Noise grows no faster than the step. Truncation does.
            self.usual = min(self.noise, self.usual * RATIO) if best.step else self.noise
        if best.step and misfit > 10 * max(self.usual, floor + EPS * abs(change)):
            self.frozen |= abs(change) > 1e3 * self.usual
        self.noise = max(self.noise, misfit, floor + EPS * abs(changes[-2]))
        lowest = step / _SPAN
        error = _BAR * self.noise / lowest
        # The first fit only measures noise, because one misfit may be small by luck.
        if self.usual and not self.frozen and error < 0.8 * best.error:
            slope = sum(map(mul, _SLOPE_WEIGHTS, changes)) / lowest
            best = Side(slope, error, lowest, self.noise, max(map(abs, changes)))
        if best.step and abs(change) > 100 * best.noise:
            steepest = max(best.steepest, abs(change) / step)
            best = best._replace(steepest=steepest, stiffness=math.sqrt(abs(change)) / step)
        # A zero slope, as of |x|^1.5 at 0, has only the secants further up for a yardstick.
        self.spent = error > 1e3 * best.error or (
            self.frozen and (best.within(_USELESS) or not best.admits(0))
        )
        self.best = best


@dataclass(frozen=True)
class Line:
    """The function along one direction through the point."""

    change: Callable[[float], float]  # t -> f(x + t·direction) − f(x)
    height: float  # |f(x)|
    size: float  # |x| in units of the direction, or 0

    def slope_at(self, step: float) -> float:
        return sum(w * self.change(step * RATIO**k) for k, w in enumerate(_SLOPE_WEIGHTS)) / step

    def first_stair(self) -> float:
        """The smallest change that the function makes. If it is flat from rounding, this is its grain."""
        step = 4 * EPS * self.size or _SMALLEST
        while step < _LARGEST and self.change(step) == 0:
            step *= RATIO
        return abs(self.change(step))

    def measure(self, claim: float) -> Slope:
        """The claim decides how hard to look. It never enters the estimate."""
        right = self._side(claim)
        left = replace(self, change=lambda t: -self.change(-t))._side(claim)
        sides = [side for side in (left, right) if side.within(0.3)]
        if left.jumps or right.jumps:
            return Slope(0.0, 0.0, math.inf, math.inf, resolved=False, jumps=True)
        flat = [side for side in (left, right) if side.step and not side.rise]
        if not sides:
            noise = max(left.noise, right.noise)
            doubt = 1e6 * noise / self.size if flat and self.size and self.height else math.inf
            return Slope(0.0, 0.0, doubt, doubt, resolved=len(flat) == 2 and claim == 0, scale=self.size)
        best = min(sides, key=lambda side: side.error)
        sides += [side for side in flat if side not in sides]
        noise = max(side.noise for side in sides)  # more samples of it than one side has
        errors = [max(side.error, _BAR * side.noise / side.step) for side in sides]
        low, high = min(side.slope for side in sides), max(side.slope for side in sides)
        error = max(errors)
        if high - low <= 2 * sum(errors) + _ENOUGH * max(high, -low):
            error = max(best.error, min(high - low, error), min(_BAR * noise / best.step, 3 * best.error))
            low = high = best.slope
        span, rise = best.step * _SPAN, max(best.rise, best.noise)
        reach = max(self.size, span * math.sqrt(best.noise / rise))
        resolved = any(side.within(_USELESS) for side in sides)
        doubt = max(error, 4 * best.noise / reach) if resolved or best.step < self.size else math.inf
        step = best.step if best is right else -best.step
        scale = span * math.sqrt(max(1.0, self.height / rise)) if best.rise else span
        return Slope(low, high, error, doubt, resolved, step, scale, best.stiffness)

    def _side(self, claim: float) -> Side:
        # A likely step settles most cases. It is believed only if the misfit there is mere rounding.
        likely = LIKELY_STEP * (self.size or 1.0)
        quick = self._walk(likely, claim, thorough=False)
        sharp = quick.within(_USELESS if quick.step > 3 * likely else 1e-6)  # lower steps would do no better
        rounding = 1e3 * EPS * (self.height + abs(claim) * self.size)
        if quick.admits(claim) and sharp and quick.noise <= rounding:
            return quick
        step = 4 * EPS * self.size or _SMALLEST
        first = self.change(step)
        if abs(first) > 1e-5 * self.height and all(
            abs(self.change(step * k) / first - 1) < 1e-3 for k in (9, 99)
        ):
            return Side(jumps=True)
        while first == 0 and step < _LARGEST and self.change(step * _SPAN**4) == 0:
            step *= _SPAN**2
        fine = self._walk(step, claim, thorough=True)
        return quick if self._is_one_tread(fine, quick) else fine

    def _is_one_tread(self, fine: Side, coarse: Side) -> bool:
        """Whether the fine slope is that of one tread of a staircase, and the coarse one that of the whole.

        A grain, a tolerance or a guard round 0 makes a jump between the two. A kink or a bend makes none.
        """
        gap = coarse.slope - fine.slope
        differ = abs(gap) > 10 * (coarse.error + fine.error)
        if not (differ and coarse.within(_USELESS) and fine.step < coarse.step):
            return False

        def share_of_gap(step: float) -> float:
            return (self.change(step) / step - fine.slope) / gap

        low, high = fine.step, coarse.step
        while high > 1.001 * low:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if share_of_gap(middle) < 0.25 else (low, middle)
        return share_of_gap(high) - share_of_gap(low) > 0.1

    def _walk(self, step: float, claim: float, *, thorough: bool) -> Side:
        fits, bend = _Fits(), 0.0
        for _ in range(250 if thorough else 20):
            change = self.change(step)
            if not math.isfinite(change) or not (change or thorough):
                break
            # The value is rounded, and so is the point, which moves the value by its slope.
            floor = EPS * (self.height + abs(change) / step * self.size) + 1e-300
            leap = abs(change - RATIO * fits.changes[-1]) if fits.changes else 0.0
            grain = floor + EPS * abs(change)
            if (
                len(fits.changes) > 1
                and leap > 30 * max(bend, grain)
                and self._is_fine(fits.best, claim, step, leap)
                and self._is_stair(fits.changes[-1], step, leap, grain)
            ):
                # Rounding inside the function, as in (x + 1e9) − 1e9: slopes below this mean nothing.
                fits = _Fits(noise=leap / 4)
            bend = max(bend, leap)
            fits.add(step, change, floor)
            best = fits.best
            if fits.spent or (best.within(_ENOUGH) and best.admits(claim)):
                break
            if best.step and step > _LARGEST * max(self.size, 1.0):
                break
            step *= RATIO
        return fits.best

    def _is_fine(self, below: Side, claim: float, step: float, leap: float) -> bool:
        """Is this leap small enough to be rounding, and not a step that the author meant?"""
        if below.admits(claim) and abs(claim) > 100 * below.error:
            return False
        near_zero = step > 100 * self.size and (step < 1e-7 or not below.admits(0.0))
        narrow = step < max((1e-5 if below.admits(claim) else 1e-3) * self.size, 4 * EPS)
        return near_zero or narrow or leap < 1e-5 * self.height

    def _is_stair(self, previous: float, step: float, leap: float, floor: float) -> bool:
        """Past a stair the old slope resumes. Past a kink it does not."""
        share = max(1e-3, 4 * floor / leap)
        runs = np.diff([self.change(step * (1 + k * share)) for k in range(4)])
        return bool(np.abs(runs - previous * RATIO * share).min() < leap * share / 2)
