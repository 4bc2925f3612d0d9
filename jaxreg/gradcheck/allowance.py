"""How far apart the witnesses may be with nobody at fault."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .measurements import Gradient, Measurements
from .precision import EPS, SINGLE_EPS, resolution

# Relative errors that a solver's tolerance may explain. A rule that a library ships gets more trust.
_SOLVER_PASSES, _DOUBT_OF_OWN_SOLVER, _DOUBT_OF_LIBRARY_SOLVER = 1e-5, 1e-3, 2e-2


@dataclass(frozen=True)
class Allowance:
    """For each coordinate. A gap within the first two passes; one within the next two is inconclusive."""

    between: np.ndarray  # closed form and autodiff
    autodiff: np.ndarray  # autodiff and differences, beyond their error bar
    closed_doubt: np.ndarray
    autodiff_doubt: np.ndarray
    cause: str = ""  # of any allowance beyond float64's rounding
    resolution: float = 0.0  # the relative error that it may hide

    @classmethod
    def for_rounding(
        cls, measurements: Measurements, gradient: Gradient, found: np.ndarray, eps: float
    ) -> Self:
        """`eps` is that of the narrowest type in play, whose constants stay rounded in a float64 run."""
        slack, none = measurements.rounding(gradient, found, min(eps, SINGLE_EPS)), np.zeros(len(found))
        if eps > EPS:
            return cls(slack, slack, none, none, "lower-precision values", resolution(SINGLE_EPS))
        # A gradient that rounds far worse than its function is no true gradient, so this much and no more.
        return cls(slack, np.fmin(slack, 1e-4 * np.abs(found)), none, none)

    def with_closed_form(
        self,
        measurements: Measurements,
        closed_form: Gradient,
        closed: np.ndarray,
        gap: np.ndarray,
        eps: float,
    ) -> Self:
        """Add the closed form's own rounding, where that could matter."""
        slack = self.between
        if ((gap > slack) & ((gap < 1e6 * slack) | (slack == 0))).any():
            slack = np.maximum(slack, measurements.rounding(closed_form, closed, min(eps, SINGLE_EPS)))
        return replace(self, between=slack)

    def with_single_sums(self, terms: int) -> Self:
        """A closed form may add up float32 data in float32, with an error that grows as √terms."""
        return replace(self, closed_doubt=self.between * np.sqrt(terms) / 2)

    def with_half_precision(self, eps: float, error: np.ndarray) -> Self:
        """`error` is what half precision does to this gradient, as it may to a closed form."""
        between, doubt = self.between + error, np.maximum(self.closed_doubt, 4 * error)
        return replace(self, between=between, closed_doubt=doubt, resolution=eps)

    def with_half_literals(self, eps: float, error: np.ndarray) -> Self:
        """JAX's own rules round their constants to the type at hand."""
        return replace(
            self,
            autodiff=self.autodiff + error,
            resolution=eps,
            autodiff_doubt=np.maximum(self.autodiff_doubt, 4 * error),
        )

    def with_solver(self, typical: np.ndarray, *, is_own: bool) -> Self:
        """A solver's rule differentiates the exact solution, and differences see the computed one."""
        passes = _SOLVER_PASSES * typical
        doubt = (_DOUBT_OF_OWN_SOLVER if is_own else _DOUBT_OF_LIBRARY_SOLVER) * typical
        return type(self)(
            self.between + passes,
            self.autodiff + passes,
            np.maximum(self.closed_doubt, doubt),
            np.maximum(self.autodiff_doubt, doubt),
            "the tolerances of a solver",
            max(self.resolution, _SOLVER_PASSES),
        )

    def without_doubt(self) -> Self:
        return replace(self, closed_doubt=0 * self.between, autodiff_doubt=0 * self.between)
