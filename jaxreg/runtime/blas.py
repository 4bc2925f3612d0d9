"""Keep BLAS to one thread, but for a large factorisation.

BLAS's own threads wake for the smallest matrix, spin for a tenth of a second, and starve XLA's and ours.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

_LARGE = 1200  # From this size, a factorisation gains by threads.
_AVX_512 = ("SkylakeX", "Cooperlake", "SapphireRapids")
_owner = threading.RLock()
_replaced: list[list[int]] = []  # the limits, from the caller's own inwards


def one_blas_thread() -> AbstractContextManager[None]:
    return _limited(to_one=True)


@contextmanager
def factorising(size: int) -> Iterator[None]:
    """A lazy field is worked out after the call has ended, so NumPy is kept quiet here too."""
    with _limited(to_one=size < _LARGE), np.errstate(all="ignore"):
        yield


@cache
def has_small_kernels() -> bool:
    """OpenBLAS has them for processors with AVX-512."""
    return any(each.get("architecture") in _AVX_512 for each in _blas().info())


@contextmanager
def _limited(*, to_one: bool) -> Iterator[None]:
    """Else to the caller's limit. It is the whole process's, so one thread sets it and others go along."""
    if not _owner.acquire(blocking=False):
        yield
        return
    libraries = _blas().lib_controllers
    _replaced.append([library.num_threads for library in libraries])
    try:
        _set([1] * len(libraries) if to_one else _replaced[0])
        yield
    finally:
        _set(_replaced.pop())
        _owner.release()


def _set(limits: list[int]) -> None:
    for library, limit in zip(_blas().lib_controllers, limits, strict=True):
        library.set_num_threads(limit)


@cache
def _blas() -> ThreadpoolController:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
