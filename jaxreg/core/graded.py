"""Singular vectors of unscaled features, whose lengths may differ by more than float64 has digits."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.algebra import column_lengths
from jaxreg.core.spectrum import svd

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Mask, Matrix, Vector

# The usual method errs by a share of the longest column, which at this ratio leaves the shortest 8 digits.
_STEEP = 1e8
_DEPENDENT = 1e-13  # what is left of a column, as a share of it


def graded_svd(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """`svd`, for columns of any lengths."""
    return _longest_first(_graded_svd, matrix)


def svd_longest_first(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """With the long columns first, the short ones keep most of their digits."""
    return _longest_first(svd, matrix)


def is_steeply_graded(matrix: Matrix, ratio: float = _STEEP) -> bool:
    lengths = column_lengths(matrix)
    return bool(((lengths > 0) & (ratio * lengths < lengths.max(initial=0))).any())


def _longest_first(
    factor: Callable[[Matrix], tuple[Matrix, Vector, Matrix]], matrix: Matrix
) -> tuple[Matrix, Vector, Matrix]:
    """Columns of zeros stay out, or they would make the matrix wide with no dependence among the rest."""
    lengths = column_lengths(matrix)
    kept = np.argsort(-lengths)[: max(np.count_nonzero(lengths), len(matrix))]
    left, singular, of_kept = factor(matrix[:, kept])
    right = np.zeros((len(lengths), len(singular)))
    right[kept] = of_kept
    return left, singular, right


def _graded_svd(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """How dependent columns share their work errs by the square of the ratio of the lengths."""
    factor = _jacobi_svd if is_steeply_graded(matrix) else svd
    if len(matrix) >= matrix.shape[1] or not is_steeply_graded(matrix, _STEEP**0.5):
        return factor(matrix)
    rotation, stairs, order = _echelon(matrix)
    square, row_space = _without_null_space(stairs)
    left, singular, right = factor(square)
    return rotation @ left, singular, (row_space @ right)[np.argsort(order)]


def _echelon(matrix: Matrix) -> tuple[Matrix, Matrix, Indices]:
    """QR with the longest column first, in which a column that the earlier ones span leaves exactly nothing.

    The rounding of two long twins would else pass for a cheap way to do the work of a short column. Where
    LAPACK takes such rounding for a pivot, it starts again from there.
    """
    from scipy.linalg import qr

    rounding, done = _DEPENDENT * column_lengths(matrix), 0
    rotation, stairs, order = np.eye(len(matrix)), matrix.copy(), np.arange(matrix.shape[1])
    while done < len(matrix):
        turn, rest, pivots = qr(stairs[done:, done:], mode="economic", pivoting=True)
        rotation[:, done:] = rotation[:, done:] @ turn
        stairs[:, done:], order[done:] = stairs[:, done + pivots], order[done + pivots]
        is_left = _is_left(rest, rounding[order[done:]])
        stairs[done:, done:] = rest * is_left
        done += int(np.append(is_left.diagonal(), False).argmin())
    return rotation, stairs, order


def _is_left(triangle: Matrix, rounding: Vector) -> Mask:
    """Whether a column has more than rounding from each row down. A row where none has is kept whole."""
    is_left = np.cumsum(triangle[::-1] ** 2, axis=0)[::-1] ** 0.5 > rounding[None]
    return np.logical_and.accumulate(is_left | ~is_left.any(axis=1, keepdims=True))


def _without_null_space(stairs: Matrix) -> tuple[Matrix, Matrix]:
    """S and Q of stairs = S·Qᵀ, with S square and Q orthonormal.

    Triangular solves keep Q's tiny entries, which say how little a long column gives to a short one's work.
    """
    from scipy.linalg import solve_triangular

    pivots, others = np.hsplit(stairs, [len(stairs)])
    invertible = pivots + np.diag(pivots.diagonal() == 0)
    reduced = np.hstack([np.eye(len(stairs)), solve_triangular(invertible, others)])
    root = np.linalg.cholesky(reduced @ reduced.T)
    return pivots @ root, solve_triangular(root, reduced, lower=True).T


def _jacobi_svd(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """Slower, but each singular value has its own digits, whatever the units of the rows and columns."""
    from scipy.linalg.lapack import dgejsv

    # Pivot rows as well as columns, keep the whole range of values, and perturb none.
    scaled, left, right, (above, below, *_), *_ = dgejsv(matrix, joba=2, jobr=0, jobp=0)
    return left, scaled * (above / below), right
