"""Try a model and a loss on a sample of rows before descent: their shapes, and how curved they are."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.core.rows import RowCost, Rows
from jaxreg.errors import InputError

_SAMPLE_ROWS, _POWER_STEPS = 4096, 60


def probe(cost: RowCost, start: Any, rows: Rows) -> Any:
    """The loss's greatest second derivative, its size when 0 is predicted, and the model's slope squared.

    The last is the top eigenvalue of JᵀJ/m, where J is the Jacobian of the predictions at the start.
    """
    is_usable, *found = np.asarray(_measure(cost, start, *(part.addressable_data(0) for part in rows[:3])))
    if not is_usable:
        raise InputError(
            "the loss or its gradient is not finite at the start. Check init, and the range of y"
        )
    return np.array(
        [value if 0 < value < np.inf else other for value, other in zip(found, (1, 0, 1), strict=True)]
    )


@partial(jax.jit, static_argnums=0)
def _measure(cost: RowCost, start: Any, columns: Any, y: Any, share: Any) -> Any:
    stride = -(-y.size // _SAMPLE_ROWS)
    blocks, rows = jnp.divmod(jnp.arange(0, y.size, stride), y.shape[1])
    columns, y, share = columns[blocks, :, rows].T, y[blocks, rows], share[blocks, rows]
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
