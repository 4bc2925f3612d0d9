"""A fitted model as a function of raw rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxreg.core.scaling import Scaling
from jaxreg.data.blocks import Block, map_blocks
from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design
from jaxreg.engine.precision import float64


@dataclass(frozen=True, eq=False)
class Predictor:
    """Either `coefficients` of the design's centred features, or a user's `model` of scaled ones."""

    design: Design
    coefficients: Any = None
    model: Callable[..., Any] | None = None
    params: Any = None
    scaling: Scaling | None = None

    def __call__(self, batch: Batch) -> Any:
        """NaN for a row with a missing value."""
        batch = batch._replace(y=None, weight=None)
        with float64():
            if self._line is not None and batch.X.dtype == "float64":
                prediction = np.require(batch.X @ self._line[1:], requirements=["W", "E"])
                prediction += self._line[0]
                if np.isfinite(prediction.sum()):  # Else the blocks below sort missing from infinite.
                    return prediction
            if self.model is None or self.scaling is None:
                return np.concatenate(map_blocks(self._linear, self.design, batch, keep_missing=True))
            scaled = scaled_features(self.design, self.scaling, batch)
            prediction = np.array(self.model(*jax.device_put((self.params, scaled))), float)
            return np.where(np.isnan(scaled).any(axis=1), np.nan, prediction)

    @cached_property
    def _line(self) -> Any:
        """[bias, weights], if X·w + b needs no features made, and loses no more than four digits."""
        features, origin = self.design.features, self.design.origin
        if self.model is not None or not (features.is_linear and features.is_plain):
            return None
        if np.abs(origin[1:-1] * self.coefficients[1:]).sum() > 1e4 * abs(origin[-1]):
            return None
        return self.design.original(self.coefficients)

    def _linear(self, block: Block) -> Any:
        return np.asarray(self.coefficients @ block.values[:-1] + self.design.origin[-1])


def scaled_features(design: Design, scaling: Scaling, batch: Batch) -> Any:
    def scale(block: Block) -> Any:
        return np.asarray(scaling.apply(block.values[1:-1].T))

    return np.concatenate(map_blocks(scale, design.uncentred(), batch, keep_missing=True))
