"""What one call of the library borrows from its process, and gives back."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import jax

from jaxreg.runtime.blas import one_blas_thread
from jaxreg.runtime.hosts import Hosts
from jaxreg.runtime.precision import float64
from jaxreg.runtime.progress import ProgressBar
from jaxreg.runtime.threads import CORES, keep_freed_blocks

Item = TypeVar("Item")
T = TypeVar("T")


@dataclass
class Runtime:
    hosts: Hosts
    bar: ProgressBar
    is_caller_x64: bool = False
    interrupted: bool = False  # by Ctrl-C. Long work looks here, and stops where it stands.

    def show(self, label: str, fraction: float) -> None:
        self.bar.show(label, fraction)

    def progress(self, label: str) -> Callable[[float], None]:
        return partial(self.show, label)

    @property
    def spare_cores(self) -> int:
        """How many runs may go side by side. Runs that each take every device must not."""
        return CORES if jax.default_backend() == "cpu" and jax.local_device_count() == 1 else 1

    def map(self, work: Callable[[Item], T], items: Iterable[Item], threads: int) -> list[T]:
        """Run `work` on each item. It must return soon once `interrupted` is set."""
        if threads == 1:
            return [work(item) for item in items]
        with ThreadPoolExecutor(threads) as pool:
            futures = [pool.submit(float64()(work), item) for item in items]
            try:
                return [future.result() for future in futures]
            except KeyboardInterrupt:
                self.interrupted = True
                return [future.result() for future in futures]


@contextmanager
def running(*, distributed: bool = False, progress: bool = False) -> Iterator[Runtime]:
    is_caller_x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    keep_freed_blocks()
    with float64(), one_blas_thread(), closing(ProgressBar(progress)) as bar:
        runtime = Runtime(Hosts.of(distributed), bar, is_caller_x64)
        with _noting_ctrl_c(runtime):
            yield runtime


@contextmanager
def _noting_ctrl_c(runtime: Runtime) -> Iterator[None]:
    """The exception alone is lost if it lands in JAX's garbage collection hook."""

    def interrupt(*_: object) -> None:
        runtime.interrupted = True
        raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
