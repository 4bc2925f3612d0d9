"""A progress bar for work that turns out to be long, and the record of a Ctrl-C."""

import sys
import time
from typing import Any

_PATIENCE_SECONDS = 0.7


class Watch:
    def __init__(self, enabled: bool) -> None:
        self.interrupted = False
        self._enabled = enabled and sys.stderr is not None and sys.stderr.isatty()
        self._began = time.monotonic()
        self._bar: Any = None

    def show(self, label: str, fraction: float) -> None:
        if not self._enabled or time.monotonic() - self._began < _PATIENCE_SECONDS:
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task(label, total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=label, completed=fraction)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
