"""Gather the evidence on one gradient: its witnesses, their slopes, and the allowance between them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from .allowance import Allowance
from .autodiff import Autodiff
from .closed_form import ClosedForm
from .evidence import Evidence, disagreement
from .layout import Layout
from .measurements import Measurements
from .precision import EPS, SINGLE_EPS, eps_of_literals, eps_within
from .source import is_users_rule


class Witnesses(NamedTuple):
    autodiff: Autodiff  # in float64
    as_called: Autodiff | None  # at the user's precision, if that differs
    closed_form: ClosedForm | None
    layout: Layout


class Inquiry:
    """Into the gradient of `cotangent · function(x)`."""

    def __init__(self, witnesses: Witnesses, cotangent: np.ndarray, rng: np.random.Generator) -> None:
        autodiff, self.as_called, closed_form, layout = witnesses
        self.autodiff, self._closed_form = autodiff, closed_form
        self.cotangent, self.point = cotangent, autodiff.point
        found = self.gradient(self.point)
        closed = self.closed_gradient(self.point) if closed_form else None
        plain = autodiff.plain_gradient(self.point, cotangent) if autodiff.plain_gradient else None
        expected = found if plain is None else np.where(np.isfinite(plain), plain, found)
        self.measurements = Measurements(autodiff, cotangent, layout, expected, rng)
        self.measurements.measure_coordinates()
        allowance = self._allowance(found, closed)
        vouched = self._vouched(found, plain, allowance)
        self.evidence = Evidence(self.measurements, found, closed, plain, allowance, vouched)
        self._measure_disputes()
        self.measurements.measure_directions(found, allowance.between)

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.autodiff.gradient(x, self.cotangent)

    def closed_gradient(self, x: np.ndarray) -> np.ndarray:
        assert self._closed_form
        return self._closed_form(x, self.cotangent)

    @cached_property
    def gradient_as_called(self) -> np.ndarray | None:
        """None also if the point, once rounded, is outside the function's domain."""
        if self.as_called is None:
            return None
        found = self.autodiff.domain.probe(self.as_called.gradient, self.point, self.cotangent)
        return found if found.ndim else None

    def _measure_disputes(self) -> None:
        evidence = self.evidence
        found, slack = evidence.autodiff, evidence.allowance.between
        if not np.isfinite(found).all():
            self.measurements.measure_disputed(np.isnan(found) + 1.0 * ~np.isfinite(found))
        if evidence.plain is not None:
            plain = np.where(np.isfinite(evidence.plain), evidence.plain, found)
            self.measurements.measure_disputed(disagreement(found, plain, slack))
        if evidence.closed is not None:
            self.measurements.measure_disputed(disagreement(found, evidence.closed, slack))

    def _vouched(self, found: np.ndarray, plain: np.ndarray | None, allowance: Allowance) -> np.ndarray:
        autodiff = self.autodiff
        if autodiff.program is None or autodiff.suspects != autodiff.removable:
            return np.zeros(len(found), bool)  # some rule has to be taken on trust
        if plain is None:
            return np.full(len(found), not autodiff.suspects)
        return disagreement(found, plain, allowance.between) == 0

    def _allowance(self, found: np.ndarray, closed: np.ndarray | None) -> Allowance:
        autodiff, measurements = self.autodiff, self.measurements
        program = autodiff.gradient.program
        eps = max(
            autodiff.eps,
            eps_within(program) if program else EPS,
            self._closed_form.eps if self._closed_form else EPS,
        )
        allowance = Allowance.for_rounding(measurements, self.gradient, found, eps)
        size = np.nan_to_num(np.abs(found), posinf=0)
        if closed is not None:
            allowance = allowance.with_closed_form(
                measurements, self.closed_gradient, closed, np.abs(found - closed), eps
            )
            if eps > EPS and not _have_common_factor(closed, found, allowance.between):
                allowance = allowance.with_single_sums(self._longest_axis())
            if eps > SINGLE_EPS:
                allowance = allowance.with_half_precision(
                    eps, eps * size + 2 * self._rounding_as_called(found)
                )
        literals = eps_of_literals(program) if program and eps > SINGLE_EPS else eps
        if literals > SINGLE_EPS:
            allowance = allowance.with_half_literals(
                literals, literals / 2 * measurements.layout.leafwise_max(size)
            )
        if autodiff.solvers:
            # At an optimum the gradient is no yardstick, so one from nearby joins it.
            nearby = measurements.probe(
                self.gradient, self.point + measurements.random(0.03 * measurements.scale)
            )
            typical = measurements.layout.leafwise_max(np.fmax(size, np.abs(nearby)))
            allowance = allowance.with_solver(typical, is_own=all(map(is_users_rule, autodiff.solvers)))
        return allowance

    def _longest_axis(self) -> int:
        data = self.autodiff.program.consts if self.autodiff.program else []
        return max([100, *(length for array in data for length in np.shape(array))])

    def _rounding_as_called(self, found: np.ndarray) -> np.ndarray:
        rounded = found if self.gradient_as_called is None else self.gradient_as_called
        return self.measurements.layout.leafwise_max(np.nan_to_num(np.abs(rounded - found), posinf=0))


def _have_common_factor(closed: np.ndarray, found: np.ndarray, slack: np.ndarray) -> bool:
    """Rounding differs from one coordinate to the next. A miscount, such as m − 1 for m, does not."""
    apart = np.abs(closed - found) > slack
    excess = closed[apart] / found[apart] - 1
    return len(excess) > 1 and bool(np.ptp(excess) < 1e-3 * np.abs(excess).min())
