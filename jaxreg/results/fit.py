"""One fitted model, with the story of how it was reached."""

# Lazy() is a descriptor, not a default that instances would share.
# ruff: noqa: RUF009

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from jaxreg.core.covariance import Sandwich
from jaxreg.core.lazy import Lazy
from jaxreg.core.objectives.nonlinear import flattened
from jaxreg.core.settings import with_settings
from jaxreg.data.dataset import IF_PRESENT, NO_TARGET, Batch, reopen_dataset
from jaxreg.data.reading import FileOptions, read_options
from jaxreg.data.survey import Survey
from jaxreg.errors import InputError, option
from jaxreg.results import by_row, document, hypotheses, storage
from jaxreg.results.display import page_of
from jaxreg.results.explaining import explain
from jaxreg.results.hypotheses import JointTest
from jaxreg.results.predictor import ModelPredictor, Predictor
from jaxreg.results.scoring import share_explained
from jaxreg.results.tangent import as_reported
from jaxreg.run.causes import parameter_names
from jaxreg.run.functions import as_loss
from jaxreg.runtime import float64

if TYPE_CHECKING:
    import pandas as pd

    from jaxreg.core.arrays import Matrix, PyTree, Vector
    from jaxreg.run.arguments import Data, Model, Side

NAN = float("nan")
StatusName = Literal["converged", "max_steps", "stalled", "unbounded", "diverged", "pruned", "interrupted"]


