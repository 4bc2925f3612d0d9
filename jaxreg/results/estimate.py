"""The fitted parameters, the story of how they were reached, and what they predict."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from jaxreg.core.objectives.nonlinear import flattened
from jaxreg.core.settings import with_settings
from jaxreg.data.dataset import NO_TARGET, Batch, reopen_dataset
from jaxreg.data.reading import FileOptions, read_options
from jaxreg.data.survey import Survey
from jaxreg.errors import InputError, option
from jaxreg.results.predictor import ModelPredictor, Predictor
from jaxreg.results.scoring import share_explained
from jaxreg.run.causes import parameter_names
from jaxreg.run.functions import as_loss
from jaxreg.runtime import float64

if TYPE_CHECKING:
    from jaxreg.core.arrays import PyTree, Vector
    from jaxreg.run.arguments import Data, Side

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
class Estimate(ABC):
    """docs/reference.md describes each field."""

    feature_names: list[str]
    weights: Vector | None = None
    bias: float | None = None
    theta: Vector | None = None
    scale: str
    target_spread: float = 1.0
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
    stable_rate: float = NAN
    gap: float

    constant_features: list[str]
    r2: float
    rows: int
    rows_dropped: int
    dropped_rows: list[int]
    columns_dropped: dict[str, str]

    predictor: Predictor = field(metadata={"internal": True})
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
        prediction, actual = both[:, ~np.isnan(both).any(axis=0)] / self.target_spread
        if not len(actual) or np.isinf(actual).any():
            raise InputError("score needs a finite y, and at least one row with no missing value")
        if not self.has_response:
            return NAN
        return share_explained(
            as_loss("squared" if self.loss == "function" else self.loss), prediction, actual
        )

    def coefficients(self) -> tuple[list[str], Vector]:
        """The name and value of each, in the order of `stderr`."""
        if isinstance(self.predictor, ModelPredictor):
            return parameter_names(self.predictor.params), flattened(self.predictor.params)
        assert self.weights is not None
        bias = [self.bias or 0.0] * self.intercept
        return ["intercept"] * self.intercept + self.feature_names, np.append(bias, self.weights)

    def to_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if not item.metadata}

    @abstractmethod
    def explain(self) -> str:
        """What the status means, and what to do about it."""

    def _batches(self, X: Data, y: object, read: FileOptions, *sides: object) -> Iterator[Batch]:
        """`sides` are the weights, and then the clusters."""
        self._require_a_model("used to predict")
        with float64():
            schema = self.predictor.design.features.schema
            batches = reopen_dataset(schema, X, y, read_options(read), *sides).batches()
        # The setting is entered for each batch, so that it does not leak to the caller between them.
        return iter(float64()(lambda: next(batches, None)), None)

    def _require_a_model(self, action: str) -> None:
        if not self.has_model:
            raise InputError(f"a {self.status} fit cannot be {action}. {self.explain()}")
