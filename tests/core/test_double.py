from fractions import Fraction

import jax
import numpy as np
import pytest

from jaxreg.core.double import Double


def dot(left, right):
    return (Double(left, 0 * left) * Double(right, 0 * right)).sum()


@pytest.mark.parametrize("function", [dot, jax.jit(dot)])
def test_a_dot_product_keeps_thirty_digits(function, x64):
    left, right = np.random.default_rng(0).normal(size=(2, 37, 1))
    total = function(left, right)
    exact = sum(Fraction(a) * Fraction(b) for a, b in zip(left[:, 0], right[:, 0], strict=True))
    assert abs(Fraction(float(total.high[0])) + Fraction(float(total.low[0])) - exact) < 1e-29
