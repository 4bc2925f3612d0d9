"""The product of a block with itself, in tiles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jaxreg.data import products


@given(st.integers(1, 70), st.integers(1000, 1400), st.sampled_from("CF"))
def test_tiles_give_the_exact_products_of_whole_numbers(count, length, order):
    columns = np.random.default_rng(length).integers(-999, 999, (count, length))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "has_small_kernels", lambda: True)
        assert_array_equal(products.products_of(columns.astype(float, order)), columns @ columns.T)
