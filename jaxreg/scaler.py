"""`fit_scaler`: feature scaling on its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxreg.core.scaling import Scaling
from jaxreg.data.arrays import as_numbers
from jaxreg.data.dataset import NO_TARGET, reopen_dataset
from jaxreg.data.design import Design
from jaxreg.engine.folds import Folds
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.precision import float64
from jaxreg.engine.predictor import scaled_features
from jaxreg.engine.problem import Problem
from jaxreg.engine.survey import open_data, take_survey
from jaxreg.engine.watch import Watch
from jaxreg.errors import InputError, refuse_unknown, warn
from jaxreg.options import READ_OPTIONS, make_options, read_options
from jaxreg.results.notices import left_out


@dataclass(frozen=True, eq=False)
class Scaler:
    """The scaling that `fit` would apply: (x − centre) / spread, and then any whitening."""

    feature_names: list[str]
    centre: Any
    spread: Any
    _scaling: Scaling
    _design: Design

    def transform(self, X: Any, **read: Any) -> Any:
        """A matrix of scaled features, from raw rows. A vector of one feature stays a vector."""
        with float64():
            dataset = reopen_dataset(self._design.features.schema, X, NO_TARGET, read_options(read))
            parts = [scaled_features(self._design, self._scaling, batch) for batch in dataset.batches()]
        scaled = np.concatenate([np.empty((0, len(self.centre))), *parts])
        return scaled.ravel() if np.ndim(X) == 1 and 1 in scaled.shape else scaled

    def inverse_transform(self, scaled: Any) -> Any:
        """The features in their original units."""
        matrix, width = np.asarray(as_numbers(scaled, "scaled"), float), len(self.centre)
        if matrix.shape[-1:] != (width,) and (matrix.ndim, width) != (1, 1):
            raise InputError(f"scaled has shape {matrix.shape}; the scaler has {width} features")
        return self._scaling.undo(matrix.reshape(-1, width)).reshape(matrix.shape)


def fit_scaler(X: Any, scale: str = "zscore", ddof: int = 0, **options: Any) -> Scaler:
    """Learn a scaling: "max", "mean", "zscore", "whiten" or "none".

    It also takes features, degree, intercept, sample_weight and the file options, as `fit` does.
    """
    refuse_unknown(options, ("features", "degree", "intercept", "sample_weight", *READ_OPTIONS))
    chosen = make_options({"scale": scale, "ddof": ddof, **options})
    with float64(), Watch(True) as watch:
        survey = take_survey(open_data(X, NO_TARGET, chosen, Hosts()), chosen, Folds(), Hosts(), watch)
        scaling = Problem(survey.whole, survey.design, chosen).scaling()
    for notice in left_out(survey):
        warn(notice)
    return Scaler(survey.design.features.names, scaling.centre, scaling.spread, scaling, survey.design)
