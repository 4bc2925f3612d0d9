from fractions import Fraction

import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg.core.double import Double, SlicedMatrix


def exact(value):
    return np.vectorize(Fraction)(np.asarray(value.high)) + np.vectorize(Fraction)(np.asarray(value.low))


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_products_keep_nearly_twice_the_digits(array, x64):
    rng = np.random.default_rng(0)
    matrix, left, right = (
        Double.sum_of(*array(rng.normal(size=(2, *shape)))) for shape in ((5, 300), (5,), (300,))
    )
    sliced = SlicedMatrix.of(matrix)
    assert abs(exact(right * right) - exact(right) ** 2).max() < 1e-28
    assert abs(exact(sliced.times(right)) - exact(matrix) @ exact(right)).max() < 1e-26
    assert abs(exact(sliced.transposed_times(left)) - exact(left) @ exact(matrix)).max() < 1e-26
