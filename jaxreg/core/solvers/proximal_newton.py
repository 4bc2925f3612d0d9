"""Proximal Newton, for any smooth loss with l1: each step is the exact lasso of the loss's quadratic model.

The model is in a working set of the weights. The evidence is the optimality conditions of them all.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import nonzero
from jaxreg.core.l1 import least_subgradient
from jaxreg.core.objectives.passes import Point
from jaxreg.core.objectives.sparse import Sparse
from jaxreg.core.solver import Iterate, Status
from jaxreg.core.solvers.active_set import ActiveSet, Lasso, most_urgent
from jaxreg.core.solvers.evidence import Distances, Evidence, Record, irregular
from jaxreg.core.solvers.line_search import search
from jaxreg.core.solvers.newton import FIRST_DAMPING, next_damping

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Indices, Matrix, Vector

_TOLERANCE = 1e-8
DOUBT = 1e-10  # in a gradient, as a share of the rows' pull. It moves no weight from 0.
_CONTRACTION = 0.1  # A Hessian is kept while each step cuts the imbalance to this share.


class Hessian(NamedTuple):
    """Whatever the weights do, the bias follows them to its own optimum. So it is solved for first."""

    chosen: Indices  # the weights of the working set, as positions among the parameters
    bend: Vector  # of the bias, if there is one
    means: Matrix  # how far it falls as each weight rises
    search: ActiveSet  # of the weights. It keeps its factorisation for as long as this Hessian serves.
    damping: float


class Memory(NamedTuple):
    point: Point  # of the smooth part
    hessian: Hessian
    step: Vector
    record: Record


@dataclass(frozen=True)
class ProximalNewton:
    steps: int
    l1: float
    neighbour: Memory | None = None  # where the last penalty of a path ended: it starts there

    def init(self, objective: Sparse, params: Vector) -> Iterate[Memory]:
        point, kept = self.neighbour[:2] if self.neighbour else (objective.evaluate(params), None)
        hessian = self._hessian(objective, point, kept, kept.damping if kept else FIRST_DAMPING)
        step = self._proximal_step(objective, point, hessian)
        return self._iterate(
            objective, Memory(point, hessian, step, Record(self._evidence(objective, point, step)))
        )

    def step(self, objective: Sparse, iterate: Iterate[Memory], _step: Array | int) -> Iterate[Memory]:
        before, hessian, step, record = iterate.memory
        point, length, gain = self._searched(objective, before, step)
        is_quick = self._imbalance(objective, point) < _CONTRACTION * record.latest.distances.gradient
        damping = next_damping(hessian.damping, length)
        hessian = self._hessian(objective, point, hessian if is_quick else None, damping)
        step = self._proximal_step(objective, point, hessian)
        record = record.after(self._evidence(objective, point, step), gain)
        return self._iterate(objective, Memory(point, hessian, step, record))

    def terminate(self, objective: Sparse, iterate: Iterate[Memory], step: Array | int) -> Status:
        return iterate.memory.record.verdict(_TOLERANCE, is_last=int(step) >= self.steps)

    def _iterate(self, objective: Sparse, memory: Memory) -> Iterate[Memory]:
        """The last step is taken whole, which leaves exact zeros. It is too short to need a pass."""
        point, _, step, record = memory
        step = step * record.latest.allows_optimum()
        params = point.params + step
        cost = point.cost + point.gradient @ step + self.l1 * abs(params) @ objective.is_weight
        return Iterate(params, float(cost), np.nan, memory)

    def _hessian(self, objective: Sparse, point: Point, kept: Hessian | None, damping: float) -> Hessian:
        """In the weights that are not 0, and as many again of those nearest to leaving it."""
        free, excess = objective.free, (abs(point.gradient) - self.l1) / nonzero(objective.lengths)
        excess[(point.params != 0) | ~objective.is_weight] = np.inf
        if kept is not None and not (np.delete(excess, kept.chosen)[free:] > 0).any():
            return kept
        chosen = np.sort(most_urgent(excess, 16 + 2 * int(np.count_nonzero(point.params))))
        ones, columns = np.split(objective.curvature_in(chosen, point.params, damping).T, [free])
        bend, weights = np.asarray(nonzero(np.sum(ones**2, axis=1))), point.params[chosen[free:]]
        means = columns @ ones.T / bend[None]
        model = Lasso(columns - means @ ones, np.zeros(ones.shape[1]), objective.ridge, tilt=0 * weights)
        return Hessian(chosen[free:], bend, means, ActiveSet(model, start=weights), damping)

    def _proximal_step(self, objective: Sparse, point: Point, hessian: Hessian) -> Vector:
        (chosen, bend, means, search, _), free = hessian, objective.free
        weights, step = point.params[chosen], np.zeros_like(point.params)
        tilt = point.gradient[chosen] - objective.ridge * weights - means @ point.gradient[:free]
        columns, doubt = search.lasso.columns, DOUBT * point.pull * objective.lengths[chosen]
        search.aim(Lasso(columns, weights @ columns, objective.ridge, tilt, doubt))
        step[chosen] = search.minimise(self.l1) - weights
        step[:free] = -point.gradient[:free] / bend - step[chosen] @ means
        return step

    def _searched(self, objective: Sparse, start: Point, step: Vector) -> tuple[Point, float, float]:
        """A lower point, the share of the step to it, and the gain. The penalty lies below its chord."""
        ends = start.params, start.params + step
        slopes = np.where(
            ends[0] * ends[1] < 0, (abs(ends[1]) - abs(ends[0])) / nonzero(step), np.sign(sum(ends))
        )
        chord = self.l1 * objective.is_weight * slopes

        def tilted(point: Point, by: Vector) -> Point:
            return point._replace(cost=point.cost + float(by @ point.params), gradient=point.gradient + by)

        first, is_convex = tilted(start, chord), objective.shape.is_convex
        found = search(lambda at: tilted(objective.evaluate(at), chord), first, step, is_convex, longest=1)
        return tilted(found.point, -chord), found.length, -found.length * float(first.gradient @ step)

    def _imbalance(self, objective: Sparse, point: Point) -> float:
        """The worst breach of the optimality conditions, for a column of length 1."""
        breaches = least_subgradient(point.gradient, point.params, self.l1 * objective.is_weight)
        return float(np.max(abs(breaches) / nonzero(objective.lengths)))

    def _evidence(self, objective: Sparse, point: Point, step: Vector) -> Evidence:
        is_convex, lengths = objective.shape.is_convex, objective.lengths
        # Any other loss may curve down along a weight that the penalty holds at 0.
        probe = irregular(len(step)) / nonzero(lengths) * (is_convex | (point.params != 0))
        distances = Distances(
            gradient=self._imbalance(objective, point),
            step=float(np.linalg.norm(objective.effects @ step)),
            params=float(np.linalg.norm(point.params * lengths)),
            condition=1,
            unit_step=probe,
        )
        return Evidence(objective, point, distances, is_determined=is_convex or point.pull > 0)
