"""What it takes to call a smooth problem converged. No test here has units, and a level cost is not one.

Three quantities give the scale. The *pull* is the root mean square of the rows' slopes, the *bend* is the
loss's second derivative, and the *unit* is a typical difference between predictions.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.core.losses.function import Function
from jaxreg.core.objectives.nonlinear import Nonlinear
from jaxreg.core.objectives.passes import InPasses, Point
from jaxreg.core.solver import Status

if TYPE_CHECKING:
    from jaxreg.core.arrays import Vector
    from jaxreg.core.spectrum import Spectrum

_GOOD_ENOUGH = 1e-6  # The cost is then within about 1e-12 of the optimum's.


class Distances(NamedTuple):
    """Vectors of parameters, measured by the root mean square of their effect on the predictions."""

    gradient: float
    step: float
    params: float
    condition: float  # of that measure
    unit_step: Vector  # one of length 1, in no special direction
    metric: Spectrum[np.ndarray] | None = None  # the measure itself, if it is more than a diagonal


def distances(metric: Spectrum[np.ndarray], point: Point, step: Vector) -> Distances:
    root, is_live = metric.inverse_root, metric.right[:, metric.is_real].any(axis=1)
    return Distances(
        gradient=float(np.linalg.norm(point.gradient @ root)),
        step=float(np.linalg.norm(metric.singular * (step * metric.lengths @ metric.right))),
        params=float(np.linalg.norm(point.params * metric.lengths * is_live)),
        condition=metric.condition,
        unit_step=root @ irregular(root.shape[1]),
        metric=metric,
    )


def irregular(length: int) -> Vector:
    """A unit vector that lines up with nothing."""
    vector = np.cos(np.arange(1, length + 1) ** 2)
    return vector / np.linalg.norm(vector)


class Evidence(NamedTuple):
    objective: InPasses
    point: Point
    distances: Distances
    is_determined: bool  # no change in the parameters goes unseen, as one does on a plateau

    @property
    def imbalance(self) -> float:
        """The rows' slopes should cancel. This is their correlation with the best change to the model."""
        return self.distances.gradient / (self.point.pull or 1)

    @property
    def next_step(self) -> float:
        """On the way to infinity the gradient vanishes too, but the steps do not."""
        return self.distances.step / self.objective.unit

    @property
    def reach(self) -> float:
        """How far predictions may move before the loss bends otherwise, as Huber's does at delta."""
        shape, unit = self.objective.shape, self.objective.unit
        return min(self.point.pull / self.objective.typical_bend, unit) if shape.is_least_at_y else unit

    def shows_optimum(self, tolerance: float) -> bool:
        is_still = self.distances.step <= 10 * tolerance * self.reach
        return self.is_determined and self.imbalance <= tolerance and is_still

    def allows_optimum(self, tolerance: float = _GOOD_ENOUGH) -> bool:
        """With allowance for rounding. That is an upper bound, so it counts only once progress has ended."""
        tolerance += 16 * EPS * self.distances.condition
        is_balanced = self.imbalance <= tolerance + self.objective.shape.bend * self._rounding / (
            self.point.pull or 1
        )
        is_still = self.next_step <= tolerance + self._rounding / self.objective.unit
        return self._is_perfect_fit() or (self.is_determined and is_balanced and is_still)

    def is_refuted(self) -> bool:
        """A user's function may have a saddle, or a wrong derivative that puts values below its tangent."""
        objective, point = self.objective, self.point
        if objective.objective.model is None and not isinstance(objective.objective.loss, Function):
            return False
        if isinstance(objective, Nonlinear) and objective.is_at_a_saddle(point.params):
            return True
        if (sample := objective.on_sample()) is not None:
            objective, point = sample, sample.evaluate(point.params)
        steps = [sign * 1e-4 * self.reach * self.distances.unit_step for sign in (-1, 1)]
        rises = [
            objective.evaluate(point.params + step).cost - point.cost - point.gradient @ step
            for step in steps
        ]
        return min(rises) < -(self.cost_rounding + 1e-11 * point.pull * self.reach)

    @property
    def cost_rounding(self) -> float:
        return 1e-13 * abs(self.point.cost) + self.point.pull * self._rounding

    @property
    def _rounding(self) -> float:
        """Of a prediction."""
        return 16 * EPS * self.distances.params

    def _is_perfect_fit(self) -> bool:
        """Every row is at the least of its loss, so it does not matter what the parameters leave open."""
        shape = self.objective.shape
        may_be = shape.is_least_at_y and shape.is_convex and not self.objective.objective.ridge
        return may_be and self.point.pull <= shape.bend * min(self._rounding, 1e-9 * self.objective.size)


class Record(NamedTuple):
    """The evidence so far."""

    latest: Evidence
    least_imbalance: float = np.inf
    idle_steps: int = 0

    def after(self, evidence: Evidence, gain: float) -> Record:
        """`gain` is the step's fall in the cost, as its slopes measured it."""
        # Either is progress: a gradient that is smaller by a hundredth, or a cost lower in its tenth digit.
        is_closer = evidence.imbalance < 0.99 * self.least_imbalance
        has_gained = gain > 1e-10 * evidence.point.pull * evidence.reach and not evidence.allows_optimum()
        least = min(self.least_imbalance, evidence.imbalance)
        return Record(evidence, least, 0 if is_closer or has_gained else self.idle_steps + 1)

    def verdict(self, tolerance: float, is_last: bool, patience: int = 5) -> Status:
        """A plateau can take many idle steps to cross, so it takes more of them to give up."""
        has_ended = self.idle_steps >= patience and self.latest.allows_optimum()
        if self.latest.shows_optimum(tolerance) or has_ended:
            return Status.STALLED if self.latest.is_refuted() else Status.CONVERGED
        if self.idle_steps >= 4 * patience:
            return Status.STALLED
        return Status.MAX_STEPS if is_last else Status.RUNNING
