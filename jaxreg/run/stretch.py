"""Advance one batch of trials, in calls short enough for Python to draw progress and answer Ctrl-C."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from jaxreg.core.algebra import power_of_two
from jaxreg.core.solver import Status
from jaxreg.run import batch, programs
from jaxreg.run.ledger import Entry, Page
from jaxreg.run.programs import Form, Runs, State
from jaxreg.runtime import Runtime

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Matrix

_CALL_SECONDS, _FIRST_CALL_SECONDS = 0.15, 0.05
_COSTS_PER_CALL = 1 << 17
# A smaller batch may have to be compiled, so one shrinks only after about this much work.
_WORTH_SHRINKING_SECONDS = 0.03
_LONGEST_BURST, _BURST_SECONDS = 16, 0.1


@dataclass(frozen=True)
class Job:
    """How to run trials. Batches depend on these estimates, not on a clock, so results repeat to the bit."""

    runtime: Runtime
    page: Page
    step_seconds: float  # of one trial on a CPU, roughly
    most_trials: int  # in one batch
    record_every: int
    mesh: Mesh | None = None  # of the hosts, if they share the rows
    in_turn: bool = False  # if a vmap would gain nothing


class Stretch(NamedTuple):
    """Some trials, from one step to another."""

    trials: Indices
    state: State
    first_record: int
    costs: tuple[Matrix, ...]  # pieces, with a row for each record

    @property
    def step(self) -> int:
        return int(np.asarray(self.state.solution.steps).max())

    @property
    def is_running(self) -> np.ndarray:
        return np.asarray(self.state.solution.status) == Status.RUNNING


@dataclass(frozen=True)
class Batch:
    """The first lanes hold `trials`, and any others idle."""

    job: Job
    everything: Runs
    trials: Indices
    lanes: int
    before: State | None  # of the trials, if they have begun

    def run(self, until: int, page: Page, show: Callable[[int], None]) -> Stretch:
        """To step `until`, or until so many have stopped that the rest had better go on without them."""
        page = page.under(f"{self.trials[0]} and {len(self.trials) - 1} more, {self._first_step} to {until}")
        if (entry := page.read()) is None:
            page.write(partial(_as_entry, stretch := self._begun()))
        else:
            stretch = self._from_entry(entry)
        stride = int(np.clip(_FIRST_CALL_SECONDS / self._step_seconds, 1, self._form.capacity))
        try:
            while self._goes_on(stretch, until):
                began, step = time.perf_counter(), stretch.step
                stretch = self._advanced(stretch, min(step + stride, until))
                page.write(partial(_as_entry, stretch))
                stride = self._paced(stride, time.perf_counter() - began, stretch.step - step)
                show(stretch.step)
        except KeyboardInterrupt:
            self.job.runtime.interrupted = True
        return stretch._replace(state=batch.rows(batch.on_host(stretch.state), slice(len(self.trials))))

    @cached_property
    def _runs(self) -> Runs:
        return batch.take(self.everything, np.resize(self.trials, self.lanes))

    @cached_property
    def _first_step(self) -> int:
        return 0 if self.before is None else int(self.before.solution.steps[0])

    @property
    def _step_seconds(self) -> float:
        return self.job.step_seconds * (len(self.trials) if self.job.in_turn else self.lanes)

    @cached_property
    def _form(self) -> Form:
        capacity = int(np.clip(_COSTS_PER_CALL // self.lanes, 64, 1 << 14))
        return Form(capacity, burst_of(self._step_seconds), self.job.in_turn, self.job.mesh)

    @cached_property
    def _may_shrink_at(self) -> int:
        return self._first_step + int(_WORTH_SHRINKING_SECONDS / self._step_seconds)

    def _fewest(self, step: int) -> int:
        """In a vmap, a slow trial pays for those that have stopped."""
        may_shrink = step >= self._may_shrink_at and not self.job.in_turn
        return power_of_two(self.lanes) // 2 * may_shrink

    def _goes_on(self, stretch: Stretch, until: int) -> bool:
        step = stretch.step
        return (
            step < until
            and stretch.is_running.sum() > self._fewest(step)
            and not self.job.runtime.interrupted
        )

    def _begun(self) -> Stretch:
        count = len(self.trials)
        if self.before is None:
            state = programs.start(self._runs, mesh=self.job.mesh)
            first_record, costs = 0, [np.asarray(state.solution.iterate.cost)[None, :count]]
        else:
            state = batch.rows(self.before, np.resize(np.arange(count), self.lanes))
            first_record, costs = self._first_step // self.job.record_every + 1, [np.empty((0, count))]
        status = np.where(np.arange(self.lanes) < count, state.solution.status, Status.MAX_STEPS)
        state = state._replace(solution=state.solution._replace(status=status))
        return Stretch(self.trials, state, first_record, tuple(costs))

    def _advanced(self, stretch: Stretch, until: int) -> Stretch:
        step, every = stretch.step, self.job.record_every
        if step < self._may_shrink_at and not self.job.in_turn:
            until = min(until, self._may_shrink_at)
        limits = np.array([step, until, self._fewest(step)])
        state, costs = programs.advance(self._runs, stretch.state, limits, form=self._form)
        stretch = stretch._replace(state=state)
        recorded = np.asarray(costs)[-(step + 1) % every : stretch.step - step : every, : len(self.trials)]
        return stretch._replace(costs=(*stretch.costs, recorded if every == 1 else recorded.copy()))

    def _paced(self, stride: int, seconds: float, steps: int) -> int:
        if self.job.mesh is not None:  # All processes must make the same calls, so they go by the slowest.
            seconds = max(self.job.runtime.hosts.gather(lambda: seconds))
        fitting = steps * _CALL_SECONDS / max(seconds, 1e-9)
        return int(min(max(fitting, 1), 16 * stride, self._form.capacity))

    def _from_entry(self, entry: Entry) -> Stretch:
        like = self.before or programs.shape_of_state(self._runs, self.job.mesh)
        return Stretch(self.trials, batch.from_arrays(entry, like), int(entry["first"]), (entry["costs"],))


def burst_of(step_seconds: float) -> int:
    """An accelerator returns to its host at each look at the stop rule. A CPU has no such journey."""
    if jax.default_backend() == "cpu":
        return 1
    return min(power_of_two(int(_BURST_SECONDS / step_seconds)), _LONGEST_BURST)


def _as_entry(stretch: Stretch) -> Entry:
    history = {"first": np.array(stretch.first_record), "costs": np.concatenate(stretch.costs)}
    return batch.as_arrays(stretch.state) | history
