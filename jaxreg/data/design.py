"""Expand raw columns into the matrix [1, features, y], measured from a point inside the data.

Powers of x − 2005 keep the digits that powers of the year itself would lose. They span the same functions,
so the fit is made in these *centred* features and translated to the *original* ones only to be shown.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from jaxreg.data.dataset import Batch, Schema
from jaxreg.data.terms import Factor, Term, term_name

_SAMPLE_ROWS = 101
# Rows this long are copied faster as they lie than transposed.
_WIDE = 40


@dataclass(frozen=True)
class Features:
    """The terms of a model, and how to compute them. Matrices here have one row for each column."""

    schema: Schema
    terms: tuple[Term, ...]

    @cached_property
    def names(self) -> list[str]:
        columns = {column.name: column for column in self.schema.columns}
        return [term_name(term, columns) for term in self.terms]

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def products(self) -> Any:
        """For each of [1, terms, y], its factors as positions in [1, factors, y], padded with 0."""
        position = {factor: index + 1 for index, factor in enumerate(self.factors)}
        width = max(map(len, self.terms))
        rows = [[position[factor] for factor in term] for term in self.terms]
        rows = [[0], *rows, [len(position) + 1]]
        return np.array([row + [0] * (width - len(row)) for row in rows])

    @property
    def is_linear(self) -> bool:
        return bool(self.products.shape[1] == 1)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the factors are just the columns."""
        return self.factors == [(column.name, "", 0) for column in self.schema.columns]

    @cached_property
    def sources(self) -> list[int]:
        """The column that each factor reads."""
        position = {column.name: index for index, column in enumerate(self.schema.columns)}
        return [position[factor.column] for factor in self.factors]

    def factor_values(self, X: Any, y: Any) -> Any:
        """[1, factors, y] in float64, as a new array of X's kind."""
        xp = X.__array_namespace__()
        parts = [X.T]
        if not self.is_plain:
            columns = X.T.astype("float64", copy=False)
            pairs = zip(self.factors, self.sources, strict=True)
            parts = [_apply(factor, columns[source], xp)[None] for factor, source in pairs]
        parts = [xp.ones((1, len(X))), *parts, xp.zeros((1, len(X))) if y is None else xp.asarray(y)[None]]
        if xp is not np:
            return xp.concatenate(parts, dtype="float64")
        by_rows = self.is_linear and self.is_plain and X.shape[1] > _WIDE and X.strides[0] > X.strides[1]
        stacked = np.empty((len(self.factors) + 2, len(X)), order="F" if by_rows else "C")
        return np.concatenate(parts, out=stacked)

    def multiply(self, factors: Any) -> Any:
        """[1, terms, y] from [1, factors, y], as floats or as double-doubles."""
        if self.is_linear:
            return factors
        terms = factors[self.products[:, 0]]
        for positions in self.products.T[1:]:
            terms *= factors[positions]
        return terms

    def origin_of(self, batch: Batch) -> Any:
        """The median of a few rows, for each of [1, factors, y] that can be shifted, and 0 for the rest."""
        rows: Any = range(len(batch.X)) if batch.weight is None else np.flatnonzero(batch.weight > 0)
        if not len(rows):
            return None
        picks = np.asarray(rows[:: math.ceil(len(rows) / _SAMPLE_ROWS)])
        with np.errstate(all="ignore"):
            values = self.factor_values(batch.X[picks], None if batch.y is None else batch.y[picks])
        # A value from the data, so that a constant column becomes exactly 0. NaN sorts last.
        values = np.sort(np.asarray(values), axis=1)
        median = values[np.arange(len(values)), (~np.isnan(values)).sum(axis=1) // 2]
        return np.where(np.isfinite(median) & self._shiftable(), median, 0.0)

    def _shiftable(self) -> Any:
        """A shift turns a*b into a*b + c*b, so it needs b to be a term too."""
        shiftable = np.arange(len(self.factors) + 2) > 0
        if not self.is_linear:
            present = {tuple(sorted(row)) for row in self.products.tolist()}
            for row in present:
                for place, factor in enumerate(row):
                    shiftable[factor] &= (0, *row[:place], *row[place + 1 :]) in present
        return shiftable


@dataclass(frozen=True, eq=False)
class Design:
    """Features, with the origin from which [1, factors, y] are measured."""

    features: Features
    origin: Any

    def expand(self, X: Any, y: Any = None) -> Any:
        """The centred [1, terms, y]."""
        with np.errstate(all="ignore"):
            factors = self.features.factor_values(X, y)
            factors -= self.origin[:, None]
            return self.features.multiply(factors)

    def uncentred(self) -> "Design":
        return Design(self.features, np.zeros_like(self.origin))

    @cached_property
    def offset(self) -> Any:
        """original features = centred features @ mix + offset."""
        return self.features.multiply(np.append(1.0, self.origin[1:]))[1:-1]

    @cached_property
    def mix(self) -> Any:
        """A sparse matrix, or None for the identity."""
        if self.features.is_linear or not self.origin[1:-1].any():
            return None
        from scipy.sparse import csr_array

        rows, columns, values = zip(*self._binomial_terms(self.origin.tolist()), strict=True)
        return csr_array((values, (rows, columns)))[1:, 1:]

    @cached_property
    def inverse(self) -> "Design":
        return Design(self.features, -self.origin)

    def original(self, coefficients: Any) -> Any:
        """[bias, weights], from the coefficients of the centred features."""
        original = self.to_original(coefficients)
        original[0] += self.origin[-1]
        return original

    def to_original(self, coefficients: Any) -> Any:
        """The linear part of `original`, for each column of coefficients."""
        slopes, mix = coefficients[1:], self.inverse.mix
        bias = coefficients[:1] + self.inverse.offset @ slopes
        return np.concatenate([bias, slopes if mix is None else mix @ slopes])

    def to_original_exactly(self, coefficients: Sequence[Fraction]) -> Any:
        """[bias, weights], rounded once: the sums here cancel as many digits as centring saved."""
        totals = [Fraction(self.origin[-1]), *[Fraction()] * len(self.features.terms)]
        for row, column, value in self._binomial_terms([-Fraction(value) for value in self.origin]):
            totals[row] += value * coefficients[column]
        return np.array([float(total) for total in totals])

    def _binomial_terms(self, shift: Sequence[Any]) -> Iterator[tuple[int, int, Any]]:
        """(i, j, c): with every factor moved by `shift`, term j holds c times term i. Term 0 is 1."""
        terms = [tuple(sorted(filter(None, row))) for row in self.features.products[:-1].tolist()]
        position = {term: index for index, term in enumerate(terms)}
        for column, term in enumerate(terms):
            choices = [
                [
                    ((factor,) * kept, math.comb(power, kept) * shift[factor] ** (power - kept))
                    for kept in range(0 if shift[factor] else power, power + 1)
                ]
                for factor, power in Counter(term).items()
            ]
            for choice in product(*choices):
                kept_factors = sum((factors for factors, _ in choice), ())
                yield position[kept_factors], column, math.prod(value for _, value in choice)


def _apply(factor: Factor, column: Any, xp: Any) -> Any:
    if factor.function == "level":
        return (column == factor.argument) + 0 * column  # keeps a missing value missing
    if factor.function == "power":
        return column**factor.argument
    return getattr(xp, factor.function)(column) if factor.function else column
