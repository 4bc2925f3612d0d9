"""Deal many trials into batches, on every core or device, and gather what comes of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jaxreg.core.algebra import power_of_two, round_up
from jaxreg.core.solver import Status
from jaxreg.run import batch
from jaxreg.run.ledger import Page
from jaxreg.run.programs import Runs, State
from jaxreg.run.stretch import Batch, Job, Stretch
from jaxreg.runtime.threads import CORES, reduce_in_parallel

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Matrix

_LEAST_BATCH, _LEAST_THREAD_SECONDS = 4, 1.5e-6
_COSTS_WORTH_A_THREAD = 1 << 18


class Leg(NamedTuple):
    """A part of the way, for a descent that pauses. Every trial takes the first."""

    until: int
    is_taken: Mask  # by each trial


def legs_of(legs: Sequence[Leg], trials: Indices) -> tuple[Leg, ...]:
    return tuple(Leg(until, is_taken[trials]) for until, is_taken in legs)


def drive(job: Job, runs: Runs, count: int, steps: int, legs: Sequence[Leg] = ()) -> State:
    """Run `count` trials, of at most `steps` steps each."""
    driver = _Driver(job, job.page.turn(), _placed(runs, job, count), count, steps)
    first, *later = legs or [Leg(steps, np.ones(count, bool))]
    stretches = driver.run(np.arange(count), None, first.until)
    state = _latest(stretches, count)
    for until, is_taken in later:
        if len(trials := np.flatnonzero(is_taken & (state.solution.status == Status.RUNNING))):
            stretches += driver.run(trials, batch.rows(state, trials), until)
            state = _latest(stretches, count)
    return state._replace(solution=state.solution._replace(history=_history(stretches, count)))


@dataclass(frozen=True)
class _Driver:
    job: Job
    page: Page
    placed: list[Runs]  # on each device that takes part
    count: int
    steps: int

    def run(self, trials: Indices, before: State | None, until: int) -> list[Stretch]:
        threads = self._threads(len(trials))
        size, lanes = self._deal(len(trials), threads, until)
        fractions = dict.fromkeys(range(0, len(trials), size), 0.0)

        def run_from(first: int) -> list[Stretch]:
            def show(step: int) -> None:
                fractions[first] = min(step / max(self.steps, 1), 1)
                self.job.runtime.show("Descending", sum(fractions.values()) / len(fractions))

            own, runs = slice(first, first + size), self.placed[first // size % len(self.placed)]
            stretches = list(
                self._shrinking(
                    Batch(self.job, runs, trials[own], lanes, batch.rows(before, own)), until, show
                )
            )
            fractions[first] = min(until / max(self.steps, 1), 1)
            return stretches

        return list(chain(*self.job.runtime.map(run_from, fractions, threads)))

    def _shrinking(self, trials: Batch, until: int, show: Callable[[int], None]) -> Iterator[Stretch]:
        """Trials that have stopped leave, so that a slow one does not pay for them."""
        while True:
            yield (stretch := trials.run(until, self.page, show))
            staying = np.flatnonzero(stretch.is_running)
            if not len(staying) or stretch.step >= until or self.job.runtime.interrupted:
                return
            before, lanes = batch.rows(stretch.state, staying), power_of_two(len(staying))
            trials = replace(trials, trials=stretch.trials[staying], lanes=lanes, before=before)

    def _threads(self, count: int) -> int:
        """XLA makes poor use of several cores within a step, so each core or device gets its own batches."""
        job = self.job
        if len(self.placed) > 1 or job.mesh is not None:
            return min(len(self.placed), count)
        cores, worthwhile = job.runtime.spare_cores, int(count * job.step_seconds / _LEAST_THREAD_SECONDS)
        if not job.in_turn:
            return max(min(cores, count // _LEAST_BATCH, worthwhile), 1)
        # Three trials on two cores end sooner if they share them than if one waits.
        return max(min(count if count < 2 * cores else cores, worthwhile), 1)

    def _deal(self, count: int, threads: int, until: int) -> tuple[int, int]:
        """The trials of a batch, and its lanes. A checkpoint keeps its own, whatever the cores are now."""
        job = self.job
        rounds = math.ceil(count / (job.most_trials * threads))
        size = lanes = math.ceil(count / (rounds * threads))
        if job.in_turn:  # A spare lane costs nothing, so one program serves every leg.
            lanes = min(power_of_two(self.count), job.most_trials)
        elif job.step_seconds < 1e-5:  # It costs little, and grids of like size then share a program.
            lanes = round_up(size)
        dealt = self.page.under(until).recall(lambda: {"size": np.array(size), "lanes": np.array(lanes)})
        return int(dealt["size"]), int(dealt["lanes"])


def _placed(runs: Runs, job: Job, count: int) -> list[Runs]:
    """A computation runs where its arguments are."""
    devices = jax.local_devices()[: count if job.mesh is None else 1]
    if len(devices) == 1:
        return [runs]
    return [batch.map_parts(runs, batch.each, partial(jax.device_put, device=device)) for device in devices]


def _latest(stretches: list[Stretch], count: int) -> State:
    """Of each trial."""
    state, trials = batch.joined([each.state for each in stretches]), [each.trials for each in stretches]
    if sum(map(len, trials)) == count:
        return state
    last = np.zeros(count, int)
    np.maximum.at(last, np.concatenate(trials), np.arange(len(state.solution.status)))
    return batch.rows(state, last)


def _history(stretches: list[Stretch], count: int) -> Matrix:
    """Most of the time goes on fresh pages of memory, so each core fills some of the records."""
    history = np.empty((max(each.first_record + sum(map(len, each.costs)) for each in stretches), count))

    def fill(start: int) -> None:
        own = history[start : start + length]
        own[:] = np.nan
        for trials, _, record, pieces in stretches:
            is_run = trials[-1] - trials[0] + 1 == len(trials)
            columns = slice(trials[0], trials[-1] + 1) if is_run else trials
            for costs in pieces:
                inside, at = (
                    costs[max(start - record, 0) : max(start + length - record, 0)],
                    max(record - start, 0),
                )
                own[at : at + len(inside), columns] = inside
                record += len(costs)

    length = max(-(-len(history) // CORES), _COSTS_WORTH_A_THREAD // count, 1)
    reduce_in_parallel(fill, range(0, len(history), length), lambda *_: None)
    return history.T
