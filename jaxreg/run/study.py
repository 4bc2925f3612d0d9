"""The one way in: check the options, open the data, and read it no more often than the trials need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxreg.data.dataset import Dataset, open_dataset
from jaxreg.data.folds import CrossValidation, Folds, is_splitter, shuffled_folds, split_folds
from jaxreg.data.idle_levels import without_idle_levels
from jaxreg.data.memory import hold, hold_if_small
from jaxreg.data.survey import Survey, take_survey, with_common_levels
from jaxreg.errors import InputError, option
from jaxreg.run.curves import marks_for
from jaxreg.run.digests import digest_of_data, digests_of_options
from jaxreg.run.grid import make_grid
from jaxreg.run.halving import SHARES_OF_THE_STEPS, pauses_for
from jaxreg.run.leave_one_out import require_leave_one_out
from jaxreg.run.ledger import Ledger, Page
from jaxreg.run.models import start_of
from jaxreg.run.options import Options
from jaxreg.run.path import PATH_LENGTH, penalty_path
from jaxreg.run.plan import Group, groups_of
from jaxreg.run.task import Task
from jaxreg.runtime import Runtime, running

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, PyTree
    from jaxreg.run.arguments import Data, Listed


class Search(NamedTuple):
    """What a sweep has beyond the options of its trials."""

    cv: CrossValidation | None = None
    trials: Listed | None = None
    prune: bool = False

    @property
    def leaves_one_out(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "loo"


NO_SEARCH = Search()


class Study:
    """The data and the trials of one call."""

    def __init__(
        self, X: Data, y: object, search: Search, given: Mapping[str, Any], caller: str, runtime: Runtime
    ) -> None:
        self.runtime, self.search, hosts, cv = runtime, search, runtime.hosts, search.cv
        is_path = caller == "sweep" and isinstance(given.get("l1"), str) and given["l1"] == "path"
        # Until the data are known, any penalties stand in for those of the path.
        self._plan({**given, "l1": range(1, PATH_LENGTH + 1)} if is_path else given, caller)
        hosts.each(self._check_search)
        hosts.require_same(self._digests)
        self.page = Page(Ledger(runtime) if self.pauses else None)

        self._folds = shuffled_folds(cv) if isinstance(cv, Real) else Folds()  # type: ignore[arg-type]
        self.dataset = with_common_levels(hosts.each(lambda: self._open(X, y, self.groups[0].options)), hosts)
        self.dataset = hosts.each(lambda: self._held_as_needed(is_splitter(cv)))
        if cv is not None and is_splitter(cv):
            self._folds = split_folds(cv, next(self.dataset.batches()))
        self._surveys: dict[tuple[object, ...], Survey] = {}
        if is_path:
            self._plan({**given, "l1": penalty_path(map(self.task, self.groups))}, caller)

    @cached_property
    def pauses(self) -> list[int]:
        """The steps at which trials are pruned."""
        if not self.search.prune:
            return []
        return pauses_for(
            self.grid.settings.max() + 1, max(group.options.step_limit for group in self.groups)
        )

    @cached_property
    def marks(self) -> Indices | None:
        """The steps at which held-out error is measured."""
        return (
            None
            if self.search.cv is None
            else marks_for([group.options for group in self.groups], self.pauses)
        )

    def keep_in(self, ledger: Ledger) -> None:
        """Go on from what a checkpoint holds, if it is of this study."""
        self.page, hosts = Page(ledger), self.runtime.hosts
        data = hosts.gather(lambda: digest_of_data(self.dataset, self._folds))
        self.page.under("study").require_same(lambda: self._digests() | {"data": " ".join(data)})

    def task(self, group: Group) -> Task:
        """The group's trials, on all the rows."""
        is_first, task = not self._surveys, self._surveyed(group)
        if is_first and _may_have_idle_levels(task):
            dataset = without_idle_levels(self.dataset, self.runtime)
            if dataset is not self.dataset:
                self.dataset, self._surveys = dataset, {}
                self.dataset = self.runtime.hosts.each(
                    lambda: self._held_as_needed(is_splitter(self.search.cv))
                )
                return self._surveyed(group)
        return task

    def _surveyed(self, group: Group) -> Task:
        options, folds = group.options, self._folds.dealt_by(group.options.seed)
        design = {
            "degree": options.degree,
            "intercept": options.intercept,
            "wants_extremes": options.scale in ("max", "mean"),
        }
        if (key := (folds.seed, *design.values())) not in self._surveys:
            self._surveys[key] = take_survey(self.dataset, folds, self.runtime, **design)  # type: ignore[arg-type]
        page = self.page.under(f"trial {group.positions[0]}")
        return Task(
            self.dataset, self._surveys[key], folds.whole, group, self.runtime, page
        ).with_its_target()

    def _plan(self, given: Mapping[str, Any], caller: str) -> None:
        hosts, (cv, trials, _) = self.runtime.hosts, self.search
        if trials is None and self.search.leaves_one_out:
            trials = [{}]  # so that no ladder of rates is added
        self.grid = hosts.each(lambda: make_grid(given, caller, trials))
        self.groups = hosts.each(lambda: self._started(groups_of(self.grid, has_folds=cv is not None)))

    def _started(self, groups: list[Group]) -> list[Group]:
        """With `init` as parameters. Trials of one seed share what a function draws."""
        starts: dict[tuple[int, int], PyTree] = {}

        def started(options: Options) -> Options:
            if (key := (id(options.init), options.seed)) not in starts:
                starts[key] = start_of(options.init, options.seed, self.runtime.is_caller_x64)
            return replace(options, init=starts[key])

        return [
            each if each.options.init is None else each._replace(options=started(each.options))
            for each in groups
        ]

    def _digests(self) -> dict[str, str]:
        cv = self.search.cv
        return digests_of_options(self.grid) | {
            "cv": "splits" if is_splitter(cv) else str(cv),
            "prune": str(self.search.prune and SHARES_OF_THE_STEPS),
        }

    def _check_search(self) -> None:
        cv, _, prune = self.search
        if is_splitter(cv) and self.runtime.hosts.count > 1:
            raise InputError(f"with {option('distributed', True)}, {option('cv')} must be a number")
        if isinstance(cv, str) and not self.search.leaves_one_out:
            raise InputError(
                f"{option('cv')} is {cv!r}; {option('cv')} must be a number, a splitter or 'loo'"
            )
        for group in self.groups * self.search.leaves_one_out:
            require_leave_one_out(group)
        if not isinstance(prune, bool | np.bool_):
            raise InputError(f"{option('prune')} is {prune!r}; it must be True or False")
        if prune and cv is None:
            raise InputError(f"{option('prune', True)} goes by held-out error. Pass {option('cv', 0.2)} too")
        if prune and (self.search.leaves_one_out or any(group.chooses_nothing for group in self.groups)):
            raise InputError(
                f"{option('prune', True)} cuts descents short, but these trials go straight to their optima. "
                f"Leave it out, or give {option('learning_rate')} or {option('steps')}"
            )

    def _open(self, X: Data, y: object, options: Options) -> Dataset:
        hosts = self.runtime.hosts
        X, y, weight, cluster = map(_on_one_device, (X, y, options.sample_weight, options.cluster))
        share = hosts.index, hosts.count
        return open_dataset(
            X,
            y,
            features=options.features,
            sample_weight=weight,
            cluster=cluster,
            read=options.read,
            share=share,
        )

    def _held_as_needed(self, has_splitter: bool) -> Dataset:
        if has_splitter or any(group.descends_on_rows for group in self.groups):
            return hold(self.dataset, self.runtime.progress("Reading"))
        if all(group.options.is_least_squares for group in self.groups):
            return self.dataset
        return hold_if_small(self.dataset, self.runtime.progress("Reading"))


@contextmanager
def opened(
    X: Data, y: object, given: Mapping[str, Any], caller: str, search: Search = NO_SEARCH
) -> Iterator[Study]:
    with running(
        distributed=bool(given.get("distributed")), progress=bool(given.get("progress", True))
    ) as runtime:
        yield Study(X, y, search, given, caller, runtime)


def _may_have_idle_levels(task: Task) -> bool:
    """Finding them takes a pass, which is spared unless the rank is short, as they would make it."""
    has_lost_rows = task.survey.rows_dropped or task.dataset.weight is not None
    has_levels = has_lost_rows and any(column.levels for column in task.dataset.schema.columns)
    return bool(has_levels and not task.problem.has_full_rank)


def _on_one_device(value: Any) -> Any:
    """Blocks are cut from the rows, which an array sharded by a mesh does not allow."""
    if not isinstance(value, jax.Array) or isinstance(value, jax.core.Tracer) or len(value.devices()) == 1:
        return value
    if not value.is_fully_addressable:
        raise InputError(
            f"an array spans several processes. Pass each one's own rows, with {option('distributed', True)}"
        )
    return np.asarray(value)