@dataclass(frozen=True)
class Training:
    """What plots draw on. It holds some of the user's rows, so it is neither saved nor pickled."""

    survey: Survey
    ddof: int

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """The result of `fit` or `solve`, or one trial of a sweep. docs/reference.md describes each field."""

    feature_names: list[str]
    weights: Vector | None = None
    bias: float | None = None
    theta: Vector | None = None
    scale: str
    intercept: bool
    l1: float = 0.0
    l2: float
    loss: str

    status: StatusName
    cause: str = ""
    steps: int
    cost: float
    history: Vector
    record_every: int = 1
    learning_rate: float = NAN
    max_learning_rate: Lazy[float] = Lazy()
    stable_rate: float = NAN
    gap: float

    rank: Lazy[int] = Lazy()
    condition_number: Lazy[float] = Lazy()
    constant_features: list[str]
    dependent_features: Lazy[list[str]] = Lazy()
    r2: float
    rows: int
    rows_dropped: int
    dropped_rows: list[int]
    columns_dropped: dict[str, str]

    stderr: Vector | None = None
    residual_sd: float = NAN
    degrees_of_freedom: float = NAN
    cov_type: str = ""
    clusters: int = 0
    inference_note: str = "Standard errors come from solve, not from descent."

    predictor: Predictor = field(metadata={"internal": True})
    sandwich: Sandwich | None = field(default=None, metadata={"internal": True})
    sources: tuple[Path, ...] = field(default=(), metadata={"internal": True})
    training: Training | None = field(default=None, metadata={"internal": True})

    @property
    def params(self) -> PyTree:
        """The pytree of a user's model."""
        return with_settings(self.predictor.params) if isinstance(self.predictor, ModelPredictor) else None

    @property
    def target(self) -> str:
        return self.predictor.design.features.schema.target

    @property
    def has_model(self) -> bool:
        return self.status not in ("diverged", "pruned")

    def predict(self, X: Data, *, response: bool = False, **read: Unpack[FileOptions]) -> Vector:
        """Predictions for raw rows: an array, a table or a file. NaN where a value is missing.

        They are what the loss was given, such as logits or log rates. With `response` they are in the
        units of y: probabilities, or rates.
        """
        batches = list(self.predict_batches(X, response=response, **read))
        return batches[0] if len(batches) == 1 else np.concatenate([np.empty(0), *batches])

    def predict_batches(
        self, X: Data, *, response: bool = False, **read: Unpack[FileOptions]
    ) -> Iterator[Vector]:
        """`predict`, a batch at a time, for a file of any length."""
        if response and not self.has_response:
            raise InputError(
                f"{option('response', True)} needs the link of the loss, which a function does not tell. "
                "Apply its inverse to the predictions yourself, or fit with one of jaxreg.losses"
            )
        predictions = map(self.predictor, self._batches(X, NO_TARGET, read))
        return map(self.as_response, predictions) if response else predictions

    @property
    def has_response(self) -> bool:
        """Whether predictions can be put in the units of y."""
        return self.loss != "function" or not np.isnan(self.r2)

    def as_response(self, prediction: Vector) -> Vector:
        with np.errstate(all="ignore"):
            return (
                prediction if self.loss == "function" else np.asarray(as_loss(self.loss).response(prediction))
            )

    def score(self, X: Data, y: Side | None = None, **read: Unpack[FileOptions]) -> float:
        """The share of deviance explained, over the rows with no missing value. For least squares it is R².

        By default y is the fit's target. The score is NaN if the fit has no `r2`.
        """
        pairs = [
            np.stack([self.predictor(batch), np.asarray(batch.y, float)])
            for batch in self._batches(X, y, read)
        ]
        both = np.concatenate([np.empty((2, 0)), *pairs], axis=1)
        prediction, actual = both[:, ~np.isnan(both).any(axis=0)]
        if not len(actual) or np.isinf(actual).any():
            raise InputError("score needs a finite y, and at least one row with no missing value")
        if not self.has_response:
            return NAN
        return share_explained(
            as_loss("squared" if self.loss == "function" else self.loss), prediction, actual
        )

    def summary(self, confidence: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, t and p value and confidence interval."""
        import pandas as pd

        names, columns = self.coefficient_table(confidence)
        table = pd.DataFrame(columns, index=pd.Index(names, name="term"))
        table.attrs = {"r2": self.r2, "residual_sd": self.residual_sd, "note": self.inference_note}
        if self.stderr is None:
            table["note"] = self.inference_note
        return table

    def coefficients(self) -> tuple[list[str], Vector]:
        """The name and value of each, in the order of `stderr`."""
        if isinstance(self.predictor, ModelPredictor):
            return parameter_names(self.predictor.params), flattened(self.predictor.params)
        assert self.weights is not None
        bias = [self.bias or 0.0] * self.intercept
        return ["intercept"] * self.intercept + self.feature_names, np.append(bias, self.weights)

    def coefficient_table(self, confidence: float = 0.95) -> tuple[list[str], dict[str, Vector]]:
        """The rows and columns of `summary`, without pandas."""
        names, values = self.coefficients()
        return names, hypotheses.table(values, self.stderr, self.degrees_of_freedom, confidence)

    @cached_property
    def covariance(self) -> Matrix | None:
        """Of the coefficients, in the order of `stderr`, and None or NaN where that is."""
        if self.stderr is None:
            return None
        sandwich = self._sandwich_for("covariance")
        root = sandwich.deviation * as_reported(self.predictor, sandwich.root)[-len(self.stderr) :]
        root[np.isnan(self.stderr)] = NAN
        return root @ root.T

    def test(self, names: str | Iterable[str]) -> JointTest:
        """Test that these coefficients are all 0. A text column's name stands for all its levels."""
        with float64():
            return hypotheses.joint_test(self, self._sandwich_for("tests"), names)

    @property
    def has_intervals(self) -> bool:
        return self.sandwich is not None and self.stderr is not None

    def intervals(
        self,
        X: Data,
        confidence: float = 0.95,
        *,
        response: bool = False,
        sample_weight: Side | None = None,
        **read: Unpack[FileOptions],
    ) -> pd.DataFrame:
        """Each row's `prediction`, with limits for its mean (`mean_low`, `mean_high`) and for a new y.

        The latter, `low` and `high`, are for the squared loss. A row's weight is from `sample_weight`,
        or else from the fit's column of weights if X has it, or else 1. `response` is as in `predict`.
        """
        batches = self.interval_batches(X, confidence, response=response, sample_weight=sample_weight, **read)
        return by_row.frame(by_row.INTERVALS, batches, X)

    def interval_batches(
        self,
        X: Data,
        confidence: float = 0.95,
        *,
        response: bool = False,
        sample_weight: Side | None = None,
        **read: Unpack[FileOptions],
    ) -> Iterator[dict[str, Vector]]:
        """The columns of `intervals`, a batch at a time, for a file of any length."""
        self._sandwich_for("intervals")
        hypotheses.require_confidence(confidence)
        batches = self._batches(X, NO_TARGET, read, self._weights(sample_weight))
        return (self.intervals_of(batch, confidence, response=response) for batch in batches)

    def intervals_of(
        self, batch: Batch, confidence: float = 0.95, *, response: bool = False
    ) -> dict[str, Vector]:
        """The same, for rows that have been read."""
        return by_row.intervals(self, self._sandwich_for("intervals"), batch, confidence, response)

    def diagnostics(
        self,
        X: Data,
        y: Side | None = None,
        *,
        sample_weight: Side | None = None,
        **read: Unpack[FileOptions],
    ) -> pd.DataFrame:
        """The `residual`, `leverage` and `cooks_distance` of each row that was fitted.

        y and the weights default to the fit's own columns. With no y, only the leverage is known.
        """
        batches = self.diagnostic_batches(X, y, sample_weight=sample_weight, **read)
        return by_row.frame(by_row.DIAGNOSTICS, batches, X)

    def diagnostic_batches(
        self,
        X: Data,
        y: Side | None = None,
        *,
        sample_weight: Side | None = None,
        **read: Unpack[FileOptions],
    ) -> Iterator[dict[str, Vector]]:
        """The columns of `diagnostics`, a batch at a time."""
        sandwich = self.sandwich or self._sandwich_for("diagnostics")
        batches = self._batches(X, IF_PRESENT if y is None else y, read, self._weights(sample_weight))
        return (by_row.diagnostics(self, sandwich, batch) for batch in batches)

    def save(self, path: str | os.PathLike[str], *, covariance: bool = True) -> None:
        """Write the model as JSON, atomically. `jaxreg.load` reads it.

        The `covariance`, which intervals and tests need, grows as the square of the terms: 5 MB for 1,000.
        """
        self._require_a_model("saved")
        document.write(path, storage.MODEL, storage.content_of(self, covariance), self.sources)

    def to_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if not item.metadata}

    def explain(self) -> str:
        """What the status means, and what to do about it."""
        return explain(self)

    def __repr__(self) -> str:
        return page_of(self).shortened().text()

    def _repr_html_(self) -> str:
        return page_of(self).shortened().html()

    def _sandwich_for(self, wanted: str) -> Sandwich:
        if self.stderr is None:
            raise InputError(f"this fit has no {wanted}. {self.inference_note}")
        if self.sandwich is None:
            raise InputError(
                f"this fit has no {wanted}: its file holds no covariance, as those of format versions "
                "1 and 2 never do. Solve again, and save that"
            )
        return self.sandwich

    def _weights(self, given: Side | None) -> object:
        return IF_PRESENT if given is None and self.sandwich and self.sandwich.has_precisions else given

    def _batches(self, X: Data, y: object, read: FileOptions, weight: object = None) -> Iterator[Batch]:
        self._require_a_model("used to predict")
        with float64():
            schema = self.predictor.design.features.schema
            batches = reopen_dataset(schema, X, y, read_options(read), weight).batches()
        # The setting is entered for each batch, so that it does not leak to the caller between them.
        return iter(float64()(lambda: next(batches, None)), None)

    def _require_a_model(self, action: str) -> None:
        if not self.has_model:
            raise InputError(f"a {self.status} fit cannot be {action}. {self.explain()}")


def load(path: str | os.PathLike[str], model: Model | None = None, init: PyTree = None) -> Fit:
    """Read a model that `Fit.save` wrote.

    A file holds no code, so a fit of your own `model` needs the function again. It needs `init` too,
    for its structure, if the parameters were held in classes other than dict, list and tuple.
    """
    with document.reading(path, storage.MODEL) as content:
        return Fit(**storage.fields_of(content, model, init))
