"""Use every core."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, reduce
from itertools import pairwise
from typing import TypeVar

import numpy as np

from jaxreg.runtime.blas import one_blas_thread
from jaxreg.runtime.precision import float64

Item = TypeVar("Item")
T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def reduce_in_parallel(
    function: Callable[[Item], T], items: Sequence[Item], combine: Callable[[T, T], T], threads: int = CORES
) -> T:
    """Combine `function` over the items, in order. Each thread takes a run of them."""
    keep_freed_blocks()
    abandoned = threading.Event()

    def reduce_run(run: Sequence[Item]) -> T:
        total = function(run[0])
        for item in run[1:]:
            if abandoned.is_set():
                break
            total = combine(total, function(item))
        return total

    if (threads := min(threads, len(items))) < 2:
        return reduce_run(items)
    # This thread is under way first, so an odd item goes to it.
    edges = [math.ceil(len(items) * at / threads) for at in range(threads + 1)]
    first, *others = (items[start:end] for start, end in pairwise(edges))
    futures: list[Future[T]] = []
    with one_blas_thread():
        try:
            futures.extend(_pool(os.getpid()).submit(float64()(reduce_run), run) for run in others)
            return reduce(combine, (future.result() for future in futures), reduce_run(first))
        finally:
            abandoned.set()
            wait(futures)


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """Kept, since a thread takes half a millisecond to start. A forked process needs its own.

    With no bound on its threads, work in one of them may wait for more work.
    """
    return ThreadPoolExecutor(sys.maxsize, "jaxreg")


@cache
def keep_freed_blocks() -> None:
    """glibc hands freed memory back to the system beyond twice the largest array yet freed (mallopt(3)).

    Until a large one has been, each block of a pass pays for its pages anew, which triples its time.
    """
    np.empty(30 << 20, np.uint8)
