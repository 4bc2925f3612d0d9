"""Gauss-Newton in a trust region, for a user's own model. It finds a local optimum."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS, column_lengths, nonzero
from jaxreg.core.graded import svd_longest_first
from jaxreg.core.losses.squared import Squared
from jaxreg.core.objectives.nonlinear import MOST_JACOBIAN_PARAMETERS, Nonlinear
from jaxreg.core.objectives.passes import InPasses, Point
from jaxreg.core.solver import Iterate, Status
from jaxreg.core.solvers.evidence import Evidence, Record, distances
from jaxreg.core.spectrum import factorise

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Matrix, Vector

_DAMPING = 1e-3
_MOST_TRIES = 40


class Quadric(NamedTuple):
    """The cost near a point, to second order."""

    point: Point
    factor: Matrix
    full_step: Vector
    evidence: Evidence

    def fall(self, step: Vector) -> float:
        return -float(self.point.gradient @ step + 0.5 * np.sum((self.factor @ step) ** 2))


class Memory(NamedTuple):
    quadric: Quadric
    units: Vector  # of each parameter. In them the region is a ball.
    radius: float
    record: Record


@dataclass(frozen=True)
class TrustRegion:
    steps: int
    tolerance: float = 1e-12

    @staticmethod
    def suits(objective: InPasses, params: Vector) -> bool:
        return isinstance(objective, Nonlinear) and len(params) <= MOST_JACOBIAN_PARAMETERS

    def init(self, objective: Nonlinear, params: Vector) -> Iterate[Memory]:
        quadric = _quadric(objective, *objective.expand(params, _DAMPING))
        units = _units(quadric, np.zeros_like(params), objective.unit)
        return _iterate(Memory(quadric, units, len(params) ** 0.5, Record(quadric.evidence)))

    def step(self, objective: Nonlinear, iterate: Iterate[Memory], _step: Array | int) -> Iterate[Memory]:
        quadric, units, radius, record = iterate.memory
        gain = 0.0
        for _ in range(_MOST_TRIES):
            step = _best_step_within(quadric, units, radius)
            if (
                not (promised := quadric.fall(step)) > 0
                or not (abs(step) > EPS * abs(quadric.point.params)).any()
            ):
                break
            point, factor = objective.expand(quadric.point.params + step, _DAMPING)
            fall, length = _fall(quadric, point), float(np.linalg.norm(step / units))
            if fall > 0.75 * promised:
                radius = max(radius, 2 * length)
            elif not fall > 0.25 * promised:
                radius = length / 4
            if fall > 0:
                quadric, gain = _quadric(objective, point, factor), fall
                break
        record = record.after(quadric.evidence, gain)
        return _iterate(Memory(quadric, _units(quadric, units, objective.unit), radius, record))

    def terminate(self, objective: Nonlinear, iterate: Iterate[Memory], step: Array | int) -> Status:
        return iterate.memory.record.verdict(self.tolerance, is_last=int(step) >= self.steps)


def _quadric(objective: Nonlinear, point: Point, factor: Matrix) -> Quadric:
    spectrum = factorise(factor)
    step = spectrum.newton_step(point.gradient)
    metric = spectrum if isinstance(objective.objective.loss, Squared) else objective.metric(point.params)
    evidence = Evidence(objective, point, distances(metric, point, step), spectrum.has_full_rank)
    return Quadric(point, factor, step, evidence)


def _units(quadric: Quadric, known: Vector, typical_difference: float) -> Vector:
    """A parameter's own size. The Jacobian's scale would let one that hardly matters yet fly onto a plateau.

    One that starts at 0 has no size, and takes the change that moves predictions by a typical difference.
    """
    sizes = np.maximum(known, abs(quadric.point.params))
    return np.where(sizes > 0, sizes, typical_difference / nonzero(column_lengths(quadric.factor)))


def _best_step_within(quadric: Quadric, units: Vector, radius: float) -> Vector:
    """The full step if it fits, or else Levenberg's, damped until it does."""
    if np.linalg.norm(quadric.full_step / units) <= radius:
        return quadric.full_step
    _, singular, axes = svd_longest_first(quadric.factor * units)
    slopes = (quadric.point.gradient * units) @ axes
    dampings = np.linalg.norm(slopes) / radius * np.exp2(-np.arange(0, 150, 0.25))  # The first one fits.
    steps = -slopes / (singular**2 + dampings[:, None])
    fitting = np.sum(column_lengths(steps.T) <= radius)
    return units * (axes @ steps[max(fitting - 1, 0)])


def _fall(quadric: Quadric, after: Point) -> float:
    """Where the costs differ only by rounding, the trapezoid rule on the gradients knows better."""
    before = quadric.point
    if not after.is_finite:
        return -np.inf
    if abs(before.cost - after.cost) > quadric.evidence.cost_rounding:
        return before.cost - after.cost
    return -0.5 * float((before.gradient + after.gradient) @ (after.params - before.params))


def _iterate(memory: Memory) -> Iterate[Memory]:
    return Iterate(memory.quadric.point.params, memory.quadric.point.cost, np.nan, memory)
