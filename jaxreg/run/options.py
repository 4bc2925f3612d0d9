"""Every option: its default, and the values that it may take. `help(jaxreg.fit)` says what each means."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from textwrap import shorten
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import jax
import numpy as np

from jaxreg.core.columns import Scale
from jaxreg.core.losses.loss import Loss
from jaxreg.core.losses.squared import Squared, squared
from jaxreg.data.reading import READ_OPTIONS, read_options
from jaxreg.data.tables import ReadOptions
from jaxreg.data.terms import MAX_POWER
from jaxreg.errors import InputError, listing, option
from jaxreg.run.arguments import CovType
from jaxreg.run.functions import as_loss
from jaxreg.run.models import model_of
from jaxreg.run.optimizers import as_optimizer, is_built

if TYPE_CHECKING:
    from jaxreg.core.arrays import PyTree
    from jaxreg.run.arguments import Model, OptimizerLike, Schedule, Side

MOST_STEPS = 10**9
USUAL_STEPS, FEWER_STEPS = 100_000, 10_000


@dataclass(frozen=True, eq=False)
class Options:
    features: Sequence[str] | None = None
    degree: int = 1
    scale: Scale = "auto"
    scale_target: bool = False
    ddof: int = 0
    intercept: bool = True
    l1: float = 0.0
    l2: float = 0.0
    sample_weight: Side | None = None
    counts: bool = False
    cov_type: CovType = "nonrobust"
    cluster: Side | None = None
    distributed: bool = False
    progress: bool = True

    loss: Loss = squared
    model: Model | None = None
    init: PyTree | None = None

    learning_rate: float | Schedule | None = None
    steps: int | None = None
    max_steps: int | None = None
    epsilon: float | None = None
    optimizer: OptimizerLike | None = None
    batch_size: int | None = None
    seed: int = 0
    record_every: int | None = None

    read: ReadOptions = field(default_factory=ReadOptions)
    settings: Mapping[str, object] = field(default_factory=dict)  # further keywords for the optimizer

    @property
    def is_least_squares(self) -> bool:
        return isinstance(self.loss, Squared) and self.model is None

    @property
    def scaling(self) -> str:
        """The scale before any whitening that jaxreg adds."""
        return self.scale if self.scale != "auto" else "zscore" if self.model is None else "none"

    @property
    def step_limit(self) -> int:
        if self.steps is not None:
            return self.steps
        return self.max_steps or (
            USUAL_STEPS if self.is_least_squares and not self.batch_size else FEWER_STEPS
        )


OPTIONS = tuple(each.name for each in fields(Options))[:-2]
SIDES = ("sample_weight", "cluster")  # They have a value for each row.
INFERENCE_OPTIONS = ("cov_type", "cluster")
DESCENT_OPTIONS = OPTIONS[OPTIONS.index("learning_rate") :]
NEVER_VARIED = (*SIDES, "features", "scale_target", "counts", "distributed", "progress", "record_every")


class Rule(NamedTuple):
    allows: Callable[[Any], object]
    expected: str


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _takes_two(value: Any) -> bool:
    try:
        inspect.signature(value).bind(None, None)
    except TypeError:
        return False
    return True


def _whole(least: int, most: int = MOST_STEPS) -> Rule:
    def allows(value: object) -> bool:
        return isinstance(value, Integral) and _is_number(value) and least <= int(value) <= most

    return Rule(allows, f"a whole number from {least} to {most:,}")


def _one_of(words: tuple[str, ...]) -> Rule:
    return Rule(lambda value: isinstance(value, str) and value in words, f"one of {listing(words)}")


_SWITCH = Rule(lambda value: isinstance(value, bool), "True or False")
_NOT_NEGATIVE = Rule(lambda value: _is_number(value) and value >= 0, "a number, 0 or more")
_NOT_NAN = Rule(lambda value: not (isinstance(value, float) and math.isnan(value)), "a number")
_RULES = {
    "features": Rule(len, "a list of at least one term"),
    "degree": _whole(1, MAX_POWER),
    "scale": _one_of(get_args(Scale)),
    "ddof": _whole(0, 1),
    "l1": _NOT_NEGATIVE,
    "l2": _NOT_NEGATIVE,
    "cov_type": _one_of(get_args(CovType)),
    **dict.fromkeys(("scale_target", "intercept", "counts", "distributed", "progress"), _SWITCH),
    "loss": Rule(
        lambda value: (
            isinstance(value, str)
            or _takes_two(value)
            or getattr(value, "__module__", "").startswith("jaxreg.")
        ),
        "one of jaxreg.losses, its name, or a function loss(prediction, y)",
    ),
    "model": Rule(lambda value: _takes_two(model_of(value, None)), "a function model(params, X)"),
    "learning_rate": Rule(
        lambda value: (_is_number(value) and value > 0) or callable(value),
        "a number above 0, or an optax schedule",
    ),
    "steps": _whole(0),
    "max_steps": _whole(1),
    "epsilon": _NOT_NEGATIVE,
    "optimizer": Rule(lambda value: callable(value) or is_built(value), "an optax optimizer, such as adam"),
    "batch_size": _whole(1),
    "seed": _whole(0, 2**63 - 1),
    "record_every": _whole(1),
    **dict.fromkeys(("momentum", "b1", "b2", "eps"), _NOT_NEGATIVE),
}


def checked(name: str, value: Any) -> Any:
    """One value of one option, in the type that `Options` has for it."""
    if name in ("init", *SIDES, *READ_OPTIONS) or (value is None and getattr(Options, name, None) is None):
        return value
    value = _plain(name, value)
    allows, expected = _RULES.get(name, _NOT_NAN)
    if not allows(value):
        raise InputError(
            f"{option(name)} is {shorten(repr(value), 200)}; it must be {expected}{_mend(name, value)}"
        )
    return as_loss(value) if name == "loss" else value


def make_options(given: Mapping[str, Any]) -> Options:
    """From checked values. Keywords that are not jaxreg's own are kept for the optimizer."""
    read = read_options({name: given[name] for name in READ_OPTIONS if name in given})
    own = {name: value for name, value in given.items() if name in OPTIONS}
    settings = {name: value for name, value in given.items() if name not in (*OPTIONS, *READ_OPTIONS)}
    own["model"] = model_of(own.get("model"), own.get("init"))
    options = Options(**own, read=read, settings=settings)
    if options.model is not None and options.init is None:
        raise InputError("model needs init, the pytree of parameters to start from")
    if options.model is None and options.init is not None:
        raise InputError("init goes with model. The linear model starts from zero")
    if options.scale_target and options.loss.targets != Loss.targets:
        raise InputError(f"{option('scale_target', True)} does not go with a loss for {options.loss.targets}")
    if options.epsilon is not None and options.batch_size is not None:
        raise InputError(
            f"{option('epsilon')} cannot judge the noisy costs of minibatches. "
            f"With {option('batch_size')}, give {option('steps')}"
        )
    return options


def is_list(value: object) -> bool:
    is_sequence = isinstance(value, list | tuple | range) and not is_built(value)
    return is_sequence or getattr(value, "ndim", 0) == 1


def _mend(name: str, value: object) -> str:
    word = value if isinstance(value, str) else None
    if (is_list(value) and name not in NEVER_VARIED) or (name, word) == ("l1", "path"):
        return ". To try several values, use sweep, with the list as its own keyword"
    return f". For clusters, give {option('cluster')} alone" * ((name, word) == ("cov_type", "cluster"))


def _plain(name: str, value: Any) -> Any:
    """The usual spelling of a value."""
    if getattr(value, "shape", None) == () and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = value.item()
    if name == "features":
        return [str(term) for term in ([value] if np.isscalar(value) else value)]
    if (
        name in ("steps", "max_steps", "batch_size", "seed", "degree", "ddof")
        and _is_number(value)
        and value == int(value)
    ):
        return int(value)  # 1e5 is how people write 100,000, and pandas makes floats of whole numbers
    if name == "optimizer":
        return as_optimizer(value)
    return {"scale": "none", "loss": squared}.get(name) if value is None else value
