"""The options of a call, sorted into those that are fixed and those that vary."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxreg.core.losses.function import Function
from jaxreg.core.losses.loss import Loss
from jaxreg.data.reading import READ_OPTIONS
from jaxreg.errors import InputError, option, refuse_unknown
from jaxreg.run.listed import UNUSED, as_axes, as_rows
from jaxreg.run.optimizers import EMPTY, accepts, defaults_of, factory_of
from jaxreg.run.options import INFERENCE_OPTIONS, NEVER_VARIED, OPTIONS, Options, checked, is_list

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices
    from jaxreg.core.optimizer import Factory
    from jaxreg.run.arguments import Listed

MAX_TRIALS = 1_000_000
LADDER_RUNGS = 8
# The axis of a sweep that was given no rates.
RUNG = "ladder rung"
# These choose the model, not the way to it: varying only them calls for the optimum of each.
_MODEL_OPTIONS = {"l1", "l2", "degree", "intercept", "loss"}


@dataclass(frozen=True)
class Grid:
    """Its values have been checked."""

    fixed: dict[str, Any]
    axes: dict[str, list[Any]]
    indices: dict[str, Indices]  # for each axis, the value that each trial takes from it, or UNUSED

    @property
    def size(self) -> int:
        return len(next(iter(self.indices.values()), [0]))

    @property
    def measure(self) -> str:
        """The held-out error that ranks trials. Losses of different kinds can be compared only by squares."""
        return "cv_loss" if self.values("loss") != [None] and not self.varies("loss") else "cv_mse"

    @cached_property
    def settings(self) -> Indices:
        """For each trial, a number that it shares with those that differ from it only in their seed."""
        others = [chosen for name, chosen in self.indices.items() if name != "seed"]
        repeats = _occurrences(numbered(list(self.indices.values()), self.size))  # A repeat is no replicate.
        return numbered([*others, repeats], self.size)

    def values(self, name: str, default: object = None) -> list[Any]:
        """That some trial takes."""
        unlisted = [self.fixed.get(name, default)] * (name not in self.axes or UNUSED in self.indices[name])
        return [*self.axes.get(name, []), *unlisted]

    def varies(self, name: str) -> bool:
        return len(set(self.values(name, getattr(Options, name, None)))) > 1

    def labels(self, name: str) -> np.ndarray:
        """An axis as a column of the table."""
        labels = [_label(value) for value in self.axes[name]]
        counts = Counter(label for label in labels if isinstance(label, str))
        labels = [f"{label} {at + 1}" if counts[label] > 1 else label for at, label in enumerate(labels)]  # type: ignore[index]
        if UNUSED in self.indices[name]:
            labels.append(np.nan if is_numeric(labels) else None)
        is_uniform = is_numeric(labels) or len(set(map(type, labels))) == 1
        return np.array(labels, dtype=None if is_uniform else object)[self.indices[name]]


def make_grid(given: Mapping[str, Any], caller: str, trials: Listed | None = None) -> Grid:
    """`caller` is the public function's name. Only "sweep" takes lists."""
    rows = [{}] if trials is None else _filled(as_rows(trials, MAX_TRIALS), given)
    listed, chosen = as_axes(rows)
    _refuse_tracers({**given, **listed})
    if caller != "solve" and (asked := [name for name in INFERENCE_OPTIONS if name in (*given, *listed)]):
        raise InputError(f"{option(asked[0])} is an option of solve. A descent has no standard errors")
    factories = _factories({**given, **listed}, caller)
    _refuse_unknown_keywords([*given, *listed], factories)
    lists = {name: value for name, value in given.items() if _is_axis(name, value, factories)}
    _check_lists(lists, caller, len(rows))
    _check_listed(listed, lists)
    axes = {
        name: [checked(name, value) for value in _items(values)] for name, values in (listed | lists).items()
    }
    fixed = {name: checked(name, value) for name, value in given.items() if name not in axes}

    has_rate = given.get("learning_rate") is not None or "learning_rate" in listed
    takes_rate = any(accepts(factory, "learning_rate") for factory in factories)
    if has_rate and not takes_rate:
        raise InputError(
            f"this optimizer has no {option('learning_rate')}: it sets its own, "
            "or is built, as optax.adam(0.1) is"
        )
    varies_only_the_model = bool(set(axes) & _MODEL_OPTIONS) and set(axes) <= {*_MODEL_OPTIONS, "seed"}
    if caller == "sweep" and trials is None and takes_rate and not has_rate and not varies_only_the_model:
        axes[RUNG] = list(range(LADDER_RUNGS))
    crossed = {name: len(values) for name, values in axes.items() if name not in listed}
    return Grid(fixed, axes, _combinations(len(rows), chosen, crossed, factories))


def numbered(columns: list[Indices], size: int) -> Indices:
    """A number for each distinct row, in the order in which they first come."""
    keys = np.zeros(size, int)
    for column in columns:
        _, firsts, keys = np.unique(
            keys * (column.max() + 2) + column + 1, return_index=True, return_inverse=True
        )
        keys = firsts.argsort().argsort()[keys]
    return keys


