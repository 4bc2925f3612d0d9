"""Leave-one-out errors of ridge regression, from each row's leverage: no fit is made again.

Left out, a row's residual e becomes e / (1 − h). Here both are sums of what least squares leaves and of what
the penalty adds, so neither loses digits where a light penalty brings h near 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxreg.core.algebra import EPS
from jaxreg.core.least_squares import LeastSquares

if TYPE_CHECKING:
    from jaxreg.core.arrays import Matrix, Vector


class Whitened(NamedTuple):
    """Rows, as least squares with no penalty sees them."""

    coordinates: Matrix  # along the principal axes
    residual: Vector
    weight: Vector  # as a share of the total
    share: Vector  # of the total, that is left out at a time
    slack: Vector  # 1 − h


def whitened(problem: LeastSquares, X: Matrix, y: Vector, weight: Vector, left_out: Vector) -> Whitened:
    """X and y are measured from their means, if there is an intercept."""
    coordinates, share = X @ problem.principal.readout, left_out / problem.summary.weight
    leverage = share * (problem.basis.intercept + np.einsum("ij,ij->i", coordinates, coordinates))
    residual = y - coordinates @ problem.principal.target
    return Whitened(coordinates, residual, weight / problem.summary.weight, share, 1 - leverage)


def held_out_errors(problem: LeastSquares, rows: Whitened, ridge: Vector) -> Matrix:
    """Of each row, under each penalty. One with no slack has a direction to itself, and the ridge cancels."""
    singular, target = problem.principal.singular[:, None], problem.principal.target[:, None]
    yielding = 1 / (singular**2 + ridge[None])
    errors, slack = rows.coordinates @ (yielding * target), rows.coordinates**2 @ yielding
    slack *= rows.share[:, None]
    alone = np.flatnonzero(rows.slack == 0)
    limits = errors[alone] / slack[alone]
    for added, plain in (errors, rows.residual), (slack, rows.slack):
        added *= ridge[None]
        added += plain[:, None]
    errors /= slack
    errors[alone] = limits
    return errors


def influences(problem: LeastSquares, rows: Whitened, weights: Matrix, on: Whitened) -> Matrix:
    """For each row of `on`, two weighted sums over `rows`: of hat², and of hat × residual."""
    hat = on.coordinates @ rows.coordinates.T + problem.basis.intercept
    return np.array([np.sum(weights * hat**2, axis=1), (weights * hat) @ rows.residual])


def with_measured_slack(problem: LeastSquares, rows: Whitened, squares: Vector, products: Vector) -> Whitened:
    """For rows whose 1 − h is lost in rounding, from the `influences` of all the others.

    The hat matrix is a projection, which leaves itself as it is and takes the residuals to 0.
    """
    slack = rows.share * squares / (1 - rows.slack)
    is_real = slack > (1e-10 + 64 * EPS * problem.spectrum.condition) ** 2
    return rows._replace(slack=slack * is_real, residual=-products / (1 - rows.slack))
