"""Double-double arithmetic, about 30 digits, on NumPy or JAX arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array, Indices

_HIGH_BITS = -(1 << 27)
_LEAST_SIZE = 2.0**-960  # of a row, so that the inverse of its unit does not overflow


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Double:
    """The number high + low, where low is below the last bit of high."""

    high: Array
    low: Array

    @staticmethod
    def of(floats: Array) -> Double:
        return Double(floats, 0 * floats)

    @staticmethod
    def sum_of(left: Array, right: Array) -> Double:
        """Two floats added without error (Knuth)."""
        total = left + right
        from_right = total - left
        # In place where NumPy allows, so that few large arrays are in the cache at once.
        low = from_right - total
        low += left
        from_right -= right
        low -= from_right
        return Double(total, low)

    def __getitem__(self, index: Array | slice) -> Double:
        return Double(self.high[index], self.low[index])

    def __add__(self, other: Double) -> Double:
        total = Double.sum_of(self.high, other.high)
        return Double.sum_of(total.high, total.low + (self.low + other.low))

    def __mul__(self, other: Double) -> Double:
        (a, a_rest), (b, b_rest) = _split(self.high), _split(other.high)
        # Products of halves are exact, so a fused multiply-add cannot change them.
        cross = Double.sum_of(a * b_rest, a_rest * b)
        total = Double.sum_of(a * b, cross.high)
        small = a_rest * b_rest + (self.high * other.low + self.low * other.high)
        return Double(total.high, total.low + (cross.low + small))

    def scaled(self, power_of_two: Array) -> Double:
        return Double(self.high * power_of_two, self.low * power_of_two)


class SparseMatrix(NamedTuple):
    """A square matrix on the host, as a list of its entries."""

    rows: Indices
    columns: Indices
    values: Double

    def transposed(self) -> SparseMatrix:
        return SparseMatrix(self.columns, self.rows, self.values)

    def times(self, vector: Double) -> Double:
        products = self.values * vector[self.columns]
        terms: list[list[float]] = [[] for _ in vector.high]
        for row, high, low in zip(
            self.rows.tolist(), products.high.tolist(), products.low.tolist(), strict=True
        ):
            terms[row] += high, low
        highs = list(map(math.fsum, terms))
        return Double(
            np.array(highs),
            np.array([math.fsum([*row, -high]) for row, high in zip(terms, highs, strict=True)]),
        )


class SlicedMatrix(NamedTuple):
    """A matrix cut into slices of so few bits that BLAS adds their products without error (Ozaki).

    It is unit·(a + (b + c) / 2^bits), where a and b are whole numbers, and each row has its own unit.
    """

    slices: list[Array]
    unit: Array
    bits: int

    @staticmethod
    def of(matrix: Double) -> SlicedMatrix:
        bits = _exact_bits(matrix.high)
        unit = _unit(matrix.high, bits)
        return SlicedMatrix(_slices(matrix.high, matrix.low, unit[:, None], bits), unit, bits)

    @staticmethod
    def of_difference(matrix: Array, origin: Array) -> SlicedMatrix:
        """matrix − origin, with an origin for each row. Slices in one unit subtract without error."""
        xp, bits = matrix.__array_namespace__(), _exact_bits(matrix)
        matrix = matrix.ravel().reshape(matrix.shape)  # Laid out by rows, it is cut twice as fast.
        reach = xp.maximum(matrix.max(axis=1) - origin, origin - matrix.min(axis=1))
        # No two floats near the origin differ by less than its last bit.
        unit = _unit(xp.maximum(reach, xp.abs(origin) * 2.0**-53)[:, None], bits)
        (a, b, c), shifts = (_slices(each, None, unit[:, None], bits) for each in (matrix, origin[:, None]))
        a -= shifts[0]
        b -= shifts[1]
        c -= shifts[2]
        return SlicedMatrix([a, b, c], unit, bits)

    def times(self, vector: Double) -> Double:
        return self._product([part.T for part in self.slices], vector).scaled(self.unit)

    def transposed_times(self, vector: Double) -> Double:
        return self._product(self.slices, vector.scaled(self.unit))

    def _product(self, slices: list[Array], vector: Double) -> Double:
        """Of the first two slices of each, three products must be exact. The rest may be rounded."""
        xp, unit, finer = vector.high.__array_namespace__(), _unit(vector.high, self.bits), 2.0**-self.bits
        parts = xp.asarray(_slices(vector.high, vector.low, unit, self.bits))
        a, b, c = (parts @ each for each in slices)
        total = Double.sum_of(a[0], (a[1] + b[0]) * finer)
        rest = a[2] + c[0] + (b[1] + b[2] + c[1] + c[2]) * finer
        return Double.sum_of(total.high, total.low + rest * finer).scaled(unit)


def _exact_bits(matrix: Array) -> int:
    """For a slice, so that two sums of products, along either side of the matrix, add up within 53."""
    return (52 - max(matrix.shape).bit_length()) // 2


def _unit(values: Array, bits: int) -> Array:
    """A power of two for each row, of which no value in it holds more than 2^bits."""
    xp = values.__array_namespace__()
    return xp.ldexp(1.0, xp.frexp(xp.abs(values).max(axis=-1, initial=_LEAST_SIZE))[1] - bits)


def _slices(high: Array, low: Array | None, unit: Array, bits: int) -> list[Array]:
    xp, inverse = high.__array_namespace__(), 1 / unit
    rest = high * inverse
    first = xp.rint(rest)
    rest -= first
    rest *= 2.0**bits
    second = xp.rint(rest)
    rest -= second
    if low is not None:
        rest += low * (inverse * 2.0**bits)
    return [first, second, rest]


def _split(value: Array) -> tuple[Array, Array]:
    high = (value.view("int64") & _HIGH_BITS).view("float64")
    return high, value - high
