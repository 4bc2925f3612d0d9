"""Watch over long work: a progress bar, and a Ctrl-C that lets each part finish where it stands."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jaxreg.engine.precision import float64

_PATIENCE_SECONDS = 0.7


class Watch:
    def __init__(self, enabled: bool) -> None:
        self.interrupted = False
        self._enabled = enabled and sys.stderr is not None and sys.stderr.isatty()
        self._began = time.monotonic()
        self._bar: Any = None
        self._lock = threading.Lock()

    def show(self, label: str, fraction: float) -> None:
        if not self._enabled or time.monotonic() - self._began < _PATIENCE_SECONDS:
            return
        with self._lock:
            if self._bar is None:
                from rich.console import Console
                from rich.progress import Progress

                self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                self._bar.add_task(label, total=1)
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], description=label, completed=fraction)

    def map(self, work: Callable[[Any], Any], items: Iterable[Any], threads: int) -> list[Any]:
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

    def __enter__(self) -> "Watch":
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        if signal.getsignal(signal.SIGINT) == self._interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._bar is not None:
            self._bar.stop()

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True  # The exception alone is lost if it lands in JAX's garbage collection hook.
        raise KeyboardInterrupt
