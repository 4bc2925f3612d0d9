"""When a user's function stalls, check its gradient there."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np

from jaxreg.core.losses.function import Function
from jaxreg.core.losses.loss import Loss
from jaxreg.data.dataset import Batch
from jaxreg.results.fit import Fit
from jaxreg.results.predictor import ModelPredictor, scaled_features
from jaxreg.runtime import float64

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, PyTree

_ROWS = 64


def gradient_faults(fit: Fit, loss: Loss) -> str:
    """What the checker finds, as a sentence or more; nothing if there is no function to check."""
    from jaxreg.gradcheck import check_gradient

    is_own_model = isinstance(fit.predictor, ModelPredictor)
    if fit.training is None or not (is_own_model or isinstance(loss, Function)):
        return ""
    X, y = (part[:: max(len(part) // _ROWS, 1)] for part in fit.training.survey.sample)
    if not len(y):
        return ""
    rows, of_rows = (
        Batch(X, None, None, 0),
        loss.traced.program.function if isinstance(loss, Function) else loss,
    )
    with float64():
        if isinstance(predictor := fit.predictor, ModelPredictor):
            features = jnp.asarray(scaled_features(predictor.design, predictor.scaling, rows))

            def cost(params: PyTree) -> Array:
                return jnp.mean(of_rows(predictor.model.program.function(params, features), jnp.asarray(y)))

            report = check_gradient(cost, fit.params)
        else:
            report = check_gradient(
                lambda at: jnp.sum(of_rows(at, jnp.asarray(y))), np.asarray(predictor(rows))
            )
    return f"check_gradient finds a fault there:\n{report}" if report.verdict == "wrong" else ""
