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
from jaxreg.data.dataset import Batch
from jaxreg.engine import trials
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.landscape import Landscape, landscapes
from jaxreg.engine.line_search import search
from jaxreg.engine.on_summary import gap_tolerance
from jaxreg.engine.probe import probe
from jaxreg.engine.problem import Problem
from jaxreg.engine.row_data import ROWS_SPEC, Piece, block_rows, host_mesh, scaled_rows
from jaxreg.engine.runner import Job, Lane, Method, Runs, run
from jaxreg.engine.trials import Trials
from jaxreg.engine.watch import Watch
from jaxreg.errors import InputError
from jaxreg.options import Options

_BATCH = 32
_LOST_IN_ROUNDING = 1e-26  # of the loss when 0 is predicted: where a perfect fit ends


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
        if self.options.is_logistic:
            self.hosts.each(lambda: _require_labels(scaled))
        return block_rows(scaled, self.hosts, **layout)

    def _evaluate(self, cost: RowCost, params: Any, data: Rows, ridge: Any = None) -> Any:
        ridge = np.zeros(len(jax.tree.leaves(params)[0])) if ridge is None else ridge
        return np.asarray(_costs(cost, host_mesh(self.hosts), params, data, ridge))

    def _descend(self, landscape: Landscape, lanes: dict[str, Any], rows: Any) -> Trials:
        problem, options, count = landscape.problem, self.options, len(landscape.trials)
        lanes = {name: values[landscape.trials] for name, values in lanes.items()}
        batch_size = options.batch_size if (options.batch_size or np.inf) < problem.summary.rows else None
        layout = {"batch_size": batch_size, "seed": options.seed}
        if options.model is None:
            start = np.zeros(len(landscape.axes))
            data = self._blocks(problem.design, rows, landscape.scale_rows, **layout, one_product=count == 1)
            if landscape.stretch is not None:
                data = data._replace(penalty=(problem.axes * landscape.stretch[0]).T)
        else:
            start = _as_floats(options.init)
            data = self._blocks(problem.design.uncentred(), rows, problem.scaling().apply, **layout)

        bend, loss_size, steepness = np.max(self.hosts.gather(partial(probe, self.cost, start, data)), axis=0)
        ridge = landscape.quadratic.ridge
        greatest = bend * (landscape.curvature[1] if options.model is None else steepness)
        # The landscape's curvature holds the penalty already, but the loss's bend must not shrink it.
        greatest = greatest + ridge * (1 if options.model else max(1 - bend, 0))
        parameters = sum(leaf.size for leaf in jax.tree.leaves(start))
        safe = greatest
        if (
            batch_size
        ):  # One row's curvature is up to `parameters` times the mean's, and it has its own weight.
            heaviest = max(self.hosts.gather(lambda: np.max(np.asarray(data.share.addressable_data(0)))))
            safe = greatest * (1 + parameters * heaviest * problem.summary.rows / batch_size)
        reach = problem.size_y if options.model is None else 1.0
        settings = trials.optimizer_settings(options, lanes, (safe, safe), reach)
        job = Job(
            self._on_hosts(trials.method_for(replace(self.cost, minibatch=bool(batch_size)), options)),
            data=data,
            stop=trials.stop_rule(options),
            record_every=options.record_every or 1,
            work=50.0 * (batch_size or problem.summary.rows) * max(parameters, 8),
            batch=_BATCH if jax.default_backend() == "cpu" else 8 * _BATCH,
            watch=self.watch,
            hosts=self.hosts,
        )
        params = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *leaf.shape)), start)
        lane = Lane(settings, ridge, np.full(count, _LOST_IN_ROUNDING * loss_size))

        wants_optimum = options.optimizer is optax.lbfgs and options.steps is None
        is_unchosen = (options.optimizer is None or wants_optimum) and {*lanes, *options.settings} == {"l2"}
        if is_unchosen and not (batch_size and options.steps is not None):
            warm_up = partial(self._run, params=params, lane=lane) if batch_size else None
            is_scaled = options.model is None and not landscape.is_slow()
            runs, settings = search(job, self.cost, params, lane, is_scaled=is_scaled, warm_up=warm_up), {}
        else:
            runs = self._run(job, params, lane)
        done = self._judge(landscape, runs, settings, greatest, is_minibatch=bool(batch_size))
        if options.model is None:
            return replace(done, coefficients=landscape.coefficients(runs.params).T)
        errors = self._evaluate(_squared_error(self.cost), runs.params, data)
        return replace(done, scaling=problem.scaling(), mean_squared_error=errors)

    def _judge(
        self, landscape: Landscape, runs: Runs, settings: dict[str, Any], greatest: Any, *, is_minibatch: bool
    ) -> Trials:
        gap = stable = np.full_like(greatest, np.nan)
        rate = settings.get("learning_rate", gap)
        if self.options.loss is None and self.options.model is None:  # The optimum is known.
            gap = landscape.gap(runs.params @ landscape.axes)
            is_there = (runs.status == descent.MAX_STEPS) & (gap <= gap_tolerance(landscape))
            runs = runs._replace(status=np.where(is_there, descent.CONVERGED, runs.status))
            stable = stable if is_minibatch else trials.stable_rate(self.options, settings, greatest)
        runs = trials.name_divergence(runs, rate, stable)
        return Trials(landscape.trials, runs, rate, 2 / greatest, stable, gap, landscape.scale)

    def _on_hosts(self, method: Method) -> Method:
        mesh = host_mesh(self.hosts)
        return method if mesh is None else replace(method, mesh=mesh, data_spec=ROWS_SPEC)

    def _run(self, job: Job, params: Any, lane: Lane) -> Runs:
        if job.method.objective == self.cost:
            return run(job, params, lane)
        # Minibatch costs are estimates: they cannot show convergence, and the ends are measured again.
        runs = run(job, params, lane._replace(tolerance=np.full_like(lane.tolerance, -1)))
        if self.watch.interrupted:
            return runs
        first, last = (self._evaluate(self.cost, at, job.data, lane.data) for at in (params, runs.params))
        history, is_recorded = runs.history.copy(), runs.steps % job.record_every == 0
        history[is_recorded, runs.steps[is_recorded] // job.record_every] = last[is_recorded]
        history[:, 0] = first
        return runs._replace(cost=last, history=history)


def _hashable(function: Any) -> Any:
    return function if isinstance(function, Hashable) else partial(function)


def _squared_difference(prediction: Any, y: Any) -> Any:
    return 2 * squared_loss(prediction, y)


def _squared_error(cost: RowCost) -> RowCost:
    return replace(cost, loss=_squared_difference)


def _require_labels(pieces: list[Piece]) -> None:
    for piece in pieces:
        if len(outside := piece.y[(piece.y < 0) | (piece.y > 1)]):
            raise InputError(f"y holds {float(outside[0]):g}, but the logistic loss needs labels from 0 to 1")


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
