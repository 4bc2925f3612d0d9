"""Newton's method, for any smooth loss of the linear model: a short series of weighted normal equations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.loop import minimise
from jaxreg.core.objectives.linear import Linear
from jaxreg.core.objectives.passes import InPasses, Point
from jaxreg.core.solver import Iterate, Status
from jaxreg.core.solvers.evidence import Evidence, Record, distances
from jaxreg.core.solvers.line_search import search
from jaxreg.core.solvers.recession import endless_descent
from jaxreg.core.solvers.secants import Secant, corrected, with_secant
from jaxreg.core.spectrum import factorise, svd

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Matrix, Vector

FIRST_DAMPING = 1e-3


class Hessian(NamedTuple):
    inverse_root: Matrix
    has_full_rank: bool
    damping: float
    secants: tuple[Secant, ...] | None = None  # not None while it is borrowed, and corrected by them

    def step(self, gradient: Vector) -> Vector:
        root = self.inverse_root
        return corrected(lambda vector: -root @ (vector @ root), self.secants or (), gradient)


class Memory(NamedTuple):
    point: Point
    hessian: Hessian
    step: Vector
    record: Record
    escape: Vector | None = None  # a direction in which the cost falls for ever


@dataclass(frozen=True)
class Newton:
    steps: int
    tolerance: float = 5e-6  # One more step follows, which brings two digits more, or as many again.

    @staticmethod
    def suits(objective: InPasses, _params: Vector) -> bool:
        return isinstance(objective, Linear)

    def init(self, objective: Linear, params: Vector) -> Iterate[Memory]:
        params, hessian = self._from_sample(objective, params) or (
            params,
            self._first_hessian(objective, params),
        )
        point = objective.evaluate(params)
        step = hessian.step(point.gradient)
        return self._iterate(Memory(point, hessian, step, Record(_evidence(objective, point, hessian, step))))

    def step(self, objective: Linear, iterate: Iterate[Memory], _step: Array | int) -> Iterate[Memory]:
        before, hessian, step, record, _ = iterate.memory
        length, _, point = search(objective.evaluate, before, step, objective.shape.is_convex)
        hessian = _next_hessian(objective, hessian, before, point, length)
        next_step = hessian.step(point.gradient)
        evidence = _evidence(objective, point, hessian, next_step)

        escape = None
        may_escape = objective.shape.is_convex and not objective.shape.is_least_at_y
        if may_escape and evidence.next_step > 0.7 * record.latest.next_step:
            escape = endless_descent(objective, point.params, next_step)
        gain = -length * float(before.gradient @ step)
        record = record.after(evidence, gain)
        return self._iterate(Memory(point, hessian, next_step, record, escape))

    def terminate(self, objective: Linear, iterate: Iterate[Memory], step: Array | int) -> Status:
        if iterate.memory.escape is not None:
            return Status.UNBOUNDED
        return iterate.memory.record.verdict(self.tolerance, is_last=int(step) >= self.steps)

    def _iterate(self, memory: Memory) -> Iterate[Memory]:
        """The last step is so short that the quadratic model knows its cost, and it needs no pass."""
        point, _, step, record, _ = memory
        if not record.latest.shows_optimum(self.tolerance):
            return Iterate(point.params, point.cost, np.nan, memory)
        return Iterate(point.params + step, point.cost + 0.5 * float(point.gradient @ step), np.nan, memory)

    def _from_sample(self, objective: Linear, params: Vector) -> tuple[Vector, Hessian] | None:
        """A sample's optimum is a good start, and its Hessian spares the costliest pass of each step."""
        if (sample := objective.on_sample()) is None:
            return None
        solution = minimise(_OnSample(steps=min(self.steps, 50), tolerance=1e-2), sample, params)
        params, _, _, memory = solution.iterate
        if solution.status != Status.CONVERGED:
            return None
        hessian = memory.hessian
        if hessian.secants is not None:
            hessian = _hessian(sample, params, 0.1 * hessian.damping)
        return (params, _carried_over(hessian, sample, objective)) if hessian.has_full_rank else None

    def _first_hessian(self, objective: Linear, params: Vector) -> Hessian:
        return _hessian(objective, params, FIRST_DAMPING)


class _OnSample(Newton):
    """It has only to come near, and for that the Hessian of least squares, which is known, may do."""

    def _first_hessian(self, objective: Linear, params: Vector) -> Hessian:
        root = objective.metric(params).inverse_root / objective.typical_bend**0.5
        return Hessian(root, has_full_rank=True, damping=FIRST_DAMPING, secants=())


def _hessian(objective: Linear, params: Vector, damping: float) -> Hessian:
    spectrum = factorise(objective.curvature(params, damping))
    return Hessian(spectrum.inverse_root, spectrum.has_full_rank, damping)


def _carried_over(hessian: Hessian, sample: Linear, whole: Linear) -> Hessian:
    """Most of a sample's error is in the spread of its features, and that of all the rows is known."""
    metric = whole.metric(np.empty(0))
    _, stretch, axes = svd(sample.measured_metric() @ metric.inverse_root)
    whitened = metric.as_rows() @ hessian.inverse_root
    return hessian._replace(
        inverse_root=metric.inverse_root @ (axes * stretch) @ (axes.T @ whitened), secants=()
    )


def _next_hessian(objective: Linear, hessian: Hessian, before: Point, point: Point, length: float) -> Hessian:
    if hessian.secants is not None:
        borrowed = hessian._replace(secants=with_secant(hessian.secants, before, point))
        decrements = [-float(at.gradient @ borrowed.step(at.gradient)) for at in (before, point)]
        if decrements[1] < 0.1 * decrements[0]:
            return borrowed
    return _hessian(objective, point.params, next_damping(hessian.damping, length))


def next_damping(damping: float, length: float) -> float:
    """A step that had to be cut short met rows whose curvature it did not know."""
    return float(np.clip(damping * (0.1 if length > 0.5 else 10 if length < 0.1 else 1), 1e-12, 1))


def _evidence(objective: Linear, point: Point, hessian: Hessian, step: Vector) -> Evidence:
    is_determined = objective.shape.is_convex or hessian.has_full_rank
    return Evidence(objective, point, distances(objective.metric(point.params), point, step), is_determined)
