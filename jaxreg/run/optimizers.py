"""The ways in which a user may name an optimizer, and the keywords that it takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, cast

import jax
import numpy as np

from jaxreg.core.traced import is_stateless

if TYPE_CHECKING:
    from optax import GradientTransformation

    from jaxreg.core.optimizer import Factory
    from jaxreg.run.arguments import OptimizerLike

EMPTY = inspect.Parameter.empty


def as_optimizer(value: OptimizerLike) -> OptimizerLike:
    """A name as the factory that optax has under it, if there is one."""
    if not isinstance(value, str):
        return value
    import optax

    found = getattr(optax, value, None) or getattr(optax.contrib, value, None)
    return found if callable(found) and "learning_rate" in " ".join(defaults_of(found)) else value


def is_built(value: object) -> bool:
    """Whether this is optax.adam(0.1), and not the factory optax.adam."""
    return hasattr(value, "init") and hasattr(value, "update")


def factory_of(optimizer: OptimizerLike | None) -> tuple[Factory, dict[str, object]]:
    """The function that builds it, and the keywords that come with it."""
    import optax

    if optimizer is None:
        return optax.sgd, {}
    if is_built(optimizer):
        return lambda: optimizer, {}
    if isinstance(optimizer, partial) and not optimizer.args:
        return optimizer.func, dict(optimizer.keywords)
    return cast("Factory", optimizer), {}


def defaults_of(factory: Callable[..., object]) -> Mapping[str, object]:
    """Each keyword's default, or EMPTY. A catch-all is listed as "**"."""
    parameters = inspect.signature(factory).parameters.values()
    return {"**" if each.kind is each.VAR_KEYWORD else each.name: each.default for each in parameters}


def accepts(factory: Factory, keyword: str) -> bool:
    return bool({keyword, "**"} & defaults_of(factory).keys())


def as_keyword(factory: Factory, value: object) -> object:
    """optax's own optimizers take a random key only in its typed form."""
    is_raw_key = isinstance(value, jax.Array | np.ndarray) and (value.dtype, value.shape) == ("uint32", (2,))
    return jax.random.wrap_key_data(value) if is_raw_key and is_stateless(factory) else value  # type: ignore[arg-type]


def long_search_lbfgs() -> GradientTransformation:
    """Its line search can find a step that is many powers of ten from the first try."""
    import optax

    search = optax.scale_by_zoom_linesearch(max_linesearch_steps=60, initial_guess_strategy="one")
    return optax.lbfgs(linesearch=search)
