"""A line through a model's inputs, along which its predictions can be drawn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.data.design import Features
from jaxreg.data.terms import Term
from jaxreg.errors import InputError
from jaxreg.plots.rows import Points, position_of
from jaxreg.results import Fit

if TYPE_CHECKING:
    from jaxreg.core.arrays import Mask, Matrix, Vector

_POINTS = 200


class Slice(NamedTuple):
    name: str
    levels: tuple[str, ...]
    places: Vector  # of the data's rows
    along: Vector  # of the line's rows; NaN where the line breaks
    line: Matrix  # raw rows
    holds_others: bool  # at typical values


def slice_along(fit: Fit, rows: Points, name: str) -> Slice:
    """`name` is a raw column, or a term such as a/b whose columns are in no other."""
    features = fit.predictor.design.features
    columns, terms = features.schema.columns, _lone_terms(features)
    if name in terms:
        return _along_term(features, rows.X, name, terms[name])
    names = [column.name for column in columns]
    aliases = {source: category for category, source in features.schema.categories.items()}
    at = position_of(name if name in names else aliases.get(name, name), [*names, *terms], "column")
    x, levels = rows.X[:, at], columns[at].levels
    along = np.arange(len(levels), dtype=float) if levels else np.linspace(x.min(), x.max(), _POINTS)
    line = np.tile(_typical(features, rows.X), (len(along), 1))
    line[:, at] = along
    is_broken = _is_past_a_pole(features, line)
    line[is_broken] = rows.X[0]  # any row that the model can take
    return Slice(name, levels, x, np.where(is_broken, np.nan, along), line, len(columns) > 1)


def most_telling(fits: Sequence[Fit], rows: Points) -> str:
    """Of what all these can be sliced along, that most correlated with the target in the first's rows."""
    features = fits[0].predictor.design.features
    terms, columns = _lone_terms(features), features.schema.columns
    values = {name: _value_of(term, features, rows.X) for name, term in terms.items()}
    values |= {column.name: x for column, x in zip(columns, rows.X.T, strict=True)}
    # A column that is seen only through a term says less than the term does, and a label has no order.
    ranks = {factor.column: -1 for term in terms.values() for factor in term}
    ranks |= {column.name: -2 for column in columns if column.levels}
    shared = set.intersection(*(_names(fit.predictor.design.features) for fit in fits))
    if not shared:
        raise InputError("these fits have no column in common, so they cannot share a plot")
    names = [name for name in values if name in shared]
    return max(names, key=lambda name: (ranks.get(name, 0), _link(values[name], rows.y)))


def _names(features: Features) -> set[str]:
    return {*(column.name for column in features.schema.columns), *_lone_terms(features)}


def _link(x: Vector, y: Vector) -> float:
    """In proportion to their correlation."""
    x = x - x[0]
    return float(abs((y - y.mean()) @ x) / max(x.std(), 1e-300))


def _lone_terms(features: Features) -> dict[str, Term]:
    """Terms of several number columns, through which alone the model sees those."""
    reads = [{factor.column for factor in term} for term in features.terms]
    uses = Counter(column for columns in reads for column in columns)
    lone = {column.name for column in features.schema.columns if uses[column.name] == 1 and not column.levels}
    triples = zip(features.names, features.terms, reads, strict=True)
    return {name: term for name, term, columns in triples if len(columns) > 1 and columns <= lone}


def _along_term(features: Features, X: Matrix, name: str, term: Term) -> Slice:
    """Its columns take the values of the rows themselves, in the term's order."""
    x = _value_of(term, features, X)
    along, order = np.unique(x, return_index=True)
    is_read = np.isin([column.name for column in features.schema.columns], [each.column for each in term])
    return Slice(name, (), x, along, np.where(is_read, X[order], _typical(features, X)), not is_read.all())


def _value_of(term: Term, features: Features, X: Matrix) -> Vector:
    sources = dict(zip(features.factors, features.sources, strict=True))
    return np.prod([factor.of(X[:, sources[factor]]) for factor in term], axis=0)


def _typical(features: Features, X: Matrix) -> Vector:
    """The median of each number column, and the commonest level of each other."""
    return np.array(
        [
            np.bincount(x.astype(int)).argmax() if column.levels else np.quantile(x, 0.5, method="lower")
            for column, x in zip(features.schema.columns, X.T, strict=True)
        ],
        float,
    )


def _is_past_a_pole(features: Features, line: Matrix) -> Mask:
    """Where a divisor is 0, or has just changed its sign."""
    is_divisor = [factor.divides != (factor.argument < 0) for factor in features.factors]
    with np.errstate(all="ignore"):
        values = np.asarray(features.factor_values(line, None))[1:-1][is_divisor]
    signs = np.sign(values)
    return np.any(np.isinf(values) | (np.diff(signs, prepend=signs[:, :1]) != 0), axis=0)
