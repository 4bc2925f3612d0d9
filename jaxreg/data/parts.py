"""Summarise a part of the data: a batch, a fold, or a host's share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import column_lengths
from jaxreg.core.gram import SMALL_WORK, factor_of
from jaxreg.core.least_squares import LeastSquares, pose
from jaxreg.core.summary import Summary, merge, summarise_factor
from jaxreg.data.blocks import Expansion, expand
from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design
from jaxreg.data.products import products_of
from jaxreg.data.terms import MAX_TERMS
from jaxreg.data.totals import Total, block_total, total_of
from jaxreg.errors import InputError, option
from jaxreg.runtime.blas import factorising

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Indices, Matrix


class Part(NamedTuple):
    summary: Summary  # of the centred features and y
    rows: int
    extremes: Matrix | None  # each original feature's greatest value, then the greatest of its negative


def summarise_part(design: Design, batch: Batch, rows: Indices | None, wants_extremes: bool) -> Part:
    """Summarise `rows` of the batch (default: all). Many rows on a device are added up there."""
    count, width = len(batch.X if rows is None else rows), len(design.features.terms) + 2
    _check_size(count, width - 2)
    is_small = count <= width or count * width**2 <= SMALL_WORK
    factor, weight, count = (_all_rows if is_small else _gram_factor)(design, batch, rows)
    with factorising(min(count, width)):
        summary = summarise_factor(np.zeros((1, width)) if factor is None else factor)
    extremes = None
    if wants_extremes:
        extremes = total_of(_extremes, design.uncentred(), batch, rows, combine=_greater).value
    return Part(summary._replace(weight=np.asarray(weight)), count, extremes)


def merge_parts(parts: Sequence[Part]) -> Part:
    first, *others = parts = [part for part in parts if part.rows] or parts[:1]
    if not others:
        return first
    rows, features = sum(part.rows for part in parts), len(first.summary.mean_X)
    _check_size(rows, features)
    extremes = [part.extremes for part in parts if part.extremes is not None]
    with factorising(min(rows, features)):
        return Part(
            merge([part.summary for part in parts]), rows, np.max(extremes, axis=0) if extremes else None
        )


def pose_part(part: Part, design: Design, scale: str, intercept: bool, ddof: int) -> LeastSquares:
    summary = part.summary
    if summary.weight <= ddof:
        raise InputError(
            f"{option('ddof', 1)} needs more than one row; the weights add up to {summary.weight:g}"
        )
    _require_squares(summary, design)
    threads = partial(factorising, min(summary.X.shape))
    problem = pose(summary, part.rows, part.extremes, design.centring, scale, intercept, ddof, threads)
    if not intercept and problem.basis.is_constant.all():
        raise InputError("every feature is 0 and there is no intercept, so there is nothing to fit")
    return problem


def _all_rows(design: Design, batch: Batch, rows: Indices | None) -> Total[Array]:
    """The rows are their own factor, so they go to the host."""
    block = expand(design, batch, range(len(batch.X)) if rows is None else rows, on_host=True)
    return block_total(lambda: np.asarray(_weighted(block)).T, block)


def _gram_factor(design: Design, batch: Batch, rows: Indices | None) -> Total[Array]:
    def second_look(function: Callable[[Array], Matrix]) -> Matrix:
        return np.asarray(total_of(_applied, design, batch, rows, function).value)

    with factorising(len(design.features.terms) + 2):
        gram, weight, count = total = total_of(_gram, design, batch, rows)
        if gram is None:
            return total
        if not (is_finite := np.isfinite(gram.diagonal())).all():
            raise _out_of_range(design, int(is_finite.argmin()))
        return Total(factor_of(np.asarray(gram), second_look), weight, count)


def _weighted(block: Expansion) -> Array:
    weight = block.source.weight
    return block.values if weight is None else block.values * weight[None] ** 0.5


def _gram(_: Design, block: Expansion) -> Array:
    return products_of(_weighted(block))


def _applied(_: Design, block: Expansion, function: Callable[[Array], Matrix]) -> Matrix:
    return function(_weighted(block))


def _extremes(_: Design, block: Expansion) -> Matrix:
    values = block.values[1:-1]
    return values.__array_namespace__().stack([values.max(axis=1), -values.min(axis=1)])


def _greater(left: Matrix, right: Matrix) -> Matrix:
    return np.maximum(left, right)


def _require_squares(summary: Summary, design: Design) -> None:
    lengths = np.append(column_lengths(summary.X), np.linalg.norm(summary.Y))
    sizes = np.maximum(np.abs(summary.means), lengths / summary.weight**0.5)
    is_extreme, is_tiny = ~(sizes < 1e140), sizes < 1e-140
    if is_tiny.any():  # Its squares may have vanished, or it may be 0.
        is_extreme |= is_tiny & ((sizes > 0) | summary.deviations.any(axis=0))
    if is_extreme.any():
        raise _out_of_range(design, 1 + int(is_extreme.argmax()))


def _out_of_range(design: Design, column: int) -> InputError:
    name = [option("sample_weight"), *design.features.names, design.features.schema.target][column]
    return InputError(f"{name!r} varies by over 1e140 or under 1e-140, too far to be squared. Rescale it")


def _check_size(rows: int, features: int) -> None:
    if min(rows, features) > MAX_TERMS:
        raise InputError(
            f"X has {rows:,} rows and {features:,} features; one of the two must be at most {MAX_TERMS:,}"
        )
