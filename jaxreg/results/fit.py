"""One fitted model, with the story of how it was reached."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg.data.dataset import NO_TARGET, Batch, reopen_dataset
from jaxreg.engine.landscape import condition_number
from jaxreg.engine.precision import float64
from jaxreg.engine.predictor import Predictor
from jaxreg.engine.problem import Problem
from jaxreg.engine.survey import Survey
from jaxreg.errors import InputError
from jaxreg.options import Options, read_options
from jaxreg.results import inference, storage

if TYPE_CHECKING:
    import pandas as pd

NAN = float("nan")


@dataclass(frozen=True)
class Training:
    """What plots draw on. It holds some of the user's rows, so it is neither saved nor pickled."""

    survey: Survey
    options: Options

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """The result of `fit` or `solve`, or one trial of a sweep. docs/reference.md describes each field."""

    feature_names: list[str]
    weights: Any = None
    bias: float | None = None
    theta: Any = None
    scale: str
    intercept: bool
    l2: float

    status: str
    steps: int
    cost: float
    history: Any
    record_every: int = 1
    learning_rate: float = NAN
    max_learning_rate: float
    stable_rate: float = NAN
    gap: float

    rank: int
    condition_number: float
    constant_features: list[str]
    dependent_features: list[str]
    r2: float
    rows: int
    rows_dropped: int
    dropped_rows: list[int]
    columns_dropped: dict[str, str]

    stderr: Any = None
    residual_sd: float = NAN
    degrees_of_freedom: float = NAN
    inference_note: str = "Standard errors come from solve, not from descent."

    predictor: Predictor = field(metadata={"internal": True})
    sources: tuple[Path, ...] = field(default=(), metadata={"internal": True})
    training: Training | None = field(default=None, metadata={"internal": True})

    @property
    def params(self) -> Any:
        """The pytree of a user's model."""
        return self.predictor.params

    @property
    def target(self) -> str:
        return self.predictor.design.features.schema.target

    def predict(self, X: Any, **read: Any) -> Any:
        """Predictions for raw rows: an array, a DataFrame or a file. NaN where a value is missing."""
        batches = list(self.predict_batches(X, **read))
        return batches[0] if len(batches) == 1 else np.concatenate([np.empty(0), *batches])

    def predict_batches(self, X: Any, **read: Any) -> Iterator[Any]:
        """`predict`, a batch at a time, for a file of any length."""
        return map(self.predictor, self._batches(X, NO_TARGET, read))

    def score(self, X: Any, y: Any = None, **read: Any) -> float:
        """R² about the mean of y, over the rows with no missing value. By default y is the fit's target."""
        batches = self._batches(X, y, read)
        pairs = [np.stack([self.predictor(batch), np.asarray(batch.y, float)]) for batch in batches]
        both = np.concatenate([np.empty((2, 0)), *pairs], axis=1)
        prediction, actual = both[:, ~np.isnan(both).any(axis=0)]
        if not len(actual) or np.isinf(actual).any():
            raise InputError("score needs a finite y, and at least one row with no missing value")
        if actual.min() == actual.max():
            return float(np.allclose(prediction, actual, rtol=1e-6, atol=0))
        return float(1 - np.mean((prediction - actual) ** 2) / actual.var())

    def summary(self, confidence: float = 0.95) -> "pd.DataFrame":
        """Each coefficient with its standard error, t and p value and confidence interval."""
        import pandas as pd

        names, columns = self.coefficient_table(confidence)
        table = pd.DataFrame(columns, index=pd.Index(names, name="term"))
        table.attrs = {"r2": self.r2, "residual_sd": self.residual_sd, "note": self.inference_note}
        if self.stderr is None:
            table["note"] = self.inference_note
        return table

    def coefficient_table(self, confidence: float = 0.95) -> tuple[list[str], dict[str, Any]]:
        """The rows and columns of `summary`, without pandas."""
        if self.weights is None:
            raise InputError("a fit of your own model has no table of coefficients. See its params")
        names = ["intercept"] * self.intercept + self.feature_names
        values = np.append([self.bias] * self.intercept, self.weights)
        return names, inference.table(values, self.stderr, self.degrees_of_freedom, confidence)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. `jaxreg.load` reads it."""
        self._refuse_if_diverged("saved")
        storage.save(path, self.to_dict(), self.predictor, self.sources)

    def to_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if not item.metadata}

    def explain(self) -> str:
        """What the status means, and what to do about it."""
        steps = f"{self.steps:,} step{'s' * (self.steps != 1)}"
        rate = "" if np.isnan(self.learning_rate) else f" at learning rate {self.learning_rate:.4g}"
        gap = "" if np.isnan(self.gap) else f"; the cost is {self.gap:.3g} above the optimum"
        unscaled = self.scale in ("none", "max") and self.weights is not None
        scale = ', or scale the features (scale="zscore")' if unscaled else ""
        if self.status == "diverged":
            mend = f"Use a smaller rate (for plain descent, 2/L is {self.max_learning_rate:.4g})"
            if self.stable_rate > 0:
                mend = f"The largest stable rate is {self.stable_rate:.4g}: use one below it"
            return f"Diverged within {steps}{rate}. {mend}{scale}."
        if self.status == "converged":
            return f"Converged in {steps}{rate}{gap}."
        mend = "Allow more steps, or try another rate or optimizer"
        return f"Not converged after {steps}{rate}{gap}. {mend}{scale}."

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=12):
            model = (
                f"params={self.params}"
                if self.bias is None
                else f"bias={self.bias:.6g}, weights={self.weights}"
            )
        outcome = f"status={self.status!r}, steps={self.steps}, cost={self.cost:.6g}, r2={self.r2:.6g}"
        return f"Fit({outcome}, {model})"

    def _batches(self, X: Any, y: Any, read: dict[str, Any]) -> Iterator[Batch]:
        self._refuse_if_diverged("used to predict")
        with float64():
            schema = self.predictor.design.features.schema
            batches = reopen_dataset(schema, X, y, read_options(read)).batches()
        # The setting is entered for each batch, so that it does not leak to the caller between them.
        return iter(float64()(lambda: next(batches, None)), None)

    def _refuse_if_diverged(self, action: str) -> None:
        if self.status == "diverged":
            raise InputError(f"a diverged fit cannot be {action}. {self.explain()}")


def load(path: str | os.PathLike[str], model: Callable[..., Any] | None = None, init: Any = None) -> Fit:
    """Read a model that `Fit.save` wrote.

    A file holds no code, so a fit of your own `model` needs the function again. It needs `init` too,
    for its structure, if the parameters were held in classes other than dict, list and tuple.
    """
    return storage.load(path, model, init, Fit)


def facts_of(survey: Survey, problem: Problem, options: Options) -> dict[str, Any]:
    """The fields of a Fit that depend on the data and not on the descent."""
    names = survey.design.features.names
    return {
        "feature_names": list(names),
        "intercept": options.intercept,
        "rank": problem.rank,
        "condition_number": condition_number(problem),
        "constant_features": [names[at] for at in np.flatnonzero(problem.is_constant)],
        "dependent_features": [names[at] for at in np.flatnonzero(problem.is_dependent)],
        "rows": problem.summary.rows,
        "rows_dropped": survey.rows_dropped,
        "dropped_rows": survey.dropped_rows,
        "columns_dropped": dict(survey.columns_dropped),
        "sources": survey.sources,
        "training": Training(survey, options),
    }
