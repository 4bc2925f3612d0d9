"""Try a model and a loss on a sample of rows before descent: their shapes, and how curved they are."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxreg.core.rows import RowCost, Rows
from jaxreg.errors import InputError

_SAMPLE_ROWS, _POWER_STEPS, _PROJECTIONS = 4096, 60, 8


def probe(cost: RowCost, start: Any, rows: Rows) -> Any:
    """The loss's greatest second derivative, its size when 0 is predicted, and the model's slope squared.

    The last is the top eigenvalue of JᵀJ/m, where J is the Jacobian of the predictions at the start.
    """
    is_usable, *found = np.asarray(_measure(cost, start, *_local(rows)))
    if not is_usable:
        raise InputError(
            "the loss or its gradient is not finite at the start. Check init, and the range of y"
        )
    return np.array(
        [value if 0 < value < np.inf else other for value, other in zip(found, (1, 0, 1), strict=True)]
    )


def sensitivities(cost: RowCost, params: Any, rows: Rows) -> Any:
    """For each trial and each parameter, about how far a unit of it moves a prediction."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROJECTIONS, _SAMPLE_ROWS))
    return np.asarray(_project(cost, params, signs, *_local(rows)))


def _local(rows: Rows) -> list[Any]:
    return [part.addressable_data(0) for part in (rows.columns, rows.y, rows.share)]


def _sample(columns: Any, y: Any, share: Any) -> tuple[Any, Any, Any]:
    blocks, rows = jnp.divmod(jnp.arange(0, y.size, -(-y.size // _SAMPLE_ROWS)), y.shape[1])
    return columns[blocks, :, rows].T, y[blocks, rows], share[blocks, rows]


@partial(jax.jit, static_argnums=0)
def _project(cost: RowCost, params: Any, signs: Any, *rows: Any) -> Any:
    """The length of each column of the Jacobian, from its products with random signs."""
    columns, y, _ = _sample(*rows)

    def lengths(point: Any) -> Any:
        _, pull_back = jax.vjp(lambda at: cost.predict(at, columns), point)
        products = jax.vmap(lambda sign: ravel_pytree(pull_back(sign))[0])(signs[:, : len(y)])
        return jnp.sqrt(jnp.mean(products**2, axis=0) / len(y))

    return jax.vmap(lengths)(params)


@partial(jax.jit, static_argnums=0)
def _measure(cost: RowCost, start: Any, *rows: Any) -> Any:
    columns, y, share = _sample(*rows)
    prediction, pull_back = jax.vjp(lambda params: cost.predict(params, columns), start)
    _require_shape("model", prediction, y)
    losses = cost.loss(prediction, y)
    _require_shape("loss", losses, y)
    slopes = jax.grad(lambda at: jnp.sum(cost.loss(at, y)))
    # Huber's loss is flat far from y, and the logistic loss is steepest at 0, so look at both.
    bends = jnp.stack([jax.grad(lambda at: jnp.sum(slopes(at)))(point) for point in (prediction, y)])
    at_start = [losses, *jax.tree.leaves(pull_back(slopes(prediction)))]
    is_usable = jnp.array([jnp.isfinite(part).all() for part in at_start]).all()

    def power_step(_: Any, direction: Any) -> Any:
        change = pull_back(root * direction / jnp.linalg.norm(direction))
        return root * jax.linear_transpose(pull_back, y)(change)[0]

    steepness, root = 1.0, jnp.sqrt(share / share.sum())
    if cost.model is not None:
        guess = 1 + jnp.cos(jnp.arange(len(y)))
        steepness = jnp.linalg.norm(jax.lax.fori_loop(0, _POWER_STEPS, power_step, guess))
    return jnp.array([is_usable, jnp.nanmax(bends), jnp.mean(jnp.abs(cost.loss(0 * y, y))), steepness])


def _require_shape(name: str, found: Any, y: Any) -> None:
    if jnp.shape(found) != y.shape:
        raise InputError(
            f"{name} must return one number for each row, shape {y.shape}; it gave {jnp.shape(found)}"
        )
