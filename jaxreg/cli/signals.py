"""How the command ends when it is told to."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

INTERRUPTED = 130


def install() -> None:
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `jaxreg predict … | head` ends quietly
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _end_now)


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C raise KeyboardInterrupt, for work that has a progress bar to close and trials to show."""
    if signal.getsignal(signal.SIGINT) != _end_now:
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    except Exception as error:
        if _began_with_interrupt(error):  # A library that is being imported turns it into an ImportError.
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, _end_now)


def _began_with_interrupt(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _end_now(number: int, _: FrameType | None) -> None:
    """No exception is raised, because one that lands within an import is lost or garbled."""
    output = sys.modules.get("jaxreg.results.output")  # If it is not loaded, nothing is being written.
    for draft in list(getattr(output, "DRAFTS", ())):
        draft.unlink(missing_ok=True)
    if number == signal.SIGINT:
        os.write(2, b"Interrupted.\n")
        os._exit(INTERRUPTED)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
