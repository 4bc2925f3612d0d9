"""A fitted model to first order in its parameters, which is all that inference sees of it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from jaxreg.core.algebra import padded, power_of_two
from jaxreg.core.compiled import compiled
from jaxreg.core.losses.loss import Loss
from jaxreg.core.objectives.nonlinear import flattened, unflattened
from jaxreg.core.rowwise import over_rows, row_prediction
from jaxreg.core.traced import Traced
from jaxreg.data.blocks import Expansion
from jaxreg.data.design import Design
from jaxreg.data.products import times
from jaxreg.results.predictor import LinearPredictor, Predictor

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Float, Matrix, Vector

_JACOBIAN_CELLS = 1 << 19


class Tangent(NamedTuple):
    """On a block of rows."""

    origin: float
    height: Vector  # of each prediction above the origin
    gradients: Float[np.ndarray, "rows parameters"]  # less their leading 1

    @property
    def prediction(self) -> Vector:
        return self.origin + self.height

    def residual(self, loss: Loss, y: Array) -> Vector:
        """y less its fitted mean. For a likelihood with its own link, that is minus the slope of the loss."""
        if loss.link == "identity":  # In this order, a y far from 0 keeps its digits.
            return (np.asarray(y) - self.origin) - self.height
        return np.asarray(y) - np.asarray(loss.response(self.prediction))


def tangent_at(predictor: Predictor, features: Array) -> Tangent:
    """At rows of the features that the model itself takes: centred ones, or scaled ones for a user's."""
    X = np.asarray(features)
    if isinstance(predictor, LinearPredictor):
        height = times(X, predictor.coefficients[1:]) + predictor.coefficients[0]
        return Tangent(float(predictor.design.origin[-1]), height, X)
    prediction, jacobian = _linearised(predictor.model, flattened(predictor.params), X)
    is_missing = np.isnan(X).any(axis=1)
    prediction[is_missing] = jacobian[is_missing] = np.nan
    centre, spread = predictor.target
    return Tangent(centre, spread * prediction, jacobian if spread == 1 else spread * jacobian)


def design_of(predictor: Predictor) -> Design:
    """The one whose blocks `tangent_of` takes."""
    return predictor.design if isinstance(predictor, LinearPredictor) else predictor.design.uncentred()


def tangent_of(predictor: Predictor, block: Expansion) -> Tangent:
    features = block.values[1:-1].T
    is_linear = isinstance(predictor, LinearPredictor)
    return tangent_at(predictor, features if is_linear else predictor.scaling.apply(features))  # type: ignore[union-attr]


def parameters_of(predictor: Predictor) -> Vector:
    """Those that go with [1, gradients]."""
    if isinstance(predictor, LinearPredictor):
        return np.append(predictor.coefficients[0] + predictor.design.origin[-1], predictor.coefficients[1:])
    return np.append(0.0, flattened(predictor.params))


def as_reported(predictor: Predictor, changes: Matrix) -> Matrix:
    """Columns of changes to those parameters, as changes to [bias, weights], or to [0, a user's own]."""
    if not isinstance(predictor, LinearPredictor):
        return changes
    design, slopes = predictor.design, changes[1:]
    weights = slopes if design.centring.unmix is None else design.centring.unmix @ slopes
    return np.concatenate([changes[:1] + design.zero @ slopes, weights])


def _linearised(model: Traced, params: Vector, X: Matrix) -> tuple[Vector, Matrix]:
    length = max(power_of_two(min(len(X), _JACOBIAN_CELLS // len(params))), 256)
    prediction, jacobian = np.empty(len(X)), np.empty((len(params), len(X)))
    for start in range(0, len(X), length):
        run = slice(start, start + length)
        values, slopes = map(np.asarray, _values_and_slopes(model, params, padded(X[run], length)))
        prediction[run], jacobian[:, run] = values[: len(X[run])], slopes[:, : len(X[run])]
    return prediction, jacobian.T


@compiled
def _values_and_slopes(model: Traced, params: Array, X: Array) -> tuple[Array, Array]:
    of_row = jax.value_and_grad(lambda at, x: row_prediction(model, unflattened(model, at), x))
    values, slopes = over_rows(partial(of_row, params), X)
    return values, slopes
