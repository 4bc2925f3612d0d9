"""What descent on the summary and on rows have in common: rates, stopping, and naming the outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg.core import descent
from jaxreg.core.descent import Stop
from jaxreg.core.scaling import Scaling
from jaxreg.engine.runner import Method, Runs
from jaxreg.grid import RUNG, ladder
from jaxreg.options import Options, accepts, is_built_optimizer, keywords_of

STATUSES = np.array(["interrupted", "converged", "max_steps", "diverged"])
USUAL_STEPS, FEWER_STEPS = 100_000, 10_000
_RUNAWAY = 1e12  # times the first cost


@dataclass(frozen=True)
class Trials:
    """Finished trials. Each array has a row for each."""

    lanes: Any  # their positions in the group
    runs: Runs  # `params` is θ, or a user's pytree
    learning_rate: Any  # NaN for a schedule or a line search
    max_learning_rate: Any
    stable_rate: Any  # the limit for this optimizer, where theory gives one; else NaN
    gap: Any
    scale: str
    coefficients: Any = None
    scaling: Scaling | None = None  # of a user's model's inputs
    mean_squared_error: Any = None  # of a user's model


def step_limit(options: Options) -> int:
    if options.steps is not None:
        return options.steps
    return options.max_steps or (FEWER_STEPS if options.needs_rows else USUAL_STEPS)


def stop_rule(options: Options) -> Stop:
    is_open = options.steps is None
    return Stop(
        steps=step_limit(options),
        early=is_open and options.epsilon is None,
        epsilon=-1.0 if options.epsilon is None else float(options.epsilon),
        growth=_RUNAWAY if is_open else np.inf,
    )


def leaves_all_to_library(options: Options, lanes: dict[str, Any]) -> bool:
    has_rate = "learning_rate" in (*lanes, *options.settings) or RUNG in lanes
    return not has_rate and options.steps is None and options.epsilon is None


def is_sgd(options: Options) -> bool:
    import optax

    return options.optimizer in (None, optax.sgd)


def method_for(objective: Callable[..., Any], options: Options) -> Method:
    import optax

    optimizer, fixed = options.optimizer or optax.sgd, tuple(options.settings.items())
    try:
        hash((optimizer, fixed))
    except TypeError:  # Such as a mask that is a dict: it may have changed, so compile afresh.
        optimizer, fixed = partial(optimizer, **options.settings), ()
    return Method(objective, optimizer, fixed)


def optimizer_settings(
    options: Options, lanes: dict[str, Any], curvature: tuple[Any, Any], size: float
) -> dict[str, Any]:
    """The traced settings of each trial, with rates filled in. `size` is how far a parameter may travel."""
    settings = {name: values for name, values in lanes.items() if name not in ("l2", RUNG)}
    least, greatest = curvature
    has_momentum = "momentum" in (*settings, *options.settings)
    if "learning_rate" in (*settings, *options.settings):
        return settings
    if is_sgd(options):
        # 2/(μ + L) is fastest, but near 2/L the steepest direction would ring on and hide all progress.
        rate = 1 / greatest if has_momentum else 2 / (greatest + np.maximum(least, greatest / 20))
        limit = (4 if has_momentum else 2) / greatest.min()
    elif is_built_optimizer(options.optimizer) or not accepts(options.optimizer, "learning_rate"):
        return settings
    else:
        keywords = keywords_of(options.optimizer)
        default = getattr(keywords.get("learning_rate"), "default", None)
        finds_own_rate = "linesearch" in keywords or isinstance(default, float)
        if finds_own_rate and RUNG not in lanes:
            return settings
        weak, strong = (1, 1) if finds_own_rate else _first_steps(options, settings)
        if strong > 5 * weak:  # Its steps grow with the gradient, as plain descent's do.
            rate, limit = 0.5 / (weak * greatest), 2 / (weak * greatest.min())
        else:  # Adam and its kin move each parameter by about the rate at each step.
            size = 1.0 if finds_own_rate or not size else size
            rate, limit = np.full_like(greatest, size / 30), size
    return settings | {"learning_rate": ladder(limit)[lanes[RUNG].astype(int)] if RUNG in lanes else rate}


def _first_steps(options: Options, settings: dict[str, Any]) -> Any:
    """How far an optimizer's first step goes at a rate of 1, for a gradient of 1 and of 10."""
    import optax

    first = {name: float(values[0]) for name, values in settings.items()}
    optimizer = options.optimizer(**options.settings, **first, learning_rate=1.0)
    update, params = optax.with_extra_args_support(optimizer).update, jnp.ones(2)
    grads, state = [size * params for size in (0, 1, 10)], optimizer.init(params)
    rest, *moves = (update(grad, state, params, value=1.0, grad=grad, value_fn=jnp.sum)[0] for grad in grads)
    return np.abs(np.array(moves) - np.asarray(rest))[:, 0]


def stable_rate(options: Options, settings: dict[str, Any], greatest: Any) -> Any:
    """The rate above which descent on a quadratic diverges, with or without momentum."""
    if not is_sgd(options) or "learning_rate" not in settings:
        return np.full_like(greatest, np.nan)
    momentum = settings.get("momentum", options.settings.get("momentum", 0))
    damping = 1 + 2 * momentum if options.settings.get("nesterov") else 1
    return 2 * (1 + momentum) / damping / greatest * (np.abs(momentum) < 1)


def name_divergence(runs: Runs, rate: Any, stable: Any, *, stopped_by_epsilon: bool = False) -> Runs:
    """A run on its way to infinity can still be finite. Theory tells, or else a cost that has risen."""
    first = runs.history[:, 0] if runs.history.size else runs.cost
    is_doomed = np.where(
        np.isnan(stable), runs.cost > first + 0.1 * np.abs(first), rate >= stable * (1 - 1e-12)
    )
    is_open = (runs.status == descent.MAX_STEPS) | (stopped_by_epsilon & (runs.status == descent.CONVERGED))
    has_no_floor = (runs.cost < -_RUNAWAY * np.abs(first)) & (first != 0)
    diverged = (is_doomed & is_open & (runs.steps > 0)) | has_no_floor
    return runs._replace(status=np.where(diverged, descent.DIVERGED, runs.status))
