"""A last thing to do on SIGTERM, as a scheduler sends it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def before_termination(action: Callable[[], None]) -> Iterator[None]:
    """The signal then does whatever it would have done."""
    usual = signal.getsignal(signal.SIGTERM)
    if usual is None or threading.current_thread() is not threading.main_thread():  # It is not ours to set.
        yield
        return

    def handle(*_: object) -> None:
        signal.signal(signal.SIGTERM, usual)
        try:
            action()
        finally:
            signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, handle)

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
