"""What the witnesses say of each coordinate, and what follows from it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .allowance import Allowance
from .measurements import Measurements
from .report import Culprit

Doubt = Literal["jump", "unresolved", "disputed", "approximate"]
Status = Literal["ok", "kink", "faint"] | Doubt | Culprit

CULPRITS: dict[tuple[bool, bool], Culprit] = {
    (True, False): "autodiff",
    (False, True): "closed_form",
    (True, True): "both",
}


def disagreement(a: np.ndarray, b: np.ndarray, slack: np.ndarray | float) -> np.ndarray:
    """0 where two gradients agree, else their relative difference: at most 1, or 2 for a NaN."""
    severity, apart = np.zeros(len(a)), (a != b) & ~(np.abs(a - b) <= slack)
    a, b = a[apart], b[apart]
    severity[apart] = np.nan_to_num(np.abs(a - b) / (np.abs(a) + np.abs(b)), nan=2.0)
    return severity


@dataclass
class Evidence:
    measurements: Measurements
    autodiff: np.ndarray
    closed: np.ndarray | None
    plain: np.ndarray | None  # autodiff without the user's rules and stop_gradients
    allowance: Allowance
    vouched: np.ndarray  # where autodiff rests on JAX's own rules, or agrees with them
    # These two are dear, and are found only where differences are too coarse to settle a dispute.
    autodiff_noise: np.ndarray | None = None
    plain_is_confirmed: bool = False

    def having(self, *statuses: Status) -> list[int]:
        return [index for index in sorted(self.measurements.slopes) if self.status(index) in statuses]

    def status(self, index: int) -> Status:
        slope, autodiff = self.measurements.slopes[index], self.autodiff[index]
        if culprit := CULPRITS.get(self._blame(index)):
            return "approximate" if self._is_approximate(index, culprit) else culprit
        if slope.jumps:
            return "jump"
        if self._is_disputed(index) and not slope.kink:
            return "disputed"
        if slope.resolved and not self._refutes(index, autodiff, slope.error):
            return "kink" if slope.high - slope.low > self.allowance.between[index] else "ok"
        agrees = slope.distance(autodiff) < slope.error + self.allowance.autodiff[index]
        return "faint" if agrees else "unresolved"

    def plain_objects(self, index: int) -> bool:
        """Whether the plain gradient differs from autodiff, and differences cannot say which is right."""
        slope = self.measurements.slopes[index]
        if self.plain is None or self.vouched[index] or slope.kink or slope.jumps:
            return False
        plain = self.plain[index]
        differs = abs(plain - self.autodiff[index]) > self.allowance.between[index] + 1e-6 * abs(plain)
        return bool(differs) and not self._refutes(index, plain, slope.error)

    def truth(self, index: int) -> float:
        """The best estimate of a partial derivative that autodiff gets wrong."""
        slope = self.measurements.slopes[index]
        if self.plain_objects(index):
            assert self.plain is not None
            return float(self.plain[index])
        return float(np.clip(np.nan_to_num(self.autodiff[index]), slope.low, slope.high))

    def _blame(self, index: int) -> tuple[bool, bool]:
        """Whether there is evidence against autodiff, and against the closed form."""
        slope, autodiff = self.measurements.slopes[index], self.autodiff[index]
        by_plain = self.plain_is_confirmed and self.plain_objects(index)
        against_autodiff = by_plain or self._refutes(index, autodiff, slope.doubt)
        if self.closed is None:
            return against_autodiff, False
        closed, slack = self.closed[index], self.allowance.between[index]
        if by_plain:
            return True, not abs(closed - self.truth(index)) <= slack
        if not self._is_disputed(index):
            return against_autodiff, against_autodiff and self._refutes(index, closed, slope.doubt)
        against_closed = self._refutes(index, closed, slope.doubt + slack)
        if against_autodiff or against_closed or slope.kink or slope.jumps:
            return against_autodiff, against_closed
        # One of the two is wrong, so a finer error bar will do, or proof that autodiff is sound.
        against_autodiff = self._refutes(index, autodiff, slope.error)
        against_closed = self._refutes(index, closed, slope.error + slack)
        if against_autodiff != against_closed:
            return against_autodiff, against_closed
        noise = np.inf if self.autodiff_noise is None else self.autodiff_noise[index]
        return False, bool(self.vouched[index] and abs(closed - autodiff) > 30 * noise)

    def _refutes(self, index: int, claim: float, bar: float) -> bool:
        distance = self.measurements.slopes[index].distance(claim)
        return bool(np.isnan(claim) or distance > bar + self.allowance.autodiff[index])

    def _is_disputed(self, index: int) -> bool:
        if self.closed is None:
            return False
        closed, autodiff = self.closed[index], self.autodiff[index]
        slack = self.allowance.between[index]
        if self.autodiff_noise is not None:  # rounding is forgiven while some digits are left
            slack = max(slack, min(30 * self.autodiff_noise[index], 1e-3 * abs(autodiff)))
        return closed != autodiff and not abs(closed - autodiff) <= slack

    def _is_approximate(self, index: int, culprit: Culprit) -> bool:
        if culprit == "closed_form":
            assert self.closed is not None
            return bool(abs(self.closed[index] - self.autodiff[index]) <= self.allowance.closed_doubt[index])
        error = abs(self.autodiff[index] - self.truth(index))
        return bool(error <= self.allowance.autodiff_doubt[index])
