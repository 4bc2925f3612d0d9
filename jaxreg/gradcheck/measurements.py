"""Where to take finite differences: on every coordinate if they are few, else along directions."""

from collections.abc import Callable, Iterator

import numpy as np

from .autodiff import Autodiff
from .differences import LIKELY_STEP, Line, Slope
from .layout import Layout, Segment
from .precision import EPS, resolution

Gradient = Callable[[np.ndarray], np.ndarray]

EXHAUSTIVE = 256  # coordinates that are measured one by one, smallest leaves first
_SAMPLE = 3  # coordinates drawn from each larger leaf
_LARGE_MODEL = 50_000  # parameters; beyond this each evaluation is dear, and both numbers shrink
_DISPUTED = 12  # coordinates measured where two gradients differ
_ENOUGH_REFUTED = 3


class Measurements:
    """Slopes of `cotangent · value(x)`. `expected` is the likeliest gradient, which saves work if right."""

    def __init__(
        self,
        autodiff: Autodiff,
        cotangent: np.ndarray,
        layout: Layout,
        expected: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        outputs, point = autodiff.value, autodiff.point
        self._outputs, self._cotangent, self._expected = outputs, cotangent, expected
        self.layout, self.point, self._rng, self.probe = layout, point, rng, autodiff.domain.probe
        self._moved = _aligned_copy(point)
        self._centre = outputs(self._moved).copy()
        self.height = float(np.abs(cotangent) @ np.abs(self._centre))  # its rounding is EPS times this
        self.slopes: dict[int, Slope] = {}
        self.scale = np.abs(point)  # the distance that matters to each coordinate
        self.directions = 0
        self.faint: list[Segment] = []  # leaves along which the function shows no slope
        self.unsettled: list[Segment] = []  # leaves that directions doubt, but cannot convict
        self._sampled: list[Segment] = []
        self._refuted = 0
        self._stiffness = np.zeros_like(point)

    def measure_coordinates(self) -> None:
        share = min(1.0, _LARGE_MODEL / len(self.point))
        exhaustive, sample = share * EXHAUSTIVE, max(1, round(share * _SAMPLE))
        for segment in sorted((s for s in self.layout.segments if s.size), key=lambda s: s.size):
            indices = np.arange(segment.span.start, segment.span.stop)
            if segment.size > max(sample, exhaustive - len(self.slopes)):
                self._sampled.append(segment)
                indices = self._rng.choice(indices, sample, replace=False)
            self._learn_scales(segment, indices)

    def _learn_scales(self, segment: Segment, indices: np.ndarray) -> None:
        scales, stiffness = np.array([(s.scale, s.stiffness) for s in map(self.measure, indices.tolist())]).T
        span, size = segment.span, np.abs(self.point[segment.span])
        if len(indices) == segment.size:
            self.scale[span] = np.where(size <= 1e-6 * scales, scales, size)
            self._stiffness[span] = stiffness
        else:  # the natural scale is only a guess, so it serves for zeros alone
            natural = np.median(scales)
            self.scale[span] = np.where(size == 0, natural, size)
            typical = np.median(stiffness * self.scale[indices])
            self._stiffness[span] = typical / np.maximum(self.scale[span], natural or np.inf)

    def rounding(self, gradient: Gradient, found: np.ndarray, eps: float) -> np.ndarray:
        """How far rounding alone can move each coordinate of a gradient. Near an optimum, wholly."""
        # A borrowed scale may be vast (a tiny term beside a huge one), so there only true noise counts.
        drift_weight = 4.0 * (self.scale == np.abs(self.point))
        spread = np.zeros_like(self.point)
        for _ in range(2):
            # Three points on one ray, which stays on one side of any kink at the point.
            nudge = max(4 * eps, 1e-13) * self.random(self.scale)
            near, middle, far = (self.probe(gradient, self.point + k * nudge) for k in (1, 1.7, 3))
            bend = 0.65 * near + 0.35 * far - middle  # uneven, so that they do not round alike
            np.fmax(spread, 200 * abs(bend) + drift_weight * abs(far - near), out=spread)
        relative = resolution(eps) * abs(found)
        # Where terms cancel, those that do not depend on the point leave rounding that no nudge shows.
        energy = self.height + np.sum((self._stiffness * self.point) ** 2)
        cancels = (spread > 10 * relative) | (self.point == 0) | (self.height < 1e-12 * energy)
        slack = spread + relative + cancels * self._stiffness * (max(2 * eps, 1e-14) * np.sqrt(energy))
        return np.where(np.isfinite(slack), slack, 0)

    def measure_disputed(self, severity: np.ndarray) -> None:
        """The worst disagreement in each leaf, and then the worst of all."""
        # Zeros are ranked apart, or their kinks would crowd out a real fault.
        for group in (self.point != 0, self.point == 0):
            ranked = np.where(group, severity, 0)
            leaves = [s.span for s in self.layout.segments if ranked[s.span].any()]
            worst = [span.start + int(np.argmax(ranked[span])) for span in leaves]
            disputed = np.flatnonzero(ranked)
            disputed = disputed[np.argsort(-ranked[disputed].astype(np.float16), kind="stable")[:_DISPUTED]]
            for index in worst + (disputed.tolist() if self._refuted < _ENOUGH_REFUTED else []):
                self.measure(index)

    def measure_directions(self, gradient: np.ndarray, slack: np.ndarray) -> None:
        """Through each sampled leaf that no coordinate has convicted yet."""

        def refutes(index: int) -> bool:
            slope = self.measure(index)
            return slope.distance(gradient[index]) > slope.doubt + slack[index]

        convicted = {self.layout.segment_of(index).span.start for index in self.slopes if refutes(index)}
        for segment in self._sampled:
            span = segment.span
            if span.start in convicted or not np.isfinite(gradient[span]).all():
                continue
            confirmed = suspect = False
            for direction in self._directions(span):
                self.directions += 1
                claim = float(gradient[span] @ direction)
                slope = self.line(span, direction, 1.0).measure(claim)
                allowance = slope.error + np.linalg.norm(slack[span] * direction)
                if slope.distance(claim) <= allowance or not slope.step:
                    confirmed |= slope.resolved
                elif refutes(self._narrow(span, direction, gradient, slope.step)):
                    break
                else:
                    suspect |= not slope.kink
            else:
                if suspect or not confirmed:
                    (self.unsettled if suspect else self.faint).append(segment)

    def allow_for(self, noise: float, indices: list[int]) -> None:
        """Measure these again, if the function's value turns out to be rounded far more than it looks."""
        if noise > 30 * EPS * self.height:
            self.height, self._refuted = noise / EPS, 0
            for index in indices:
                del self.slopes[index]
                self.measure(index)

    def grain(self, index: int) -> float:
        return self.line(index, 1.0, abs(float(self.point[index]))).first_stair()

    def _directions(self, span: slice) -> Iterator[np.ndarray]:
        """Random signs with three weightings, each of which hears a fault that the others can miss."""
        size, scale, steepness = np.abs(self.point[span]), self.scale[span], np.abs(self._expected[span])
        typical = float(np.mean(scale)) or 1.0
        effect = steepness * scale
        with np.errstate(all="ignore"):
            levelled = scale * np.nan_to_num(
                np.median(effect[:: 1 + len(effect) // 1000]) / effect, nan=1.0
            ).clip(1e-12, 1e6)
        for weights in (size, np.full(len(size), typical), levelled):
            if weights.any():
                yield self.random(weights)

    def random(self, weights: np.ndarray) -> np.ndarray:
        """Either sign, and between half the weight and all of it."""
        draws = self._rng.uniform(-0.5, 0.5, len(weights))
        return weights * (draws + np.copysign(0.5, draws))

    def _narrow(self, span: slice, direction: np.ndarray, gradient: np.ndarray, step: float) -> int:
        """Follow the half that holds more of the discrepancy, down to one coordinate."""

        def excess(low: int, high: int) -> float:
            part, along = slice(low, high), direction[low - span.start : high - span.start]
            return self.line(part, along, 1.0).slope_at(step) - float(gradient[part] @ along)

        low, high = span.start, span.stop
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if abs(excess(low, middle)) >= abs(excess(middle, high)) else (middle, high)
            )
        return low

    def measure(self, index: int) -> Slope:
        if index not in self.slopes:
            line = self.line(index, 1.0, abs(float(self.point[index])))
            claim = float(self._expected[index])
            if self._refuted >= _ENOUGH_REFUTED:  # it is wrong, so spare the long search for agreement
                claim = line.slope_at(LIKELY_STEP * (line.size or 1.0))
            slope = self.slopes[index] = line.measure(claim)
            self._refuted += slope.distance(self._expected[index]) > slope.doubt + 1e-4 * abs(claim)
        return self.slopes[index]

    def line(self, where: int | slice | np.ndarray, direction: float | np.ndarray, size: float) -> Line:
        origin = self.point[where]

        def change(step: float) -> float:
            self._moved[where] += step * direction
            found = self._cotangent @ (self.probe(self._outputs, self._moved) - self._centre)
            self._moved[where] = origin
            return float(found)

        return Line(change, self.height, size)


def _aligned_copy(vector: np.ndarray) -> np.ndarray:
    """JAX reads a 64-byte aligned buffer in place; any other it copies on every call."""
    room = np.empty(len(vector) + 8)
    aligned = room[-room.ctypes.data % 64 // 8 :][: len(vector)]
    aligned[:] = vector
    return aligned
