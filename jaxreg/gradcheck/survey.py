"""Where to take finite differences: on every coordinate if they are few, else along directions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .differences import LIKELY_STEP, Line, Slope
from .layout import Block, Layout
from .precision import resolution
from .witnesses import Objective

EXHAUSTIVE = 256  # coordinates that are measured one by one, smallest leaves first
_SAMPLE = 3  # coordinates drawn from each larger leaf
_DISPUTED = 12  # coordinates measured where closed form and autodiff differ


class Survey:
    def __init__(self, objective: Objective, layout: Layout, rng: np.random.Generator) -> None:
        self._objective, self._rng, self._point = objective, rng, layout.point
        self._moved = _aligned_copy(layout.point)
        self.value = float(objective.value(self._moved))
        self.autodiff = np.array(objective.gradient(self._moved))
        self.slopes: dict[int, Slope] = {}
        self.scale = np.abs(layout.point)  # the distance that matters to each coordinate
        self.directions = 0
        self.unsettled: list[Block] = []  # leaves that directions could neither confirm nor convict
        self._large: list[Block] = []
        self._blocks, self._refuted = [block for block in layout.blocks if block.size], 0
        self._stiffness = np.zeros_like(layout.point)

    def measure_coordinates(self) -> None:
        for block in sorted(self._blocks, key=lambda block: block.size):
            indices = np.arange(block.span.start, block.span.stop)
            if block.size > max(_SAMPLE, EXHAUSTIVE - len(self.slopes)):
                self._large.append(block)
                indices = self._rng.choice(indices, _SAMPLE, replace=False)
            found = np.array([(s.scale, s.stiffness) for s in map(self._measure, indices.tolist())]).T
            size = np.abs(self._point[block.span])
            natural = found[0] if len(indices) == block.size else np.median(found[0])
            # In a sampled leaf the natural scale is only a guess, so it serves for zeros alone.
            negligible = size <= (1e-6 * natural if len(indices) == block.size else 0)
            self.scale[block.span] = np.where(negligible, natural, size)
            if len(indices) == block.size:
                self._stiffness[block.span] = found[1]
            else:
                typical = np.median(found[1] * self.scale[indices])
                self._stiffness[block.span] = typical / np.maximum(self.scale[block.span], natural or np.inf)

    def rounding(self, gradient: Callable[[np.ndarray], Any], eps: float) -> np.ndarray:
        """How far rounding alone can move each coordinate of a gradient. Near an optimum, wholly."""
        # A borrowed scale may be vast (a tiny term beside a huge one), so there only true noise counts.
        drift_weight = 4.0 * (self.scale == np.abs(self._point))
        spread = np.zeros_like(self._point)
        for _ in range(2):
            # Three points on one ray, which stays on one side of any kink at the point.
            nudge = max(4 * eps, 1e-13) * self._random(self.scale)
            near, middle, far = (_probe(gradient, self._point + k * nudge) for k in (1, 1.7, 3))
            bend = 0.65 * near + 0.35 * far - middle  # uneven, so that they do not round alike
            np.fmax(spread, 200 * abs(bend) + drift_weight * abs(far - near), out=spread)
        relative = resolution(eps) * abs(self.autodiff)
        # Where terms cancel, those that do not depend on the point leave rounding that no nudge shows.
        energy = abs(self.value) + np.sum((self._stiffness * self._point) ** 2)
        cancels = (spread > 10 * relative) | (self._point == 0) | (abs(self.value) < 1e-12 * energy)
        slack = spread + relative + cancels * self._stiffness * (max(2 * eps, 1e-14) * np.sqrt(energy))
        return np.where(np.isfinite(slack), slack, 0)

    def measure_disputed(self, severity: np.ndarray) -> None:
        """The worst disagreements. Zeros are ranked apart, or their kinks would crowd out a real fault."""
        for group in (self._point != 0, self._point == 0):
            disputed = np.flatnonzero((severity > 0) & group)
            for index in disputed[np.argsort(-severity[disputed], kind="stable")[:_DISPUTED]]:
                self._measure(int(index))

    def measure_directions(self, slack: np.ndarray) -> None:
        for block in self._large:
            confirmed = suspect = False
            for direction in self._directions(block.span):
                self.directions += 1
                claim = float(self.autodiff[block.span] @ direction)
                slope = self._line(block.span, direction, 1.0).measure(claim)
                allowance = slope.error + np.linalg.norm(slack[block.span] * direction)
                if slope.distance(claim) <= allowance or not slope.step:
                    confirmed |= slope.resolved
                    continue
                index = self._narrow(block.span, direction, slope.step)
                found = self._measure(index)
                if found.distance(self.autodiff[index]) > found.doubt + slack[index]:
                    break
                suspect |= not slope.kink
            else:
                if suspect or not confirmed:
                    self.unsettled.append(block)

    def _directions(self, span: slice) -> Iterator[np.ndarray]:
        """Random signs with three weightings, each of which hears a fault that the others can miss."""
        size, scale, steepness = np.abs(self._point[span]), self.scale[span], np.abs(self.autodiff[span])
        typical = float(np.mean(scale)) or 1.0
        effect = steepness * scale
        with np.errstate(all="ignore"):
            levelled = scale * np.nan_to_num(
                np.median(effect[:: 1 + len(effect) // 1000]) / effect, nan=1.0
            ).clip(1e-12, 1e6)
        for weights in (size, np.full(len(size), typical), levelled):
            if weights.any():
                yield self._random(weights)

    def _random(self, weights: np.ndarray) -> np.ndarray:
        """Either sign, and between half the weight and all of it."""
        draws = self._rng.uniform(-0.5, 0.5, len(weights))
        return weights * (draws + np.copysign(0.5, draws))

    def _narrow(self, span: slice, direction: np.ndarray, step: float) -> int:
        """Follow the half that holds more of the discrepancy, down to one coordinate."""

        def excess(low: int, high: int) -> float:
            part, along = slice(low, high), direction[low - span.start : high - span.start]
            return self._line(part, along, 1.0).slope_at(step) - float(self.autodiff[part] @ along)

        low, high = span.start, span.stop
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if abs(excess(low, middle)) >= abs(excess(middle, high)) else (middle, high)
            )
        return low

    def _measure(self, index: int) -> Slope:
        if index not in self.slopes:
            line = self._line(index, 1.0, abs(float(self._point[index])))
            claim = float(self.autodiff[index])
            if self._refuted >= _DISPUTED:  # the verdict is in, so spare the long search for agreement
                claim = line.slope_at(LIKELY_STEP * (line.size or 1.0))
            slope = self.slopes[index] = line.measure(claim)
            self._refuted += slope.distance(self.autodiff[index]) > slope.doubt + 1e-4 * abs(claim)
        return self.slopes[index]

    def _line(self, where: int | slice, direction: float | np.ndarray, size: float) -> Line:
        origin = self._point[where]

        def change(step: float) -> float:
            self._moved[where] += step * direction
            value = _probe(self._objective.value, self._moved).item()
            self._moved[where] = origin
            return value - self.value

        return Line(change, abs(self.value), size)


def _probe(function: Callable[[np.ndarray], Any], point: np.ndarray) -> np.ndarray:
    """Outside its domain Python code may raise where JAX would give NaN."""
    try:
        return np.asarray(function(point))
    except (ArithmeticError, AssertionError, ValueError):
        return np.asarray(np.nan)


def _aligned_copy(vector: np.ndarray) -> np.ndarray:
    """JAX reads a 64-byte aligned buffer in place; any other it copies on every call."""
    room = np.empty(len(vector) + 8)
    aligned = room[-room.ctypes.data % 64 // 8 :][: len(vector)]
    aligned[:] = vector
    return aligned
