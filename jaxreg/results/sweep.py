"""The trials of a sweep, as a table, as curves and as fits."""

from __future__ import annotations

import html
import operator
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from jaxreg.errors import InputError
from jaxreg.results import sweep_file
from jaxreg.results.fit import Fit
from jaxreg.results.replicates import summarise

if TYPE_CHECKING:
    import pandas as pd

    from jaxreg.core.arrays import Indices, Matrix, PyTree
    from jaxreg.run.arguments import Model


class Fits(Protocol):
    """What is made only when it is asked for."""

    @property
    def sources(self) -> tuple[Path, ...]:
        """The files that were read."""

    def fit(self, trial: int) -> Fit | None:
        """None for a trial that had not begun at a Ctrl-C."""

    def history(self) -> Matrix: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sweep:
    """The result of `sweep`. `sweep[i]` is the Fit of row i of `table`."""

    columns: dict[str, np.ndarray]  # `table`, without pandas
    varied: list[str]
    settings: Indices  # of each trial: its row of `summary()`
    measure: str  # the column that ranks the trials
    record_every: int
    cv_steps: Indices | None
    cv_history: Matrix | None  # `measure`, for each trial at each of those steps
    best_index: int | None
    why_no_best: str
    _fits: Fits

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each trial, in grid order."""
        import pandas as pd

        return pd.DataFrame(self.columns)

    @cached_property
    def history(self) -> Matrix:
        """The cost of each trial at every `record_every`-th step; NaN after the trial has stopped."""
        return self._fits.history()

    @cached_property
    def best(self) -> Fit:
        """The best trial, fitted on all rows. With several seeds, it is the first of the best setting."""
        if self.best_index is None:
            raise InputError(self.why_no_best)
        return self[self.best_index]

    def summary(self) -> pd.DataFrame:
        """A row for each setting, with the mean and the standard deviation of its seeds' results."""
        import pandas as pd

        return pd.DataFrame(summarise(self.columns, self.varied, self.settings))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table, the curves and every fit, atomically. `jaxreg.load_sweep` reads them."""
        sweep_file.save(path, self)

    def __len__(self) -> int:
        return len(self.columns["status"])

    def __iter__(self) -> Iterator[Fit]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Fit:
        if (fit := self._fits.fit(trial := range(len(self))[operator.index(index)])) is None:
            raise InputError(f"trial {trial} had not begun when the sweep was interrupted")
        return fit

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.table.to_string(max_rows=60)}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._heading())}</p>\n{self.table.to_html(max_rows=60, notebook=True)}"

    def _heading(self) -> str:
        best = self.why_no_best if self.best_index is None else f"The best is trial {self.best_index}."
        return f"Sweep of {len(self):,} trials. {best}"


def load_sweep(path: str | os.PathLike[str], model: Model | None = None, init: PyTree = None) -> Sweep:
    """Read a sweep that `Sweep.save` wrote.

    Its table, curves and plots need nothing else. Fits of your own `model` need what `jaxreg.load` does.
    """
    return sweep_file.load(path, model, init, Sweep)
