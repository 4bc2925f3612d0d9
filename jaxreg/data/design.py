"""Expand raw columns into the matrix [1, features, y], measured from a point inside the data.

Powers of x − 2005 keep the digits that powers of the year itself would lose. They span the same functions,
so the fit is made in these *centred* features and translated to the *original* ones only to be shown.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, product
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from jaxreg.core.basis import Centring
from jaxreg.core.double import Double
from jaxreg.data.dataset import Schema
from jaxreg.data.terms import Factor, Term, parse_term, plain_terms, term_name

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from jaxreg.core.arrays import Array, Int, Mask, Vector

Values = TypeVar("Values", "Array", Double)
Number = TypeVar("Number", float, Fraction)

# Rows this long are copied faster as they lie than transposed.
_WIDE = 16


@dataclass(frozen=True)
class Features:
    """The terms of a model, and how to compute them. Matrices here have one row for each column."""

    schema: Schema
    terms: tuple[Term, ...]

    @cached_property
    def names(self) -> list[str]:
        columns = {column.name: column for column in self.schema.columns}
        if self.is_linear and self.is_plain:
            return list(columns)
        columns |= {name: replace(columns[name], name=own) for name, own in self.schema.categories.items()}
        return [term_name(term, columns) for term in self.terms]

    def spanning(self, text: str) -> list[int]:
        """The terms that `text` stands for: with a text column in it, one for each level."""
        own = {column.name: self.schema.source_of(column).name for column in self.schema.columns}
        known = {name.casefold(): name for name in own.values()} | {name: name for name in own.values()}

        def without_levels(term: Term) -> list[Factor]:
            return sorted(
                Factor(own.get(factor.column, factor.column))
                if factor.function in ("level", "category")
                else factor
                for factor in term
            )

        asked = parse_term(text, lambda name: known.get(name, known.get(name.casefold()))) or ()
        found = [at for at, term in enumerate(self.terms) if without_levels(term) == without_levels(asked)]
        # With both a and category(a) in the model, the spelling says which is meant.
        is_category = any(factor.function == "category" for factor in asked)
        has_levels = {
            at: any(each.column in self.schema.categories for each in self.terms[at]) for at in found
        }
        return [at for at in found if has_levels[at] == is_category] or found

    @cached_property
    def factors(self) -> list[Factor]:
        factors = chain.from_iterable(self.terms)
        return list(factors if self.is_linear else dict.fromkeys(factors))  # No term comes twice.

    @cached_property
    def products(self) -> Int[np.ndarray, "terms+2 degree"]:
        """For each of [1, terms, y], its factors as positions in [1, factors, y], padded with 0."""
        if self.is_linear:
            return np.arange(len(self.terms) + 2)[:, None]
        position = {factor: index + 1 for index, factor in enumerate(self.factors)}
        width = max(map(len, self.terms))
        rows = [[position[factor] for factor in term] for term in self.terms]
        rows = [[0], *rows, [len(position) + 1]]
        return np.array([row + [0] * (width - len(row)) for row in rows])

    @cached_property
    def is_linear(self) -> bool:
        return max(map(len, self.terms)) == 1

    @cached_property
    def is_plain(self) -> bool:
        """Whether the factors are just the columns."""
        names = tuple([column.name for column in self.schema.columns])
        return self.factors == list(chain.from_iterable(plain_terms(names)))

    @cached_property
    def sources(self) -> list[int]:
        """The column that each factor reads."""
        position = {column.name: index for index, column in enumerate(self.schema.columns)}
        return [position[factor.column] for factor in self.factors]

    def factor_values(self, X: Array, y: Array | None) -> Array:
        """[1, factors, y] in float64, as a new array of X's kind."""
        xp = X.__array_namespace__()
        parts = [X.T]
        if not self.is_plain:
            columns = X.T.astype("float64", copy=False)
            pairs = zip(self.factors, self.sources, strict=True)
            parts = [factor.of(columns[source])[None] for factor, source in pairs]
        parts = [
            xp.broadcast_to(1.0, (1, len(X))),
            *parts,
            xp.zeros((1, len(X))) if y is None else xp.asarray(y)[None],
        ]
        if not isinstance(X, np.ndarray):
            return xp.concatenate(parts, dtype="float64")
        by_rows = self.is_linear and self.is_plain and X.shape[1] > _WIDE and X.strides[0] > X.strides[1]
        stacked = np.empty((len(self.factors) + 2, len(X)), order="F" if by_rows else "C")
        return np.concatenate(parts, out=stacked)

    def multiply(self, factors: Values) -> Values:
        """[1, terms, y] from [1, factors, y], as floats or as double-doubles."""
        if self.is_linear:
            return factors
        terms = factors[self.products[:, 0]]
        for positions in self.products.T[1:]:
            terms *= factors[positions]
        return terms

    def origin_of(self, X: Array, y: Array | None) -> Vector:
        """The median of these rows, for each of [1, factors, y] that can be shifted, and 0 for the rest."""
        # A value from the data, so that a constant column becomes exactly 0.
        median = np.sort(np.asarray(self.factor_values(X, y)), axis=1)[:, len(X) // 2]
        return np.where(np.isfinite(median) & self._shiftable(), median, 0.0)

    def _shiftable(self) -> Mask:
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
    origin: Vector

    def expand(self, X: Array, y: Array | None = None) -> Array:
        """The centred [1, terms, y]."""
        with np.errstate(all="ignore"):
            return self.features.multiply(_less(self.features.factor_values(X, y), self.origin))

    def uncentred(self) -> Design:
        return Design(self.features, np.zeros_like(self.origin))

    @cached_property
    def centring(self) -> Centring:
        is_product = self.features.products[1:-1, 1:].sum(axis=1) > 0
        mix, unmix = self._mix(self.origin), self._mix(-self.origin)
        return Centring(mix, unmix, self._terms_at(self.origin), float(self.origin[-1]), is_product)

    @cached_property
    def zero(self) -> Vector:
        """The centred features of a row whose original ones are 0."""
        return self._terms_at(-self.origin)

    def original(self, coefficients: Vector) -> Vector:
        """[bias, weights], from the coefficients of the centred features."""
        slopes, unmix = coefficients[1:], self.centring.unmix
        bias = coefficients[0] + self.zero @ slopes + self.origin[-1]
        return np.append(bias, slopes if unmix is None else unmix @ slopes)

    @cached_property
    def exact_unmix(self) -> list[tuple[int, int, Fraction]]:
        """(i, j, c): a unit of coefficient j adds c to entry i of [bias, weights]."""
        return list(self._binomial_terms([-Fraction(value) for value in self.origin]))

    def _terms_at(self, factors: Vector) -> Vector:
        return np.asarray(self.features.multiply(np.append(1.0, factors[1:]))[1:-1])

    def _mix(self, shift: Vector) -> csr_array | None:
        if self.features.is_linear or not shift[1:-1].any():
            return None
        from scipy.sparse import csr_array

        rows, columns, values = zip(*self._binomial_terms(shift.tolist()), strict=True)
        return csr_array((values, (rows, columns)))[1:, 1:]

    def _binomial_terms(self, shift: Sequence[Number]) -> Iterator[tuple[int, int, Number]]:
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
                yield (
                    position[kept_factors],
                    column,
                    math.prod((value for _, value in choice), start=shift[0] ** 0),
                )


def _less(factors: Array, origin: Vector) -> Array:
    """In place. NumPy is slow over short rows, so where they lie along memory it takes several as one."""
    if not (isinstance(factors, np.ndarray) and factors.flags.f_contiguous):
        factors -= origin[:, None]
        return factors
    several = origin[None].repeat(math.gcd(factors.shape[1], 64), axis=0).ravel()
    long_rows = factors.T.reshape(-1, len(several))
    long_rows -= several
    return factors
