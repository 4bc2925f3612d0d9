"""Descent on the rows themselves, for other losses, a user's own model, and minibatches."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import PartitionSpec as P

from jaxreg.core import descent
from jaxreg.core.model import squared_loss
from jaxreg.core.rows import RowCost, Rows
from jaxreg.engine import trials
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.landscape import Landscape, landscapes
from jaxreg.engine.on_summary import gap_tolerance
from jaxreg.engine.probe import probe
from jaxreg.engine.problem import Problem
from jaxreg.engine.row_data import ROWS_SPEC, block_rows, host_mesh, scaled_rows
from jaxreg.engine.runner import Job, Lane, Method, Runs, run
from jaxreg.engine.trials import Trials
from jaxreg.engine.watch import Watch
from jaxreg.errors import InputError
from jaxreg.inputs.dataset import Batch
from jaxreg.options import Options

_BATCH = 64
_WARM_UP_EPOCHS, _WARM_UP_STEPS = 2, 2000


def line_search_lbfgs() -> Any:
    """L-BFGS, with a search long enough to find a step that is many powers of ten from the first try."""
    search = optax.scale_by_zoom_linesearch(max_linesearch_steps=60, initial_guess_strategy="one")
    return optax.lbfgs(linesearch=search)


@dataclass(frozen=True)
class RowDescent:
    """One set of options, on rows of a batch that is held in memory."""

    options: Options
    batch: Batch
    hosts: Hosts
    watch: Watch

    @property
    def cost(self) -> RowCost:
        loss, model = _hashable(self.options.loss or squared_loss), _hashable(self.options.model)
        return RowCost(loss, model, self.options.intercept, hosts="hosts" if self.hosts.count > 1 else None)

    def descend(self, problem: Problem, lanes: dict[str, Any], rows: Any) -> Iterator[Trials]:
        options = self.options
        is_free = trials.leaves_all_to_library(options, lanes)
        may_whiten = is_free and options.scale == "auto" and options.model is None
        for landscape in landscapes(problem, lanes["l2"], may_whiten=may_whiten):
            if landscape.stretch is None or len(np.unique(lanes["l2"])) == 1:
                yield self._descend(landscape, lanes, rows)
                continue
            for l2 in np.unique(lanes["l2"]):  # Each penalty whitens the rows in its own way.
                chosen = np.flatnonzero(lanes["l2"] == l2)
                (single,) = landscapes(problem, lanes["l2"][chosen], may_whiten=may_whiten)
                yield self._descend(replace(single, trials=chosen), lanes, rows)

    def held_out_errors(self, problem: Problem, done: Trials, rows: Any) -> tuple[Any, Any]:
        """The mean loss of each trial on `rows`, and for a user's model its mean squared error."""
        design, cost, params = problem.design, self.cost, done.runs.params
        if done.scaling is None:
            params = done.coefficients + design.origin[-1] * np.eye(1, done.coefficients.shape[1])
            data, cost = self._blocks(design, rows, lambda X: X), replace(cost, intercept=True)
            return self._evaluate(cost, params, data), None
        data = self._blocks(design.uncentred(), rows, done.scaling.apply)
        return tuple(self._evaluate(each, params, data) for each in (cost, _squared_error(cost)))

    def _blocks(self, design: Any, rows: Any, scale: Callable[[Any], Any], **layout: Any) -> Rows:
        scaled = self.hosts.each(lambda: scaled_rows(design, self.batch, rows, scale))
        return block_rows(*scaled, self.hosts, **layout)

    def _evaluate(self, cost: RowCost, params: Any, data: Rows, ridge: Any = None) -> Any:
        ridge = np.zeros(len(jax.tree.leaves(params)[0])) if ridge is None else ridge
        return np.asarray(_costs(cost, host_mesh(self.hosts), params, data, ridge))

    def _descend(self, landscape: Landscape, lanes: dict[str, Any], rows: Any) -> Trials:
        problem, options, cost = landscape.problem, self.options, self.cost
        lanes = {name: values[landscape.trials] for name, values in lanes.items()}
        ridge, count = landscape.quadratic.ridge, len(landscape.trials)
        is_minibatch = options.batch_size is not None and options.batch_size < problem.summary.rows
        layout = {"batch_size": options.batch_size, "seed": options.seed} if is_minibatch else {}
        if options.model is None:
            scaling, start = None, np.zeros(len(landscape.axes))
            data = self._blocks(problem.design, rows, landscape.scale_rows, **layout)
            if landscape.stretch is not None:
                data = data._replace(penalty=(problem.axes * landscape.stretch[0]).T)
        else:
            scaling, start = problem.scaling(), _as_floats(options.init)
            data = self._blocks(problem.design.uncentred(), rows, scaling.apply, **layout)

        bend, reference, slope = np.max(self.hosts.gather(partial(probe, cost, start, data)), axis=0)
        greatest = bend * (landscape.curvature[1] if options.model is None else np.full(count, slope)) + ridge
        size = problem.size_y if options.model is None else 1.0
        parameters = sum(leaf.size for leaf in jax.tree.leaves(start))
        # A minibatch's own curvature is greater, by up to parameters / batch_size times.
        safe = greatest * (1 + parameters / (options.batch_size or 1) * is_minibatch)
        settings = trials.optimizer_settings(options, lanes, (safe, safe), size)
        job = Job(
            self._on_hosts(trials.method_for(replace(cost, minibatch=is_minibatch), options)),
            data=data,
            stop=trials.stop_rule(options),
            record_every=options.record_every or 1,
            work=50.0 * data.y.shape[1] * (1 if is_minibatch else int(data.blocks)) * max(parameters, 8),
            batch=_BATCH if jax.default_backend() == "cpu" else 4 * _BATCH,
            watch=self.watch,
            hosts=self.hosts,
        )
        params = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *leaf.shape)), start)
        settled = Lane({}, ridge, np.full(count, 1e-26 * reference))
        lane = settled._replace(
            settings=settings, tolerance=np.full(count, -1.0) if is_minibatch else settled.tolerance
        )
        search = replace(job, method=self._on_hosts(Method(cost, line_search_lbfgs)))

        is_unchosen = options.optimizer is None and not options.settings and set(lanes) == {"l2"}
        if is_unchosen and not is_minibatch:
            runs, settings = run(search, params, settled), {}
        elif is_unchosen and options.steps is None:
            runs = self._warm_up_then_search(job, search, params, lane, settled)
        else:
            runs = self._run(job, params, lane)

        rate = settings.get("learning_rate", np.full(count, np.nan))
        gap = stable = np.full(count, np.nan)
        if options.loss is None and options.model is None:
            quadratic = landscape.quadratic
            gap = 0.5 * np.sum(
                (quadratic.singular * (runs.params @ landscape.axes) - quadratic.target) ** 2, 1
            )
            is_there = (runs.status == descent.MAX_STEPS) & (gap <= gap_tolerance(landscape))
            runs = runs._replace(status=np.where(is_there, descent.CONVERGED, runs.status))
            stable = stable if is_minibatch else trials.stable_rate(options, settings, greatest)
        runs = trials.name_divergence(runs, rate, stable)
        done = Trials(landscape.trials, runs, rate, 2 / greatest, stable, gap, landscape.scale)
        if options.model is None:
            return replace(done, coefficients=landscape.coefficients(runs.params).T)
        errors = self._evaluate(_squared_error(cost), runs.params, data)
        return replace(done, scaling=scaling, mean_squared_error=errors)

    def _on_hosts(self, method: Method) -> Method:
        return (
            replace(method, mesh=host_mesh(self.hosts), data_spec=ROWS_SPEC)
            if self.hosts.count > 1
            else method
        )

    def _run(self, job: Job, params: Any, lane: Lane) -> Runs:
        """Minibatch costs are estimates. The first and the last are replaced by those over all rows."""
        runs = run(job, params, lane)
        if job.method.objective == self.cost or self.watch.interrupted:
            return runs
        first, last = (
            self._evaluate(self.cost, point, job.data, lane.data) for point in (params, runs.params)
        )
        history, is_recorded = runs.history.copy(), runs.steps % job.record_every == 0
        history[is_recorded, runs.steps[is_recorded] // job.record_every] = last[is_recorded]
        history[:, 0] = first
        return runs._replace(cost=last, history=history)

    def _warm_up_then_search(self, job: Job, search: Job, params: Any, lane: Lane, settled: Lane) -> Runs:
        """Minibatches come near the optimum quickly but never settle, so all rows take over from them."""
        steps = min(_WARM_UP_EPOCHS * int(job.data.blocks), _WARM_UP_STEPS, job.stop.steps // 2)
        steps -= steps % job.record_every
        warm = self._run(replace(job, stop=job.stop._replace(steps=steps)), params, lane)
        if self.watch.interrupted:
            return warm
        if not np.all((warm.steps == steps) & (warm.cost < warm.history[:, 0])):
            return run(search, params, settled)
        rest = run(
            replace(search, stop=job.stop._replace(steps=job.stop.steps - steps)), warm.params, settled
        )
        return rest._replace(
            steps=rest.steps + steps, history=np.hstack([warm.history[:, :-1], rest.history])
        )


def _hashable(function: Any) -> Any:
    return function if isinstance(function, Hashable) else partial(function)


def _squared_difference(prediction: Any, y: Any) -> Any:
    return 2 * squared_loss(prediction, y)


def _squared_error(cost: RowCost) -> RowCost:
    return replace(cost, loss=_squared_difference)


def _as_floats(init: Any) -> Any:
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(init)]
    if not leaves or not all(leaf.dtype.kind in "iufV" and np.isfinite(leaf).all() for leaf in leaves):
        raise InputError(f"init must be a pytree of finite real numbers, not {init!r}")
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), init)


@partial(jax.jit, static_argnums=(0, 1))
def _costs(cost: RowCost, mesh: Any, params: Any, data: Rows, ridge: Any) -> Any:
    def evaluate(params: Any, data: Rows, ridge: Any) -> Any:
        return jax.lax.map(
            lambda lane: cost(lane[0], 0, data, lane[1])[0], (params, ridge), batch_size=_BATCH
        )

    if mesh is None:
        return evaluate(params, data, ridge)
    specs = (P(), ROWS_SPEC, P())
    return jax.shard_map(evaluate, mesh=mesh, in_specs=specs, out_specs=P(), check_vma=False)(
        params, data, ridge
    )
