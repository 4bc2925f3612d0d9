"""`fit` and `sweep`: gradient descent. A fit is a sweep of one trial."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxreg.core.descent import DIVERGED
from jaxreg.data.memory import hold
from jaxreg.engine.folds import is_splitter, shuffled_folds, split_folds
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.on_summary import descend_on_summary
from jaxreg.engine.precision import float64
from jaxreg.engine.problem import Problem, mean_squared_error
from jaxreg.engine.runner import cpu_threads
from jaxreg.engine.survey import Survey, open_data, take_survey
from jaxreg.engine.trials import FEWER_STEPS, STATUSES, Trials, step_limit
from jaxreg.engine.watch import Watch
from jaxreg.errors import InputError, Interrupted, warn
from jaxreg.grid import RUNG, Grid, Group, make_grid
from jaxreg.options import Options
from jaxreg.results import notices, ranking
from jaxreg.results.fit import Fit, facts_of
from jaxreg.results.sweep import Outcome, Sweep

MAX_RECORDS = 250_000_000


def fit(X: Any, y: Any = None, **options: Any) -> Fit:
    """Fit by gradient descent.

    X is an array, a DataFrame, or the path or glob of a table. y is an array or a column's name (default:
    the last column). With no options, the rate comes from the curvature and the run ends at the optimum.

    Data options: features, degree, scale, ddof, intercept, l2, sample_weight, distributed, progress.
    Descent options: learning_rate, steps, max_steps, epsilon, optimizer and its keywords, loss, model, init,
    batch_size, seed, record_every. File options: sep, decimal, encoding, na_values, sheet, header.
    """
    result = _descend(X, y, None, options, is_sweep=False)[0]
    if result.status == "diverged" or (result.status == "max_steps" and options.get("steps") is None):
        warn(result.explain())
    return result


def sweep(X: Any, y: Any = None, *, cv: Any = None, **options: Any) -> Sweep:
    """Run `fit` for every combination of the options that are given as lists.

    With no learning_rate, it tries a 1, 3, 10 ladder up through divergence, unless only l2, degree or
    intercept vary: each trial then runs to its optimum. `cv` is a number of folds, a scikit-learn splitter,
    or (train, test) pairs of row positions.
    """
    result = _descend(X, y, cv, options, is_sweep=True)
    if result.best_index is None:
        if (result.columns["status"] == "diverged").all():
            warn(result.why_no_best)
        return result
    if result.best.status != "converged":
        warn(f"The best trial is short of the optimum. {result.best.explain()}")
    if edges := ranking.edges(result.columns, result.varied, result.best_index):
        warn(f"The best trial is on the edge of the grid ({', '.join(edges)}); a better one may lie beyond.")
    return result


def _descend(X: Any, y: Any, cv: Any, given: dict[str, Any], *, is_sweep: bool) -> Sweep:
    outcomes: list[Outcome] = []
    with float64(), Watch(bool(given.get("progress", True))) as watch:
        hosts = Hosts.of(given.get("distributed"))
        grid, groups = hosts.each(lambda: _plan(given, is_sweep, cv))
        hosts.require_same(given | {"cv": repr(cv)})
        study = _Study(X, y, cv, [group.options for group in groups], hosts, watch)
        try:
            for group in groups:
                if not watch.interrupted:
                    survey = study.survey(group.options)
                    with survey.blas_threads():
                        outcomes += study.run(group, survey)
        except KeyboardInterrupt:
            watch.interrupted = True
    if watch.interrupted:
        raise Interrupted(_assemble(grid, groups, outcomes)) if is_sweep and outcomes else KeyboardInterrupt
    result = _assemble(grid, groups, outcomes)
    lightest = min(
        outcomes, key=lambda outcome: (outcome.l2.min(), -len(outcome.facts["dependent_features"]))
    )
    sample = result[lightest.positions[lightest.l2.argmin()]]
    for notice in notices.left_out(lightest.facts["training"].survey) + notices.undetermined(sample):
        warn(notice)
    return result


def _plan(given: dict[str, Any], is_sweep: bool, cv: Any) -> tuple[Grid, list[Group]]:
    grid = make_grid(given, is_sweep=is_sweep)
    if cv is not None and {"learning_rate", RUNG} & set(grid.axes) and given.get("max_steps") is None:
        # The slowest rate sets the time of every fold, and is the least likely to win.
        grid = replace(grid, fixed=grid.fixed | {"max_steps": FEWER_STEPS})
    groups = list(grid.groups())
    longest = max(step_limit(group.options) for group in groups)
    enough = -(-grid.size * longest // MAX_RECORDS)
    every = groups[0].options.record_every
    if every is None:  # Runs of open length mostly end early, so they are thinned and not refused.
        every = max(enough, 1) if all(group.options.steps is None for group in groups) else 1
    if every < enough:
        raise InputError(
            f"the histories of {grid.size:,} trials of {longest:,} steps pass the limit of {MAX_RECORDS:,} "
            f"costs. Pass record_every={enough} or more"
        )
    return grid, [group._replace(options=replace(group.options, record_every=every)) for group in groups]


class _Study:
    """The data of one call, read no more often than its groups of trials need."""

    def __init__(self, X: Any, y: Any, cv: Any, options: list[Options], hosts: Hosts, watch: Watch) -> None:
        self.hosts, self.watch = hosts, watch
        if is_splitter(cv) and hosts.count > 1:
            raise InputError("with distributed=True, cv must be a number of folds")
        self.folds = shuffled_folds(None if is_splitter(cv) else cv, options[0].seed)
        self.dataset = open_data(X, y, options[0], hosts)
        if is_splitter(cv) or any(each.needs_rows for each in options):
            self.dataset = hosts.each(lambda: hold(self.dataset, partial(watch.show, "Reading")))
        if is_splitter(cv):
            self.folds = split_folds(cv, next(self.dataset.batches()))
        self.surveys: dict[tuple[Any, ...], Survey] = {}

    def survey(self, options: Options) -> Survey:
        key = (options.degree, options.intercept, options.scale in ("max", "mean"))
        if key not in self.surveys:
            self.surveys[key] = take_survey(self.dataset, options, self.folds, self.hosts, self.watch)
        return self.surveys[key]

    def run(self, group: Group, survey: Survey) -> Iterator[Outcome]:
        options = group.options
        problem = Problem(survey.whole, survey.design, options)
        finished = list(self._trials(problem, options, group.lanes, None))
        lanes = dict(group.lanes)
        if lanes.pop(RUNG, None) is not None:  # Every fold tries the rates that all the rows gave.
            lanes["learning_rate"] = np.empty(len(group.positions))
            for trials in finished:
                lanes["learning_rate"][trials.lanes] = trials.learning_rate
        validation = self._validate(survey, options, lanes) if self.folds.count else {}

        facts = facts_of(survey, problem, options)
        for trials in finished:
            errors = trials.mean_squared_error
            if errors is None:
                errors = mean_squared_error(survey.whole, trials.coefficients.T)
            yield Outcome(
                group.positions[trials.lanes],
                trials,
                l2=lanes["l2"][trials.lanes],
                r2=problem.r2(errors) * (np.nan if options.is_logistic else 1),  # Logits are not labels.
                design=survey.design,
                model=options.model,
                facts=facts,
                negligible_cost=1e-12
                * problem.deviation_y**2
                / problem.summary.rows
                * (options.loss is None),
                validation={name: values[trials.lanes] for name, values in validation.items()},
            )

    def _trials(
        self, problem: Problem, options: Options, lanes: dict[str, Any], parts: Any
    ) -> Iterator[Trials]:
        if options.needs_rows:
            return self._on_rows(options).descend(problem, lanes, self._rows(parts))
        return descend_on_summary(problem, options, lanes, self.watch)

    def _on_rows(self, options: Options) -> Any:
        from jaxreg.engine.on_rows import RowDescent

        return RowDescent(options, next(self.dataset.batches()), self.hosts, self.watch)

    def _rows(self, parts: list[int] | None) -> Any:
        if parts is None:
            return None
        rows = self.folds.parts(next(self.dataset.batches()))
        return np.sort(np.concatenate([rows[part] for part in parts]))

    def _validate(self, survey: Survey, options: Options, lanes: dict[str, Any]) -> dict[str, Any]:
        """Each fold learns its scaling and its weights from the other folds' summaries alone."""
        count = self.folds.count
        errors, losses = np.full((2, count, len(lanes["l2"])), np.nan)
        unrecorded = replace(options, record_every=1 if options.batch_size else step_limit(options) + 1)

        def score(fold: int) -> None:
            if self.watch.interrupted:
                return
            train, test = self.folds.train_and_test(fold)
            problem = Problem(survey.merged(train), survey.design, options)
            for trials in self._trials(problem, unrecorded, lanes, train):
                loss, error = np.nan, None
                if options.loss is not None or options.model is not None:
                    loss, error = self._on_rows(options).held_out_errors(problem, trials, self._rows(test))
                if error is None:
                    error = mean_squared_error(survey.merged(test), trials.coefficients.T)
                errors[fold, trials.lanes] = np.where(trials.runs.status == DIVERGED, np.inf, error)
                losses[fold, trials.lanes] = np.where(trials.runs.status == DIVERGED, np.inf, loss)

        # Folds on rows take turns: each holds a copy of its rows.
        self.watch.map(score, range(count), 1 if options.needs_rows else cpu_threads())
        if self.watch.interrupted:
            return {}
        spread = np.sqrt(np.sum((errors - errors.mean(axis=0)) ** 2, axis=0) / (count * (count - 1)))
        validation = {"cv_mse": errors.mean(axis=0), "cv_se": spread}
        return validation if options.loss is None else validation | {"cv_loss": losses.mean(axis=0)}


def _assemble(grid: Grid, groups: list[Group], outcomes: list[Outcome]) -> Sweep:
    varied = ["learning_rate" if name == RUNG else name for name in grid.axes]
    measured = {"status": np.full(grid.size, STATUSES[0]), "steps": np.zeros(grid.size, int)}
    for outcome in outcomes:
        for name, values in outcome.columns().items():
            if name not in measured:
                measured[name] = np.full(grid.size, np.nan)
            measured[name][outcome.positions] = values
    labels = {name: grid.labels(name) for name in grid.axes if name != RUNG}
    rate = labels.get("learning_rate", measured.pop("learning_rate"))
    columns = {name: labels.get(name, rate) for name in (*varied, "learning_rate")} | measured
    every = groups[0].options.record_every or 1
    records = max(group.options.steps or 0 for group in groups) // every + 1
    return Sweep(columns, varied, every, *ranking.choose_best(columns, varied, outcomes), outcomes, records)
