"""A progress bar that appears only on a terminal, and only once the work has proved long."""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 0.7


class ProgressBar:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled and sys.stderr is not None and sys.stderr.isatty()
        self._began = time.monotonic()
        self._bar: Progress | None = None
        self._lock = threading.Lock()

    def show(self, label: str, fraction: float) -> None:
        if not self._enabled or time.monotonic() - self._began < _PATIENCE_SECONDS:
            return
        with self._lock:
            self._bar = self._bar or _started(label)
            self._bar.update(self._bar.task_ids[0], description=label, completed=fraction)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()


def _started(label: str) -> Progress:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(label, total=1)
    bar.start()
    return bar
