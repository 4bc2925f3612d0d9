"""AᵀA and A·v for one block of rows, which are most of the work of a pass."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.core.algebra import power_of_two
from jaxreg.runtime.blas import has_small_kernels

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Matrix, Vector

_TILE_COLUMNS, _MOST_TILE_ROWS = 32, 512
_SMALL_PRODUCT = 10**6  # the most multiplications for which OpenBLAS takes those kernels
# Tiles gain nothing on more columns than this, in a block that lies by rows, or by columns.
_MOST_BY_ROWS, _MOST_BY_COLUMNS = 256, 48


def times(X: Matrix, vector: Vector) -> Vector:
    """On short rows, the kernels for small matrices do it twice over sooner than BLAS's own does it once."""
    is_short = X.flags.c_contiguous and 1 < len(vector) <= _TILE_COLUMNS
    if is_short and 2 * X.size <= _SMALL_PRODUCT and has_small_kernels():
        return (X @ vector[:, None].repeat(2, axis=1))[:, 0]
    return X @ vector


def products_of(columns: Array) -> Array:
    """The block comes transposed."""
    if not (isinstance(columns, np.ndarray) and _suits_tiles(columns)):
        return columns @ columns.T
    count, length = columns.shape
    end = length - length % _tile_rows(count)
    lower, rest = _lower_triangle(columns[:, :end]), columns[:, end:]
    return np.where(_is_lower(count), lower, lower.T) + rest @ rest.T


def _suits_tiles(columns: Matrix) -> bool:
    """BLAS's symmetric product first copies the block. Its kernels for small matrices do not."""
    count, length = columns.shape
    most = _MOST_BY_ROWS if columns.strides[0] < columns.strides[1] else _MOST_BY_COLUMNS
    return count <= most and length >= 2 * _MOST_TILE_ROWS and has_small_kernels()


def _tile_rows(count: int) -> int:
    return min(power_of_two(_SMALL_PRODUCT // (_TILE_COLUMNS * count)) // 2, _MOST_TILE_ROWS)


def _lower_triangle(columns: Matrix) -> Matrix:
    count = len(columns)
    strips, lower = columns.reshape(count, -1, _tile_rows(count)).swapaxes(0, 1), np.zeros((count, count))
    lower[0, 0] = columns[0] @ columns[0]  # Apart, or NumPy would see a symmetric product in the first tile.
    for start in range(0, count, _TILE_COLUMNS):
        band = slice(max(start, 1), end := start + _TILE_COLUMNS)
        lower[band, :end] = (strips[:, band] @ strips[:, :end].mT).sum(axis=0)
    return lower


@cache
def _is_lower(count: int) -> Matrix:
    return np.tri(count, dtype=bool)
