"""A user's loss or model as a function of one row, which then serves for blocks of any length."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxreg.core.algebra import padded
from jaxreg.core.compiled import compiled
from jaxreg.core.traced import Traced, trace, trace_differentiable

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Matrix, PyTree, Vector

_FEW = 7


def trace_loss(loss: Callable[..., PyTree]) -> Traced:
    return trace_differentiable(loss, np.zeros(1), np.zeros(1))


def trace_model(model: Callable[..., PyTree], params: PyTree, features: int) -> Traced:
    return trace_differentiable(model, params, np.zeros((1, features)))


def row_losses(loss: Traced, prediction: Array, y: Array) -> Float[jax.Array, " rows"]:
    return jax.vmap(lambda z, y: _number(loss(z[None], y[None])))(prediction, y)


def row_prediction(model: Traced, params: PyTree, x: Float[Array, " features"]) -> Float[jax.Array, ""]:
    return _number(model(params, x[None]))


def row_predictions(model: Traced, params: PyTree, X: Array) -> Float[jax.Array, " rows"]:
    return jax.vmap(lambda x: row_prediction(model, params, x))(X)


def require_rowwise_loss(loss: Traced, prediction: Vector, y: Vector) -> None:
    _require_rowwise(row_losses, loss, _few(prediction), _few(y))


def require_rowwise_model(model: Traced, params: PyTree, X: Matrix) -> None:
    _require_rowwise(row_predictions, model, params, _few(X))


def _require_rowwise(by_row: Callable[..., jax.Array], single: Traced, *arguments: PyTree) -> None:
    """Raise unless the function gives a few rows together what it gives each of them alone."""
    together = trace(single.program.function, *arguments)
    shapes = [output.aval.shape for output in together.program.jaxpr.outvars]  # type: ignore[attr-defined]
    if shapes != [(_FEW,)]:
        found = " and ".join(map(str, shapes))
        raise ValueError(f"for {_FEW} rows it gave the shape {found}")
    joint, separate = map(np.asarray, _both_ways(together, single, *arguments, by_row=by_row))
    size = np.abs(joint[np.isfinite(joint)]).max(initial=0)
    if not np.allclose(joint, separate, rtol=0, atol=1e-4 * size, equal_nan=True):
        raise ValueError("what it gives a row depends on the other rows")


@compiled
def _both_ways(
    together: Traced, single: Traced, *arguments: PyTree, by_row: Callable[..., jax.Array]
) -> tuple[jax.Array, jax.Array]:
    return together(*arguments).astype(float), by_row(single, *arguments)


def _few(rows: np.ndarray) -> Array:
    return padded(rows[:: max(len(rows) // _FEW, 1)][:_FEW], _FEW)


def _number(output: jax.Array) -> jax.Array:
    return output.sum().astype(float)  # `squeeze` leaves one row no axis, and others leave it one.
