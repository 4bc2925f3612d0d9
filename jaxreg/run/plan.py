"""Lay out the trials of a call: which share one vmap, and which loop outside it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxreg.core.losses.function import Function
from jaxreg.core.losses.loss import Loss
from jaxreg.errors import InputError, option
from jaxreg.run.grid import RUNG, Grid, is_numeric, numbered
from jaxreg.run.listed import UNUSED
from jaxreg.run.optimizers import accepts, as_keyword, defaults_of, factory_of
from jaxreg.run.options import FEWER_STEPS, OPTIONS, Options, make_options

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Vector

MAX_RECORDS = 250_000_000


class Lanes(NamedTuple):
    """What differs between the trials of one vmap. Each array has an entry for each."""

    l1: Vector
    l2: Vector
    losses: np.ndarray  # of one class
    settings: dict[str, Vector]  # the optimizer's numbers
    rungs: Indices | None  # positions on a ladder of rates, until the curvature is known

    def take(self, trials: Indices) -> Lanes:
        return jax.tree.map(lambda values: values[trials], self)


class Group(NamedTuple):
    """Trials that run together."""

    options: Options  # its `settings` are those of the optimizer that are not in the lanes
    lanes: Lanes
    positions: Indices  # of the trials in the grid

    def take(self, lanes: Indices) -> Group:
        return Group(self.options, self.lanes.take(lanes), self.positions[lanes])

    @property
    def keywords(self) -> set[str]:
        """That the optimizer is given."""
        return {*self.lanes.settings, *self.options.settings}

    @property
    def has_rate(self) -> bool:
        return "learning_rate" in self.keywords or self.lanes.rungs is not None

    @property
    def is_free(self) -> bool:
        """Whether the user asked for the optimum, and left the pace to jaxreg."""
        return not self.has_rate and self.options.steps is None and self.options.epsilon is None

    @property
    def names_no_optimizer(self) -> bool:
        return self.options.optimizer is None and not self.keywords and not self.has_rate

    @property
    def chooses_nothing(self) -> bool:
        return self.is_free and self.names_no_optimizer

    @property
    def descends_on_rows(self) -> bool:
        summary_will_do = self.options.is_least_squares and self.options.batch_size is None
        return not (summary_will_do or self.chooses_nothing)


def groups_of(grid: Grid, has_folds: bool) -> list[Group]:
    if has_folds and {"learning_rate", RUNG} & set(grid.axes) and grid.fixed.get("max_steps") is None:
        # The slowest rate sets the time of every fold, and is the least likely to win.
        grid = replace(grid, fixed=grid.fixed | {"max_steps": FEWER_STEPS})
    groups = list(_groups(grid))
    every = _record_every(grid.size, [group.options for group in groups])
    return [group._replace(options=replace(group.options, record_every=every)) for group in groups]


def _groups(grid: Grid) -> Iterator[Group]:
    kinds = [
        np.append(_kinds(name, values), UNUSED)[grid.indices[name]] for name, values in grid.axes.items()
    ]
    keys = numbered(kinds, grid.size)
    order = np.argsort(keys, kind="stable")
    axes = {name: np.fromiter(values, object) for name, values in grid.axes.items()}
    ends = np.bincount(keys).cumsum().tolist()
    for positions in (order[start:end] for start, end in pairwise([0, *ends])):
        chosen = {name: grid.indices[name][positions] for name in axes}
        own = {name: axes[name][at] for name, at in chosen.items() if at[0] != UNUSED}
        yield _group(grid, own, positions)


def _kinds(name: str, values: list[Any]) -> Indices:
    """A number for each value of an axis, the same for those that can share a vmap."""
    is_traced = _is_traced(name, [value for value in values if is_numeric([value])])

    def kind(position: int, value: object) -> object:
        if is_traced and is_numeric([value]):
            return float
        return type(value) if _is_built_in(value) else position

    firsts: dict[object, int] = {}
    kinds = map(kind, range(len(values)), values)
    return np.array([firsts.setdefault(own, position) for position, own in enumerate(kinds)])


def _is_built_in(value: object) -> bool:
    return isinstance(value, Loss) and not isinstance(value, Function)


def _is_traced(name: str, values: list[Any]) -> bool:
    if name in ("learning_rate", "l1", "l2", RUNG):
        return is_numeric(values)
    # Whole numbers, such as L-BFGS's memory_size, may set shapes.
    return name not in OPTIONS and is_numeric(values) and float in map(type, values)


def _group(grid: Grid, own: dict[str, np.ndarray], positions: Indices) -> Group:
    """`own` holds each trial's value on each axis that it uses."""
    first = grid.fixed | {name: values[0] for name, values in own.items()}

    def of_each_trial(name: str, single: object, dtype: type) -> np.ndarray:
        return own[name].astype(dtype) if name in own else np.full(len(positions), single, dtype)

    options = make_options({name: value for name, value in first.items() if name != RUNG})
    has_ladder = RUNG in first and accepts(factory_of(options.optimizer)[0], "learning_rate")
    keywords = _optimizer_keywords(options, has_ladder)
    numeric = [name for name, value in keywords.items() if _is_traced(name, list(own.get(name, [value])))]
    lanes = Lanes(
        l1=of_each_trial("l1", options.l1, float),
        l2=of_each_trial("l2", options.l2, float),
        losses=of_each_trial("loss", options.loss, object),
        settings={name: of_each_trial(name, keywords.pop(name), float) for name in numeric},
        rungs=of_each_trial(RUNG, None, int) if has_ladder else None,
    )
    return Group(replace(options, settings=keywords), lanes, positions)


def _optimizer_keywords(options: Options, has_ladder: bool) -> dict[str, object]:
    given = dict(options.settings)
    if options.learning_rate is not None:
        given["learning_rate"] = options.learning_rate
    if not given and options.optimizer is None:  # `solve` comes this way, and has no need to import optax.
        return {}
    factory, own = factory_of(options.optimizer)
    if has_ladder:
        own.pop("learning_rate", None)
    if defaults_of(factory).get("key", 0) is None:  # It draws random numbers.
        own.setdefault("key", options.seed)
    # In a list of optimizers, each takes the settings that it has.
    return {
        name: as_keyword(factory, value) for name, value in (own | given).items() if accepts(factory, name)
    }


def _record_every(trials: int, options: list[Options]) -> int:
    longest = max(each.step_limit for each in options)
    enough = max(-(-trials * longest // MAX_RECORDS), 1)
    every = options[0].record_every
    if every is None:  # Runs of open length mostly end early, so they are thinned and not refused.
        every = enough if all(each.steps is None for each in options) else 1
    if every < enough:
        raise InputError(
            f"the histories of {trials:,} trials of {longest:,} steps pass the limit of {MAX_RECORDS:,} "
            f"costs. Pass {option('record_every', enough)} or more"
        )
    return every
