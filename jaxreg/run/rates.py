"""Choose learning rates where the user gave none: by theory for plain descent, and else by trying some."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.solver import Status
from jaxreg.run.descent import Course, Descended, Stop, descend
from jaxreg.run.grid import LADDER_RUNGS
from jaxreg.run.optimizers import EMPTY, accepts, defaults_of
from jaxreg.run.options import Options

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Vector

_PILOT_STEPS = 100


class Scales(NamedTuple):
    """What a good rate depends on."""

    least_curvature: Vector
    greatest_curvature: Vector  # that a step may meet
    distance: float  # that a parameter may have to travel


def descend_at_good_rates(
    course: Course, options: Options, rungs: Indices | None, scales: Scales
) -> Descended:
    import optax

    stop = Stop(
        options.step_limit, options.steps is None, None if options.epsilon is None else float(options.epsilon)
    )
    if "learning_rate" in (*course.settings, *course.fixed) or not accepts(course.factory, "learning_rate"):
        return descend(course, stop)
    if course.factory is optax.sgd:
        rates, limit = _by_theory(course, scales)
        return descend(course.at_rates(rates if rungs is None else ladder(limit)[rungs]), stop)
    if rungs is not None:
        best = _by_trial(course.take(np.flatnonzero(rungs == 0)), scales, stop)
        return descend(course.at_rates(ladder(3 * best.max())[rungs]), stop)
    if _has_own_rate(course, stop):
        return descend(course, stop)
    # At a constant rate, many optimizers circle the optimum for ever.
    return descend(course.at_rates(_by_trial(course, scales, stop)), stop, anneals=stop.is_open)


def plain_rate(least_curvature: Vector, greatest_curvature: Vector) -> Vector:
    """2/(μ + L) is fastest, but near 2/L the steepest direction would ring on and hide all progress."""
    return 2 / (greatest_curvature + np.maximum(least_curvature, greatest_curvature / 20))


def ladder(limit: float) -> Vector:
    """Rates …, 0.1, 0.3, 1, 3, … whose last is the first above `limit`."""
    decade = math.floor(math.log10(limit))
    powers = range(decade - LADDER_RUNGS, decade + 2)
    rates = np.array([float(f"{digit}e{power}") for power in powers for digit in (1, 3)])
    return rates[: np.searchsorted(rates, limit, side="right") + 1][-LADDER_RUNGS:]


def _by_theory(course: Course, scales: Scales) -> tuple[Vector, float]:
    """Each trial's best rate, and the limit of them all."""
    least, greatest, _ = scales
    if "momentum" in course.settings or course.fixed.get("momentum") is not None:
        return 1 / greatest, 4 / greatest.min()
    return plain_rate(least, greatest), 2 / greatest.min()


def _has_own_rate(course: Course, stop: Stop) -> bool:
    """A default rate suits some units only, so it does not do for a run that is to converge.

    A default of None may mean that a line search finds the step, or only that no rate is applied.
    """
    default = defaults_of(course.factory).get("learning_rate", EMPTY)
    if default is not None:
        return default is not EMPTY and not stop.is_open
    (_, cost, *_), status, _, history = _pilot(course.take(np.array([0])), _PILOT_STEPS).solution
    costs = np.asarray(history)[0]
    return bool(status != Status.DIVERGED and cost <= np.nanmin(costs) + 1e-9 * abs(costs[0]))


def _by_trial(course: Course, scales: Scales, stop: Stop) -> Vector:
    """For each trial, the rate that gets furthest in a short run.

    A step may grow with the gradient, with the parameters or with neither, so there is a ladder for each.
    """
    tops = [1 / scales.greatest_curvature.min(), 1.0, scales.distance or 1.0]
    rates, count = np.unique([ladder(top) for top in tops]), len(course.curvature)
    candidates = course.take(np.arange(count).repeat(len(rates))).at_rates(np.tile(rates, count))
    solution = _pilot(candidates, min(_PILOT_STEPS, stop.steps)).solution
    heights = np.where(np.isnan(solution.iterate.gap), solution.iterate.cost, solution.iterate.gap)
    heights = np.where(solution.status == Status.DIVERGED, np.inf, heights)
    heights = np.where(solution.status == Status.CONVERGED, -np.inf, heights)
    return rates[np.lexsort([each.reshape(count, -1) for each in (solution.steps, heights)])[:, 0]]


def _pilot(course: Course, steps: int) -> Descended:
    job = replace(course.job, record_every=1)
    return descend(replace(course, job=job, watch=None, legs=()), Stop(steps, is_open=True))
