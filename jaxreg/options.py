"""Every option: its default, and the values that it may take. docs/reference.md says what each means."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from jaxreg.data.reading import READ_OPTIONS, read_options
from jaxreg.data.tables import ReadOptions
from jaxreg.data.terms import MAX_POWER
from jaxreg.errors import InputError, listing

SCALES = ("auto", "none", "max", "mean", "zscore", "whiten")
MAX_STEPS = 10**9


@dataclass(frozen=True, eq=False)
class Options:
    features: Sequence[str] | None = None
    degree: int = 1
    scale: str = "auto"
    ddof: int = 0
    intercept: bool = True
    l2: float = 0.0
    sample_weight: Any = None
    distributed: bool = False
    progress: bool = True

    learning_rate: Any = None
    steps: int | None = None
    max_steps: int | None = None
    epsilon: float | None = None
    optimizer: Any = None
    loss: Callable[..., Any] | None = None
    model: Callable[..., Any] | None = None
    init: Any = None
    batch_size: int | None = None
    seed: int = 0
    record_every: int | None = None

    read: ReadOptions = field(default_factory=ReadOptions)
    settings: Mapping[str, Any] = field(default_factory=dict)  # further keywords for the optimizer

    @property
    def needs_rows(self) -> bool:
        """Whether the summary is not enough."""
        return not (self.loss is None and self.model is None and self.batch_size is None)

    @property
    def is_logistic(self) -> bool:
        return getattr(self.loss, "__name__", "") == "sigmoid_binary_cross_entropy"


OPTIONS = tuple(option.name for option in fields(Options))[:-2]
DATA_OPTIONS = OPTIONS[: OPTIONS.index("learning_rate")]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _takes_two(value: Any) -> bool:
    try:
        inspect.signature(value).bind(None, None)
    except TypeError:
        return False
    return True


def _whole(least: int, most: int = MAX_STEPS) -> tuple[Callable[[Any], bool], str]:
    return (
        lambda value: isinstance(value, Integral) and _is_number(value) and least <= int(value) <= most,
        f"a whole number from {least} to {most:,}",
    )


_FLAG = (lambda value: isinstance(value, bool), "True or False")
_NOT_NEGATIVE = (lambda value: _is_number(value) and value >= 0, "a number, 0 or more")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "features": (lambda value: len(value) > 0, "a list of at least one term"),
    "degree": _whole(1, MAX_POWER),
    "scale": (lambda value: isinstance(value, str) and value in SCALES, f"one of {listing(SCALES)}"),
    "ddof": _whole(0, 1),
    "intercept": _FLAG,
    "l2": _NOT_NEGATIVE,
    "distributed": _FLAG,
    "progress": _FLAG,
    "learning_rate": (
        lambda value: (_is_number(value) and value > 0) or callable(value),
        "a number above 0, or an optax schedule",
    ),
    "steps": _whole(0),
    "max_steps": _whole(1),
    "epsilon": _NOT_NEGATIVE,
    "optimizer": (
        lambda value: callable(value) or is_built_optimizer(value),
        "an optax optimizer, such as optax.adam, or its name",
    ),
    "loss": (_takes_two, "a function loss(prediction, y), such as optax.huber_loss"),
    "model": (_takes_two, "a function model(params, X)"),
    "batch_size": _whole(1),
    "seed": _whole(0, 2**63 - 1),
    "record_every": _whole(1),
    **dict.fromkeys(("momentum", "b1", "b2", "eps"), _NOT_NEGATIVE),
}


def is_built_optimizer(value: Any) -> bool:
    """Whether this is optax.adam(0.1), and not the factory optax.adam."""
    return hasattr(value, "init") and hasattr(value, "update")


def checked(name: str, value: Any) -> Any:
    """One value of one option, in plain Python types."""
    if name in ("init", "sample_weight"):
        return value
    if getattr(value, "shape", None) == ():
        value = value.item()
    if value is None and getattr(Options, name, None) is None:
        return None
    if name == "features":
        value = [str(term) for term in ([value] if np.isscalar(value) else value)]
    elif name == "scale" and value is None:
        value = "none"
    elif name == "optimizer" and isinstance(value, str):
        import optax

        found = getattr(optax, value, None)
        value = found if callable(found) and "learning_rate" in " ".join(keywords_of(found)) else value
    elif name in ("steps", "max_steps") and _is_number(value) and value == int(value):
        value = int(value)  # 1e5 is how people write 100,000
    allows, expected = _RULES.get(name, (lambda value: value == value, "a number"))
    if not np.all(allows(value)):
        mend = ". To try several values, use sweep" if is_list(value) and name != "features" else ""
        raise InputError(f"{name} is {value!r}; it must be {expected}{mend}")
    return value


def is_list(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple | range) and not is_built_optimizer(value)
    return is_sequence or getattr(value, "ndim", 0) == 1


def keywords_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def accepts(optimizer: Any, keyword: str) -> bool:
    if is_built_optimizer(optimizer):
        return False
    keywords = keywords_of(optimizer)
    return keyword in keywords or any(key.kind is key.VAR_KEYWORD for key in keywords.values())


def make_options(given: Mapping[str, Any]) -> Options:
    """Check single values. Keywords that are not jaxreg's own are kept for the optimizer."""
    read = read_options({name: given[name] for name in READ_OPTIONS if name in given})
    values = {name: checked(name, value) for name, value in given.items() if name not in READ_OPTIONS}
    own = {name: values.pop(name) for name in OPTIONS if name in values}
    options = Options(**own, read=read, settings=values)
    if options.model is not None and options.init is None:
        raise InputError("model needs init, the pytree of parameters to start from")
    if options.model is None and options.init is not None:
        raise InputError("init goes with model. The linear model starts from zero")
    if options.epsilon is not None and options.batch_size is not None:
        raise InputError("epsilon cannot judge the noisy costs of minibatches. With batch_size, give steps")
    return options
