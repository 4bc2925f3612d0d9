"""A fitted model as a function of raw rows. It gives NaN for a row with a missing value."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from jaxreg.core.algebra import power_of_two
from jaxreg.core.basis import Scaling
from jaxreg.core.compiled import compiled
from jaxreg.core.objectives.nonlinear import block_predictions, flattened
from jaxreg.core.traced import Traced
from jaxreg.data.blocks import Expansion, map_blocks, reduce_runs
from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design
from jaxreg.data.scaled_target import UNSCALED, TargetScale
from jaxreg.runtime import float64

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Indices, Matrix, PyTree, Vector

_WIDENED_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    design: Design
    coefficients: Vector  # of its centred features

    def __call__(self, batch: Batch) -> Vector:
        with float64():
            if self._line is not None:
                prediction = _times(batch, self._line[1:])
                prediction += self._line[0]
                if np.isfinite(prediction.sum()):  # Else the blocks below sort missing from infinite.
                    return prediction
            return np.concatenate(map_blocks(self._of_block, self.design, _features_only(batch)))

    @cached_property
    def _line(self) -> Vector | None:
        """[bias, weights], if X·w + b needs no features made, and loses no more than four digits."""
        features, origin = self.design.features, self.design.origin
        if not (features.is_linear and features.is_plain):
            return None
        if np.abs(origin[1:-1] * self.coefficients[1:]).sum() > 1e4 * abs(origin[-1]):
            return None
        return self.design.original(self.coefficients)

    def _of_block(self, block: Expansion) -> Vector:
        return np.asarray(self.coefficients @ block.values[:-1] + self.design.origin[-1])


@dataclass(frozen=True, eq=False)
class ModelPredictor:
    design: Design
    model: Traced  # as it stood when it was fitted
    params: PyTree
    scaling: Scaling
    target: TargetScale = UNSCALED  # of what the model gives

    def __call__(self, batch: Batch) -> Vector:
        with float64():
            return np.concatenate(map_blocks(self._of_block, self.design.uncentred(), _features_only(batch)))

    def _of_block(self, block: Expansion) -> Vector:
        if not len(scaled := self.scaling.apply(block.values[1:-1].T)):
            return np.empty(0)
        length = max(power_of_two(len(scaled)), 256)
        prediction = block_predictions(self.model, flattened(self.params), scaled, length)
        return np.where(np.isnan(scaled).any(axis=1), np.nan, self.target.undo(np.asarray(prediction)))


Predictor: TypeAlias = LinearPredictor | ModelPredictor


def scaled_features(design: Design, scaling: Scaling, batch: Batch) -> Matrix:
    def scale(block: Expansion) -> Matrix:
        return np.asarray(scaling.apply(block.values[1:-1].T))

    return np.concatenate(map_blocks(scale, design.uncentred(), _features_only(batch)))


def _times(batch: Batch, weights: Vector) -> Vector:
    """X·weights in float64. Rows of another type are widened a few at a time, while they are in cache."""
    X, product = batch.X, np.empty(len(batch.X))
    if not isinstance(X, np.ndarray):
        return np.array(_fused_product(X, weights))

    def multiply(run: range | Indices) -> None:
        rows = slice(run[0], run[-1] + 1) if len(run) else slice(0)
        np.matmul(X[rows].astype(float, copy=False), weights, out=product[rows])

    length = len(X) if X.dtype == "float64" else _WIDENED_CELLS // len(weights)
    reduce_runs(multiply, batch, None, max(length, 1), lambda *_: None)
    return product


@compiled
def _fused_product(X: Array, weights: Vector) -> Array:
    """A matrix product would widen all of X first."""
    return (X * weights[None]).sum(axis=1)


def _features_only(batch: Batch) -> Batch:
    return batch._replace(y=None, weight=None)
