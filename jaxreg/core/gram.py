"""A factor F with FᵀF = AᵀA, for a matrix A that is only ever seen a block of rows at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from jax.tree_util import Partial

if TYPE_CHECKING:
    from typing import TypeAlias

    from jaxreg.core.arrays import Array, Matrix, Vector

    # One pass: it adds up a function of each block of A. Blocks come transposed, a row for each column.
    Pass: TypeAlias = Callable[[Callable[[Array], Matrix]], Matrix]

# With columns of length 1, AᵀA holds a direction of this eigenvalue to 11 digits.
WEAK = 1e-5
# Up to this many multiplications, an orthogonal factorisation of A costs no more than AᵀA does.
SMALL_WORK = 1e6


def gram_of(columns: Array) -> Matrix:
    return np.asarray(columns @ columns.T)


def factor_of(gram: Matrix, total: Pass) -> Matrix:
    """Cholesky's factor, where AᵀA has kept enough digits.

    Where it has not, a second pass measures just the weak directions, on the rows. That is as accurate as
    a QR factorisation of A, and costs O(m·n) for each such direction.
    """
    unit_gram, lengths, divisors = _with_unit_diagonal(gram)
    np.fill_diagonal(unit_gram, 1)  # A column of zeros needs no second look.
    if not has_eigenvalues_above(unit_gram, WEAK):
        return _factor_with_weak_directions(unit_gram, divisors, total) * lengths
    return np.linalg.cholesky(unit_gram).T * lengths


def has_eigenvalues_above(gram: Matrix, least: float) -> bool:
    shifted = gram.copy()
    np.fill_diagonal(shifted, gram.diagonal() - least)
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True


def _factor_with_weak_directions(unit_gram: Matrix, divisors: Vector, total: Pass) -> Matrix:
    squares, axes = np.linalg.eigh(unit_gram)
    count = max(int(np.sum(squares < WEAK)), 1)
    weak, strong, singular = axes[:, :count], axes[:, count:], np.sqrt(squares[count:, None])
    products = Partial(_products_along, weak.T / divisors)  # A pytree, so a compiled pass takes it as data.
    with_all, with_themselves = np.split(total(products), [len(unit_gram)])
    coupling = strong.T @ (with_all / divisors[:, None]) / singular
    # What the strong directions do not explain is a small Gram matrix of its own, with digits to spare.
    _, lengths, own_divisors = _with_unit_diagonal(with_themselves)
    unexplained = (with_themselves - coupling.T @ coupling) / np.outer(own_divisors, own_divisors)
    squares, axes = np.linalg.eigh(unexplained)
    remainder = np.sqrt(np.maximum(squares, 0))[:, None] * axes.T * lengths
    return np.concatenate([singular * strong.T + coupling @ weak.T, remainder @ weak.T])


def _products_along(probes: Matrix, columns: Array) -> Array:
    along = probes @ columns
    return columns.__array_namespace__().concatenate([columns @ along.T, along @ along.T])


def _with_unit_diagonal(gram: Matrix) -> tuple[Matrix, Vector, Vector]:
    lengths = np.sqrt(gram.diagonal())
    divisors = np.where(lengths > 0, lengths, 1)
    return gram / divisors / divisors[:, None], lengths, divisors
