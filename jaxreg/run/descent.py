"""Set the descent solver up for a group of trials, on the summary or on rows alike."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jaxreg.core.objective import Differentiable
from jaxreg.core.optimizer import Optimizer, is_sgd, recipe_of, stable_rate
from jaxreg.core.solver import Solution, Status
from jaxreg.core.solvers.descent import Descent, Memory
from jaxreg.core.watch import Watch
from jaxreg.errors import InputError, listing, option
from jaxreg.run import batch
from jaxreg.run.batch import each
from jaxreg.run.driver import Leg, drive, legs_of
from jaxreg.run.functions import blaming
from jaxreg.run.optimizers import EMPTY, defaults_of
from jaxreg.run.programs import Runs
from jaxreg.run.stretch import Job

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Indices, PyTree, Vector
    from jaxreg.core.optimizer import Factory


class Stop(NamedTuple):
    steps: int
    is_open: bool
    epsilon: float | None = None


class Descended(NamedTuple):
    solution: Solution[Memory]
    learning_rate: Vector
    stable_rate: Vector
    curve: Array | None  # of held-out errors


@dataclass(frozen=True)
class Course:
    """Trials that are ready to descend, but for their rates. Each array has an entry for each."""

    job: Job
    objective: Differentiable
    start: PyTree
    factory: Factory
    fixed: Mapping[str, object]
    settings: dict[str, Vector]
    curvature: Vector  # L
    is_quadratic: bool = False
    at_the_limit: Indices | None = None  # the status of a trial that runs out of steps, if not "max_steps"
    watch: Watch | None = None
    legs: tuple[Leg, ...] = ()

    def take(self, trials: Indices) -> Course:
        return replace(
            self,
            objective=batch.take(self.objective, trials),
            settings=batch.rows(self.settings, trials),
            curvature=self.curvature[trials],
            at_the_limit=batch.rows(self.at_the_limit, trials),
            watch=batch.take(self.watch, trials),
            legs=legs_of(self.legs, trials),
        )

    def at_rates(self, rates: Vector) -> Course:
        return replace(self, settings=self.settings | {"learning_rate": rates})


def descend(course: Course, stop: Stop, anneals: bool = False) -> Descended:
    if (optimizer := _optimizer(course)) is None:
        return _one_by_one(course, stop)
    is_theory_known = course.is_quadratic and _is_sgd(course, optimizer)
    rate, stable = _rate_and_limit(course, optimizer, is_theory_known)
    solver = Descent(
        replace(optimizer, settings=each(course.settings)),
        *stop,
        curvature=each(course.curvature),
        is_unstable=each(rate >= stable * (1 - 1e-12)) if is_theory_known else None,
        at_the_limit=int(Status.MAX_STEPS) if course.at_the_limit is None else each(course.at_the_limit),
        anneals=anneals,
    )
    runs = Runs(solver, course.objective, course.start, course.watch)
    solution, curve = drive(course.job, runs, len(rate), stop.steps, course.legs)
    return Descended(solution, rate, stable, curve)


def _rate_and_limit(course: Course, optimizer: Optimizer, is_theory_known: bool) -> tuple[Vector, Vector]:
    """NaN where there is none. A factory may scale the rate that it is given, and both are in its terms."""
    unknown = np.full_like(course.curvature, np.nan)
    effective, limit = stable_rate(optimizer, course.curvature) if is_theory_known else (unknown, unknown)
    rate = course.settings.get("learning_rate", effective)
    return rate, limit * (rate / effective)


def _optimizer(course: Course) -> Optimizer | None:
    """None if the factory branches on a setting in Python, so that the setting cannot be traced."""
    hosts = course.job.runtime.hosts
    optimizer = hosts.each(lambda: _traced(course))
    digest = {"optimizer": "untraced" if optimizer is None else optimizer.recipe.digest}
    hosts.require_same(digest.copy)
    course.job.page.turn().require_same(digest.copy)
    return optimizer


def _traced(course: Course) -> Optimizer | None:
    required = [name for name, default in defaults_of(course.factory).items() if default is EMPTY]
    if missing := [name for name in required if name not in (*course.fixed, *course.settings, "**")]:
        raise InputError(
            f"{option('optimizer')} needs {listing(missing)}. Pass them as keywords, or pass it built"
        )
    with blaming("optimizer"):
        try:
            recipe = recipe_of(course.factory, course.fixed, tuple(course.settings), course.start)
            return Optimizer(recipe, course.settings)
        except jax.errors.JAXTypeError:
            if not course.settings:
                raise
            return None


def _one_by_one(course: Course, stop: Stop) -> Descended:
    """Each trial compiles with its own values."""
    done = []
    for trial in range(len(course.curvature)):
        single = course.take(np.array([trial]))
        numbers = {name: float(values[0]) for name, values in single.settings.items()}
        done.append(descend(replace(single, fixed={**course.fixed, **numbers}, settings={}), stop))
    records = max(np.asarray(each.solution.history).shape[1] for each in done)
    solution, effective, limit, curve = batch.joined([_comparable(each, records) for each in done])
    rate = course.settings.get("learning_rate", effective)
    return Descended(solution, rate, limit * (rate / effective), curve)


def _comparable(descended: Descended, records: int) -> Descended:
    """With a history of this length, and without the optimizer's state, which may differ in kind."""
    iterate, status, steps, history = descended.solution
    assert history is not None
    iterate = iterate._replace(memory=iterate.memory._replace(optimizer=None, trained=None))
    history = np.pad(history, ((0, 0), (0, records - history.shape[1])), constant_values=np.nan)
    return descended._replace(solution=Solution(iterate, status, steps, history))


def _is_sgd(course: Course, optimizer: Optimizer) -> bool:
    import optax

    if course.factory is optax.sgd:
        return not any(map(callable, course.fixed.values()))
    return is_sgd(optimizer, len(course.start))


def finished(solution: Solution[Memory]) -> Solution[None]:
    return Solution(solution.iterate._replace(memory=None), *solution[1:])  # type: ignore[arg-type]
