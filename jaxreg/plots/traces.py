"""A trial's value by step, and the seeds of a setting on common steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.results import Fit, Sweep

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Matrix, Vector

# Much higher, and the margins of a log axis overflow.
CEILING = 1e100


class Trace(NamedTuple):
    steps: Indices
    values: Matrix  # a row for each seed


def of_fit(fit: Fit) -> Trace:
    return _of_history(fit.history, fit.record_every, fit.steps, fit.cost)


def training(sweep: Sweep, trial: int) -> Trace:
    steps, cost = sweep.columns["steps"][trial], sweep.columns["cost"][trial]
    if sweep.columns["status"][trial] == "pruned":  # The column may hold the steps that it was to take.
        steps = min(steps, held_out(sweep, trial).steps[-1])
    return _of_history(sweep.history[trial], sweep.record_every, steps, cost)


def held_out(sweep: Sweep, trial: int) -> Trace:
    """Up to where the trial and its folds have all stopped. From there on, the record repeats itself."""
    assert sweep.cv_history is not None and sweep.cv_steps is not None
    steps, values = _known(sweep.cv_steps, sweep.cv_history[trial])
    end = steps[1:][np.diff(values[0]) != 0].max(initial=sweep.columns["steps"][trial])
    steps, kept = np.unique(steps.clip(max=end), return_index=True)
    return Trace(steps, values[:, kept])


def pooled(seeds: list[Trace], is_cut: Mask) -> Trace:
    """A seed that has finished keeps its last value. One that was cut short ends them all."""
    if not all(len(seed.steps) for seed in seeds):
        return Trace(np.empty(0, int), np.empty((len(seeds), 0)))
    ends = np.array([seed.steps[-1] for seed in seeds])
    steps = np.unique(np.concatenate([seed.steps for seed in seeds]))
    steps = steps[steps <= ends[is_cut].min(initial=ends.max())]
    return Trace(steps, np.array([np.interp(steps, seed.steps, seed.values[0]) for seed in seeds]))


def is_noisy(trace: Trace) -> bool:
    """Whether it is long, and visibly turns at about half of its steps, as the costs of minibatches do."""
    changes = np.diff(trace.values)
    changes[np.abs(changes) < 1e-3 * np.abs(trace.values[:, 1:])] = 0
    return changes.shape[1] > 100 and bool(np.mean(changes[:, 1:] * changes[:, :-1] < 0) > 0.45)


def smoothed(trace: Trace) -> Trace:
    """A centred moving mean. Its window narrows at the start, where the cost falls fast."""
    count = len(trace.steps)
    at = np.arange(count)
    reach = np.minimum(at // 8, count // 50)
    first, last = at - reach, np.minimum(at + reach + 1, count)
    # Summed from the end, so that a large first cost does not round the later ones away.
    tails = np.cumsum(np.pad(trace.values, [(0, 0), (0, 1)])[:, ::-1], axis=1)[:, ::-1]
    return Trace(trace.steps, (tails[:, first] - tails[:, last]) / (last - first))


def _of_history(history: Vector, record_every: int, last_step: int, last_cost: float) -> Trace:
    steps = np.arange(0, last_step, record_every)[: len(history)]
    return _known(np.append(steps, last_step), np.append(history[: len(steps)], last_cost))


def _known(steps: Indices, values: Vector) -> Trace:
    is_known = ~np.isnan(values)
    return Trace(steps[is_known], values[None, is_known].clip(-CEILING, CEILING))
