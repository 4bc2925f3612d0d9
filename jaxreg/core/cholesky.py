"""Ridge regression without singular vectors, for a large matrix that is surely well conditioned."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.algebra import column_lengths, nonzero
from jaxreg.core.gram import has_eigenvalues_above
from jaxreg.core.spectrum import are_dependent

if TYPE_CHECKING:
    from jaxreg.core.arrays import Mask, Matrix, Vector

# Beyond this condition number, three of the sixteen digits are at risk.
ILL_CONDITIONED = 1e3


@dataclass(frozen=True)
class Cholesky:
    """Of MᵀM + ridge·I, or of MMᵀ + ridge·I if that is smaller. No direction of it is weak."""

    matrix: Matrix
    ridge: float
    root: Matrix  # RRᵀ is its inverse; 0 for a column of zeros

    @property
    def is_wide(self) -> bool:
        return len(self.root) < self.matrix.shape[1]

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.root.diagonal()))

    @property
    def is_dependent(self) -> Mask:
        """With no ridge: the columns that others can stand in for."""
        if not self.is_wide:
            return np.zeros(len(self.root), bool)
        # For most columns of a very wide matrix, a bound on their share is enough.
        shares = column_lengths(self.matrix) ** 2 * np.linalg.eigvalsh(self.root.T @ self.root)[-1]
        is_in_doubt = shares > 0.99
        shares[is_in_doubt] = column_lengths(self.root.T @ self.matrix[:, is_in_doubt]) ** 2
        return are_dependent(shares)

    @property
    def inverse_root(self) -> Matrix:
        """With no ridge: R, with RRᵀ the pseudo-inverse of MᵀM, and as many columns as the rank."""
        if self.is_wide:
            return self.matrix.T @ (self.root @ self.root.T)
        return self.root.compress(self.root.diagonal() > 0, axis=1)

    def solve(self, y: Vector) -> Vector:
        """The shortest w of least ‖Mw − y‖² + ridge·‖w‖². A second round wins back what squaring M lost."""
        M, root = self.matrix, self.root
        x = np.zeros(len(root))  # w, or for a wide matrix the x of w = Mᵀx
        for _ in range(2):
            pull = y - M @ (x @ M) if self.is_wide else (y - M @ x) @ M
            x += root @ ((pull - self.ridge * x) @ root)
        return x @ M if self.is_wide else x


def cholesky(matrix: Matrix, ridge: float) -> Cholesky | None:
    """None where the problem may be ill conditioned."""
    is_wide = len(matrix) < matrix.shape[1]
    gram = matrix @ matrix.T if is_wide else matrix.T @ matrix
    squares = gram.diagonal() + ridge
    # Columns have units of their own. Rows share theirs, so a short one may be mere rounding.
    lengths = np.sqrt(np.full_like(squares, squares.max()) if is_wide else squares)
    gram /= np.outer(nonzero(lengths), nonzero(lengths))
    np.fill_diagonal(gram, np.where(lengths > 0, squares / nonzero(lengths) ** 2, 1))
    if not has_eigenvalues_above(gram, np.linalg.norm(gram) / ILL_CONDITIONED**2):
        return None
    root = _inverse_of_triangle(np.linalg.cholesky(gram).T)
    return Cholesky(matrix, ridge, root * ((lengths > 0) / nonzero(lengths))[:, None])


def _inverse_of_triangle(upper: Matrix) -> Matrix:
    """By halves. NumPy's own inverse does four times the work, and SciPy's wakes a second BLAS."""
    if (half := len(upper) // 2) < 32:
        return np.linalg.inv(upper)
    inverse = np.zeros(upper.shape)
    first = inverse[:half, :half] = _inverse_of_triangle(upper[:half, :half])
    last = inverse[half:, half:] = _inverse_of_triangle(upper[half:, half:])
    inverse[:half, half:] = -first @ upper[:half, half:] @ last
    return inverse
