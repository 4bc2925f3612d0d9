"""What `fit` and `solve` return: an estimate, with how well the data determine it."""

# Lazy() is a descriptor, not a default that instances would share.
# ruff: noqa: RUF009

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Unpack

import numpy as np

from jaxreg.core.covariance import Sandwich
from jaxreg.core.lazy import Lazy
from jaxreg.data.dataset import IF_PRESENT, NO_TARGET, Batch
from jaxreg.data.reading import FileOptions
from jaxreg.errors import InputError
from jaxreg.results import by_row, document, hypotheses, storage
from jaxreg.results.display import page_of
from jaxreg.results.estimate import NAN, Estimate
from jaxreg.results.explaining import explain
from jaxreg.results.hypotheses import JointTest
from jaxreg.results.tangent import as_reported
from jaxreg.runtime import float64

if TYPE_CHECKING:
    import pandas as pd

    from jaxreg.core.arrays import Matrix, PyTree, Vector
    from jaxreg.run.arguments import Data, Model, Side


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Estimate):
    """The result of `fit` or `solve`, or one trial of a sweep. docs/reference.md describes each field."""

    max_learning_rate: Lazy[float] = Lazy()
    rank: Lazy[int] = Lazy()
    condition_number: Lazy[float] = Lazy()
    dependent_features: Lazy[list[str]] = Lazy()

    stderr: Vector | None = None
    residual_sd: float = NAN
    degrees_of_freedom: float = NAN
    cov_type: str = ""
    clusters: int = 0
    inference_note: str = "Standard errors come from solve, with no penalty."
    sandwich: Sandwich | None = field(default=None, metadata={"internal": True})

    def summary(self, confidence: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, t and p value and confidence interval."""
        import pandas as pd

        names, columns = self.coefficient_table(confidence)
        table = pd.DataFrame(columns, index=pd.Index(names, name="term"))
        table.attrs = {"r2": self.r2, "residual_sd": self.residual_sd, "note": self.inference_note}
        if self.stderr is None:
            table["note"] = self.inference_note
        return table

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
        y_or_column, weights = IF_PRESENT if y is None else y, self._weights(sample_weight)
        batches = self._batches(X, y_or_column, read, weights, IF_PRESENT)
        return (by_row.diagnostics(self, sandwich, batch) for batch in batches)

    def save(self, path: str | os.PathLike[str], *, covariance: bool = True) -> None:
        """Write the model as JSON, atomically. `jaxreg.load` reads it.

        The `covariance`, which intervals and tests need, grows as the square of the terms: 5 MB for 1,000.
        """
        self._require_a_model("saved")
        document.write(path, storage.MODEL, storage.content_of(self, covariance), self.sources)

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


def load(path: str | os.PathLike[str], model: Model | None = None, init: PyTree = None) -> Fit:
    """Read a model that `Fit.save` wrote.

    A file holds no code, so a fit of your own `model` needs the function again. It needs `init` too,
    for its structure, if the parameters were held in classes other than dict, list and tuple.
    """
    with document.reading(path, storage.MODEL) as content:
        return Fit(**storage.fields_of(content, model, init))
