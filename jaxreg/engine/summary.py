"""Reduce rows to a summary: a few rows F with FᵀF = AᵀA, where A is the weighted [1, features, y]."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxreg.data.blocks import Block, reduce_blocks
from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design
from jaxreg.data.terms import MAX_TERMS
from jaxreg.errors import InputError

# With columns of length 1, AᵀA holds a direction of this eigenvalue to 11 digits.
WEAK = 1e-5
_SMALL_WORK = 1e6


class Summary(NamedTuple):
    factor: Any
    weight: float
    rows: int
    extremes: Any = None  # each original feature's greatest value, then the greatest of its negative


def summarise(design: Design, batch: Batch, rows: Any = None, *, extremes: bool = False) -> Summary:
    """Summarise `rows` of the batch (default: all), on the device where they are."""
    count, width = len(batch.X if rows is None else rows), len(design.features.products)
    _check_size(count, width)
    reduce = partial(reduce_blocks, batch=batch, rows=rows)
    if count <= width or count * width**2 <= _SMALL_WORK:
        summary = merge(reduce(lambda block: [_counted(_weighted(block).T, block)], design))
    else:
        gram = reduce(lambda block: _counted(_gram(_weighted(block)), block), design, combine=_add)
        if not (fits := np.isfinite(gram.factor.diagonal())).all():
            raise out_of_range(design, int(fits.argmin()))
        summary = gram._replace(factor=_factor(gram.factor, partial(reduce, design=design)))
    if extremes:
        summary = summary._replace(extremes=reduce(_extremes, design.uncentred(), combine=np.maximum))
    return summary


def merge(summaries: Sequence[Summary]) -> Summary:
    if len(summaries) == 1 and len(summaries[0].factor) <= summaries[0].factor.shape[1]:
        return summaries[0]
    factors, weights, rows, extremes = zip(*summaries, strict=True)
    _check_size(sum(rows), factors[0].shape[1])
    stack = np.concatenate(factors)
    factor = np.linalg.qr(stack, mode="r") if len(stack) > stack.shape[1] else stack
    return Summary(factor, sum(weights), sum(rows), None if extremes[0] is None else np.max(extremes, axis=0))


def out_of_range(design: Design, column: int) -> InputError:
    name = ["sample_weight", *design.features.names, design.features.schema.target][column]
    return InputError(f"{name!r} varies by over 1e140 or under 1e-140, too far to be squared. Rescale it")


def _check_size(rows: int, width: int) -> None:
    if min(rows, width - 2) > MAX_TERMS:
        raise InputError(
            f"X has {rows:,} rows and {width - 2:,} features; one of the two must be at most {MAX_TERMS:,}"
        )


def _weighted(block: Block) -> Any:
    weight = block.source.weight
    return block.values if weight is None else block.values * weight[None] ** 0.5


def _gram(values: Any) -> Any:
    return values @ values.T


def _counted(matrix: Any, block: Block) -> Summary:
    rows, weight = len(block.rows), block.source.weight
    return Summary(np.asarray(matrix), float(rows if weight is None else weight.sum()), rows)


def _add(left: Summary, right: Summary) -> Summary:
    return Summary(left.factor + right.factor, left.weight + right.weight, left.rows + right.rows)


def _extremes(block: Block) -> Any:
    values = block.values[1:-1]
    return np.stack([values.max(axis=1, initial=-np.inf), -values.min(axis=1, initial=np.inf)])


def _factor(gram: Any, reduce: Any) -> Any:
    """Cholesky's factor, where AᵀA has kept enough digits.

    Where it has not, a second pass measures just the weak directions, on the rows. That is as accurate as
    a QR factorisation of A, and costs O(m·n) for each such direction.
    """
    unit_gram, lengths, divisors = _unit_diagonal(gram)
    np.fill_diagonal(unit_gram, 1)  # A column of zeros needs no second look.
    try:
        np.linalg.cholesky(unit_gram - WEAK * np.eye(len(gram)))
        return np.linalg.cholesky(unit_gram).T * lengths
    except np.linalg.LinAlgError:
        squares, axes = np.linalg.eigh(unit_gram)
    count = max(int(np.sum(squares < WEAK)), 1)
    weak, strong, singular = axes[:, :count], axes[:, count:], np.sqrt(squares[count:, None])
    probes = weak.T / divisors

    def products(block: Block) -> Any:
        values = _weighted(block)
        along = probes @ values
        return np.concatenate([values @ along.T, _gram(along)])

    cross, own = np.split(reduce(products), [len(gram)])
    coupling = strong.T @ (cross / divisors[:, None]) / singular
    _, own_lengths, own_divisors = _unit_diagonal(own)
    squares, axes = np.linalg.eigh((own - coupling.T @ coupling) / np.outer(own_divisors, own_divisors))
    remainder = np.sqrt(np.maximum(squares, 0))[:, None] * axes.T * own_lengths
    return np.concatenate([singular * strong.T + coupling @ weak.T, remainder @ weak.T]) * lengths


def _unit_diagonal(gram: Any) -> tuple[Any, Any, Any]:
    lengths = np.sqrt(gram.diagonal())
    divisors = np.where(lengths > 0, lengths, 1)
    return gram / divisors / divisors[:, None], lengths, divisors
