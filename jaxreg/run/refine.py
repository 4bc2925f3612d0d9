"""Iterative refinement: residuals and their products in double-double, corrections from the summary."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.core.double import Double, SlicedMatrix, SparseMatrix
from jaxreg.core.gram import WEAK
from jaxreg.data.blocks import Expansion
from jaxreg.data.dataset import Batch
from jaxreg.data.design import Design
from jaxreg.data.totals import total_of
from jaxreg.run.task import Task

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Vector

_MOST_ROUNDS = 6
_SLICES = 3  # of a `SlicedMatrix`


class Answer(NamedTuple):
    coefficients: Vector
    original: Vector  # [bias, weights]
    mean_loss: float


def refine(task: Task, coefficients: Vector, ridge: float) -> Answer:
    """To the precision that the data allow."""
    problem, design = task.problem, task.survey.design
    readout, mean_X, lengths = problem.readout_under(ridge), problem.basis.mean_X, problem.spectrum.lengths
    contraction, weakest = _contraction(problem.spectrum.condition), problem.spectrum.singular.min(initial=1)
    answer, unmix = Double.of(coefficients), _unmix(design)
    last_length, before_last = np.inf, (answer, np.nan)
    for _ in range(_MOST_ROUNDS):
        sums = _residual_products(task, answer)
        means = np.asarray(sums.high + sums.low) / problem.summary.weight
        mean_residual, mean_square = means[0] * problem.basis.intercept, means[-1]
        pull = readout.T @ (means[1:-1] - mean_X * mean_residual)  # of the rows, in whitened coordinates
        net_pull = (
            readout.T @ (_less_penalty(task, sums, answer, unmix, ridge) - mean_X * mean_residual)
            if ridge
            else pull
        )
        step = net_pull / (1 + ridge / problem.principal.singular**2)
        if not (length := float(np.linalg.norm(step))) < last_length:  # The last did no good.
            answer, mean_loss = before_last
            break
        last_length, before_last = length, (answer, 0.5 * mean_square)

        slopes = readout @ step
        change = np.append(mean_residual - mean_X @ slopes, slopes)
        answer += Double.of(change)
        mean_loss = 0.5 * max(mean_square - mean_residual**2 - step @ (2 * pull - step), 0)
        if contraction * length / weakest <= 1e-18 * np.abs(answer.high[1:] * lengths).max():
            break
    original = unmix.times(answer)
    bias = math.fsum([original.high[0], original.low[0], design.origin[-1]])
    return Answer(np.asarray(answer.high), np.append(bias, original.high[1:]), float(mean_loss))


def _contraction(condition: float) -> float:
    """The most of its whitened error that a round leaves.

    The summary is the exact one of rows within rounding of the real ones, which costs one factor of the
    condition number. The directions that it takes from AᵀA cost two, but none of those is weak.
    """
    return min(16 * EPS * max(condition, min(condition**2, 1 / WEAK)), 1)


def _less_penalty(task: Task, sums: Double, answer: Double, unmix: SparseMatrix, ridge: float) -> Vector:
    """Each slope's mean product with the residuals, less the penalty's gradient, which cancels it."""
    spreads, weight = Double.of(np.append(0, task.problem.basis.scaling.spread)), task.problem.summary.weight
    penalty = Double.of(np.array(-ridge)) * Double.of(weight) * spreads * spreads
    totals = sums[:-1] + unmix.transposed().times(penalty * unmix.times(answer))
    return np.asarray(totals.high[1:] / weight)


def _unmix(design: Design) -> SparseMatrix:
    """From coefficients to [bias, weights]. Its sums cancel as many digits as centring saved."""
    if design.centring.unmix is None:
        each = np.arange(len(design.zero) + 1)
        values = np.concatenate([np.ones(len(each)), design.zero])
        return SparseMatrix(
            np.concatenate([each, 0 * each[1:]]), np.concatenate([each, each[1:]]), Double.of(values)
        )
    rows, columns, exact = zip(*design.exact_unmix, strict=True)
    high, low = [float(value) for value in exact], [float(value - Fraction(float(value))) for value in exact]
    return SparseMatrix(np.array(rows), np.array(columns), Double(np.array(high), np.array(low)))


def _residual_products(task: Task, answer: Double) -> Double:
    """One pass, for [1, features, residual]ᵀ · weight · residual."""
    design, folds = task.survey.design, task.survey.folds
    combination = Double(np.append(-answer.high, 1), np.append(-answer.low, 0))

    def own_totals() -> list[tuple[Array, Array]]:
        totals = (
            total_of(_products, design, batch, folds.rows_of(task.parts, batch), combination, bulk=_SLICES)
            for batch in task.dataset.batches(task.runtime.progress("Refining"))
        )
        found = [total.value for total in totals if total.value is not None]
        return [(each.high, each.low) for each in found]

    return reduce(add, (Double(*part) for own in task.runtime.hosts.gather(own_totals) for part in own))


def _products(design: Design, block: Expansion, combination: Double) -> Double:
    xp, weight, matrix = (
        block.values.__array_namespace__(),
        block.source.weight,
        _sliced(design, block.source),
    )
    residual = matrix.transposed_times(combination)
    weighted = residual if weight is None else residual * Double.of(weight)
    products, squares = matrix.times(weighted), (weighted.high @ residual.high)[None]
    return Double(
        xp.concatenate([products.high[:-1], squares]), xp.concatenate([products.low[:-1], 0 * squares])
    )


def _sliced(design: Design, rows: Batch) -> SlicedMatrix:
    """The centred [1, terms, y], with none of the rounding of `Design.expand`."""
    factors = design.features.factor_values(rows.X, rows.y)
    if design.features.is_linear:
        return SlicedMatrix.of_difference(factors, design.origin)
    return SlicedMatrix.of(design.features.multiply(Double.sum_of(factors, -design.origin[:, None])))
