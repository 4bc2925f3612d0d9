"""Lay out the trials of a sweep: which share one vmap, and which loop outside it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from jaxreg import options as opt
from jaxreg.errors import InputError, refuse_unknown
from jaxreg.options import Options

MAX_TRIALS = 1_000_000
LADDER_RUNGS = 8
_NEVER_VARIED = ("features", "sample_weight", "init", "distributed", "progress", "record_every")
# These choose the model, not the way to it: varying only them calls for the optimum of each.
_MODEL_OPTIONS = {"l2", "degree", "intercept"}
# The lanes of a group hold positions on a ladder under this name, until the curvature is known.
RUNG = "ladder rung"


class Group(NamedTuple):
    """Trials that run together."""

    options: Options
    lanes: dict[str, Any]  # l2, the rate and other numeric settings, each with one value for each trial
    positions: Any  # of the trials in the grid


@dataclass(frozen=True)
class Grid:
    fixed: dict[str, Any]
    axes: dict[str, list[Any]]  # the last varies fastest

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def indices(self) -> dict[str, Any]:
        """For each axis, the value that each trial takes from it."""
        return dict(zip(self.axes, np.indices(self.shape).reshape(-1, self.size), strict=True))

    def labels(self, name: str) -> Any:
        """An axis as a column of the table."""
        labels = [_label(value) for value in self.axes[name]]
        labels = [
            f"{label} {index + 1}" if isinstance(label, str) and labels.count(label) > 1 else label
            for index, label in enumerate(labels)
        ]
        is_uniform = _is_numeric(labels) or len(set(map(type, labels))) == 1
        return np.array(labels, dtype=None if is_uniform else object)[self.indices[name]]

    def groups(self) -> Iterator[Group]:
        inner = [name for name, values in self.axes.items() if _runs_under_vmap(name, values)]
        outer = [name for name in self.axes if name not in inner]
        everything = np.arange(self.size).reshape(self.shape)
        for choice in product(*(range(len(self.axes[name])) for name in outer)):
            chosen = dict(zip(outer, choice, strict=True))
            positions = everything[tuple(chosen.get(name, slice(None)) for name in self.axes)].reshape(-1)
            options = opt.make_options(
                self.fixed | {name: self.axes[name][at] for name, at in chosen.items()}
            )
            single = {"l2": options.l2, "learning_rate": options.learning_rate, **options.settings}
            lanes = {
                name: np.full(len(positions), float(value))
                for name, value in single.items()
                if _runs_under_vmap(name, [value])
            }
            lanes |= {name: np.array(self.axes[name], float)[self.indices[name][positions]] for name in inner}

            # In a list of optimizers, each takes the settings that it has.
            takes = partial(opt.accepts, options.optimizer or _sgd())
            settings = {key: value for key, value in single.items() if key not in lanes and value is not None}
            settings = {key: value for key, value in settings.items() if takes(key)}
            lanes = {key: value for key, value in lanes.items() if key in ("l2", RUNG) or takes(key)}
            yield Group(replace(options, settings=settings), lanes, positions)


def make_grid(given: Mapping[str, Any], *, is_sweep: bool) -> Grid:
    varied = [name for name in given if name not in (*_NEVER_VARIED, *opt.READ_OPTIONS)]
    varied = [name for name in varied if opt.is_list(given[name])]
    if varied and not is_sweep:
        raise InputError(f"{varied[0]} is a list, but fit takes one value. To try several, use sweep")
    if (size := math.prod(len(given[name]) for name in varied)) > MAX_TRIALS:
        raise InputError(f"the grid has {size:,} trials; the limit is {MAX_TRIALS:,}. Shorten the lists")
    if not size:
        raise InputError(f"{next(name for name in varied if not len(given[name]))} is an empty list")
    lists = {name: given[name].tolist() if hasattr(given[name], "tolist") else given[name] for name in varied}
    axes = {name: [opt.checked(name, value) for value in values] for name, values in lists.items()}
    fixed = {name: value for name, value in given.items() if name not in axes}

    optimizers = axes.get("optimizer", [opt.checked("optimizer", fixed.get("optimizer"))])
    factories = [each or _sgd() for each in optimizers if not opt.is_built_optimizer(each)]
    known = [*opt.OPTIONS, *opt.READ_OPTIONS, *(key for each in factories for key in opt.keywords_of(each))]
    refuse_unknown([key for key in given if not any(opt.accepts(each, key) for each in factories)], known)
    takes_rate = any(opt.accepts(factory, "learning_rate") for factory in factories)
    if given.get("learning_rate") is not None:
        if not takes_rate:
            raise InputError(
                "this optimizer has no learning_rate: it sets its own, or is built, as optax.adam(0.1) is"
            )
    elif is_sweep and takes_rate and not (axes and set(axes) <= _MODEL_OPTIONS):
        axes[RUNG] = list(range(LADDER_RUNGS))
    return Grid(fixed, axes)


def ladder(limit: float) -> Any:
    """Rates …, 0.1, 0.3, 1, 3, … whose last is the first above `limit`."""
    decade = math.floor(math.log10(limit))
    powers = range(decade - LADDER_RUNGS, decade + 2)
    rates = np.array([float(f"{digit}e{power}") for power in powers for digit in (1, 3)])
    return rates[: np.searchsorted(rates, limit, side="right") + 1][-LADDER_RUNGS:]


def _sgd() -> Any:
    import optax

    return optax.sgd


def _is_numeric(values: list[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def _runs_under_vmap(name: str, values: list[Any]) -> bool:
    if name in ("learning_rate", "l2", RUNG):
        return _is_numeric(values)
    # Whole numbers, such as L-BFGS's memory_size, may set shapes.
    return name not in opt.OPTIONS and _is_numeric(values) and float in map(type, values)


def _label(value: Any) -> Any:
    if isinstance(value, partial):
        return f"{_label(value.func)}({', '.join(f'{key}={at}' for key, at in value.keywords.items())})"
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__name__", type(value).__name__)
