"""Drive the compiled loop over many trials: in batches, on every core or device, and in short calls.

Between calls Python can draw progress, answer Ctrl-C, and drop the trials that have stopped.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxreg.core import loop
from jaxreg.core.algebra import power_of_two
from jaxreg.core.compiled import compiled
from jaxreg.core.objective import Differentiable
from jaxreg.core.objectives.on_device import DeviceRows
from jaxreg.core.solver import BatchedSolver, Solution, Status
from jaxreg.core.solvers.descent import Memory
from jaxreg.data.device_rows import round_up
from jaxreg.run import batch
from jaxreg.runtime import Runtime
from jaxreg.runtime.hosts import AXIS

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Indices, Matrix, PyTree

T = TypeVar("T")

_CALL_SECONDS, _FIRST_CALL_SECONDS = 0.15, 0.05
_COSTS_PER_CALL = 1 << 17
_LEAST_BATCH, _LEAST_THREAD_SECONDS = 4, 1.5e-6
# A smaller batch may have to be compiled, so one shrinks only after about this much work.
_WORTH_SHRINKING_SECONDS = 0.03


class Runs(NamedTuple):
    """What to run. Parts that differ between trials are marked by `batch.each`."""

    solver: BatchedSolver[Differentiable, Memory]
    objective: Differentiable
    start: PyTree


@dataclass(frozen=True)
class Job:
    """How to run it. Batches depend on these estimates and never on a clock, so results repeat to the bit."""

    runtime: Runtime
    step_seconds: float  # of one trial, roughly
    most_trials: int  # in one vmap
    record_every: int
    mesh: Mesh | None = None  # of the hosts, if they share the rows


class _Costs(NamedTuple):
    trials: Indices
    first_record: int
    costs: Matrix  # a row for each record


def drive(job: Job, runs: Runs, count: int, steps: int) -> Solution[Memory]:
    """Run `count` trials, of at most `steps` steps each."""
    devices = jax.local_devices() if job.mesh is None and count > 1 else jax.local_devices()[:1]
    threads = _threads(job, count, len(devices))
    rounds = math.ceil(count / (job.most_trials * threads))
    size = math.ceil(count / (rounds * threads))
    # Where spare lanes cost little, grids of like size share compiled code.
    lanes = round_up(size) if job.step_seconds < 1e-5 else size
    fractions = dict.fromkeys(range(0, count, size), 0.0)
    placed = [runs] if len(devices) == 1 else [_on_device(runs, device) for device in devices[:threads]]

    def run_from(first: int) -> _Batch:
        def show(step: int) -> None:
            fractions[first] = min(step / max(steps, 1), 1)
            job.runtime.show("Descending", sum(fractions.values()) / len(fractions))

        trials = np.arange(first, min(first + size, count))
        return _Batch(job, placed[first // size % len(placed)], trials, lanes).finish(show)

    return _gathered(job.runtime.map(run_from, fractions, threads), count)


@dataclass
class _Batch:
    """Trials under one vmap. The first lanes hold `trials`, and any others idle."""

    job: Job
    everything: Runs
    trials: Indices
    lanes: int
    step: int = 0
    left: list[tuple[Indices, Solution[Memory]]] = field(default_factory=list)  # trials that are done
    costs: list[_Costs] = field(default_factory=list)
    runs: Runs = field(init=False)  # of the lanes
    solution: Solution[Memory] = field(init=False)
    running: int = field(init=False)
    capacity: int = field(init=False)  # the most steps in a call
    stride: int = field(init=False)  # the steps in the next one
    may_shrink_at: int = field(init=False)

    def finish(self, show: Callable[[int], None]) -> _Batch:
        self._fill_lanes()
        solution = _start(self.runs, mesh=self.job.mesh)
        self._keep(solution._replace(status=self._idling(solution.status)))
        self.costs.append(_Costs(self.trials, 0, np.asarray(solution.iterate.cost)[None, : len(self.trials)]))
        try:
            while self.running and not self.job.runtime.interrupted:
                self._advance()
                show(self.step)
            show(np.iinfo(int).max)
        except KeyboardInterrupt:
            self.job.runtime.interrupted = True
        self.left.append((self.trials, batch.rows(batch.on_host(self.solution), slice(len(self.trials)))))
        return self

    def _fill_lanes(self) -> None:
        self.runs = batch.take(self.everything, np.resize(self.trials, self.lanes))
        seconds = self.job.step_seconds * self.lanes
        self.capacity = int(np.clip(_COSTS_PER_CALL // self.lanes, 64, 1 << 14))
        self.stride = int(np.clip(_FIRST_CALL_SECONDS / seconds, 1, self.capacity))
        self.may_shrink_at = self.step + int(_WORTH_SHRINKING_SECONDS / seconds)

    def _idling(self, status: Array) -> Array:
        return np.where(np.arange(self.lanes) < len(self.trials), status, Status.MAX_STEPS)

    def _keep(self, solution: Solution[Memory]) -> None:
        self.solution, self.running = solution, int(np.sum(np.asarray(solution.status) == Status.RUNNING))

    def _advance(self) -> None:
        may_shrink = self.step >= self.may_shrink_at
        if may_shrink and self.running <= self._half:
            self._shrink()
            return
        until = self.step + self.stride if may_shrink else min(self.step + self.stride, self.may_shrink_at)
        began, limits = time.perf_counter(), np.array([self.step, until, self._half * may_shrink])
        solution, costs = _advance(
            self.runs, self.solution, limits, capacity=self.capacity, mesh=self.job.mesh
        )
        reached, every = int(np.asarray(solution.steps).max()), self.job.record_every
        recorded = np.asarray(costs)[
            -(self.step + 1) % every : reached - self.step : every, : len(self.trials)
        ]
        self.costs.append(
            _Costs(self.trials, self.step // every + 1, recorded if every == 1 else recorded.copy())
        )
        self._keep(solution)
        self._pace(time.perf_counter() - began, reached - self.step)
        self.step = reached

    @property
    def _half(self) -> int:
        return power_of_two(self.lanes) // 2

    def _shrink(self) -> None:
        """Trials that have stopped leave, so that a slow one does not pay for them."""
        solution = batch.on_host(self.solution)
        is_running = np.asarray(solution.status[: len(self.trials)] == Status.RUNNING)
        staying, leaving = np.flatnonzero(is_running), np.flatnonzero(~is_running)
        self.left.append((self.trials[leaving], batch.rows(solution, leaving)))
        self.trials, self.lanes = self.trials[staying], power_of_two(len(staying))
        solution = batch.rows(solution, np.resize(staying, self.lanes))
        self._keep(solution._replace(status=self._idling(solution.status)))
        self._fill_lanes()

    def _pace(self, seconds: float, steps: int) -> None:
        if self.job.mesh is not None:  # All processes must make the same calls, so they go by the slowest.
            seconds = max(self.job.runtime.hosts.gather(lambda: seconds))
        fitting = steps * _CALL_SECONDS / max(seconds, 1e-9)
        self.stride = int(min(max(fitting, 1), 16 * self.stride, self.capacity))


def _threads(job: Job, count: int, devices: int) -> int:
    """XLA makes poor use of several cores within a step, so each core or device gets batches of its own."""
    if devices > 1 or job.mesh is not None:
        return min(devices, count)
    worthwhile = min(count // _LEAST_BATCH, int(count * job.step_seconds / _LEAST_THREAD_SECONDS))
    return max(min(job.runtime.spare_cores, worthwhile), 1)


def _on_device(runs: Runs, device: jax.Device) -> Runs:  # type: ignore[name-defined]
    """A computation runs where its arguments are."""
    return batch.map_parts(runs, batch.each, partial(jax.device_put, device=device))


def _gathered(batches: list[_Batch], count: int) -> Solution[Memory]:
    trials, solutions = zip(*(each for done in batches for each in done.left), strict=True)
    solution = batch.joined(solutions)
    if len(solutions) > len(batches):
        solution = batch.rows(solution, np.argsort(np.concatenate(trials)))
    pieces = [piece for done in batches for piece in done.costs]
    history = np.full((max(piece.first_record + len(piece.costs) for piece in pieces), count), np.nan)
    for own, first, costs in pieces:
        is_run = own[-1] - own[0] + 1 == len(own)
        history[first : first + len(costs), slice(own[0], own[-1] + 1) if is_run else own] = costs
    return solution._replace(history=history.T)


def _over_hosts(function: Callable[..., T], mesh: Mesh | None, *arguments: PyTree) -> T:
    """Each process computes on its own rows, and has all the rest."""
    if mesh is None:
        return function(*arguments)

    def is_rows(part: object) -> bool:
        return isinstance(part, DeviceRows)

    specs = jax.tree.map(lambda part: P(AXIS) if is_rows(part) else P(), arguments, is_leaf=is_rows)
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=P(), check_vma=False)(*arguments)


@compiled
def _start(runs: Runs, *, mesh: Mesh | None) -> Solution[Memory]:
    return _over_hosts(partial(batch.over_trials, lambda own: loop.start(*own)), mesh, runs)


@compiled
def _advance(
    runs: Runs, solution: Solution[Memory], limits: Array, *, capacity: int, mesh: Mesh | None
) -> tuple[Solution[Memory], Array]:
    def advance(runs: Runs, solution: Solution[Memory], limits: Array) -> tuple[Solution[Memory], Array]:
        def step_all(solution: Solution[Memory], step: Array) -> Solution[Memory]:
            return batch.over_trials(
                lambda own, at: loop.take_step(own.solver, own.objective, at, step), runs, solution
            )

        taken, until, fewest = limits
        return loop.advance(step_all, solution, taken, until, fewest, capacity)

    return _over_hosts(advance, mesh, runs, solution, limits)
