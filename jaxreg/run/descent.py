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
from jaxreg.errors import InputError, listing, option
from jaxreg.run import batch
from jaxreg.run.batch import each
from jaxreg.run.driver import Job, Runs, drive
from jaxreg.run.functions import blaming
from jaxreg.run.optimizers import EMPTY, defaults_of

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, PyTree, Vector
    from jaxreg.core.optimizer import Factory


class Stop(NamedTuple):
    steps: int
    is_open: bool
    epsilon: float | None = None


class Descended(NamedTuple):
    solution: Solution[Memory]
    learning_rate: Vector
    stable_rate: Vector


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

    def take(self, trials: Indices) -> Course:
        own = batch.rows((self.settings, self.curvature, self.at_the_limit), trials)
        return replace(
            self,
            objective=batch.take(self.objective, trials),
            settings=own[0],
            curvature=own[1],
            at_the_limit=own[2],
        )

    def at_rates(self, rates: Vector) -> Course:
        return replace(self, settings=self.settings | {"learning_rate": rates})


def descend(course: Course, stop: Stop, anneals: bool = False) -> Descended:
    if (optimizer := _optimizer(course)) is None:
        return _one_by_one(course, stop)
    rate = course.settings.get("learning_rate", course.curvature * np.nan)
    stable, is_unstable = rate * np.nan, None
    if course.is_quadratic and _is_sgd(course, optimizer):
        own_rate, stable = stable_rate(optimizer, course.curvature)
        is_unstable = each(own_rate >= stable * (1 - 1e-12))
        rate, stable = (
            (rate, stable * rate / own_rate) if "learning_rate" in course.settings else (own_rate, stable)
        )
    solver = Descent(
        replace(optimizer, settings=each(course.settings)),
        *stop,
        curvature=each(course.curvature),
        is_unstable=is_unstable,
        at_the_limit=int(Status.MAX_STEPS) if course.at_the_limit is None else each(course.at_the_limit),
        anneals=anneals,
    )
    solution = drive(course.job, Runs(solver, course.objective, course.start), len(rate), stop.steps)
    return Descended(solution, rate, stable)


def _optimizer(course: Course) -> Optimizer | None:
    """None if the factory branches on a setting in Python, so that the setting cannot be traced."""
    hosts = course.job.runtime.hosts
    optimizer = hosts.each(lambda: _traced(course))
    hosts.require_same(lambda: {"optimizer": "untraced" if optimizer is None else optimizer.recipe.digest})
    return optimizer


def _traced(course: Course) -> Optimizer | None:
    given = (*course.fixed, *course.settings, "**")
    if missing := [
        name
        for name, default in defaults_of(course.factory).items()
        if default is EMPTY and name not in given
    ]:
        raise InputError(
            f"{option('optimizer')} needs {listing(missing)}. Pass them as keywords, or pass it built"
        )
    with blaming("optimizer"):
        try:
            return Optimizer(
                recipe_of(course.factory, course.fixed, tuple(course.settings), course.start), course.settings
            )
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
    histories = [np.asarray(each.solution.history) for each in done]
    longest = max(history.shape[1] for history in histories)
    history = np.concatenate(
        [np.pad(each, ((0, 0), (0, longest - each.shape[1])), constant_values=np.nan) for each in histories]
    )
    # The optimizers' states may differ in kind.
    joined = batch.joined([_without_state(each) for each in done])
    rate = course.settings.get("learning_rate", joined.learning_rate)
    return Descended(
        joined.solution._replace(history=history), rate, joined.stable_rate * rate / joined.learning_rate
    )


def _without_state(descended: Descended) -> Descended:
    iterate = descended.solution.iterate
    iterate = iterate._replace(memory=iterate.memory._replace(optimizer=None, trained=None))
    return descended._replace(solution=descended.solution._replace(iterate=iterate, history=None))


def _is_sgd(course: Course, optimizer: Optimizer) -> bool:
    import optax

    if course.factory is optax.sgd:
        return not any(map(callable, course.fixed.values()))
    return is_sgd(optimizer, len(course.start))


def finished(solution: Solution[Memory]) -> Solution[None]:
    return Solution(solution.iterate._replace(memory=None), *solution[1:])  # type: ignore[arg-type]
