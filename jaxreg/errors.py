"""What jaxreg raises and warns of."""

import inspect
import traceback
import warnings
from collections.abc import Sequence
from itertools import takewhile


class InputError(ValueError):
    """Input that cannot be used. The message names the argument, the value and the mend."""


class FitWarning(UserWarning):
    """A result that needs a second look: unconverged, diverged, or made without some of the data."""


def warn(message: str) -> None:
    """Warn at the caller's own line, so that Python does not take a second fit's warning for a repeat."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    ours = list(takewhile(lambda module: module.startswith("jaxreg."), modules))
    warnings.warn(message, FitWarning, stacklevel=len(ours) + 1)


def listing(names: Sequence[str], most: int = 12) -> str:
    """Names for a message, cut short when there are many."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep. `sweep` holds the trials as they stood."""

    def __init__(self, sweep: object) -> None:
        super().__init__()
        self.sweep = sweep
