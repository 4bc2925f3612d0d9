"""Drive the core's loop over many trials: in batches, across devices, and in short calls.

Between calls Python can draw progress, answer Ctrl-C, and stop once every trial has.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxreg.core import descent
from jaxreg.core.descent import State, Stop
from jaxreg.data.threads import CORES
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.watch import Watch
from jaxreg.options import is_built_optimizer

_CALL_SECONDS = 0.15
_FIRST_CALL_WORK = 1e8
_COSTS_PER_CALL = 1 << 17
_LEAST_BATCH, _LEAST_THREAD_WORK = 4, 1500
_EVERYWHERE = P()


@dataclass(frozen=True)
class Method:
    """All that compiled code depends on, besides shapes."""

    objective: Callable[..., Any]  # (params, step, data, one trial's data) -> cost, gap
    optimizer: Any
    fixed: tuple[tuple[str, Any], ...] = ()  # the optimizer's keywords that are not traced
    mesh: Mesh | None = None  # spans "trials" or "hosts"
    data_spec: Any = _EVERYWHERE

    def bind(self, data: Any, lane: "Lane") -> tuple[descent.Objective, Any]:
        built = is_built_optimizer(self.optimizer)
        optimizer = self.optimizer if built else self.optimizer(**dict(self.fixed), **lane.settings)
        return lambda params, step: self.objective(params, step, data, lane.data), optimizer


class Lane(NamedTuple):
    """What differs between trials. On the host, each array has a row for each."""

    settings: dict[str, Any]
    data: Any
    tolerance: Any


class Runs(NamedTuple):
    params: Any
    status: Any
    steps: Any
    cost: Any
    history: Any


@dataclass(frozen=True)
class Job:
    method: Method
    data: Any
    stop: Stop
    record_every: int
    work: float  # multiplications in one step of one trial, roughly
    batch: int  # trials in one vmap on one device
    watch: Watch
    hosts: Hosts


@cache
def trial_mesh() -> Mesh | None:
    return Mesh(np.array(jax.local_devices()), ("trials",)) if jax.local_device_count() > 1 else None


def run(job: Job, params: Any, lanes: Lane) -> Runs:
    """Run one trial for each row of `params` and `lanes`."""
    count = len(lanes.tolerance)
    if count > 1 and job.method.mesh is None and (mesh := trial_mesh()):
        data = jax.device_put(job.data, NamedSharding(mesh, P()))
        job = replace(job, method=replace(job.method, mesh=mesh), data=data)
    # XLA makes poor use of several cores within a step, so each core gets batches of its own.
    threads = cpu_threads() if job.method.mesh is None else 1
    threads = max(min(threads, count // _LEAST_BATCH, int(count * job.work / _LEAST_THREAD_WORK)), 1)
    devices = _trial_devices(job.method)
    batches = -(-count // (job.batch * devices * threads)) * threads
    size = -(-count // (batches * devices))
    # Where spare lanes cost little, grids of like size share compiled code.
    size = (round_up(size) if job.work < 1e4 else size) * devices
    fractions = dict.fromkeys(range(0, count, size), 0.0)

    def run_from(first: int) -> Runs:
        def show(fraction: float) -> None:
            fractions[first] = fraction
            job.watch.show("Descending", sum(fractions.values()) / len(fractions))

        rows = np.minimum(np.arange(first, first + size), count - 1)
        return _run_batch(job, _rows(params, rows), _rows(lanes, rows), show)

    try:
        return _join(job.watch.map(run_from, fractions, threads), count)
    except jax.errors.JAXTypeError:
        if not lanes.settings:
            raise
        return _run_untraced(job, params, lanes)


def cpu_threads() -> int:
    """How many runs may go side by side. Runs that each take every device must not."""
    return CORES if jax.default_backend() == "cpu" and trial_mesh() is None else 1


def round_up(count: int, bits: int = 3) -> int:
    """To a few significant bits, so that there are few shapes to compile for."""
    unit = 1 << max(count.bit_length() - bits, 0)
    return -(-count // unit) * unit


def _run_untraced(job: Job, params: Any, lanes: Lane) -> Runs:
    """Some optimizers branch on a setting in Python. Each trial then compiles with its own values."""
    runs = []
    for trial in range(len(lanes.tolerance)):
        fixed = tuple((name, float(values[trial])) for name, values in lanes.settings.items())
        single = replace(job, method=replace(job.method, fixed=job.method.fixed + fixed))
        runs.append(run(single, *_rows((params, lanes._replace(settings={})), [trial])))
    return _join(runs, len(runs))


def _run_batch(job: Job, params: Any, lanes: Lane, show: Callable[[float], None]) -> Runs:
    size = len(lanes.tolerance)
    capacity = int(np.clip(_COSTS_PER_CALL // size, 64, 1 << 14))
    count = int(np.clip(_FIRST_CALL_WORK / (job.work * size), 1, capacity))
    done, pieces = 0, [np.empty((0, size))]
    reached: Any = (params, np.full(size, descent.RUNNING), np.zeros(size, int), np.full(size, np.nan))
    try:
        state = None if job.watch.interrupted else _start(job.method, params, job.data, lanes)
        while (reached[1] == descent.RUNNING).any() and not job.watch.interrupted:
            began = time.perf_counter()
            state, costs, taken = _advance(job.method, capacity, state, job.data, lanes, job.stop, count)
            costs = np.asarray(costs)[: np.asarray(taken).max()]
            pieces.append(costs[-done % job.record_every :: job.record_every].copy())
            reached = (state.params, np.asarray(state.status), state.step, state.cost)
            done += len(costs)
            # All processes must make the same calls, so they pace themselves by the slowest.
            seconds = max(job.hosts.gather(partial(_since, began)))
            count = int(np.clip(count * min(_CALL_SECONDS / seconds, 16), 1, capacity))
            show(done / (job.stop.steps + 1))
        show(1)
    except KeyboardInterrupt:
        job.watch.interrupted = True
    params, status, steps, cost = jax.tree.map(np.asarray, reached)
    return Runs(params, status, steps, cost, np.concatenate(pieces).T)


def _since(began: float) -> float:
    return max(time.perf_counter() - began, 1e-9)


def _rows(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def _join(runs: list[Runs], count: int) -> Runs:
    if len(runs) == 1:
        return _rows(runs[0], slice(count))
    ends = np.cumsum([len(each.cost) for each in runs])
    history = np.full((ends[-1], max(each.history.shape[1] for each in runs)), np.nan, order="F")
    for each, end in zip(runs, ends, strict=True):
        history[end - len(each.cost) : end, : each.history.shape[1]] = each.history
    joined = jax.tree.map(lambda *leaves: np.concatenate(leaves), *(each[:-1] for each in runs))
    return _rows(Runs(*joined, history), slice(count))  # type: ignore[call-arg]


def _trial_devices(method: Method) -> int:
    return 1 if method.mesh is None else method.mesh.shape.get("trials", 1)


def _sharded(method: Method, function: Callable[..., Any], extra: int, out_specs: Callable[[P], Any]) -> Any:
    """Give each device its own trials, and so its own loop: none waits for another at each step."""
    if method.mesh is None:
        return function
    trials = P("trials") if _trial_devices(method) > 1 else P()
    in_specs = (trials, method.data_spec, trials, *[P()] * extra)
    return jax.shard_map(
        function, mesh=method.mesh, in_specs=in_specs, out_specs=out_specs(trials), check_vma=False
    )


def _firmly_typed(tree: Any) -> Any:
    """A weak type that hardens in the loop would compile the next call again."""
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype) if jax.typeof(leaf).weak_type else leaf, tree)


@partial(jax.jit, static_argnums=0)
def _start(method: Method, params: Any, data: Any, lanes: Lane) -> State:
    def start_all(params: Any, data: Any, lanes: Lane) -> State:
        states = jax.vmap(lambda point, lane: descent.start(*method.bind(data, lane), point))(params, lanes)
        return _firmly_typed(states)

    return _sharded(method, start_all, 0, lambda trials: trials)(params, data, lanes)


@partial(jax.jit, static_argnums=(0, 1))
def _advance(
    method: Method, capacity: int, state: State, data: Any, lanes: Lane, stop: Stop, count: int
) -> tuple[State, Any, Any]:
    def advance_all(state: State, data: Any, lanes: Lane, stop: Stop, count: Any) -> tuple[State, Any, Any]:
        def step_one(state: State, lane: Lane) -> tuple[State, Any]:
            return descent.step(*method.bind(data, lane), stop._replace(tolerance=lane.tolerance), state)

        step_all = jax.vmap(step_one)
        state, costs, taken = descent.advance(lambda state: step_all(state, lanes), state, count, capacity)
        return state, costs, taken[None]

    sharded = _sharded(method, advance_all, 2, lambda trials: (trials, P(None, *trials), trials))
    return sharded(state, data, lanes, stop, count)
