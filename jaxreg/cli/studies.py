"""The files of a study, and its plan, which the command checks before the work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jaxreg
from jaxreg.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from jaxreg.run.grid import Grid


def read_trials(path: str) -> pd.DataFrame:
    """A column may be named as its flag is."""
    import pandas as pd

    try:
        table = pd.read_csv(path, skipinitialspace=True, index_col=False)
    except ValueError as error:
        raise InputError(f"--trials needs a CSV file with a column for each option: {error}") from None
    names = {name: name.strip().lstrip("-").replace("-", "_") for name in table.columns}
    return table.rename(columns=names).rename(columns={"alpha": "learning_rate"})


def load_either(path: str) -> jaxreg.Fit | jaxreg.Sweep:
    from zipfile import is_zipfile

    return jaxreg.load_sweep(path) if is_zipfile(path) else jaxreg.load(path)


def planned_grid(options: dict[str, Any], command: str) -> Grid:
    """Two penalties stand in for a path, which needs the data."""
    from jaxreg.run.grid import make_grid

    given = {
        name: value for name, value in options.items() if name not in ("cv", "trials", "prune", "checkpoint")
    }
    if command == "sweep" and given.get("l1") == "path":
        given["l1"] = [1.0, 2.0]
    return make_grid(given, command, options.get("trials"))
