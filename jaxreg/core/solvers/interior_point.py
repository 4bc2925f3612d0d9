"""Quantile regression, a linear program, by following the central path of a logarithmic barrier.

Each row's dual variable is eliminated in closed form. So nothing is kept for a row between passes, and the
rows can stream. The proof is a feasible dual point, whose duality gap bounds the distance to the optimum.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.core.losses.loss import Loss, Shape
from jaxreg.core.objectives.linear import Linear, along
from jaxreg.core.objectives.passes import Block, InPasses, Point
from jaxreg.core.solver import Iterate, Status
from jaxreg.core.solvers.line_search import search
from jaxreg.core.spectrum import factorise

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Scalar, Vector

_SHRINK = 0.1
_PATIENCE = 20


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Barrier(Loss):
    """A kinked loss, with the derivatives that it has once a barrier of width μ has rounded the kink."""

    loss: Loss
    below: Scalar
    above: Scalar
    width: Scalar
    ahead: Scalar = 0.0  # the slope is extrapolated to a width that is this much narrower
    name = "barrier"

    def __call__(self, prediction: Array, y: Array) -> Array:
        return self.loss(prediction, y)

    def slope(self, prediction: Array, y: Array) -> Array:
        error = prediction - y
        drift = self.bend(prediction, y) * error / self.width
        return (
            jnp.where(error < 0, self.slack(error) - self.below, self.above - self.slack(error))
            + self.ahead * drift
        )

    def bend(self, prediction: Array, y: Array) -> Array:
        reach = self._reach(prediction - y)
        return (self.below + self.above) * self.width / (reach * (reach + 2 * self.width))

    def slack(self, error: Array) -> Array:
        """How far the slope falls short of the kinked loss's own, in a form that nothing cancels in."""
        reach = self._reach(error)
        return 2 * (self.below + self.above) * self.width / (2 * self.width + reach + abs(error))

    def shape(self, y: Vector, spread: float) -> Shape:
        return Shape(bend=float((self.below + self.above) / (8 * self.width)))

    def _reach(self, error: Array) -> Array:
        return (error**2 + 4 * self.width**2) ** 0.5


class Memory(NamedTuple):
    point: Point
    barrier: Barrier
    goal: float  # the width at which the gap should be small enough
    steps_at_goal: int = 0


@dataclass(frozen=True)
class InteriorPoint:
    steps: int
    tolerance: float = 1e-10

    @staticmethod
    def suits(objective: InPasses, _params: Vector) -> bool:
        return isinstance(objective, Linear) and objective.shape.kink is not None

    def init(self, objective: Linear, params: Vector) -> Iterate[Memory]:
        assert objective.shape.kink is not None
        below, above = map(float, objective.shape.kink)
        barrier = Barrier(objective.objective.loss, below, above, objective.unit)
        point = _smoothed(objective, barrier).evaluate(params)
        return Iterate(
            params, point.cost, np.nan, Memory(point, barrier, self._goal(objective, barrier, point))
        )

    def step(self, objective: Linear, iterate: Iterate[Memory], _step: Array | int) -> Iterate[Memory]:
        point, barrier, goal, steps_at_goal = iterate.memory
        spectrum = factorise(_smoothed(objective, barrier).curvature(point.params, 0.0))
        root = spectrum.inverse_root
        direction = -root @ (point.gradient @ root)
        # The barrier's own Newton decrement, for which 1 is near in any units.
        decrement = -float(point.gradient @ direction) * objective.rows.count / _gap_at(barrier)

        if barrier.width <= 2 * goal:
            steps_at_goal += 1
            gap = (
                _duality_gap(objective, barrier, point.params, direction)
                if spectrum.has_full_rank
                else np.nan
            )
            if gap <= 8 * _gap_at(barrier):
                return Iterate(point.params, point.cost, gap, iterate.memory)
        elif decrement < len(direction):  # Near the path: follow its tangent to a narrower barrier.
            width = max(_SHRINK * float(barrier.width), goal)
            point = _smoothed(objective, replace(barrier, ahead=barrier.width - width)).evaluate(point.params)
            barrier, direction = replace(barrier, width=width), -root @ (point.gradient @ root)

        evaluate = _smoothed(objective, barrier).evaluate
        found = search(evaluate, point, direction, is_convex=True)
        point = found.point if found.length else evaluate(point.params)
        memory = Memory(point, barrier, self._goal(objective, barrier, point), steps_at_goal)
        return Iterate(point.params, point.cost, np.nan, memory)

    def terminate(self, objective: Linear, iterate: Iterate[Memory], step: Array | int) -> Status:
        if not np.isnan(iterate.gap):
            return Status.CONVERGED
        if iterate.memory.steps_at_goal >= _PATIENCE:
            return Status.STALLED
        return Status.MAX_STEPS if int(step) >= self.steps else Status.RUNNING

    def _goal(self, objective: Linear, barrier: Barrier, point: Point) -> float:
        """Small beside the typical error, which an outlier must not stand for, but wider than its rounding."""
        typical_error = min(point.cost / float(barrier.below + barrier.above), objective.unit)
        return max(self.tolerance * typical_error, 16 * EPS * objective.size)


def _smoothed(objective: Linear, barrier: Barrier) -> Linear:
    return replace(objective, objective=objective.objective._replace(loss=barrier))


def _gap_at(barrier: Barrier) -> float:
    """On the central path."""
    return float((barrier.below + barrier.above) * barrier.width)


def _duality_gap(objective: Linear, barrier: Barrier, params: Vector, step: Vector) -> float:
    """After a full Newton step the rows' slopes balance exactly. NaN if one is steeper than the loss allows."""
    line, change = objective.lift @ params, objective.lift @ step

    def sums(block: Block) -> Vector:
        prediction, y = np.asarray(along(line, block)), np.asarray(block.y)
        error = prediction - y
        sides = np.where(error < 0, -1, 1)
        slack = barrier.slack(error) - sides * barrier.bend(prediction, y) * np.asarray(along(change, block))
        is_feasible = (slack >= 0) & (slack <= barrier.below + barrier.above)
        return np.array([block.dot(slack, abs(error)), np.sum(~is_feasible)])

    gap, infeasible = objective.mean(sums)
    return np.nan if infeasible else float(gap + 0.5 * np.sum((objective.penalty @ step) ** 2))
