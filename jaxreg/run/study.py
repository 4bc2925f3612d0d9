"""The one way in: check the options, open the data, and read it no more often than the trials need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxreg.core.losses.function import Function
from jaxreg.data.dataset import Dataset, open_dataset
from jaxreg.data.folds import CrossValidation, Folds, is_splitter, shuffled_folds, split_folds
from jaxreg.data.memory import hold, hold_if_small
from jaxreg.data.survey import Survey, take_survey, with_common_levels
from jaxreg.errors import InputError, option
from jaxreg.run.grid import Grid, make_grid
from jaxreg.run.options import SIDES, Options
from jaxreg.run.plan import Group, groups_of
from jaxreg.run.task import Task
from jaxreg.runtime import Runtime, running

if TYPE_CHECKING:
    from jaxreg.run.arguments import Data


class Study:
    """The data and the trials of one call."""

    def __init__(
        self,
        X: Data,
        y: object,
        cv: CrossValidation | None,
        given: Mapping[str, Any],
        caller: str,
        runtime: Runtime,
    ) -> None:
        self.runtime, hosts = runtime, runtime.hosts
        self.grid = hosts.each(lambda: make_grid(given, caller))
        self.groups = hosts.each(lambda: groups_of(self.grid, has_folds=cv is not None))
        hosts.require_same(lambda: _described(self.grid) | {"cv": repr(cv)})
        if is_splitter(cv) and hosts.count > 1:
            raise InputError(f"with {option('distributed', True)}, {option('cv')} must be a number of folds")

        is_dealt = cv is not None and not is_splitter(cv)
        self._folds = shuffled_folds(cv) if is_dealt else Folds()  # type: ignore[arg-type]
        self.dataset = with_common_levels(hosts.each(lambda: self._open(X, y, self.groups[0].options)), hosts)
        self.dataset = hosts.each(lambda: self._held_as_needed(is_splitter(cv)))
        if cv is not None and is_splitter(cv):
            self._folds = split_folds(cv, next(self.dataset.batches()))
        self._surveys: dict[tuple[object, ...], Survey] = {}

    def task(self, group: Group) -> Task:
        """The group's trials, on all the rows."""
        options, folds = group.options, self._folds.dealt_by(group.options.seed)
        design = {
            "degree": options.degree,
            "intercept": options.intercept,
            "wants_extremes": options.scale in ("max", "mean"),
        }
        if (key := (folds.seed, *design.values())) not in self._surveys:
            self._surveys[key] = take_survey(self.dataset, folds, self.runtime, **design)  # type: ignore[arg-type]
        return Task(self.dataset, self._surveys[key], folds.whole, group, self.runtime)

    def _open(self, X: Data, y: object, options: Options) -> Dataset:
        hosts = self.runtime.hosts
        X, y, weight = (_on_one_device(each) for each in (X, y, options.sample_weight))
        share = hosts.index, hosts.count
        return open_dataset(
            X, y, features=options.features, sample_weight=weight, read=options.read, share=share
        )

    def _held_as_needed(self, has_splitter: bool) -> Dataset:
        if has_splitter or any(group.descends_on_rows for group in self.groups):
            return hold(self.dataset, self.runtime.progress("Reading"))
        if all(group.options.is_least_squares for group in self.groups):
            return self.dataset
        return hold_if_small(self.dataset, self.runtime.progress("Reading"))


@contextmanager
def opened(
    X: Data, y: object, given: Mapping[str, Any], caller: str, cv: CrossValidation | None = None
) -> Iterator[Study]:
    with running(
        distributed=bool(given.get("distributed")), progress=bool(given.get("progress", True))
    ) as runtime:
        yield Study(X, y, cv, given, caller, runtime)


def _on_one_device(value: Any) -> Any:
    """Blocks are cut from the rows, which an array sharded by a mesh does not allow."""
    if not isinstance(value, jax.Array) or isinstance(value, jax.core.Tracer) or len(value.devices()) == 1:
        return value
    if not value.is_fully_addressable:
        raise InputError(
            f"an array spans several processes. Pass each one's own rows, with {option('distributed', True)}"
        )
    return np.asarray(value)


def _described(grid: Grid) -> dict[str, str]:
    """Models, optimizers and schedules are compared later, when there are shapes to trace them with."""

    def describe(leaf: object) -> str:
        if isinstance(leaf, Function):
            return leaf.traced.digest()
        if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            leaf = jax.random.key_data(leaf)
        return "function" if callable(leaf) and not hasattr(leaf, "link") else str(np.asarray(leaf).tolist())

    shared = {
        name: value for name, value in (grid.fixed | grid.axes).items() if name not in (*SIDES, "progress")
    }
    return {
        name: repr(list(map(describe, jax.tree.leaves(value, is_leaf=callable))))
        for name, value in shared.items()
    }
