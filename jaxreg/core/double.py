"""Double-double arithmetic, about 30 digits, on NumPy or JAX arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array

_HIGH_BITS = -(1 << 27)
_LEAST_EXPONENT = -990  # of a unit, so that its inverse does not overflow


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Double:
    """The number high + low, where low is below the last bit of high."""

    high: Array
    low: Array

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


class SlicedMatrix:
    """A matrix cut into slices of so few bits that BLAS adds their products without error (Ozaki)."""

    def __init__(self, matrix: Double) -> None:
        self._bits = (53 - max(matrix.high.shape).bit_length()) // 2
        self._units = _unit(matrix.high, self._bits)
        self._slices = _slices(matrix, self._units[:, None], self._bits)

    def times(self, vector: Double) -> Double:
        return self._product([part.T for part in self._slices], vector).scaled(self._units)

    def transposed_times(self, vector: Double) -> Double:
        return self._product(self._slices, vector.scaled(self._units))

    def _product(self, slices: list[Array], vector: Double) -> Double:
        """Of the first two slices of each, three products must be exact. The rest may be rounded."""
        xp, unit, finer = vector.high.__array_namespace__(), _unit(vector.high, self._bits), 2.0**-self._bits
        x, y, z = _slices(vector, unit, self._bits)
        parts = xp.asarray([x, y * finer, z * finer])
        a, b, c = (parts @ each for each in slices)
        rest = a[2] + (b[1] + b[2] + c.sum(axis=0)) * finer
        return (Double.sum_of(a[0], a[1]) + Double.sum_of(b[0] * finer, rest)).scaled(unit)


def _unit(values: Array, bits: int) -> Array:
    """A power of two for each row, of which no value in it holds more than 2^bits."""
    xp = values.__array_namespace__()
    return xp.ldexp(1.0, xp.maximum(xp.frexp(xp.abs(values).max(axis=-1))[1] - bits, _LEAST_EXPONENT))


def _slices(values: Double, unit: Array, bits: int) -> list[Array]:
    """Whole numbers a and b, and a fraction c, such that values = unit·(a + (b + c) / 2^bits)."""
    xp, inverse = values.high.__array_namespace__(), 1 / unit
    rest = values.high * inverse
    first = xp.rint(rest)
    rest -= first
    rest *= 2.0**bits
    second = xp.rint(rest)
    rest -= second
    rest += values.low * (inverse * 2.0**bits)
    return [first, second, rest]


def _split(value: Array) -> tuple[Array, Array]:
    high = (value.view("int64") & _HIGH_BITS).view("float64")
    return high, value - high
