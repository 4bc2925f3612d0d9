"""What jaxreg raises and warns of."""

import difflib
import inspect
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any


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


def _as_keyword(name: str, value: object) -> str:
    if value is None:
        return name
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"


_spellings: list[Callable[[str, object], str]] = [_as_keyword]


def option(name: str, value: object = None) -> str:
    """An option for a message, as the user would write it: `cv=5` in Python, `--cv 5` in a shell."""
    return _spellings[-1](name, value)


@contextmanager
def options_spelt(spelling: Callable[[str, object], str]) -> Iterator[None]:
    """For the command line, which has the process to itself."""
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.pop()


def refuse_unknown(given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            near = ["learning_rate"] if name in ("alpha", "lr") else difflib.get_close_matches(name, known)
            near = [option(other) for other in near if other in known]
            everything = listing([option(other) for other in known], 40)
            mend = f"Did you mean {near[0]!r}?" if near else f"The options are {everything}"
            raise InputError(f"{option(name)!r} is not an option here. {mend}")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep. `sweep` holds the trials as they stood."""

    def __init__(self, sweep: Any) -> None:
        super().__init__()
        self.sweep = sweep
