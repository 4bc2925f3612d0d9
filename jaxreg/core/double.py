"""Double-double arithmetic, about 32 digits, on NumPy or JAX arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax

_HIGH_BITS = -(1 << 27)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Double:
    """The number high + low, where low is below the last bit of high."""

    high: Any
    low: Any

    @staticmethod
    def sum_of(left: Any, right: Any) -> Double:
        """Two floats added without error (Knuth)."""
        total = left + right
        from_right = total - left
        return Double(total, (left - (total - from_right)) + (right - from_right))

    def __getitem__(self, index: Any) -> Double:
        return Double(self.high[index], self.low[index])

    def __add__(self, other: Double) -> Double:
        total = Double.sum_of(self.high, other.high)
        return Double.sum_of(total.high, total.low + (self.low + other.low))

    def __mul__(self, other: Double) -> Double:
        (a, a_rest), (b, b_rest) = _split(self.high), _split(other.high)
        # Every product of halves is exact, so a fused multiply-add cannot change the result.
        cross = Double.sum_of(a * b_rest, a_rest * b)
        total = Double.sum_of(a * b, cross.high)
        small = a_rest * b_rest + (self.high * other.low + self.low * other.high)
        return Double(total.high, total.low + (cross.low + small))

    def sum(self) -> Double:
        """Add along the first axis, in pairs."""
        count = len(self.high)
        if count == 1:
            return self[0]
        half = count // 2
        total = (self[:half] + self[half : 2 * half]).sum()
        return total + self[-1] if count % 2 else total


def _split(value: Any) -> tuple[Any, Any]:
    high = (value.view("int64") & _HIGH_BITS).view("float64")
    return high, value - high
