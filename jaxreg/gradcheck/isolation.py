"""Keep traces at two precisions from spoiling each other, and the user's program.

JAX remembers the typed form of each NumPy array for as long as any trace holds it, and forgets whether
float64 was on. So once `jit(f)` has run in float32, a float64 trace gets `f`'s data in float32, and
the other way round the user's next call crashes. The memory goes by identity, so a view escapes it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from jax._src import dtypes

_lock = threading.RLock()


@contextmanager
def private_views() -> Iterator[None]:
    """While this lasts, JAX sees a view of each NumPy array, and not the array."""
    views: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # the array is kept so that its id stays its own

    def canonicalize(value: Any) -> Any:
        if type(value) is np.ndarray and threading.get_ident() == owner:
            _, value = views.setdefault(id(value), (value, value.view()))
        return original(value)

    with _lock:
        owner, original = threading.get_ident(), dtypes.canonicalize_value
        dtypes.canonicalize_value = canonicalize
        try:
            yield
        finally:
            dtypes.canonicalize_value = original
