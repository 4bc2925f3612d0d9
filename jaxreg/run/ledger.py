"""What a study has done so far, as plain arrays.

A study that goes on, after pruning or from a checkpoint, runs again from its top. It makes the same calls in
the same order, and each long one finds here how far it had got.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

import numpy as np

from jaxreg.errors import InputError, option
from jaxreg.runtime import Runtime

Entry: TypeAlias = dict[str, np.ndarray]


@dataclass
class Ledger:
    runtime: Runtime
    # Most entries are replaced before anyone reads them, so each is made on demand.
    entries: dict[str, Callable[[], Entry]] = field(default_factory=dict)
    file: str | None = None  # the checkpoint that keeps it
    on_change: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Page:
    """A place in a ledger. With no ledger, it forgets what it is told."""

    ledger: Ledger | None = None
    name: str = ""
    _numbers: Iterator[int] = field(default_factory=count)

    @property
    def is_kept(self) -> bool:
        """Whether it outlives this process."""
        return self.ledger is not None and self.ledger.file is not None

    def under(self, name: object) -> Page:
        return Page(self.ledger, f"{self.name}/{name}")

    def turn(self) -> Page:
        """A page for the next call."""
        return self.under(next(self._numbers))

    def read(self) -> Entry | None:
        make = self.ledger and self.ledger.entries.get(self.name)
        return make() if make else None

    def write(self, make: Callable[[], Entry]) -> None:
        # What follows a Ctrl-C may rest on work that it cut short.
        if self.ledger is not None and not self.ledger.runtime.interrupted:
            self.ledger.entries[self.name] = make
            self.ledger.on_change()

    def recall(self, compute: Callable[[], Entry]) -> Entry:
        if (entry := self.read()) is None:
            entry = compute()
            self.write(entry.copy)
        return entry

    def require_same(self, describe: Callable[[], dict[str, str]]) -> None:
        """A checkpoint serves only the study that wrote it."""
        if self.ledger is None or not self.is_kept:
            return
        now = {name: np.array(text) for name, text in describe().items()}
        then = self.recall(lambda: now)
        if names := sorted(name for name in now | then if now.get(name) != then.get(name)):
            raise InputError(
                f"the checkpoint {self.ledger.file!r} is of another sweep: it differs in "
                f"{', '.join(name if name == 'data' else option(name) for name in names)}. "
                "Make the same call to resume it, or name another file"
            )
