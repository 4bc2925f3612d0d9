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
from jaxreg.core.loop import minimise
from jaxreg.core.losses.loss import Loss, Shape
from jaxreg.core.objectives.linear import Linear, along
from jaxreg.core.objectives.passes import Block, InPasses, Point
from jaxreg.core.solver import Iterate, Status
from jaxreg.core.solvers.line_search import search
from jaxreg.core.solvers.working_set import working_set
from jaxreg.core.spectrum import factorise

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Scalar, Vector

_SHRINK = 0.1
_SHORTCUTS = 3  # tries on a working set, before the path is followed on all the rows
_PATIENCE = 15  # steps at one width


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Barrier(Loss):
    """A kinked loss, with the derivatives that it has once a barrier of width μ has rounded the kink."""

    loss: Loss
    below: Scalar
    above: Scalar
    width: Scalar
    rows: int  # that it is spread over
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
        return (
            2
            * (self.below + self.above)
            * self.width
            / (2 * self.width + reach + error.__array_namespace__().abs(error))
        )

    def shape(self, y: Vector, spread: float) -> Shape:
        return Shape(bend=float((self.below + self.above) / (8 * self.width)))

    @property
    def gap(self) -> float:
        """The duality gap on the central path."""
        return float((self.below + self.above) * self.width)

    def _reach(self, error: Array) -> Array:
        return (error**2 + 4 * self.width**2) ** 0.5


class Memory(NamedTuple):
    point: Point
    barrier: Barrier
    narrowest: float  # the width below which the rounding of the predictions would drown the barrier
    steps_at_width: int = 0


@dataclass(frozen=True)
class InteriorPoint:
    steps: int
    tolerance: float = 1e-10

    @staticmethod
    def suits(objective: InPasses, _params: Vector) -> bool:
        return isinstance(objective, Linear) and objective.shape.kink is not None

    def init(self, objective: Linear, params: Vector) -> Iterate[Memory]:
        for _ in range(_SHORTCUTS):
            if (few := working_set(objective, params)) is None:
                break
            part = replace(objective, rows=few.rows)
            solution = minimise(
                _OnWorkingSet(self.steps, band=few.band, rows=objective.rows.count), part, few.params
            )
            if solution.status != Status.CONVERGED:
                break
            if few.still_holds(objective, params := solution.iterate.params):
                return solution.iterate
        return _on_the_path(objective, params, objective.unit, objective.rows.count)

    def step(self, objective: Linear, iterate: Iterate[Memory], _step: Array | int) -> Iterate[Memory]:
        point, barrier, narrowest, steps_at_width = memory = _backed_off(objective, iterate.memory)
        spectrum = factorise(_smoothed(objective, barrier).curvature(point.params, 0.0))
        direction = spectrum.newton_step(point.gradient)
        # The barrier's own Newton decrement, which has no units.
        decrement = -float(point.gradient @ direction) * barrier.rows / barrier.gap
        is_near_the_path = decrement < len(direction)

        goal = max(self.tolerance * _typical_error(objective, barrier, point), narrowest)
        if is_near_the_path and barrier.width > 2 * goal:  # Follow its tangent to a narrower barrier.
            width = max(_SHRINK * float(barrier.width), goal)
            point = _smoothed(objective, replace(barrier, ahead=barrier.width - width)).evaluate(point.params)
            barrier, direction, steps_at_width = (
                replace(barrier, width=width),
                spectrum.newton_step(point.gradient),
                0,
            )
        elif barrier.width <= 2 * goal and spectrum.has_full_rank:
            gap = _duality_gap(objective, barrier, point.params, direction)
            if gap <= 8 * barrier.gap:
                return Iterate(point.params, point.cost, gap, memory)

        evaluate = _smoothed(objective, barrier).evaluate
        found = search(evaluate, point, direction, is_convex=True)
        point = found.point if found.length else evaluate(point.params)
        return Iterate(
            point.params, point.cost, np.nan, Memory(point, barrier, narrowest, steps_at_width + 1)
        )

    def terminate(self, objective: Linear, iterate: Iterate[Memory], step: Array | int) -> Status:
        if not np.isnan(iterate.gap):
            return Status.CONVERGED
        if iterate.memory.steps_at_width >= 10 * _PATIENCE:
            return Status.STALLED
        return Status.MAX_STEPS if int(step) >= self.steps else Status.RUNNING


@dataclass(frozen=True, kw_only=True)
class _OnWorkingSet(InteriorPoint):
    band: float
    rows: int  # of the whole problem

    def init(self, objective: Linear, params: Vector) -> Iterate[Memory]:
        return _on_the_path(objective, params, self.band / 4, self.rows)


def _on_the_path(objective: Linear, params: Vector, width: float, rows: int) -> Iterate[Memory]:
    assert objective.shape.kink is not None
    below, above = map(float, objective.shape.kink)
    barrier = Barrier(objective.objective.loss, below, above, width, rows)
    point = _smoothed(objective, barrier).evaluate(params)
    return Iterate(params, point.cost, np.nan, Memory(point, barrier, 16 * EPS * objective.size))


def _typical_error(objective: Linear, barrier: Barrier, point: Point) -> float:
    """An outlier must not stand for it."""
    return min(point.cost / float(barrier.below + barrier.above), objective.unit)


def _backed_off(objective: Linear, memory: Memory) -> Memory:
    """Terms that cancel in a prediction round it more than its size shows. Then the path cannot be found."""
    point, barrier, _, steps_at_width = memory
    terms = abs(point.params) @ objective.metric(point.params).lengths
    if steps_at_width < _PATIENCE or barrier.width > 16 * EPS * terms * objective.rows.count**0.5:
        return memory
    wider = replace(barrier, width=barrier.width / _SHRINK)
    return Memory(_smoothed(objective, wider).evaluate(point.params), wider, float(wider.width))


def _smoothed(objective: Linear, barrier: Barrier) -> Linear:
    return replace(objective, objective=objective.objective._replace(loss=barrier))


def _duality_gap(objective: Linear, barrier: Barrier, params: Vector, step: Vector) -> float:
    """After a full Newton step the rows' slopes balance exactly. NaN if one is steeper than the loss."""
    line, change = objective.lift @ params, objective.lift @ step

    def sums(block: Block) -> Vector:
        prediction, y = np.asarray(along(line, block)), np.asarray(block.y)
        error = prediction - y
        sides = np.where(error < 0, -1, 1)
        slack = barrier.slack(error) - sides * barrier.bend(prediction, y) * np.asarray(along(change, block))
        is_feasible = (slack >= 0) & (slack <= barrier.below + barrier.above)
        return np.array([block.dot(slack, abs(error)), np.sum(~is_feasible)])

    gap, infeasible = objective.mean(sums)
    return np.nan if infeasible else float(gap + objective.penalty_at(step))