def _occurrences(keys: Indices) -> Indices:
    """How often each has come before."""
    order = np.argsort(keys, kind="stable")
    return (np.arange(len(keys)) - np.searchsorted(keys[order], keys[order]))[order.argsort()]


def _filled(rows: list[Mapping[str, Any]], given: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """An option that only some trials name is, for the others, as the call has it."""
    named = {name: given.get(name, getattr(Options, name, None)) for row in rows for name in row}
    defaults = {name: value for name, value in named.items() if value is not None or name == "optimizer"}
    return [{**defaults, **row} for row in rows] if any(len(row) < len(named) for row in rows) else rows


def _combinations(
    listed: int, chosen: dict[str, Indices], crossed: dict[str, int], factories: list[Factory]
) -> dict[str, Indices]:
    """Each listed trial with every distinct combination of the lists, the last varying fastest."""
    shape = (listed, *crossed.values())
    row, *others = np.indices(shape).reshape(len(shape), -1)
    indices = {name: own[row] for name, own in chosen.items()} | dict(zip(crossed, others, strict=True))
    if "optimizer" not in indices:
        return indices
    is_distinct = np.ones(len(row), bool)
    for name in indices:
        keyword = "learning_rate" if name == RUNG else name
        if keyword == "learning_rate" or keyword not in OPTIONS:
            is_used = np.array([accepts(factory, keyword) for factory in factories])[indices["optimizer"]]
            is_distinct &= is_used | (indices[name] == 0) | (name in chosen)
            indices[name] = np.where(is_used, indices[name], UNUSED)
    return {name: own[is_distinct] for name, own in indices.items()}


def is_numeric(values: list[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def _refuse_tracers(given: Mapping[str, object]) -> None:
    """Results are NumPy arrays, whose derivative would be 0 in silence."""
    for name, value in given.items():
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
            raise InputError(f"{name} is being traced. Inside jit, vmap or grad, use jaxreg.core")


def _factories(given: Mapping[str, Any], caller: str) -> list[Factory]:
    if caller not in ("fit", "sweep"):  # The others take no steps, and have no need to import optax.
        return []
    optimizers = given["optimizer"] if is_list(given.get("optimizer")) else [given.get("optimizer")]
    return [factory_of(checked("optimizer", optimizer))[0] for optimizer in optimizers]


def _refuse_unknown_keywords(given: list[str], factories: list[Factory]) -> None:
    keywords = [name for name in given if name not in (*OPTIONS, *READ_OPTIONS)]
    if unknown := [name for name in keywords if not any(accepts(factory, name) for factory in factories)]:
        refuse_unknown(unknown, [*OPTIONS, *READ_OPTIONS, *chain(*map(defaults_of, factories))])


def _is_axis(name: str, value: Any, factories: list[Factory]) -> bool:
    """A list is several values, unless one value of this option is itself a sequence."""
    if name in ("init", *NEVER_VARIED, *READ_OPTIONS) or not is_list(value):
        return False
    if name in OPTIONS:
        return True
    if "mask" in name or getattr(value, "dtype", None) == "uint32":  # a pytree of switches; a random key
        return False
    defaults = [defaults_of(factory).get(name, EMPTY) for factory in factories if accepts(factory, name)]
    takes_sequence = any(is_list(each) or (each is EMPTY and isinstance(value, tuple)) for each in defaults)
    return not takes_sequence or all(map(is_list, value))


def _check_lists(lists: dict[str, Any], caller: str, listed: int) -> None:
    for name, values in lists.items():
        if caller != "sweep":
            raise InputError(
                f"{option(name)} is a list, but {caller} takes one value. To try several, use sweep"
            )
        if not len(values):
            raise InputError(f"{option(name)} is an empty list")
    if (size := listed * math.prod(map(len, lists.values()))) > MAX_TRIALS:
        raise InputError(f"the grid has {size:,} trials; the limit is {MAX_TRIALS:,}. Shorten the lists")


def _check_listed(listed: dict[str, Any], lists: dict[str, Any]) -> None:
    for name in listed:
        if name in (*NEVER_VARIED, *READ_OPTIONS):
            raise InputError(f"{option(name)} is the same for all {option('trials')}. Give it to the sweep")
        if name in lists:
            raise InputError(
                f"{option(name)} is a list, and is in {option('trials')} too. Give it in one place"
            )


def _items(values: Any) -> list[object]:
    is_plain_array = hasattr(values, "tolist") and hasattr(values.dtype, "kind")  # Random keys are not.
    return values.tolist() if is_plain_array else list(values)


def _label(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Function):
        return _label(value.traced.program.function)
    if isinstance(value, partial):
        return f"{_label(value.func)}({', '.join(f'{key}={at}' for key, at in value.keywords.items())})"
    is_plain = isinstance(value, Loss) or type(value) in (tuple, list)
    return str(value) if is_plain else getattr(value, "__name__", type(value).__name__)
