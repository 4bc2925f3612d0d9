"""The passes over the rows behind a sandwich. A row's *score* is its weighted residual times its gradient."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.covariance import DEVIATIONS, lengths_along
from jaxreg.core.gram import factor_of
from jaxreg.core.objectives.linear import with_ones
from jaxreg.core.objectives.passes import Block
from jaxreg.core.spectrum import factorise
from jaxreg.data.clusters import sums_by_cluster
from jaxreg.data.design import Design
from jaxreg.data.products import products_of
from jaxreg.data.rows import in_cache
from jaxreg.results.predictor import LinearPredictor, Predictor
from jaxreg.results.tangent import Tangent, tangent_at
from jaxreg.run.task import Task

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Matrix, Vector

# A row this near to leverage 1 is fitted exactly, and its residual is only rounding.
LEAST_FREEDOM = 1e-8


@dataclass(frozen=True)
class Scores:
    task: Task
    predictor: Predictor

    def reweighted(self, bread: Matrix) -> Matrix | None:
        """From the bread of least squares, that of a likelihood: it weighs each row by the variance of y."""
        deviation_at = DEVIATIONS[self.task.options.loss.name]

        def multipliers(block: Block, tangent: Tangent) -> Array:
            deviations = deviation_at(tangent.prediction)
            return deviations if block.weight is None else deviations * np.asarray(block.weight) ** 0.5

        if (factor := self._factor(multipliers)) is None:
            return None
        information = factorise(factor @ self._on_rows(bread))
        return bread @ information.inverse_root if information.has_full_rank else None

    def meat(self, bread: Matrix, deviation: float, leverage_power: float) -> Matrix | None:
        """For independent rows, with each residual over (1 − leverage) to a power. None if that is 0."""
        on_rows, counts = self._on_rows(bread), self.task.options.counts

        def multipliers(block: Block, tangent: Tangent) -> Array:
            weight = 1.0 if block.weight is None else np.asarray(block.weight)
            # Rows that a weight counts are each a row of weight 1, and their squares add up.
            repeats, precision = (weight, 1.0) if counts else (1.0, weight)
            scores = tangent.residual(self.task.options.loss, block.y) * (
                repeats**0.5 * precision / deviation
            )
            if not leverage_power:
                return scores
            freedom = 1 - precision * lengths_along(on_rows, tangent.gradients) ** 2
            return np.where(freedom > LEAST_FREEDOM, scores / freedom**leverage_power, np.nan)

        factor = self._factor(multipliers)
        return None if factor is None else (factor @ on_rows).T

    def clustered_meat(self, bread: Matrix, deviation: float) -> tuple[Matrix | None, int]:
        """And the number of clusters."""

        def scores(block: Block) -> tuple[Vector, Matrix]:
            tangent = tangent_at(self._predictor_on_rows, block.X)
            residual = tangent.residual(self.task.options.loss, block.y) / deviation
            return residual if block.weight is None else residual * np.asarray(
                block.weight
            ), tangent.gradients

        sums = sums_by_cluster(self.task.rows, scores)
        factor = _factor_of(lambda function: function(sums.T))
        return None if factor is None else (factor @ self._on_rows(bread)).T, len(sums)

    def _factor(self, multipliers: Callable[[Block, Tangent], Array]) -> Matrix | None:
        """Of the gradients, each times its row's multiplier."""

        def columns(block: Block) -> Array:
            tangent = tangent_at(self._predictor_on_rows, block.X)
            return with_ones(tangent.gradients, multipliers(block, tangent))

        def total(function: Callable[[Array], Matrix]) -> Matrix:
            return self.task.rows.total(
                lambda block: reduce(add, map(function, map(columns, in_cache(block))))
            )

        return _factor_of(total)

    @cached_property
    def _predictor_on_rows(self) -> Predictor:
        """The task's rows are not centred where they need not be, which spares copying them."""
        if not isinstance(self.predictor, LinearPredictor) or not self.task.shift.any():
            return self.predictor
        design, coefficients = self.predictor.design, self.predictor.coefficients
        origin = np.append(np.zeros(len(design.origin) - 1), design.origin[-1])
        return LinearPredictor(Design(design.features, origin), self._on_rows(coefficients[:, None])[:, 0])

    def _on_rows(self, changes: Matrix) -> Matrix:
        """Columns of parameters, for the gradients of the task's rows."""
        if not isinstance(self.predictor, LinearPredictor):
            return changes
        return np.concatenate([changes[:1] - self.task.shift @ changes[1:], changes[1:]])


def _factor_of(total: Callable[[Callable[[Array], Matrix]], Matrix]) -> Matrix | None:
    gram = total(lambda columns: np.asarray(products_of(columns)))
    return factor_of(gram, total) if np.isfinite(gram).all() else None
