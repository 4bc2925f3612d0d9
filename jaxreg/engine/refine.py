"""Iterative refinement: residuals and their products in double-double, corrections from the summary."""

from fractions import Fraction
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from jaxreg.core.double import Double, SlicedMatrix
from jaxreg.data.blocks import Block, reduce_blocks
from jaxreg.data.dataset import Dataset
from jaxreg.data.design import Design
from jaxreg.engine.hosts import Hosts
from jaxreg.engine.problem import Problem
from jaxreg.engine.watch import Watch

_MOST_ROUNDS = 6
# Tables this small are refined in under a millisecond, so their last digits are always worth having.
_SMALL_CELLS = 2000
# Three of the sixteen digits are at risk.
_ILL_CONDITIONED = 1e3


def needs_refinement(problem: Problem) -> bool:
    if problem.summary.rows * len(problem.spread) <= _SMALL_CELLS:
        return True
    polynomial = problem.singular.max(initial=0) / problem.singular.min(initial=np.inf)
    standardised = polynomial if problem.design.mix is not None and problem.scale == "zscore" else 1
    return bool(max(problem.centred_condition, standardised, problem.remoteness.max()) > _ILL_CONDITIONED)


def refine(
    problem: Problem, coefficients: Any, dataset: Dataset, hosts: Hosts, watch: Watch
) -> tuple[Any, Any, float]:
    """The coefficients, the original [bias, weights] and the cost, to the precision that the data allow."""
    design, answer = problem.design, Double(coefficients, np.zeros_like(coefficients))
    contraction = min(1e-15 * problem.centred_condition**2, 1)

    def local_products() -> tuple[Any, Any]:
        products = partial(_products, design, answer)
        totals = [
            reduce_blocks(products, design, batch, cells=1 << 16) for batch in dataset.batches(progress)
        ]
        total = reduce(add, totals, Double(*np.zeros((2, len(coefficients) + 1))))
        return total.high, total.low

    progress = partial(watch.show, "Refining")
    for _ in range(_MOST_ROUNDS):
        total = reduce(add, (Double(*part) for part in hosts.gather(local_products)))
        means = (total.high + total.low) / problem.summary.weight
        mean_residual, slopes, mean_square = means[0] * problem.intercept, means[1:-1], means[-1]
        whitened = problem.readout.T @ (slopes - problem.shift[:-1] * mean_residual)
        change = problem.readout @ whitened
        change = np.append(mean_residual - problem.shift[:-1] @ change, change)
        answer += Double(change, np.zeros_like(change))
        cost = 0.5 * max(mean_square - mean_residual**2 - whitened @ whitened, 0)
        remaining = contraction * np.abs(change[1:] * problem.lengths).max()
        if remaining <= 1e-18 * np.abs(answer.high[1:] * problem.lengths).max():
            break
    exact = [Fraction(high) + Fraction(low) for high, low in zip(answer.high, answer.low, strict=True)]
    return answer.high, design.to_original_exactly(exact), float(cost)


def _products(design: Design, answer: Double, block: Block) -> Double:
    """[1, features, residual]ᵀ · weight · residual."""
    X, y, weight, _ = block.source
    if not len(X):
        return Double(*np.zeros((2, len(answer.high) + 1)))
    values = design.features.multiply(
        Double.sum_of(design.features.factor_values(X, y), -design.origin[:, None])
    )
    matrix = SlicedMatrix(values)
    residual = matrix.transposed_times(Double(np.append(-answer.high, 1), np.append(-answer.low, 0)))
    weighted = residual if weight is None else residual * Double(weight, 0 * weight)
    products = matrix.times(weighted)[:-1]
    squares = float((weighted.high * residual.high).sum())
    return Double(np.append(products.high, squares), np.append(products.low, 0))
