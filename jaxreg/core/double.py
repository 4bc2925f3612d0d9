"""Double-double arithmetic, about 30 digits, on NumPy or JAX arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array

_HIGH_BITS = -(1 << 27)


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
        return Double(total, (left - (total - from_right)) + (right - from_right))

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
    """A matrix cut into slices of so few bits that BLAS adds their products without error (Ozaki).

    The cuts add and subtract a constant, which a compiler would cancel, so this must not run under jit.
    """

    def __init__(self, matrix: Double) -> None:
        self._bits = (53 - max(matrix.high.shape).bit_length()) // 2
        self._sizes = _bound(matrix.high, axis=1)
        self._slices = _slices(matrix.scaled(1 / self._sizes[:, None]), self._bits)

    def times(self, vector: Double) -> Double:
        return self._product(self._slices, vector).scaled(self._sizes)

    def transposed_times(self, vector: Double) -> Double:
        return self._product([part.T for part in self._slices], vector.scaled(self._sizes))

    def _product(self, slices: list[Array], vector: Double) -> Double:
        size = _bound(vector.high, axis=0)
        (a, b, c), (x, y, z) = slices, _slices(vector.scaled(1 / size), self._bits)
        rest = a @ z + b @ (y + z) + c @ (x + y + z)
        return (Double.sum_of(a @ x, a @ y) + Double.sum_of(b @ x, rest)).scaled(size)


def _bound(values: Array, axis: int) -> Array:
    """A power of two above every magnitude."""
    xp = values.__array_namespace__()
    return xp.ldexp(1.0, xp.frexp(xp.abs(values).max(axis=axis))[1])


def _slices(values: Double, bits: int) -> list[Array]:
    """Numbers below 1 as their first `bits` bits, their next, and the rest."""
    coarse, fine = 1.5 * 2.0 ** (52 - bits), 1.5 * 2.0 ** (52 - 2 * bits)
    first = (values.high + coarse) - coarse
    rest = values.high - first
    second = (rest + fine) - fine
    return [first, second, (rest - second) + values.low]


def _split(value: Array) -> tuple[Array, Array]:
    high = (value.view("int64") & _HIGH_BITS).view("float64")
    return high, value - high
