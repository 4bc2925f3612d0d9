"""L-BFGS, for a model with too many parameters for a Jacobian. Each moves in units of its own effect."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import nonzero
from jaxreg.core.objectives.nonlinear import Nonlinear
from jaxreg.core.objectives.passes import InPasses, Point
from jaxreg.core.solver import Iterate, Status
from jaxreg.core.solvers.evidence import Distances, Evidence, Record, irregular
from jaxreg.core.solvers.line_search import search
from jaxreg.core.solvers.secants import Secant, corrected, with_secant

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Vector

_STEPS_BETWEEN_MEASUREMENTS = 50


class Memory(NamedTuple):
    point: Point
    effects: Vector  # of a unit of each parameter on the predictions
    secants: tuple[Secant, ...]
    step: Vector
    record: Record


@dataclass(frozen=True)
class Lbfgs:
    steps: int
    tolerance: float = 1e-8

    @staticmethod
    def suits(objective: InPasses, _params: Vector) -> bool:
        return isinstance(objective, Nonlinear)

    def init(self, objective: Nonlinear, params: Vector) -> Iterate[Memory]:
        point, effects = objective.evaluate(params), objective.sensitivities(params)
        step = _direction(objective, point, effects, ())
        return _iterate(Memory(point, effects, (), step, Record(_evidence(objective, point, effects, step))))

    def step(self, objective: Nonlinear, iterate: Iterate[Memory], step: Array | int) -> Iterate[Memory]:
        before, effects, secants, direction, record = iterate.memory
        length, _, point = search(objective.evaluate, before, direction, is_convex=False, flatness=0.9)
        if not length and not secants:  # Not even the steepest way leads down.
            return _iterate(iterate.memory._replace(record=record._replace(idle_steps=sys.maxsize)))
        secants = with_secant(secants, before, point) if length else ()
        gain = -length * float(before.gradient @ direction)
        # Effects change along the way, and a verdict must rest on today's.
        if step % _STEPS_BETWEEN_MEASUREMENTS == 0 or record.latest.allows_optimum():
            effects = objective.sensitivities(point.params)
        direction = _direction(objective, point, effects, secants)
        record = record.after(_evidence(objective, point, effects, direction), gain)
        return _iterate(Memory(point, effects, secants, direction, record))

    def terminate(self, objective: Nonlinear, iterate: Iterate[Memory], step: Array | int) -> Status:
        return iterate.memory.record.verdict(self.tolerance, is_last=int(step) >= self.steps, patience=20)


def _direction(objective: Nonlinear, point: Point, effects: Vector, secants: tuple[Secant, ...]) -> Vector:
    inverse = (effects > 0) / nonzero(effects) ** 2
    if secants:
        step, change = secants[-1]
        inverse = inverse * (step @ change) / (change @ (inverse * change))
    else:
        inverse = inverse / (objective.typical_bend * len(inverse))
    return corrected(lambda gradient: -inverse * gradient, secants, point.gradient)


def _evidence(objective: Nonlinear, point: Point, effects: Vector, step: Vector) -> Evidence:
    """The gradient is tested a parameter at a time, each against its own effect."""
    by_the_penalty_alone = np.sqrt(float(objective.objective.ridge) / objective.typical_bend)
    gradient, move, size = (
        float(np.linalg.norm(each))
        for each in (point.gradient / nonzero(effects), step * effects, point.params * effects)
    )
    distances = Distances(gradient, move, size, 1.0, irregular(len(effects)) / nonzero(effects))
    return Evidence(objective, point, distances, is_determined=bool((effects > by_the_penalty_alone).all()))


def _iterate(memory: Memory) -> Iterate[Memory]:
    return Iterate(memory.point.params, memory.point.cost, np.nan, memory)
