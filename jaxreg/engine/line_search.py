"""Descent on rows when the user chose no optimizer and no rate: L-BFGS, restarted until it is sure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from jaxreg.core.descent import CONVERGED
from jaxreg.core.rows import RowCost
from jaxreg.engine.probe import sensitivities
from jaxreg.engine.runner import Job, Lane, Runs, run

_WARM_UP_EPOCHS, _WARM_UP_STEPS = 2, 2000
_NO_GAIN = 1e-10


def long_search_lbfgs() -> Any:
    """Its line search can find a step that is many powers of ten from the first try."""
    search = optax.scale_by_zoom_linesearch(max_linesearch_steps=60, initial_guess_strategy="one")
    return optax.lbfgs(linesearch=search)


@dataclass(frozen=True)
class _InUnits:
    cost: RowCost

    def __call__(self, params: Any, step: Any, rows: Any, lane: tuple[Any, Any]) -> Any:
        ridge, units = lane
        return self.cost(jax.tree.map(lambda leaf, unit: leaf * unit, params, units), step, rows, ridge)


def search(
    job: Job,
    cost: RowCost,
    params: Any,
    lane: Lane,
    *,
    is_scaled: bool,
    warm_up: Callable[[Job], Runs] | None,
) -> Runs:
    """Minimise `cost` from `params`, after `warm_up` on minibatches if there is one.

    L-BFGS can stall, looking converged, when parameters differ widely in their effect. Unless they are known
    to be scaled, it starts again in units of equal effect, until that gains nothing.
    """
    every, job = job.record_every, replace(job, record_every=1)
    runs = None
    if warm_up is not None:  # Minibatches come near the optimum quickly, but never settle.
        steps = min(_WARM_UP_EPOCHS * len(job.data.y) // job.hosts.count, _WARM_UP_STEPS, job.stop.steps // 2)
        warm = warm_up(replace(job, stop=job.stop._replace(steps=steps)))
        if job.watch.interrupted or np.all(warm.cost < warm.history[:, 0]):
            runs = warm

    method = replace(job.method, objective=_InUnits(cost), optimizer=long_search_lbfgs, fixed=())
    units, is_restart = jax.tree.map(np.ones_like, params), False
    while runs is None or not job.watch.interrupted:
        start, taken = (params, 0) if runs is None else (runs.params, int(runs.steps.max()))
        remaining = replace(job, method=method, stop=job.stop._replace(steps=job.stop.steps - taken))
        more = run(
            remaining, jax.tree.map(np.divide, start, units), Lane({}, (lane.data, units), lane.tolerance)
        )
        more = more._replace(params=jax.tree.map(np.multiply, more.params, units))
        if runs is not None and is_restart:
            gain = runs.cost - more.cost
            if not np.any(gain > _NO_GAIN * np.abs(runs.cost) + 100 * lane.tolerance):
                break
        runs = more if runs is None else _continued(runs, more)
        if is_scaled or not job.stop.early or not np.any(runs.status == CONVERGED):
            break
        effects = np.max(job.hosts.gather(partial(sensitivities, cost, runs.params, job.data)), axis=0)
        units, is_restart = _units(effects, params), True
    return runs._replace(history=runs.history[:, ::every])


def _units(effects: Any, params: Any) -> Any:
    """Powers of two, which divide out exactly, from each trial's row of effects."""
    exponents = np.frexp(np.where(np.isfinite(effects), effects, 0))[1]
    leaves, structure = jax.tree.flatten(params)
    parts = np.split(np.ldexp(1.0, -exponents), np.cumsum([leaf[0].size for leaf in leaves])[:-1], axis=1)
    return jax.tree.unflatten(
        structure, [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
    )


def _continued(first: Runs, second: Runs) -> Runs:
    history = np.full((len(first.steps), first.history.shape[1] + second.history.shape[1]), np.nan)
    history[:, : first.history.shape[1]] = first.history
    for row, taken, later in zip(history, first.steps, second.history, strict=True):
        row[taken : taken + len(later)] = later
    steps = first.steps + second.steps
    return second._replace(steps=steps, history=history[:, : steps.max() + 1])
