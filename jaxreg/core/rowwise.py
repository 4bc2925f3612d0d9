"""A user's loss or model as a function of one row, which then serves for blocks of any length."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxreg.core.algebra import padded
from jaxreg.core.compiled import compiled
from jaxreg.core.settings import with_settings
from jaxreg.core.traced import Traced, cells_of, trace, trace_differentiable

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Matrix, PyTree, Vector

_FEW = 7


def trace_loss(loss: Callable[..., PyTree]) -> Traced:
    return trace_differentiable(loss, np.zeros(1), np.zeros(1))


def trace_model(model: Callable[..., PyTree], params: PyTree, features: int, rows: int = 1) -> Traced:
    return trace_differentiable(
        partial(_applied, model), params, jax.ShapeDtypeStruct((rows, features), float)
    )


def cells_per_row(model: Callable[..., PyTree], one_row: Traced) -> int:
    """How many numbers a model makes for each row, which its gradient must keep."""
    params, row = one_row.program.arguments
    two_rows = trace(partial(_applied, model), params, jax.ShapeDtypeStruct((2, row.shape[1]), float))
    return max(cells_of(two_rows.program.jaxpr) - cells_of(one_row.program.jaxpr), 0)


def over_rows(function: Callable[..., PyTree], *arrays: Array) -> PyTree:
    """`function` of each row alone, which it gets as a table of one row. Results have the rows last.

    The rows go in on the last axis, since XLA vectorises along no other.
    """
    return jax.vmap(function, in_axes=-1, out_axes=-1)(*(array.T[None] for array in arrays))


def row_losses(loss: Traced, prediction: Array, y: Array) -> Float[jax.Array, " rows"]:
    return over_rows(lambda *row: _number(loss(*row)), prediction, y)


def row_prediction(model: Traced, params: PyTree, row: Float[Array, "1 features"]) -> Float[jax.Array, ""]:
    return _number(model(params, row))


def row_predictions(model: Traced, params: PyTree, X: Array) -> Float[jax.Array, " rows"]:
    return over_rows(lambda row: row_prediction(model, params, row), X)


def require_rowwise_loss(loss: Traced, prediction: Vector, y: Vector) -> None:
    _require_rowwise(row_losses, loss, _few(prediction), _few(y))


def require_rowwise_model(model: Traced, params: PyTree, X: Matrix) -> None:
    """A little way from the start, where a parameter of 0 may hide a term."""

    rng = np.random.default_rng(0)

    def nudged(leaf: Vector) -> Vector:
        return np.asarray(leaf + np.where(leaf == 0, 1, leaf) * rng.uniform(0.05, 0.15, leaf.shape))

    _require_rowwise(row_predictions, model, jax.tree.map(nudged, params), _few(X))


def _applied(model: Callable[..., PyTree], params: PyTree, X: Array) -> PyTree:
    """A network's last layer gives a column."""
    output = model(with_settings(params), X)
    return output[:, 0] if getattr(output, "shape", None) == (len(X), 1) else output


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
    """The first, if there are several: the check of a few rows together then refuses the function."""
    return output[(0,) * output.ndim].astype(float)
