"""`fit_scaler`: feature scaling on its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

import numpy as np

from jaxreg.core.basis import Scaling
from jaxreg.core.columns import Scale
from jaxreg.data.arrays import as_numbers
from jaxreg.data.dataset import NO_TARGET, reopen_dataset
from jaxreg.data.design import Design
from jaxreg.data.reading import READ_OPTIONS, FileOptions, read_options
from jaxreg.errors import InputError, refuse_unknown, warn
from jaxreg.results.notices import left_out
from jaxreg.results.predictor import scaled_features
from jaxreg.run.study import opened
from jaxreg.runtime import float64

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from jaxreg.core.arrays import Vector
    from jaxreg.run.arguments import Data, Side


@dataclass(frozen=True, eq=False)
class Scaler:
    """The scaling that `fit` would apply: (x − centre) / spread, and then any whitening."""

    feature_names: list[str]
    centre: Vector
    spread: Vector
    _scaling: Scaling
    _design: Design

    def transform(self, X: Data, **read: Unpack[FileOptions]) -> np.ndarray:
        """A matrix of scaled features, from raw rows. A vector of one feature stays a vector."""
        with float64():
            dataset = reopen_dataset(self._design.features.schema, X, NO_TARGET, read_options(read))
            parts = [scaled_features(self._design, self._scaling, batch) for batch in dataset.batches()]
        scaled = np.concatenate([np.empty((0, len(self.centre))), *parts])
        is_vector = getattr(X, "ndim", 2) == 1 or (isinstance(X, Sequence) and np.ndim(X) == 1)
        return scaled.ravel() if is_vector and 1 in scaled.shape else scaled

    def inverse_transform(self, scaled: ArrayLike) -> np.ndarray:
        """The features in their original units."""
        matrix, width = np.asarray(as_numbers(scaled, "scaled"), float), len(self.centre)
        if matrix.shape[-1:] != (width,) and (matrix.ndim, width) != (1, 1):
            raise InputError(f"scaled has shape {matrix.shape}; the scaler has {width} features")
        return np.asarray(self._scaling.undo(matrix.reshape(-1, width))).reshape(matrix.shape)


def fit_scaler(
    X: Data,
    scale: Scale | None = "zscore",
    ddof: int = 0,
    *,
    features: Sequence[str] | str | None = None,
    degree: int = 1,
    intercept: bool = True,
    sample_weight: Side | None = None,
    **read: Unpack[FileOptions],
) -> Scaler:
    """Learn a scaling: "max", "mean", "zscore", "whiten" or "none". The options are those of `fit`."""
    given = {"features": features, "degree": degree, "intercept": intercept, "sample_weight": sample_weight}
    refuse_unknown(read, (*given, *READ_OPTIONS))
    with opened(X, NO_TARGET, {"scale": scale, "ddof": ddof, **given, **read}, "fit_scaler") as study:
        task = study.task(study.groups[0])
        scaling, design = task.problem.scaling(), task.survey.design
    for notice in left_out(task.survey):
        warn(notice)
    return Scaler(design.features.names, scaling.centre, scaling.spread, scaling, design)
