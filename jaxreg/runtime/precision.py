"""The settings under which host functions compute. The caller's own come back afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import jax
import numpy as np


@contextmanager
def float64() -> Iterator[None]:
    """JAX keeps its settings for each thread, so a worker must enter this too."""
    has_mesh = not jax.sharding.get_abstract_mesh().empty
    with (
        jax.enable_x64(True),
        jax.numpy_dtype_promotion("standard"),
        jax.set_mesh(None) if has_mesh else nullcontext(),  # Trials are dealt to the devices here.
        # A diverging trial overflows by design, and NaN marks the steps after a trial's end.
        jax.debug_nans(False),
        jax.debug_infs(False),
        np.errstate(all="ignore"),
    ):
        yield
