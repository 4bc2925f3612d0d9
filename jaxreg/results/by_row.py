"""What the covariance says of each row: how sure its prediction is, and how hard it pulls on the fit."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from jaxreg.core.covariance import DEVIATIONS, Sandwich
from jaxreg.data.blocks import Expansion, map_blocks
from jaxreg.data.dataset import Batch
from jaxreg.errors import InputError
from jaxreg.results.hypotheses import critical_value
from jaxreg.results.scores import LEAST_FREEDOM
from jaxreg.results.tangent import Tangent, design_of, tangent_of
from jaxreg.run.functions import as_loss, require_targets
from jaxreg.runtime import float64

if TYPE_CHECKING:
    import pandas as pd

    from jaxreg.core.arrays import Vector
    from jaxreg.results.fit import Fit

Columns: TypeAlias = dict[str, "Vector"]
INTERVALS = ("prediction", "mean_low", "mean_high", "low", "high")
DIAGNOSTICS = ("residual", "leverage", "cooks_distance")


def intervals(fit: Fit, sandwich: Sandwich, batch: Batch, confidence: float, response: bool) -> Columns:
    reach = critical_value(confidence, fit.degrees_of_freedom)

    def columns(tangent: Tangent, rows: Batch) -> list[Vector]:
        of_mean = sandwich.errors(tangent.gradients)
        of_row = np.hypot(of_mean, fit.residual_sd / _precision(sandwich, rows) ** 0.5)
        return [tangent.prediction + reach * error for error in (0, -of_mean, of_mean, -of_row, of_row)]

    found = _over_blocks(fit, batch._replace(y=None), INTERVALS, columns)
    return {name: fit.as_response(values) for name, values in found.items()} if response else found


def diagnostics(fit: Fit, sandwich: Sandwich, batch: Batch) -> Columns:
    if sandwich.has_precisions and batch.weight is None:
        column = fit.predictor.design.features.schema.weight
        mend = f"Add the column {column!r}" if column else "In Python, pass sample_weight"
        raise InputError(f"the leverages of a weighted fit need the weights. {mend}")
    loss, rank = as_loss(fit.loss), sandwich.bread.shape[1]
    if batch.y is not None:
        require_targets(loss, (y := np.asarray(batch.y, float))[~np.isnan(y)], fit.target)

    def columns(tangent: Tangent, rows: Batch) -> list[Vector]:
        residual = tangent.residual(loss, np.nan * tangent.height if rows.y is None else rows.y)
        reach, precision = sandwich.reaches(tangent.gradients), _precision(sandwich, rows)
        leverage = precision * DEVIATIONS[fit.loss](tangent.prediction) ** 2 * reach
        # How far the parameters move without the row, squared and in standard errors, for each of them.
        distance = reach * (precision * residual / sandwich.deviation / (1 - leverage)) ** 2 / rank
        return [residual, leverage, np.where(1 - leverage > LEAST_FREEDOM, distance, np.nan)]

    return _over_blocks(fit, batch, DIAGNOSTICS, columns)


def frame(names: tuple[str, ...], batches: Iterable[Columns], X: object) -> pd.DataFrame:
    """With the index of X, if it has one."""
    import pandas as pd

    parts = list(batches)
    table = pd.DataFrame(
        {name: np.concatenate([np.empty(0), *(each[name] for each in parts)]) for name in names}
    )
    return (
        table.set_axis(X.index) if isinstance(X, pd.DataFrame | pd.Series) and len(X) == len(table) else table
    )


def _precision(sandwich: Sandwich, rows: Batch) -> Vector | float:
    return np.asarray(rows.weight) if sandwich.has_precisions and rows.weight is not None else 1.0


def _over_blocks(
    fit: Fit, batch: Batch, names: tuple[str, ...], columns: Callable[[Tangent, Batch], list[Vector]]
) -> Columns:
    def of_block(block: Expansion) -> list[Vector]:
        return columns(tangent_of(fit.predictor, block), block.source)

    with float64():
        blocks = map_blocks(of_block, design_of(fit.predictor), batch)
    return {name: np.concatenate(parts) for name, *parts in zip(names, *blocks, strict=True)}
