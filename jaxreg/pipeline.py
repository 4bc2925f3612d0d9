"""Behind `fit`, `solve` and `sweep`: prepare a study, run its trials, and report. A fit is one trial."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from jaxreg.core.lazy import now
from jaxreg.data.reading import READ_OPTIONS
from jaxreg.errors import InputError, Interrupted, option, refuse_unknown, warn
from jaxreg.results import notices, ranking
from jaxreg.results.assembly import assemble
from jaxreg.results.checkpoint import checkpointed
from jaxreg.results.diagnosis import gradient_faults
from jaxreg.results.fit import Fit
from jaxreg.results.inference import infer
from jaxreg.results.outcome import Outcome, outcome_of
from jaxreg.results.sweep import Sweep
from jaxreg.run.conduct import conduct
from jaxreg.run.methods import solve_task
from jaxreg.run.options import DESCENT_OPTIONS, OPTIONS, Options
from jaxreg.run.study import Search, Study, opened

if TYPE_CHECKING:
    from jaxreg.run.arguments import Data, Side


def run_fit(X: Data, y: Side | None, given: Mapping[str, Any]) -> Fit:
    with opened(X, y, given, "fit") as study:
        outcomes = [outcome_of(*result) for result in conduct(study)]
    if study.runtime.interrupted:
        raise KeyboardInterrupt
    return _reported(outcomes[0].fit(0), study.groups[0].options)


def run_solve(X: Data, y: Side | None, given: Mapping[str, Any]) -> Fit:
    if for_descent := [name for name in given if name in DESCENT_OPTIONS]:
        raise InputError(f"{option(for_descent[0])!r} is an option of fit and sweep; solve takes no steps")
    refuse_unknown(given, [name for name in (*OPTIONS, *READ_OPTIONS) if name not in DESCENT_OPTIONS])
    with opened(X, y, given, "solve") as study:
        task = study.task(study.groups[0])
        (trials,) = solve_task(task)
        fit = outcome_of(task, trials).fit(0, **infer(task, trials)._asdict())
    return _reported(fit, task.options)


def run_sweep(
    X: Data,
    y: Side | None,
    search: Search,
    checkpoint: str | os.PathLike[str] | None,
    given: Mapping[str, Any],
) -> Sweep:
    outcomes: list[Outcome] = []
    with opened(X, y, given, "sweep", search) as study, checkpointed(study, checkpoint):
        try:
            for result in conduct(study):
                outcomes.append(outcome_of(*result))
        except KeyboardInterrupt:
            study.runtime.interrupted = True
    if study.runtime.interrupted:
        raise Interrupted(assemble(study.grid, study.marks, outcomes)) if outcomes else KeyboardInterrupt
    sweep = assemble(study.grid, study.marks, outcomes)
    # A penalty hides dependent columns, so the lightest trial speaks for the data.
    lightest = min(outcomes, key=lambda each: each.l2.min() or -len(now(each.facts["dependent_features"])))
    for notice in notices.about_data(lightest.fit(int(lightest.l2.argmin()))) + _about_winner(sweep, study):
        warn(notice)
    return sweep


def _reported(fit: Fit, options: Options) -> Fit:
    fit = _diagnosed(fit, options)
    for notice in notices.about_data(fit):
        warn(notice)
    was_to_converge = options.steps is None
    if fit.status in ("diverged", "unbounded") or (fit.status != "converged" and was_to_converge):
        warn(fit.explain())
    return fit


def _diagnosed(fit: Fit, options: Options) -> Fit:
    if fit.status != "stalled":
        return fit
    return replace(fit, cause=f"{fit.cause} {gradient_faults(fit, options.loss)}".strip())


def _about_winner(sweep: Sweep, study: Study) -> list[str]:
    if sweep.best_index is None:
        return [sweep.why_no_best] if sweep.why_no_best != ranking.why_costs_differ(study.grid) else []
    found = []
    if sweep.best.status != "converged":
        options = next(group.options for group in study.groups if sweep.best_index in group.positions)
        found.append(f"The best trial is short of the optimum. {_diagnosed(sweep.best, options).explain()}")
    if edges := ranking.edges(sweep.columns, sweep.varied, sweep.best_index):
        found.append(
            f"The best trial is on the edge of the grid ({', '.join(edges)}); a better one may lie beyond."
        )
    return found
