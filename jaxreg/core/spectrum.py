"""The one factorisation: singular vectors of columns of equal length, so that rank has no units."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from jaxreg.core.algebra import column_lengths, nonzero
from jaxreg.core.gram import WEAK

if TYPE_CHECKING:
    import jax

    from jaxreg.core.arrays import Array, Mask, Vector

A = TypeVar("A", np.ndarray, "jax.Array")
_LARGE = 128


@dataclass(frozen=True)
class Spectrum(Generic[A]):
    """matrix / lengths = left · diag(singular) · rightᵀ. Shapes do not depend on the rank."""

    lengths: A
    left: A
    singular: A  # falling
    right: A
    is_real: A  # False for a direction that is lost in rounding

    @cached_property
    def inverse_root(self) -> A:
        """R, with RRᵀ the inverse of matrixᵀ·matrix on the real directions."""
        return self.right * (self.is_real / nonzero(self.singular))[None] / self.lengths[:, None]

    def as_rows(self) -> A:
        """As few rows as there are directions, with the same products as the matrix."""
        return self.singular[:, None] * self.right.T * self.lengths[None]

    def real_part(self) -> Spectrum[A]:
        """On the host, where shapes may vary."""
        real = slice(None) if self.is_real.all() else self.is_real
        return Spectrum(
            self.lengths, self.left[:, real], self.singular[real], self.right[:, real], self.is_real[real]
        )

    def newton_step(self, gradient: A) -> A:
        """For the Hessian matrixᵀ·matrix."""
        root = self.inverse_root
        return -root @ (gradient @ root)

    @property
    def has_full_rank(self) -> bool:
        return bool(self.is_real.sum() == len(self.lengths))

    @property
    def condition(self) -> float:
        real = self.singular[self.is_real]
        return float(real[0] / real[-1]) if len(real) else 1.0


def factorise(matrix: A, remoteness: A | None = None) -> Spectrum[A]:
    """`remoteness` is each column's mean over its deviation, if the mean has been taken out of it."""
    xp = matrix.__array_namespace__()
    eps, lengths = xp.finfo(matrix.dtype).eps, column_lengths(matrix)
    # Far from 0 a column is known to fewer digits, and so is its dependence on others.
    noise = xp.zeros_like(lengths) if remoteness is None else 2 * eps * remoteness
    is_live = (lengths > 0) & (noise < 0.5)
    lengths, noise = xp.where(is_live, lengths, 1), xp.where(is_live, noise, 0)
    left, singular, right = svd(matrix * (is_live / lengths)[None])
    rounding = eps * max(64, len(lengths)) * singular.max(initial=0)
    is_real = singular > xp.maximum(rounding, column_lengths(right * noise[:, None]))
    right = xp.where(is_live[:, None] | ~is_real[None], right, 0)
    return Spectrum(lengths, left, singular, right, is_real)


def are_dependent(shares: Vector) -> Mask:
    """From the share of each column's axis that lies in the span of the rows. A column of zeros has none."""
    return (shares > 0) & (shares < 1 - 1e-9)


def surely_has_full_rank(lengths: Array, inverse_root: Array, remoteness: Array) -> Array:
    """Whether `factorise` would find every direction real. The norm of the inverse bounds the weakest."""
    xp, count = lengths.__array_namespace__(), len(lengths)
    rounding = xp.finfo(lengths.dtype).eps * xp.maximum(
        max(64, count) * count**0.5, 4 * remoteness.max(initial=0)
    )
    return rounding * xp.linalg.norm(lengths[:, None] * inverse_root) < 1


def svd(matrix: A) -> tuple[A, A, A]:
    """U, s and V of the matrix U·diag(s)·Vᵀ."""
    if len(matrix) < matrix.shape[1]:
        right, singular, left = svd(matrix.T)
        return left, singular, right
    if isinstance(matrix, np.ndarray) and matrix.shape[1] > _LARGE:
        # Several times faster, and as exact where no direction is weak.
        squares, right = np.linalg.eigh(matrix.T @ matrix)
        if squares[0] > WEAK * squares[-1]:
            singular, right = np.sqrt(squares[::-1]), right[:, ::-1].copy()
            return matrix @ (right / singular), singular, right
    try:
        left, singular, right = matrix.__array_namespace__().linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # LAPACK's fast method can fail where many singular values are 0.
        import scipy.linalg

        left, singular, right = scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
    return left, singular, right.T
