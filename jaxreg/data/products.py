"""AᵀA for one block of rows, which is most of the work of a pass. Blocks come transposed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.runtime.blas import has_small_kernels

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Matrix

_TILE_ROWS, _TILE_COLUMNS = 256, 32
# Tiles gain nothing on more columns than this, in a block that lies by rows, or by columns.
_MOST_BY_ROWS, _MOST_BY_COLUMNS = 256, 48


def products_of(columns: Array) -> Array:
    if not (isinstance(columns, np.ndarray) and _suits_tiles(columns)):
        return columns @ columns.T
    end = columns.shape[1] // _TILE_ROWS * _TILE_ROWS
    lower, rest = _lower_triangle(columns[:, :end]), columns[:, end:]
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T) + rest @ rest.T


def _suits_tiles(columns: Matrix) -> bool:
    """BLAS's symmetric product first copies the block. Its kernels for small matrices do not."""
    count, length = columns.shape
    most = _MOST_BY_ROWS if columns.strides[0] < columns.strides[1] else _MOST_BY_COLUMNS
    return count <= most and length >= 4 * _TILE_ROWS and has_small_kernels()


def _lower_triangle(columns: Matrix) -> Matrix:
    count = len(columns)
    strips, lower = columns.reshape(count, -1, _TILE_ROWS).swapaxes(0, 1), np.zeros((count, count))
    lower[0, 0] = columns[0] @ columns[0]  # Apart, or NumPy would see a symmetric product in the first tile.
    for start in range(0, count, _TILE_COLUMNS):
        band = slice(max(start, 1), end := start + _TILE_COLUMNS)
        lower[band, :end] = (strips[:, band] @ strips[:, :end].mT).sum(axis=0)
    return lower
