"""The products of a block, by the kernels for small matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jaxreg.data import products


@given(st.integers(1, 260), st.integers(1000, 1600), st.sampled_from("CF"))
def test_tiles_give_the_exact_products_of_whole_numbers(count, length, order):
    columns = np.random.default_rng(length).integers(-999, 999, (count, length))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "has_small_kernels", lambda: True)
        assert_array_equal(products.products_of(columns.astype(float, order)), columns @ columns.T)


@given(st.integers(1, 40), st.integers(0, 300), st.sampled_from("CF"))
def test_rows_times_a_vector_are_exact_for_whole_numbers(count, length, order):
    vector, *_ = table = np.random.default_rng(length).integers(-999, 999, (length + 1, count))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "has_small_kernels", lambda: True)
        found = products.times(table[1:].astype(float, order), vector.astype(float))
    assert_array_equal(found, table[1:] @ vector)
