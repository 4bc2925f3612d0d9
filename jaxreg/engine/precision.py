"""The settings under which host functions compute. The caller's own come back afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np


@contextmanager
def float64() -> Iterator[None]:
    # A diverging trial overflows by design, and NaN marks the steps after a trial's end.
    with jax.enable_x64(True), jax.debug_nans(False), jax.debug_infs(False), np.errstate(all="ignore"):  # noqa: SIM117
        with jax.numpy_dtype_promotion("standard"):
            yield
