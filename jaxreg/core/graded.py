"""Singular vectors of unscaled features, whose lengths may differ by more than float64 has digits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.algebra import column_lengths, nonzero
from jaxreg.core.spectrum import svd

if TYPE_CHECKING:
    from jaxreg.core.arrays import Indices, Matrix, Vector

_DEPENDENT = 1e-13  # what is left of a column, as a share of it


def graded_svd(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """`svd`, for columns of any lengths."""
    if not is_steeply_graded(matrix):
        return svd_longest_first(matrix)
    if len(matrix) >= np.count_nonzero(column_lengths(matrix)):
        return _jacobi_svd(matrix)
    rotation, stairs, order = _echelon(matrix)
    square, row_space = _without_null_space(stairs)
    left, singular, right = _jacobi_svd(square)
    return rotation @ left, singular, (row_space @ right)[np.argsort(order)]


def svd_longest_first(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """With the long columns first, the short ones keep most of their digits."""
    order = np.argsort(-column_lengths(matrix))
    left, singular, right = svd(matrix[:, order])
    return left, singular, right[np.argsort(order)]


def is_steeply_graded(matrix: Matrix) -> bool:
    """The usual method errs by a share of the longest column, which leaves the shortest under 8 digits."""
    lengths = column_lengths(matrix)
    return bool(((lengths > 0) & (lengths < 1e-8 * lengths.max(initial=0))).any())


def _echelon(matrix: Matrix) -> tuple[Matrix, Matrix, Indices]:
    """QR with the longest column first, in which a column that the earlier ones span leaves exactly nothing.

    The rounding of two long twins would else pass for a cheap way to do the work of a short column.
    """
    rounding = _DEPENDENT * column_lengths(matrix)
    rotation, stairs, order = np.eye(len(matrix)), matrix.copy(), np.arange(matrix.shape[1])
    for row in range(len(matrix)):
        rest = stairs[row:]
        if (is_left := column_lengths(rest) > rounding).any():
            rest *= is_left[None]
        pivot = row + int(column_lengths(rest)[order[row:]].argmax())
        order[[row, pivot]] = order[[pivot, row]]
        mirror = rest[:, order[row]].copy()
        mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
        mirror /= nonzero(np.asarray(np.linalg.norm(mirror)))
        rest -= np.outer(2 * mirror, mirror @ rest)
        rotation[:, row:] -= np.outer(rotation[:, row:] @ mirror, 2 * mirror)
    return rotation, np.triu(stairs[:, order]), order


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

    if len(matrix) < matrix.shape[1]:
        right, singular, left = _jacobi_svd(matrix.T)
        return left, singular, right
    # Pivot rows as well as columns, keep the whole range of values, and perturb none.
    scaled, left, right, (above, below, *_), *_ = dgejsv(matrix, joba=2, jobr=0, jobp=0)
    return left, scaled * (above / below), right
