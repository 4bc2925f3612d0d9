"""Keep BLAS to one thread while we use the cores ourselves.

NumPy's and SciPy's BLAS threads spin for a while after each call, and starve each other, XLA and our own.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Limit:
    """The limit is the whole process's, so the first caller in sets it and the last one out restores it."""

    lock = threading.Lock()
    holders = 0
    restore = ExitStack()


@contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[None]:
    with _Limit.lock:
        if wanted and not _Limit.holders:
            _Limit.restore.enter_context(_libraries().limit(limits=1))
        _Limit.holders += wanted
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.holders -= wanted
            if not _Limit.holders:
                _Limit.restore.close()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  JAX's LAPACK, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
