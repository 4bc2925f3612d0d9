"""At a kink the coordinates of a subgradient must also fit together: at a tie in `max` they sum to 1."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .diagnosis import diagnose, rule_fault, with_fault
from .evidence import CULPRITS
from .inquiry import Inquiry
from .measurements import Gradient, Measurements
from .report import GradientReport
from .source import Fault
from .verdict import overturn, pick_rows, row

_ROUNDS = 16


def check_subgradient(inquiry: Inquiry, report: GradientReport) -> GradientReport:
    evidence, measurements = inquiry.evidence, inquiry.measurements
    if len(indices := _kinked(inquiry)) < 2:
        return report
    kink, slack = _Kink(measurements, inquiry.gradient, indices), evidence.allowance.between
    of_autodiff, of_closed = kink.misfit(evidence.autodiff, slack, is_selection=True), None
    if evidence.closed is not None:
        is_same = np.allclose(evidence.closed[indices], evidence.autodiff[indices], rtol=1e-6, atol=0)
        of_closed = of_autodiff if is_same else kink.misfit(evidence.closed, slack, is_selection=False)
    if (misfit := of_autodiff or of_closed) is None:
        return report
    involved = indices[np.abs(misfit.direction) > 0.01].tolist()
    slopes = f"{misfit.low:.6g}" + (f" to {misfit.high:.6g}" if misfit.high > misfit.low else "")
    hint = (
        f"the function has a kink, and this is not a valid subgradient: along a direction through"
        f" {len(involved):,} coordinates its slope is {misfit.claim:.6g}, and the function's is {slopes}"
    )
    culprit = CULPRITS[of_autodiff is not None, of_closed is not None]
    shown = pick_rows(measurements.layout, [index for index in involved if index in measurements.slopes], [])
    rows = tuple(row(evidence, index, culprit) for index in shown)
    wrong = replace(overturn(report, measurements.layout, involved, hint), culprit=culprit, rows=rows)
    return with_fault(wrong, _cause(inquiry, indices, misfit), inquiry.autodiff) if of_autodiff else wrong


def _kinked(inquiry: Inquiry) -> np.ndarray:
    """The coordinates measured at a kink, and those of their leaves that tie with them."""
    layout, size = inquiry.measurements.layout, np.abs(inquiry.point)
    if not (kinks := inquiry.evidence.having("kink")):
        return np.zeros(0, int)
    in_leaves = layout.leafwise_max(np.bincount(kinks, minlength=layout.size)) > 0
    return np.flatnonzero(in_leaves & np.isin(size, size[kinks]))


def _cause(inquiry: Inquiry, indices: np.ndarray, misfit: "_Misfit") -> Fault | None:
    if (diagnosis := diagnose(inquiry.autodiff, inquiry.cotangent)) is None:
        return None
    direction = np.zeros(len(inquiry.point))
    direction[indices] = misfit.direction
    error = misfit.low - misfit.claim, direction, [abs(misfit.step)]
    rule = diagnosis.bad_rule(*error)
    return rule_fault(rule) if rule else diagnosis.bad_primitive(*error)


class _Misfit(NamedTuple):
    """A direction along which a claim lies outside the function's two one-sided slopes."""

    direction: np.ndarray
    claim: float
    low: float
    high: float
    step: float


class _Kink:
    """The subgradients are the convex hull of the gradients just beside the point."""

    def __init__(self, measurements: Measurements, gradient: Gradient, indices: np.ndarray) -> None:
        self._measurements, self._gradient, self._indices = measurements, gradient, indices
        self._size = float(np.abs(measurements.point[indices]).max())
        self._step = 1e-9 * max(self._size, float(np.median(measurements.scale[indices])))
        self._beside: list[np.ndarray] = []
        for _ in range(3):
            self._look_along(measurements.random(np.ones(len(indices))))

    def misfit(self, gradient: np.ndarray, slack: np.ndarray, *, is_selection: bool) -> _Misfit | None:
        """Autodiff picks one piece at each kink (`is_selection`), which may be a piece too thin to sample."""
        claims = gradient[self._indices]
        # What passed for rounding may have been a step across the kink.
        slack = np.minimum(slack[self._indices], 0.01 * np.abs(claims))
        for direction in self._directions(claims):
            claim = float(claims @ direction)
            margin = float((slack + 1e-6 * np.abs(claims)) @ np.abs(direction))
            beside = np.array(self._beside) @ direction
            if not beside.min() - margin <= claim <= beside.max() + margin:
                slope = self._measurements.line(self._indices, direction, self._size).measure(claim)
                if slope.distance(claim) > slope.doubt + margin and not (is_selection and slope.kink):
                    return _Misfit(direction, claim, slope.low, slope.high, slope.step)
        return None

    def _directions(self, claims: np.ndarray) -> Iterator[np.ndarray]:
        """Those that may separate the claim from the hull."""
        if not self._beside:
            return
        signs = np.where(self._measurements.point[self._indices] < 0, -1.0, 1.0)
        outwards = claims - np.mean(self._beside, axis=0)
        for direction in (np.ones(len(claims)), signs, self._off_the_plane(claims), outwards):
            if direction.any():
                self._look_along(direction)
                yield direction / np.abs(direction).max()

    def _off_the_plane(self, claims: np.ndarray) -> np.ndarray:
        """From the affine hull to the claim. Along this the function has no kink."""
        for _ in range(_ROUNDS):
            first, *others = self._beside
            edges = (np.array(others) - first).reshape(-1, len(claims)).T
            offset = claims - first
            largest = np.abs([claims, *self._beside]).max()
            axes, lengths, _ = np.linalg.svd(edges, full_matrices=False)
            axes = axes[:, lengths > 1e-6 * largest]
            offset -= axes @ (axes.T @ offset)
            if np.abs(offset).max() <= 1e-6 * largest:
                return 0 * offset
            self._look_along(offset)
            if np.ptp(np.array(self._beside) @ offset) <= 1e-3 * offset @ offset:
                break
        return offset

    def _look_along(self, direction: np.ndarray) -> None:
        for sign in (1, -1):
            point = self._measurements.point.copy()
            # The small random part steps off any kink that the direction runs along.
            aside = 0.01 * self._measurements.random(np.ones(len(direction)))
            point[self._indices] += sign * self._step * (direction / np.abs(direction).max() + aside)
            found = self._measurements.probe(self._gradient, point)
            if np.isfinite(found).all():
                self._beside.append(found[self._indices])
